"""What clients may send beyond what ours do: later enumerations and fields, other URIs, empty settings."""

import enum
import json
import typing

import attrs
import pytest
from lsprotocol import types as lsp

from onnx_lsp.server.transport import tolerant_converter
from onnx_lsp.server.uris import model_path_of, path_of
from tests.server.wire import TEXT, URI, at, within

RESOLVING = {
    "codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix", "later"]}},
    "dataSupport": True,
    "resolveSupport": {"properties": ["edit", "later"]},
}


def with_later_fields(value):
    if isinstance(value, dict):
        return {"later": {"field": [1]}} | {key: with_later_fields(item) for key, item in value.items()}
    return list(map(with_later_fields, value)) if isinstance(value, list) else value


def test_unknown_values_fields_and_dollar_messages_are_ignored(connect):
    wire, kinds = connect(), {"symbolKind": {"valueSet": [1, 99]}, "tagSupport": {"valueSet": [99]}}
    capabilities = {
        "general": {"positionEncodings": ["utf-7", "utf-8"]},
        "workspace": {"symbol": kinds, "workspaceEdit": {"resourceOperations": ["link"], "failureHandling": "retry"}},
        "textDocument": {
            "documentSymbol": kinds,
            "hover": {"contentFormat": ["asciidoc", "markdown"]},
            "publishDiagnostics": {"tagSupport": {"valueSet": [99, 1]}},
            "codeAction": RESOLVING,
        },
    }
    assert wire.initialize(capabilities=with_later_fields(capabilities), trace="compact")["positionEncoding"] == "utf-8"
    wire.open(URI, "", language="later")
    changes = [{"text": TEXT}, {"range": within((0, 32), (0, 32))["range"], "text": " spare = Neg (x)"}]
    change = {"textDocument": {"uri": URI, "version": 1}, "contentChanges": changes}
    wire.send("textDocument/didChange", with_later_fields(change))
    (unused,) = wire.diagnostics(URI, bool)
    assert unused["tags"] == [1]

    for method in ("$/later", "$/setTrace", "$/cancelRequest", "later"):
        wire.send(method, {"value": "later", "id": "nothing"})
        assert wire.ask(method, {"value": "off", "id": 1})["error"]["code"] == -32601
    assert [message["id"] for message in wire.received if "error" in message].count(None) == 0

    assert wire.result("textDocument/hover", with_later_fields(at(0, 42)))["contents"]["kind"] == "markdown"
    later = {"context": {"triggerKind": 99, "isRetrigger": False}}
    assert wire.result("textDocument/signatureHelp", at(0, 46) | later)["signatures"]
    assert wire.result("textDocument/completion", at(0, 42) | later)["items"]
    echoed = unused | {"tags": [1, 99], "severity": 99}
    context = {"diagnostics": [echoed], "triggerKind": 99, "only": ["later", "quickfix"]}
    action, *_ = wire.result(
        "textDocument/codeAction", with_later_fields(within((0, 34), (0, 34)) | {"context": context})
    )
    resolved = wire.result("codeAction/resolve", with_later_fields(action | {"diagnostics": [echoed]}))
    assert resolved["edit"] and resolved["diagnostics"] == [echoed]
    item = {"label": "Relu", "kind": 99, "tags": [99], "insertTextFormat": 99}
    assert wire.result("completionItem/resolve", item) == item


def enumerations_in(type_):
    if isinstance(type_, enum.EnumType):
        return [type_]
    return [found for argument in typing.get_args(type_) for found in enumerations_in(argument)]


def test_every_field_that_holds_an_enumeration_keeps_an_unknown_value():
    converter = tolerant_converter()
    classes = [each for each in lsp.ALL_TYPES_MAP.values() if isinstance(each, type) and attrs.has(each)]
    types = {field.type for each in classes for field in attrs.fields(each) if enumerations_in(field.type)}
    assert len(types) > 40
    for type_ in types:
        value = "later" if issubclass(enumerations_in(type_)[0], str) else 99
        value = [value] if "Sequence" in str(type_) else value
        kept = converter.unstructure(converter.structure(value, type_), type_)
        assert json.dumps(kept) == json.dumps(value), type_


