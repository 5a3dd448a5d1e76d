"""What only a default session does, and what only a GPU would."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("in_process")


def default_session(text):
    return onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString())


def between_others(nodes, count=60):
    """So that there is something to narrow down. The nodes read `x` and give `y`."""
    before = "".join(f"b{i + 1} = {('Sin', 'Cos')[i % 2]} (b{i})\n" for i in range(2 * count))
    after = "".join(f"a{i + 1} = Sin (a{i})\n" for i in range(count))
    return (
        f"{HEADER}g (float[5] b0) => (float[5] a{count}) <float unit = {{1}}> {{\n"
        f"{before}x = Tanh (b{2 * count})\n{nodes}a0 = Neg (y)\n{after}}}"
    )


def test_a_model_that_only_an_optimiser_breaks_does_not_run(tmp_path):
    text = between_others("kept = Cast <to = 1> (x)\nbig = Cosh (x)\nsmall = Div (unit, big)\ny = Mul (kept, small)\n")
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        default_session(text)
    (tmp_path / "m.onnxtxt").write_text(text)
    result = cli("run", tmp_path / "m.onnxtxt")
    assert result.exit_code == 2
    assert "each node runs by itself, but a default session of onnxruntime fails on this node" in result.stderr
    assert "y = Mul (kept, small)" in result.stderr
    assert "Sin" not in result.stderr


def test_a_model_that_loads_only_without_its_declared_shapes_does_not_run():
    text = HEADER + "g (string[N,1] words) => (string[] y) { y = StringNormalizer (words) }"
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        default_session(text)
    with pytest.raises(onnx_lsp.OnnxLspError, match="run-failure"):
        onnx_lsp.run(text, {"words": [["a"]]}, force=True)


def test_a_default_session_that_trusts_a_stale_type_is_found_out():
    text = HEADER + (
        "g (float[n,3] x) => (int64 count) <float[2,3] r> {\n"
        "r = Abs (x)\nsizes = Shape (r)\ncount = ReduceProd <keepdims = 0> (sizes)\n}"
    )
    x = np.ones((5, 3), np.float32)
    assert default_session(text).run(None, {"x": x}) == [6]
    result = onnx_lsp.run(text, {"x": x})
    assert result.outputs["count"] == 6
    assert [(d.code, d.line) for d in result.diagnostics if d.code == "optimiser-difference"] == [
        ("optimiser-difference", 4)
    ]


def test_a_sample_outranks_the_name_of_a_dimension():
    text = HEADER + (
        'g (float[new] x, float[old] cache, float["old + 1"] mask) => (float[?] y) {\n'
        "all = Concat <axis = 0> (cache, x)\ny = Mul (all, mask)\n}"
    )
    result = onnx_lsp.run(text, {"x": np.ones(2), "cache": np.ones(3), "mask": np.ones(5)})
    assert result.outputs["y"].shape == (5,)
    assert [(d.code, d.line) for d in result.diagnostics] == [("misleading-dimension", 2)]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "g (float[2] x) => (float[2] y) { y = Neg (a) a = Abs (x) }",
        '<ir_version: 3, opset_import: ["" : 8]>'
        " g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add (x, w) }",
    ],
)
def test_a_refusal_of_what_onnxruntime_runs_names_the_way_out(tmp_path, text):
    default_session(text)
    (tmp_path / "m.onnxtxt").write_text(text)
    refused = cli("run", tmp_path / "m.onnxtxt")
    assert (refused.exit_code, "--force" in refused.stderr) == (2, True)
    assert cli("run", tmp_path / "m.onnxtxt", "--force").exit_code == 0


def test_an_overflow_that_the_cpu_hides_stands_on_its_node():
    text = HEADER + (
        "g (float16[4] x) => (float16[4] y) {\nsquare = Mul (x, x)\nroot = Sqrt (square)\ny = Div (x, root)\n}"
    )
    x = np.array([1, 2, 300, 4], np.float16)
    assert (default_session(text).run(None, {"x": x})[0] == 1).all()
    (found,) = onnx_lsp.run(text, {"x": x}).diagnostics
    assert (found.code, found.line) == ("not-finite", 3)
    assert found.message.startswith("`square` leaves the range of float16 in 1 element")


def test_an_overflow_is_looked_for_at_the_largest_size():
    text = HEADER + (
        "g (float[n] x) => (float y) <float big = {9000}> {\n"
        "a = Abs (x)\nb = Mul (a, big)\nh = Cast <to = 10> (b)\n"
        "s = ReduceSum <keepdims = 0> (h)\ny = Cast <to = 1> (s)\n}"
    )
    (found,) = onnx_lsp.run(text).diagnostics
    assert (found.line, "n = 37" in found.message) == (6, True)


def test_an_overflow_beside_a_masks_infinity_is_found():
    text = HEADER + (
        "g (float16[4] x) => (float16[4] y) <float[4] wide = {0, 0, 0, -inf}> {\n"
        "mask = Cast <to = 10> (wide)\nmasked = Add (x, mask)\ntwice = Add (masked, masked)\ny = Sigmoid (twice)\n}"
    )
    assert onnx_lsp.run(text, {"x": [1, 2, 3, 4]}).diagnostics == []
    assert [d.line for d in onnx_lsp.run(text, {"x": [1, 60000, 3, 4]}).diagnostics] == [5]
