"""Models that are newer than the installed onnx or onnxruntime. `scripts/test-oldest` runs these with the oldest."""

import re
import tomllib
from pathlib import Path

import onnx
import pytest

import onnx_lsp
from onnx_lsp import OnnxLspError
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from tests.support import HEADER, analysis, cli, types

ROOT = Path(__file__).parent.parent
LATER = onnx.defs.onnx_opset_version() + 1
INSTALLED = f"onnx {onnx.__version__}"
before_opset_24 = pytest.mark.skipif(LATER > 24, reason="it needs an old onnx")


def model(nodes, opset=LATER, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>' if opset else ""
    return f"{header} g (float[2,3] x) => (float[2,3] y) {{ {nodes} }}"


def found(text):
    """The last message of each code."""
    return {finding.code: finding.message for finding in analysis(text).findings if finding.severity != "hint"}


@pytest.mark.parametrize(
    "nodes", ["y = Novel (x)", "y = Relu <novel = 1> (x)", "y = Relu (x, x)", "a = Not (x) y = Cast <to = 1> (a)"]
)
def test_what_a_later_opset_may_allow_is_no_error(nodes):
    findings = found(model(nodes))
    assert findings.keys() == {"unknown-version"}
    assert f"{INSTALLED} does not know opset {LATER}; upgrade onnx" in findings["unknown-version"]
    assert [finding.severity for finding in analysis(model(nodes, LATER - 1)).findings] == ["error"]


def test_shapes_are_checked_at_a_later_opset_too():
    assert types(model("t = Transpose (x) y = Transpose (t)"))["t"] == "float[3,2]"
    assert "shape-mismatch" in found(model("t = Transpose (x) y = Add (t, x)"))


@before_opset_24
@pytest.mark.parametrize(
    ("nodes", "opset", "code", "words"),
    [
        ("y = Log1p (x)", 29, "unknown-version", f"`Log1p` is newer than {INSTALLED}; upgrade onnx"),
        ("y = Log1p (x)", None, "unknown-version", f"`Log1p` is newer than {INSTALLED}; upgrade onnx"),
        ("y = Log1p (x)", 21, "operator-not-in-opset", f"a later opset than the import, and than {INSTALLED} knows"),
        ("a = Cast <to = 26> (x) y = Cast <to = 1> (a)", None, "unknown-version", f"`int2` is newer than {INSTALLED}"),
    ],
)
def test_an_old_onnx_is_named_as_the_cause(nodes, opset, code, words):
    findings = found(model(nodes, opset))
    assert findings.keys() == {code}
    assert words in findings[code]


@before_opset_24
def test_what_an_old_onnx_cannot_do_is_refused():
    with pytest.raises(OnnxLspError, match=f"since {INSTALLED} knows no later one"):
        onnx_lsp.edit(model("y = Relu (x)", 21), opset=24)
    with pytest.raises(OnnxLspError, match=f"evaluator of {INSTALLED} lacks `bfloat16`; upgrade onnx"):
        onnx_lsp.run(model("a = Cast <to = 16> (x) b = Neg (a) y = Cast <to = 1> (b)", 21), runtime="reference")


def test_a_runtime_that_is_too_old_is_named_as_the_cause():
    with pytest.raises(OnnxLspError, match=r"the installed onnxruntime loads IR versions only up to \d+; try a later"):
        onnx_lsp.run(model("y = Relu (x)", 21, ir_version=99))
    with pytest.raises(OnnxLspError, match=r"the installed onnxruntime has ai.onnx only up to opset \d+; try a later"):
        onnx_lsp.run(model("y = Relu (x)", 99))
    with pytest.raises(OnnxLspError, match=f"evaluator of {INSTALLED} lacks opset {LATER}; upgrade onnx"):
        onnx_lsp.run(model("y = Relu (x)"), runtime="reference")


def test_every_element_type_is_converted_and_compared(here):
    names = [name for name in ELEMENT_TYPES if name not in ("undefined", "string", "complex64", "complex128")]
    weights = ", ".join(f"{name}[1] w_{name} = {{1}}" for name in names)
    Path("m.onnxtxt").write_text(f"{HEADER}g () => ({', '.join(f'{n}[1] w_{n}' for n in names)}) <{weights}> {{}}")
    for words in ("convert m.onnxtxt m.onnx", "convert m.onnx m.json", "compare m.json m.onnxtxt", "info m.onnx"):
        assert cli(*words.split()).exit_code == 0, words
    assert [tensor.data_type for tensor in onnx.load("m.onnx").graph.initializer] == [ELEMENT_TYPES[n] for n in names]
    assert "float8e8m0[1]" in cli("show", "m.onnx").stdout


def test_every_command(here):
    """But `server`, which has tests of its own."""
    Path("m.onnxtxt").write_text(model("a = Identity (x) y = Relu (a)", 21))
    Path("pattern.onnxtxt").write_text("b = Relu (a)")
    for words, shown in (
        ("format m.onnxtxt", "1 file"),
        ("convert m.onnxtxt m.onnx", ""),
        ("check m.onnx", "No findings"),
        ("info m.onnx", "float[2,3]"),
        ("show m.onnx", "Relu"),
        ("shapes m.onnx", "float[2,3]"),
        ("find pattern.onnxtxt m.onnx", "Relu"),
        ("extract m.onnx --inputs a -o part.onnx", ""),
        ("edit m.onnx --simplify -o simple.onnx", "the same"),
        ("compare part.onnx simple.onnx", "somorphic"),
        ("run simple.onnx --reference m.onnx", "float[2,3]"),
        ("rule unknown-version", "upgrade onnx"),
    ):
        result = cli(*words.split())
        assert result.exit_code == 0 and shown in result.output, f"{words}\n{result.output}"


def test_types_that_numpy_lacks_pass_through_onnxruntime():
    nodes = "a = Cast <to = 16> (x) b = Cast <to = 1> (a) c = Cast <to = 17> (b) y = Cast <to = 1> (c)"
    result = onnx_lsp.run(model(nodes, 21), {"x": [[-2, 1, 4]] * 2})
    assert result.outputs["y"].tolist() == [[-2, 1, 4]] * 2
    assert [str(result.values[name]) for name in "ac"] == [
        f"{element}[2,3] -2 to 4, mean 1" for element in ("bfloat16", "float8e4m3fn")
    ]


def test_only_the_extra_runtime_brings_onnxruntime():
    """pip would write its files over those of onnxruntime-gpu."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    assert [name.partition(">")[0] for name in extras["runtime"]] == ["onnxruntime"]
    assert not [name for name in (*project["dependencies"], *extras["torch"]) if "runtime" in name]


def test_no_page_suggests_that_extra_without_the_warning():
    for page in (*(ROOT / "docs").glob("*.md"), ROOT / "README.md", ROOT / "vscode-client" / "README.md"):
        for paragraph in page.read_text("utf-8").split("\n\n"):
            if re.search(r"\[runtime\]|`runtime` extra|extra `runtime`|pip install onnxruntime", paragraph):
                assert "onnxruntime-gpu" in paragraph, f"{page.name}: {paragraph}"