@pytest.mark.parametrize("name", ["C#", "what?", "100%25", "a b;c"])
@pytest.mark.parametrize("prefix", ["file://", "file://localhost", "FILE://LocalHost", "file:"])
def test_each_spelling_of_a_files_uri(tmp_path, name, prefix):
    path = tmp_path / name / "m.onnx"
    rest = path.as_uri().removeprefix("file://")
    assert path_of(prefix + rest) == model_path_of(prefix + rest) == path
    assert model_path_of(f"view{prefix[4:]}{rest}") == path


@pytest.mark.parametrize("uri", ["untitled:m.onnx", "git:/m.onnxtxt", "file://[", "file:///a%00", ""])
def test_uris_of_no_file(uri):
    assert path_of(uri) is model_path_of(uri) is None


def test_folders_named_c_sharp_or_on_localhost_have_symbols_and_relative_paths(connect, tmp_path):
    sharp, local = tmp_path / "C#", tmp_path / "100%25"
    uris = [sharp.as_uri(), local.as_uri().replace("file://", "file://localhost")]
    for folder, name in ((sharp, "sharp"), (local, "local")):
        folder.mkdir()
        (folder / "other.onnxtxt").write_text(TEXT.replace("g ", f"{name} "))
    wire, folders = connect(), [{"uri": uri, "name": "a"} for uri in uris]
    options = {"settings": {"onnx-lsp": {"reference": "other.onnxtxt"}}}
    wire.initialize(workspaceFolders=folders[:1], initializationOptions=options)

    def symbols():
        return [each["name"] for each in wire.result("workspace/symbol", {"query": ""})]

    wire.open(URI, "")
    assert wire.result("onnx/reference", at(0, 0)) == (sharp / "other.onnxtxt").as_uri()
    wire.send("workspace/didChangeWorkspaceFolders", {"event": {"added": folders[1:], "removed": []}})
    assert symbols() == ["sharp", "local"]
    for folder, uri in zip((sharp, local), uris, strict=True):
        wire.open(inner := f"{uri}/inner/m.onnxtxt", "")
        assert wire.result("onnx/reference", at(0, 0, inner)) == (folder / "other.onnxtxt").as_uri()
    wire.send("workspace/didChangeWorkspaceFolders", {"event": {"added": [], "removed": folders[:1]}})
    assert symbols() == ["local"]


def test_initial_settings_last_until_the_client_gives_others(connect):
    wire = connect()
    capabilities = {"workspace": {"configuration": True}}
    wire.initialize(capabilities=capabilities, initializationOptions={"settings": {"onnx-lsp": {"dims": {"N": 4}}}})
    wire.open(URI, TEXT.replace("[2]", "[N]"))
    wire.receive(lambda message: message.get("method") == "workspace/configuration")
    for pushed, reply, size in (
        (None, {"result": [{}]}, 4),
        (None, {"result": [None]}, 4),
        (None, {"result": [{"dims": {"N": 5}}]}, 5),
        (None, {"result": [{"dims": {}}]}, None),
        ({}, {"result": [{}]}, 4),
        ({"dims": {"N": 6}}, {"result": [{}]}, 6),
        ({"dims": {"N": 7}}, {"error": {"code": -32601, "message": "not now"}}, 7),
    ):
        wire.replies["workspace/configuration"] = reply
        wire.send("workspace/didChangeConfiguration", {"settings": {"onnx-lsp": pushed}})
        wire.receive(lambda message: message.get("method") == "workspace/configuration")
        for _ in range(3):  # each is a few turns of the server's loop, in which it takes the reply in
            (dimension,) = wire.result("onnx/dimensions", at(0, 0))
        assert dimension["value"] == size, (pushed, reply)
