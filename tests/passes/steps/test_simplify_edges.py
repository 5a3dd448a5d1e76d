"""Places where a rewrite is easy to get wrong. Nothing is proved here, so onnxruntime is the only judge."""

import numpy as np
import onnx
import pytest

import onnx_lsp
from tests.random_models import run
from tests.support import assert_close

FLOATS = "float[2,1,2] c = {1, 2, 3, 7}, float[1] p = {1}, float[1,1,2] w = {0.5, 1}, float[1,1,1] r = {0.5}"
INTEGERS = "int32[1] one = {1}, int32[3] large = {-7, 2, 2147483600}, float[0] none = {}"


def simplified(opset, graph):
    text = f'<ir_version: 9, opset_import: ["" : {opset}]> {graph}'
    return onnx.parser.parse_model(text), onnx_lsp.edit(text, simplify=True, verify=False).to_proto()


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (11, "s = Softmax <axis = 0> (c)"),
        (11, "s = LogSoftmax (c)"),
        (13, "s = BatchNormalization (c, p, p, p, p)"),
        (14, "s = RNN <hidden_size = 1> (c, w, r, , one)"),
        (14, "s = RNN <hidden_size = 1, clip = 0.1> (c, w, r)"),
        (14, "i = ReduceL2 (large) s = Cast <to = 1> (i)"),
        (14, "s = ReduceMean (none)"),
    ],
)
def test_folding_gives_what_onnxruntime_computes(opset, nodes):
    old, new = simplified(opset, f"g (float x) => (y) <{FLOATS}, {INTEGERS}> {{ {nodes} y = Add (x, s) }}")
    feeds = {"x": np.array(1, np.float32)}
    assert_close(run(new, feeds)[0], run(old, feeds)[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "nodes",
    [
        """n = Neg (x) r = Identity (k)
        y = If (c) <then_branch = t () => (float[2] z) { z = Abs (x) },
                    else_branch = e () => (float[2] s) { s = Relu (x) }>
        z = Identity (n)""",
        """a = Identity (x) z = Neg (x)
        y = Loop (k, c, z) <body = b (int64 i, bool go, float[2] x) => (bool on, float[2] s) {
        on = Identity (go) s = Add (x, a) }>""",
    ],
)
def test_a_name_that_a_body_has_too_stops_only_that_rewrite(nodes):
    old, new = simplified(18, f"g (float[2] x, bool c, int64 k) => (float[2] y, float[2] z) {{ {nodes} }}")
    feeds = {"x": np.array([1, -2], np.float32), "c": np.array(True), "k": np.array(2)}
    assert [each.tolist() for each in run(new, feeds)] == [each.tolist() for each in run(old, feeds)]


def test_a_fused_node_keeps_the_only_label():
    signature = "g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {1, 2, 3, 4}, float[2] b = {1, 2}>"
    _, new = simplified(18, f"{signature} {{ [dense] p = MatMul (x, w) y = Add (p, b) }}")
    assert [(node.op_type, node.name) for node in new.graph.node] == [("Gemm", "dense")]


def test_a_chain_of_concats_becomes_one():
    nodes = " ".join(f"a{at + 1} = Concat <axis = 0> (a{at}, x)" for at in range(200))
    _, new = simplified(18, f"g (float[1] a0, float[1] x) => (float[201] a200) {{ {nodes} }}")
    assert [node.input for node in new.graph.node] == [["a0", *["x"] * 200]]
