"""The extension's manifest, grammars and search for the server, without a workbench."""

import json
import re
import runpy

import pytest

from onnx_lsp import limits
from onnx_lsp.ide.graph_view.levels import DEFAULT_SIZE
from onnx_lsp.lint.project.settings import KEYS, Layer, read_layer
from onnx_lsp.server.features.synchronization import PREFERENCES
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from tests.editors import models, tools

MANIFEST = json.loads((tools.EXTENSION / "package.json").read_text("utf-8"))["contributes"]
SETTINGS = {
    name.removeprefix("onnx-lsp."): schema
    for group in MANIFEST["configuration"]
    for name, schema in group["properties"].items()
}


def test_the_settings_are_those_of_the_server():
    assert {name.partition(".")[0] for name in SETTINGS} == {*KEYS, *PREFERENCES}
    assert all(schema["markdownDescription"] for schema in SETTINGS.values())
    assert (SETTINGS["graph.size"]["default"], SETTINGS["graph.size"]["maximum"]) == (
        DEFAULT_SIZE,
        limits.GRAPH_VIEW_NODES,
    )


@pytest.mark.parametrize("key", KEYS)
def test_a_setting_overrides_no_file_by_default_and_offers_only_valid_values(key):
    assert SETTINGS[key]["default"] in (None, "", [], {})
    for value in filter(None, SETTINGS[key].get("enum", ())):
        assert read_layer(Layer({key: value}, None, "the editor"))[1] == []


def test_every_command_is_in_the_manual():
    manual = (tools.ROOT / "docs" / "editors.md").read_text("utf-8")
    hidden = {entry["command"] for entry in MANIFEST["menus"]["commandPalette"] if entry["when"] == "false"}
    hidden |= {entry["command"] for entry in MANIFEST["commands"] if entry["command"].startswith("onnx.step.")}
    titles = [command["title"].rstrip("…") for command in MANIFEST["commands"] if command["command"] not in hidden]
    assert [title for title in titles if title not in manual] == []


def test_finding_the_server():
    tools.npm()
    tools.run("node", "--test", "test/discovery.test.mjs", "test/python.test.mjs", cwd=tools.EXTENSION)


@pytest.fixture(scope="module")
def scopes_in():
    """The innermost scope of each token, by its text, with VS Code's own grammars for the host languages."""
    tools.npm()
    prefix = tools.code_server().resolve().parents[1]
    built_in = next(prefix.glob("**/lib/vscode/extensions/python")).parent

    def tokenize(text, scope="source.onnxtxt"):
        printed = tools.run("node", "test/tokenize.mjs", built_in, scope, input=text, cwd=tools.EXTENSION)
        return {token: scopes[-1].removesuffix(".onnxtxt") for token, scopes in json.loads(printed)}

    return tokenize


def test_the_grammar(scopes_in):
    scopes = scopes_in(
        r"""
        <ir_version: 10>
        g (float[N, "a ] b"] x) => (y) {  # onnx-lsp: ignore[x]
          ["a # b"] y = com.microsoft.Gelu <alpha: ints = [-1.5e3], beta = @gamma> ("c\"d", v1)
          z = Abs ("unclosed
          w = Neg (x)
        }
    """
        + "\n".join(ELEMENT_TYPES)
    )
    expected = {
        "ir_version": "keyword.other.header",
        "N": "variable.other.constant.dimension",
        '"a ] b"': "variable.other.constant.dimension",
        "onnx-lsp:": "keyword.control.directive",
        '["a # b"]': "comment.label",
        "com.microsoft.": "entity.name.namespace",
        "ints": "storage.type.attribute",
        "-1.5e3": "constant.numeric",
        "@gamma": "variable.parameter.reference",
        r"\"": "constant.character.escape",
        ", v1)": "source",
        **dict.fromkeys(("alpha", "beta"), "entity.other.attribute-name"),
        **dict.fromkeys(("g", "Gelu", "Neg"), "entity.name.function"),
        **dict.fromkeys(ELEMENT_TYPES, "support.type"),
    }
    assert {token: scopes.get(token) for token in expected} == expected


@pytest.mark.parametrize(
    ("scope", "template", "after"),
    [
        ("source.python", 'm = parse_model("""\n{}""")\nreturn', "keyword.control.flow.python"),
        ("source.python", "m = r'''{} # \"end'''\nreturn", "keyword.control.flow.python"),
        ("source.python", 'm = f"""\n{}"""\nreturn', "keyword.control.flow.python"),
        ("source.cpp", 'void f() {{\nauto m = R"ONNX(\n{} # end)ONNX";\nreturn; }}', "keyword.control.return.cpp"),
        ("text.html.markdown", "```onnx\n{}```\n# return", "entity.name.section.markdown"),
        ("text.html.markdown", "- item\n\n  ~~~onnxtxt\n{}  ~~~\n\n# return", "entity.name.section.markdown"),
    ],
    ids=["python", "raw python", "f-string", "c++", "markdown", "markdown list"],
)
@pytest.mark.parametrize("has_header", [True, False])
def test_embedded_text_is_highlighted_up_to_its_end(scopes_in, scope, template, after, has_header):
    text = models.MODEL if has_header else models.MODEL.partition("\n")[2]
    text = re.sub(r"[{}]", r"\g<0>\g<0>", text) if 'f"""' in template else text
    scopes = scopes_in(template.format(re.sub(r"(?m)^(?=.)", "  ", text)), scope)
    assert (scopes.get("MatMul"), scopes.get("Softmax"), scopes.get("return")) == (*["entity.name.function"] * 2, after)


def test_other_python_strings_are_left_alone(scopes_in):
    scopes = scopes_in('page = """\n<html>\nCall (x) = 1\n"""', "source.python")
    assert not any(scope.startswith(("entity.name.function", "meta.embedded")) for scope in scopes.values())


def test_each_step_has_a_command():
    """After a step is added, run scripts/list-steps."""
    text = (tools.EXTENSION / "package.json").read_text("utf-8")
    assert runpy.run_path(str(tools.ROOT / "scripts" / "list-steps"))["with_steps"](json.loads(text)) == text
