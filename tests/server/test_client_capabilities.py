"""A client is sent only what it declares, and can still use each feature for which LSP has a way."""

import re

import numpy as np
import onnx
import pytest

from tests.editors import models
from tests.files.reading.networks import SOURCE_LINE, network
from tests.server.wire import PUBLISH, URI, at, within

MODEL = """\
# onnx-lsp: reference = "reference.onnxtxt"
# A second line, to fold.
<ir_version: 10, opset_import: ["" : 21]>
tiny (float[batch,4] x, float[4,3] w) => (float[batch,3] y) {
   hidden = MatMul (x, w)
   active = Relu (hidden)
   spare = Neg (x)
   y = Softmax (active)
}
"""
# With it even quick work reports its progress.
EAGER_PROGRESS = "import onnx_lsp.server.progress as p; p._QUIET_SECONDS = 0"

RANGE = "range start end line character"
EDIT = f"{RANGE} newText"
DIAGNOSTIC = f"{RANGE} message severity code source"
SYMBOL = f"{RANGE} name kind location uri containerName"
COMPLETION = f"{EDIT} label kind detail documentation sortText filterText textEdit data"
# All that LSP 3.17 lets a server send to a client that declares nothing: the fields of each message, at any depth.
UNCONDITIONAL = {
    PUBLISH: f"uri diagnostics {DIAGNOSTIC}",
    "window/showMessageRequest": "type message actions title",
    "window/showMessage": "type message",
    "textDocument/diagnostic": f"kind items {DIAGNOSTIC}",
    "textDocument/hover": f"{RANGE} contents kind value",
    "textDocument/completion": f"isIncomplete items {COMPLETION}",
    "completionItem/resolve": COMPLETION,
    "textDocument/signatureHelp": "signatures label documentation parameters activeSignature activeParameter",
    "textDocument/definition": f"uri {RANGE}",
    "textDocument/references": f"uri {RANGE}",
    "textDocument/documentHighlight": f"kind {RANGE}",
    "textDocument/documentSymbol": SYMBOL,
    "workspace/symbol": SYMBOL,
    "textDocument/codeAction": "title command arguments",
    "textDocument/codeLens": f"{RANGE} title command arguments",
    "textDocument/documentLink": f"{RANGE} target",
    "textDocument/formatting": EDIT,
    "textDocument/rangeFormatting": EDIT,
    "textDocument/rename": f"changes {EDIT}",
    "textDocument/foldingRange": "startLine endLine startCharacter endCharacter kind",
    "textDocument/selectionRange": f"{RANGE} parent",
    "textDocument/semanticTokens/full": "data",
    "textDocument/semanticTokens/range": "data",
    "textDocument/inlayHint": "position line character label kind paddingRight",
}
FIRST_KINDS = range(1, 19)  # of symbols and of completion items
PROVIDERS = {"documentFormatting": "formatting", "documentRangeFormatting": "rangeFormatting"}

