"""C++ and Markdown, and hosts on the command line."""

import ast
import json

import pytest
from click.testing import CliRunner

import onnx_lsp
from onnx_lsp.cli.main import commands
from tests.files.embedded.support import HEADER, check_host

GRAPH = "g (float x) => (float y) { y = «Reloo» (x) }"
QUIET = GRAPH.replace("«", "").replace("»", "")


@pytest.mark.parametrize(
    "code",
    [
        f'const char* code = R"ONNX(\n  {GRAPH}\n)ONNX";',
        f"char q = '\"'; int n = 1'000; Parse(model, u8R\"(HEADER {GRAPH})\");",
        'builder.Add(R"ONNX(\n  a = Neg (x)\n  y = «Reloo» (a)\n)ONNX");',
        'schema.FunctionBody(R"ONNX({ y = Elu <alpha: float = @alpha, «beta» = 1.0> (x) })ONNX");',
        f'Parse(m, "<ir_version: 10, opset_import: [\\"\\" : 21]>\\n" /* " */ "{GRAPH}");',
        'auto body = R"ONNX(a = Neg (x)\n)ONNX"  // more\n  R"ONNX(y = «Reloo» (a))ONNX";',
        f'auto text = std::string(R"ONNX({GRAPH})ONNX") + functions;',
        'auto body = R"ONNX(\n a = Neg ({X})\n y = «Reloo» (a)\n)ONNX"; ReplaceAll(body, "{X}", name);',
        f'// R"ONNX({QUIET})ONNX"\n/* R"ONNX({QUIET})ONNX" */ auto s = R"DOC(R"ONNX({QUIET})ONNX")DOC";',
        f'auto unclosed = R"ONNX({QUIET}',
        'auto t = R"ONNX(g (float x) => (float y) { y = Cast <to = )ONNX" + to + R"ONNX(> (x) })ONNX";',
        'std::string t = R"ONNX(g (float x) => (float y) {)ONNX";\nt += nodes;',
        'out << R"ONNX(g (float x) => (float y) { y = )ONNX" OPERATOR " (x) }";',
        'StrFormat(R"ONNX(g (%s x) => (float y) { y = Cast <to = %d> (x) })ONNX", type, 1);',
        'Parse(attribute, R"ONNX(body = b (float x) => (float y) { y = Neg (x) })ONNX");',
        'Parse(attributes, R"ONNX(<x = 2, w = 3>)ONNX"); Parse(tensor, R"ONNX(int32[2] {1, 2})ONNX");',
        'Parse(model, R"ONNX(g (float x) => (float y) {})ONNX"); model.mutable_graph()->add_node();',
    ],
)
def test_cpp(code):
    check_host("test.cc", code)


@pytest.mark.parametrize(
    "text",
    [
        f"# Title\n\n```onnx\n{GRAPH}\n```\n",
        f"1. Item\n\n   ~~~~ onnxtxt title=a\n   {GRAPH}\n   ~~~~\n",
        "> ```onnx\n> g (float x)\n>\t=> (float y)\n> { y = «Reloo» (x) }\n> ```\n",
        f"```text\nHEADER\n{GRAPH}\n```\n\n```\n{QUIET}\n```\n",
        f'- ```python\n  import onnx\n  onnx.parser.parse_graph("{GRAPH}")\n  ```\n',
        f'```cpp\nauto code = R"ONNX({GRAPH})ONNX";\n```\n',
        "```onnx\ng (float x) => (float y) {\n  ...\n  y = «Reloo» (z)\n}\n```\n",
        f"````markdown\n```onnx\n{QUIET}\n```\n````\n",
        f"```onnx\n```\n\n```onnx\n{GRAPH}",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_markdown(text, newline):
    check_host("README.md", text.replace("\n", newline))


def run(*words, **more):
    return CliRunner().invoke(commands, ["check", *map(str, words), "--format", "json"], catch_exceptions=False, **more)


def test_folders_are_searched_and_no_host_is_run_or_changed(tmp_path):
    dead = "g (float x) => (float y) { dead = Abs (x) y = Neg (x) }"
    code = f'\ufeffparse_graph("{QUIET}")\nopen({str(tmp_path / "ran")!r}, "w")\nparse_graph("{dead}")'
    (tmp_path / "a.py").write_text(code, "utf-8")
    (tmp_path / "b.hpp").write_bytes(f'/* \xe9 */ R"ONNX({QUIET})ONNX"'.encode("latin-1"))
    (tmp_path / "c.py").write_text("y = Reloo (x)\n")
    (tmp_path / "onnx-lsp.toml").write_text('reference = "for-model-files.onnx"')
    result = run(tmp_path, tmp_path / "c.py", "--fix")
    found = [(d["path"][-4:], d["line"], d["column"], d["code"]) for d in json.loads(result.stdout)]
    assert found == [("a.py", 1, 45, "unknown-operator"), ("a.py", 3, 41, "unused-value"), (".hpp", 1, 47, found[0][3])]
    assert (result.exit_code, (tmp_path / "ran").exists(), (tmp_path / "a.py").read_text("utf-8")) == (1, False, code)
    assert [d.code for d in onnx_lsp.check(tmp_path / "a.py")] == ["unknown-operator", "unused-value"]
    assert run("--stdin-filename", "x.md", input=f"```onnx\n{HEADER}{QUIET}\n```").exit_code == 1


def test_a_host_without_onnx_text_is_not_even_parsed(monkeypatch):
    parsed = []
    monkeypatch.setattr(ast, "parse", lambda code: parsed.append(code) or ast.Module([], []))
    check_host("a.py", "import onnx\nonnx.load(path)")
    check_host("b.py", "parse_model(text)")
    assert parsed == ["parse_model(text)"]
