"""Exports that hold only at the sizes that were traced."""

import numpy as np
import pytest

from onnx_lsp.lint.findings.catalog import all_rules
from tests.lint.rules.running import RUN_FAILURES, case, findings, fixed, run, verdicts
from tests.support import HEADER, check

TRACED = case("warn_traced_product_in_reshape")


def ones(*shape):
    return np.ones(shape, np.float32)


def test_a_reshape_to_traced_sizes():
    (found,) = findings(TRACED)
    assert "`batch` and `seq` are declared dynamic, but this Reshape runs only if batch * seq is 30" in found.message
    assert run(TRACED, x=ones(10, 3, 8)).shape == run(TRACED, x=ones(15, 2, 8)).shape
    with pytest.raises(RUN_FAILURES):
        run(TRACED, x=ones(10, 2, 8))


@pytest.mark.parametrize("reshape", ["Reshape", "Reshape <allowzero = 1>"])
def test_the_target_is_opened(reshape):
    after = fixed(TRACED.replace("Reshape", reshape), "Reshape to [0, -1, 4]")
    assert "10, 6, 4" not in after
    x = np.arange(240, dtype=np.float32).reshape(10, 3, 8)
    np.testing.assert_array_equal(run(after, x=x), run(TRACED, x=x))
    assert run(after, x=ones(7, 2, 8)).shape == (4, 7, 4)


def test_no_target_is_guessed_where_the_axes_are_in_doubt():
    (found,) = findings(TRACED.replace("10, 6, 4", "10, 8, 3").replace("?,4", "?,3"))
    assert not found.fixes


@pytest.mark.parametrize(
    ("nodes", "product", "good", "bad"),
    [
        ("f = Flatten (x) y = MatMul (f, w)", "H * W is 6", (2, 3), (2, 4)),
        ("f = Flatten (x) y = Add (f, w)", "H * W is 6", (6, 1), (2, 4)),
        (
            "p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x) f = Flatten (p) y = MatMul (f, w)",
            "6",
            (5, 6),
            (4, 4),
        ),
        ("p = MaxPool <kernel_shape = [3, 3]> (x) f = Flatten (p) y = MatMul (f, w)", "6", (4, 5), (4, 4)),
    ],
)
def test_other_nodes_that_hold_a_product(nodes, product, good, bad):
    text = f"{HEADER}g (float[1,2,H,W] x) => (float[] y) <float[12] w = {{{'1, ' * 11}1}}> {{ {nodes} }}"
    (found,) = (each for each in findings(text) if each.code != "unknown-rank")
    assert (found.code, found.severity) == ("fixed-dimension", "warning")
    assert product in found.message
    run(text, x=ones(1, 2, *good))
    with pytest.raises(RUN_FAILURES):
        run(text, x=ones(1, 2, *bad))


def test_layers_give_one_finding_and_two_values_an_error():
    text = """
        g (float[S,B,8] x, float[S,B,2] z) => (a, b) <int64[2] wide = {30, 8}, int64[2] thin = {30, 2}> {
          a = Reshape (x, wide)
          #   ^^^^^^^ fixed-dimension: B * S is 30
          b = Reshape (z, thin)
        }
    """
    check(text)
    assert verdicts(text.replace("{30, 2}", "{40, 2}")) == [("error", "impossible-size")]
    assert "{-1, 8}" in fixed(text.replace("{30, 2}", "{-1, 2}"), "Reshape to [-1, 8]")


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Constant <value_ints = [-1, 6, 4]> () y = Reshape (x, t)",
        "t = Shape (z) y = Reshape (x, t)",
        "c = Concat <axis = 0> (x, z) t = Constant <value_ints = [0, 0, 2, 4]> () y = Reshape (c, t)",
        "c = Concat <axis = 0> (x, z) t = Constant <value_ints = [16, 0, 8]> () y = Reshape (c, t)",
    ],
)
def test_multiples_equalities_and_sums_are_mere_conditions(nodes):
    check(f"g (float[S,B,8] x, float[T,B,8] z) => (y) {{ {nodes} }}")


def test_a_batch_that_was_traced_at_one_is_given_back():
    text = HEADER + "g (float[N,4] x) => (float[N,2,2] y) <int64[3] t = {1, 2, 2}> { r = Reshape (x, t) y = Neg (r) }"
    assert run(fixed(text, "Change the nodes to take any `N`, as a batch"), x=ones(3, 4)).shape == (3, 2, 2)


def test_stale_inner_types_stop_a_default_session():
    text = """<ir_version: 10, opset_import: ["" : 18]>
    g (float[batch,4] x) => (float[batch,2,2] y) <float[1,4] a, int64[2] tail = {2, 2}> {
      a = Relu (x)
      n = Shape <end = 1> (a)
      target = Concat <axis = 0> (n, tail)
      y = Reshape (a, target)
    }"""
    assert verdicts(text) == [("warning", "declared-dimension")]
    with pytest.raises(RUN_FAILURES):
        run(text, optimised=True, x=ones(4, 4))
    assert run(fixed(text, "Update the declared type of `a`"), optimised=True, x=ones(4, 4)).shape == (4, 2, 2)
    explanation = " ".join(all_rules()["declared-dimension"].explanation.split())
    assert "model runs" not in explanation
    assert "default onnxruntime session" in explanation


@pytest.mark.parametrize("opset", [11, 17])
def test_squeeze_after_choosing_boxes(opset):
    text = case("warn_squeeze_all_after_nms").replace(": 17", f": {opset}")
    assert verdicts(text) == [("warning", "ambiguous-squeeze")]
    apart, alike = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), np.float32([[[0, 0, 1, 1]] * 2])
    assert run(text, boxes=apart, scores=ones(1, 1, 2)).shape == (1, 2, 5)
    with pytest.raises(RUN_FAILURES):
        run(text, boxes=alike, scores=ones(1, 1, 2))
    assert run(fixed(text, "Squeeze only axis 1"), boxes=alike, scores=ones(1, 1, 2)).shape == (1, 1, 5)


@pytest.mark.parametrize("sizes", ["N,1", "?,1", "N,3", "1,3,N"])
def test_squeeze_of_a_dynamic_input(sizes):
    text = f"{HEADER}g (float[{sizes}] x) => (int64[1] y) {{ s = Squeeze (x) all = Shape (s) y = Shape (all) }}"
    assert verdicts(text) == [("warning", "ambiguous-squeeze")]
    ranks = [run(text, x=ones(*(int(s) if s.isdigit() else n for s in sizes.split(","))))[0] for n in (1, 2)]
    assert ranks[0] < ranks[1]


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Shape <end = 1> (x) y = Squeeze (s)",
        "y = Squeeze (x, one)",
        "twice = Concat <axis = 0> (x, x) y = Squeeze (twice)",
        "first = Slice (x, zero, one) y = Squeeze (first)",
        "flat = Squeeze (x, one) next = Add (at, one) item = Slice (flat, at, next) y = Squeeze (item)",
    ],
)
def test_squeezes_that_mean_what_they_do(nodes):
    check(f"g (float[N,1] x, int64[1] at) => (y) <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{ {nodes} }}")