MARKDOWN = {"documentationFormat": ["markdown"]}
REFRESH = {"refreshSupport": True}
LITERALS = {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": []}}}
CREATING = {"documentChanges": True, "resourceOperations": ["create"]}
EVERYTHING = {
    "window": {"workDoneProgress": True, "showDocument": {"support": True}},
    "workspace": {
        "applyEdit": True,
        "configuration": True,
        "didChangeConfiguration": {"dynamicRegistration": True},
        "workspaceEdit": CREATING | {"changeAnnotationSupport": {}},
        **dict.fromkeys(("inlayHint", "codeLens", "semanticTokens"), REFRESH),
    },
    "textDocument": {
        "publishDiagnostics": {
            **dict.fromkeys(("versionSupport", "relatedInformation", "codeDescriptionSupport"), True),
            "tagSupport": {"valueSet": [1]},
        },
        "hover": {"contentFormat": ["markdown"]},
        "completion": {
            "completionItem": {"snippetSupport": True, **MARKDOWN},
            "completionItemKind": {"valueSet": list(range(1, 26))},
        },
        "signatureHelp": {
            "contextSupport": True,
            "signatureInformation": {"parameterInformation": {"labelOffsetSupport": True}, **MARKDOWN},
        },
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "codeAction": LITERALS | {"isPreferredSupport": True},
        "rename": {"prepareSupport": True},
    },
}


@pytest.fixture(autouse=True)
def pages_in_a_folder_of_their_own(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def fields_in(value):
    """Each with its value. What a client only hands back is opaque, and the keys of `changes` are URIs."""
    for item in value if isinstance(value, list) else ():
        yield from fields_in(item)
    for name, item in value.items() if isinstance(value, dict) else ():
        yield name, item
        if name not in ("arguments", "data"):
            yield from fields_in(list(item.values()) if name == "changes" else item)


def in_need_of_a_capability(wire):
    """What the server has sent beyond UNCONDITIONAL, as methods and `method: field`."""
    for message in wire.received:
        method = message.get("method") or message["id"]  # the wire names a request by its method
        body = message.get("params", message.get("result"))
        if method == "initialize":
            providers = body["capabilities"]
            yield from (name for name in ("codeActionProvider", "renameProvider") if providers[name] is not True)
            yield from {"retriggerCharacters"} & set(providers["signatureHelpProvider"])
        elif method in UNCONDITIONAL:
            for name, value in fields_in(body):
                is_plain = name not in ("documentation", "label") or isinstance(value, str)
                is_known = name != "kind" or value in (*FIRST_KINDS, "plaintext", "full", "comment", "region")
                if name not in UNCONDITIONAL[method].split() or not is_plain or not is_known:
                    yield f"{method}: {name}"
        elif "method" in message:
            yield method


def actions(wire, where, only=None):
    return wire.result("textDocument/codeAction", where | {"context": {"diagnostics": [], "only": only}})


def ask_every_request(wire, uri):
    everything, cursor = within((0, 0), (9, 0), uri), at(5, 19, uri)
    params = everything | cursor | {"positions": [cursor["position"]], "newName": "other", "query": "i"}
    params |= {"options": {"tabSize": 2, "insertSpaces": True}}
    special = {
        "textDocument/references": {"context": {"includeDeclaration": True}},
        "textDocument/codeAction": {"context": {"diagnostics": []}},
    }
    for method in UNCONDITIONAL:
        if method not in (PUBLISH, "window/showMessage", "window/showMessageRequest", "completionItem/resolve"):
            assert wire.result(method, params | special.get(method, {})), method
    for line, character in ((0, 12), (0, 25), (2, 1), (3, 6), (3, 12), (4, 3), (5, 12), (9, 0)):
        actions(wire, within((line, character), (line, character), uri))
        wire.result("textDocument/hover", at(line, character, uri))
        for item in wire.result("textDocument/completion", at(line, character, uri))["items"][:3]:
            wire.result("completionItem/resolve", item)


def run_every_command(wire, uri, folder):
    """Returns their names."""
    onnx.save(network("paths"), folder / "binary.onnx")
    selection = within((4, 0), (6, 0), uri)["range"]
    part = {"range": selection, "version": 0, "upstream": False, "target": (folder / "part.onnxtxt").as_uri()}
    commands = {
        "applyAction": {"range": selection, "version": 0, "kind": "refactor", "title": "None such"},
        "bindDimensions": {"dims": {"batch": 2}},
        "chooseTargets": {"targets": ["onnxruntime"]},
        "edit": {"step": "simplify"},
        "editAsText": {"uri": (folder / "binary.onnx").as_uri()},
        "findSelection": {"range": selection},
        "setThreshold": {"min-snr": 30},
        "showFinding": {"codes": ["unused-value"]},
        **{name: {} for name in ("showDiff", "showChange", "showGraph", "compareGraphs")},
        "openSource": at(4, 3),
        "reduce": {"runtime": "onnxruntime", "sample": "", "target": "small.onnxtxt"},
        "saveSample": {"path": "sample.json"},
        "setReference": {"path": "binary.onnx"},
        "writeExtraction": part,
        "reportExtraction": part,
        **{name: {} for name in ("compare", "compareNumbers", "exportReference", "run", "saveAs", "stopRun")},
    }
    for name, argument in commands.items():
        wire.execute({"command": f"onnx-lsp.{name}", "arguments": [{"uri": uri, **argument}]})
    return {f"onnx-lsp.{name}" for name in commands}


def use_every_feature(wire, folder, capabilities):
    (folder / "reference.onnxtxt").write_text(models.REFERENCE)
    (folder / "inner").mkdir()
    announced = wire.initialize(capabilities=capabilities, rootUri=folder.as_uri())
    wire.open(uri := (folder / "model.onnxtxt").as_uri(), MODEL)
    wire.diagnostics(uri, lambda found: {"unused-value", "reference-mismatch"} <= {each["code"] for each in found})
    ask_every_request(wire, uri)
    assert run_every_command(wire, uri, folder) == set(announced["executeCommandProvider"]["commands"])
    providers = {name.removesuffix("Provider") for name in announced if name.endswith("Provider")}
    asked = {method.split("/")[1] for method in UNCONDITIONAL} | {"executeCommand", "workspaceSymbol"}
    assert {PROVIDERS.get(name, name) for name in providers} <= asked

    wire.open(host := (folder / "host.py").as_uri(), models.PYTHON, "python")
    wire.diagnostics(host, bool)
    wire.open(raw := (folder / "binary.onnx").as_uri(), "\b\n\x12")  # as an editor without our code would
    wire.diagnostics(raw, bool)
    wire.send("textDocument/didClose", at(0, 0, uri))
    wire.diagnostics(uri, lambda found: not found)


def test_a_client_that_declares_nothing_is_sent_nothing_that_needs_a_capability(connect, tmp_path):
    use_every_feature(wire := connect(EAGER_PROGRESS), tmp_path, {})
    assert set(in_need_of_a_capability(wire)) == set()


def test_a_client_that_declares_them_is_sent_them(connect, tmp_path):
    use_every_feature(wire := connect(EAGER_PROGRESS), tmp_path, EVERYTHING)
    assert set(in_need_of_a_capability(wire)) >= {
        *("codeActionProvider", "renameProvider", "retriggerCharacters", "client/registerCapability"),
        *("$/progress", "window/showDocument", "workspace/applyEdit", "workspace/configuration"),
        *(f"workspace/{name}/refresh" for name in ("inlayHint", "codeLens", "semanticTokens")),
        *(f"{PUBLISH}: {name}" for name in ("version", "tags", "relatedInformation", "codeDescription")),
        *(f"textDocument/codeAction: {name}" for name in ("edit", "isPreferred", "documentChanges", "overwrite")),
        *(f"textDocument/completion: {name}" for name in ("insertTextFormat", "kind")),
        *(f"textDocument/signatureHelp: {name}" for name in ("label", "documentation")),
        "completionItem/resolve: documentation",
        "textDocument/documentSymbol: children",
        "textDocument/hover: kind",
        "textDocument/rename: documentChanges",
    }


def titled(offered, start):
    return next(each for each in offered if each["title"].startswith(start))


def test_without_literals_an_action_is_a_command_that_makes_the_edit(connect):
    wire, cursor = connect(), within((3, 13), (3, 13))
    wire.start(models.MODEL.replace("Relu", "Reluu"), capabilities={"workspace": {"applyEdit": True}})
    fix = actions(wire, cursor, ["quickfix"])[0]
    wire.execute(fix)
    ((edit,),) = (applied["edit"]["changes"][URI] for applied in wire.sent("workspace/applyEdit"))
    assert edit == {"range": within((3, 16), (3, 17))["range"], "newText": ""}

    wire.send(
        "textDocument/didChange",
        {"textDocument": {"uri": URI, "version": 1}, "contentChanges": [edit | {"text": ""}]},
    )
    wire.execute(fix)
    assert len(wire.sent("workspace/applyEdit")) == 1
    assert "the text has changed" in wire.sent("window/showMessage")[-1]["message"]
    wire.execute(titled(actions(wire, within((3, 3), (3, 3))), "Extract this node into a new model"))
    assert wire.sent("window/showMessage")[-1]["message"].endswith("save it first")


def test_without_data_nothing_is_left_to_resolve_and_costly_actions_are_commands(connect):
    wire, support = connect(), LITERALS | {"resolveSupport": {"properties": ["edit"]}}
    wire.start(models.MODEL, capabilities={"textDocument": {"codeAction": support}, "workspace": {"applyEdit": True}})
    offered = actions(wire, within((3, 3), (3, 3)))
    assert all("data" not in each and ("edit" in each or "command" in each) for each in offered)
    wire.execute(next(each["command"] for each in offered if each["kind"] == "refactor.extract.function"))
    ((edits,),) = (applied["edit"]["changes"].values() for applied in wire.sent("workspace/applyEdit"))
    assert "domain:" in "".join(edit["newText"] for edit in edits)


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize(
    "capabilities",
    [
        {"workspace": {"workspaceEdit": CREATING}},
        {"textDocument": {"codeAction": LITERALS}, "workspace": {"workspaceEdit": {"documentChanges": True}}},
        {"textDocument": {"codeAction": LITERALS}, "workspace": {"workspaceEdit": {"resourceOperations": ["create"]}}},
    ],
    ids=["literals", "resource operations", "document changes"],
)
def test_the_server_writes_an_extracted_model_for_a_client_that_lacks(connect, tmp_path, capabilities):
    wire, uri, part = connect(), (tmp_path / "m.onnx").as_uri(), tmp_path / "m_part.onnxtxt"
    models.write_binary(tmp_path / "m.onnx")
    wire.initialize(capabilities=capabilities)
    wire.open(uri, text := wire.result("onnx/modelText", {"uri": uri})["text"])
    line = text[: text.index("MatMul")].count("\n")
    (action,) = actions(wire, within((line, 0), (line + 2, 0), uri), ["refactor.extract.model"])
    assert "edit" not in action
    command = action["command"] if "kind" in action else action

    part.write_text("made meanwhile")
    wire.execute(command)
    assert (part.read_text(), sorted(tmp_path.iterdir())) == ("made meanwhile", [tmp_path / "m.onnx", part])
    assert wire.sent("window/showMessage")[-1]["type"] == 1
    part.unlink()
    wire.execute(command)
    assert models.operators_of(part) == ["MatMul", "Relu"]
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(onnx.load(part).graph.initializer[0]), models.WEIGHT)


def test_related_places_and_a_nodes_source_are_given_in_words(connect, tmp_path):
    wire = connect()
    (wrong,) = wire.start(models.MODEL.replace("[batch,3] y", "[batch,5] y"))
    assert re.fullmatch(r".+\nline 5: .+", wrong["message"])
    (tmp_path / "net.py").write_text("\n" * 9)
    onnx.save(network("metadata", source="net.py"), tmp_path / "m.onnx")
    uri = (tmp_path / "m.onnx").as_uri()
    wire.open(uri, text := wire.result("onnx/readingText", {"uri": uri})["text"])
    line = text[: text.index("Relu")].count("\n")
    wire.execute(*actions(wire, within((line, 0), (line, 0), uri), ["source.open"]))
    assert wire.sent("window/showMessage")[-1]["message"].endswith(f"{tmp_path / 'net.py'}:{SOURCE_LINE}.")


def test_semantic_tokens_keep_to_the_types_and_modifiers_that_are_listed(connect):
    listed = {"tokenTypes": ["string", "function"], "tokenModifiers": ["defaultLibrary", "static"]}
    wire, support = connect(), listed | {"requests": {"full": True}, "formats": ["relative"]}
    legend = wire.initialize(capabilities={"textDocument": {"semanticTokens": support}})["semanticTokensProvider"][
        "legend"
    ]
    assert legend == {"tokenTypes": ["function"], "tokenModifiers": ["defaultLibrary"]}
    wire.open(URI, "g (float[2] x) => (y) { y = Relu (x) }")
    assert wire.result("textDocument/semanticTokens/full", at(0, 0))["data"] == [0, 0, 1, 0, 0, 0, 28, 4, 0, 1]
