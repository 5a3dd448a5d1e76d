"""`format`, `check --fix`, `shapes -o` and `rule`."""

import os
import stat
import sys

import onnx
import pytest
from click.testing import CliRunner

from onnx_lsp.cli.main import commands
from onnx_lsp.lint.findings.catalog import all_rules
from tests.support import HEADER

UNTIDY, TIDY = "g(float x)=>(y){y=Abs(x)}\n", "g (float x) => (y) {\n  y = Abs (x)\n}\n"
DEAD = "g (float x) => (y) {\n  t = Neg (x)\n  y = Abs (x)\n}\n"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="modes and links")


def invoke(*words, **more):
    return CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False, **more)


def test_format_of_a_folder(tmp_path):
    others = {"broken.onnxtxt": "g (float x)=>(y) { y=Abs(x }", "glow.onnxtxt": 'ir_version: 3\ngraph { name: "g" }'}
    for name, text in {"a.onnxtxt": UNTIDY, "b.onnxtext": TIDY, **others}.items():
        (tmp_path / name).write_bytes(text.encode())
    result = invoke("format", "--check", tmp_path / "a.onnxtxt", tmp_path / "b.onnxtext")
    assert (result.exit_code, result.stdout) == (1, f"Would format {tmp_path / 'a.onnxtxt'}\n")
    assert (tmp_path / "a.onnxtxt").read_text() == UNTIDY
    result = invoke("format", tmp_path)
    assert (result.exit_code, result.stderr.count("Error")) == (2, 1)
    assert "broken.onnxtxt has a syntax error on line 1" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a.onnxtxt": TIDY,
        "b.onnxtext": TIDY,
        **others,
    }
    assert invoke("format", "--check", tmp_path / "a.onnxtxt").exit_code == 0
    assert "is not ONNX text" in invoke("format", tmp_path / "glow.onnxtxt").stderr


@pytest.mark.parametrize(
    ("words", "given", "status", "written"),
    [
        (["format"], UNTIDY, 0, TIDY),
        (["format"], "g(", 2, "g("),
        (["check", "--fix"], DEAD, 0, TIDY),
        (["check", "--fix"], "g(", 1, "g("),
    ],
)
def test_standard_input_goes_to_standard_output(words, given, status, written):
    result = invoke(*words, "-", input=given)
    assert (result.exit_code, result.stdout) == (status, written)


@posix_only
@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(("words", "text"), [(["format"], UNTIDY), (["check", "--fix"], DEAD)])
def test_mode_line_endings_and_links_are_kept(tmp_path, link, words, text):
    real, other = tmp_path / "real.onnxtxt", tmp_path / "link.onnxtxt"
    real.write_bytes(text.replace("\n", "\r\n").encode())
    real.chmod(0o640)
    link(real, other)
    assert invoke(*words, other).exit_code == 0
    assert real.read_bytes() == TIDY.replace("\n", "\r\n").encode()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert other.samefile(real)
    assert len(list(tmp_path.iterdir())) == 2


def test_fix_reports_what_is_left_and_leaves_other_formats_alone(tmp_path):
    (tmp_path / "a.onnxtxt").write_bytes(DEAD.replace("Abs", "Abss").encode())
    onnx.save(onnx.parser.parse_model(HEADER + DEAD.replace("(y)", "(float y)")), tmp_path / "b.onnx")
    binary = (tmp_path / "b.onnx").read_bytes()
    result = invoke("check", "--fix", "--format", "concise", tmp_path)
    assert result.exit_code == 1
    assert "a.onnxtxt:2:7: error[unknown-operator]" in result.stdout
    assert "Fixed 1 file" in result.stderr
    assert (tmp_path / "b.onnx").read_bytes() == binary


@pytest.mark.parametrize("words", [["format"], ["check", "--fix"]])
def test_python_that_reads_as_nodes_is_left_alone(tmp_path, words):
    script = tmp_path / "script.py"
    script.write_text("y=f(t)\nt=g(x)\n")
    invoke(*words, script)
    assert script.read_text() == "y=f(t)\nt=g(x)\n"


MODEL = HEADER + "g (float[N,3] x) => (y) <float[9] t> { t = Transpose (x) u = Abs (t) y = Neg (u) }"


@pytest.mark.parametrize(("name", "dims", "size"), [("b.onnx", [], "N"), ("b.onnxtxt", ["--dim", "N=2"], "2")])
def test_shapes_writes_the_typed_model(tmp_path, name, dims, size):
    (tmp_path / "a.onnxtxt").write_text(MODEL)
    result = invoke("shapes", tmp_path / "a.onnxtxt", *dims, "-o", tmp_path / name)
    assert (result.exit_code, result.output) == (0, "")
    data = (tmp_path / name).read_bytes()
    model = onnx.load_from_string(data) if name == "b.onnx" else onnx.parser.parse_model(data.decode())
    onnx.checker.check_model(model, full_check=True)
    for value in (*model.graph.value_info, *model.graph.output):
        assert [dim.dim_param or str(dim.dim_value) for dim in value.type.tensor_type.shape.dim] == ["3", size]
    assert len(model.graph.value_info) == 2


@pytest.mark.parametrize(
    ("text", "words", "status"),
    [(MODEL.replace("Abs", "Abss"), [], 1), (MODEL[:-9], [], 2), (MODEL, ["--dim", "M=1"], 2)],
)
def test_shapes_writes_nothing_for_a_faulty_model(tmp_path, text, words, status):
    assert invoke("shapes", "-", *words, "-o", tmp_path / "b.onnx", input=text).exit_code == status
    assert not list(tmp_path.iterdir())


def test_rule():
    assert [line.split()[0] for line in invoke("rule").stdout.splitlines()] == sorted(all_rules())
    assert all_rules()["wrong-arity"].bad in invoke("rule", "wrong-arity").stdout
    result = invoke("rule", "wrong-arty")
    assert result.exit_code == 2
    assert "did you mean `wrong-arity`" in result.stderr
