"""`--expand`, and `--opset` where it spells operators out, held against onnxruntime."""

import numpy as np
import onnx
import pytest

import onnx_lsp
from tests.passes.steps.test_simplify import results
from tests.running.conftest import in_process as in_process
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("in_process")

WEIGHTS = "float[4] gain = {1, 2, 3, 4}, float[4] bias = {0, 1, 0, -1}, int64[1] last = {-1}, int64 k = {1}"


def model_of(opset, nodes):
    signature = f"(float[n,4,4] x) => (float[] y) <{WEIGHTS}>"
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {signature} {{ {nodes} }}')


def operators_after(model, batches=(1, 3), **step):
    after = onnx_lsp.edit(model, **step).to_proto()
    for batch in batches:
        feeds = {"x": np.random.default_rng(0).normal(0, 30, (batch, 4, 4)).astype(np.float32)}
        assert_close(results(after, feeds)[0], results(model, feeds)[0], rtol=1e-4, atol=1e-4)
    return {node.op_type for node in after.graph.node}


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (11, "LeakyRelu <alpha = 0.3> (x)"),
        (11, "Elu (x)"),
        (11, "HardSigmoid <beta = 0.25> (x)"),
        (11, "ReduceL2 <axes = [1], keepdims = 0> (x)"),
        (13, "ReduceSumSquare <axes = [-1]> (x)"),
        (13, "ReduceL1 (x)"),
        (18, "ReduceL1 (x, last)"),
        (11, "Softmax <axis = -1> (x)"),
        (13, "Softmax <axis = 1> (x)"),
        (11, "Softmax <axis = 1> (x)"),
        (16, "Softmax (x)"),
        (17, "LogSoftmax (x)"),
        (13, "ReduceLogSumExp <axes = [1]> (x)"),
        (18, "LogSoftmax (x)"),
        (12, "PRelu (x, bias)"),
        (13, "Softplus (x)"),
        (14, "Trilu (x, k)"),
        (17, "LayerNormalization (x, gain)"),
        (20, 'Gelu <approximate = "tanh"> (x)'),
        (21, "GroupNormalization <num_groups = 2> (x, gain, bias)"),
    ],
)
def test_an_operator_is_spelt_out_at_the_models_own_opset(opset, node):
    operator = node.partition(" ")[0]
    assert operator not in operators_after(model_of(opset, f"y = {node}"), expand=[operator])


def test_what_a_spelling_brings_is_spelt_out_too_if_it_is_named():
    model = model_of(14, "h = HardSigmoid (x) y = HardSwish (h)")
    assert "HardSigmoid" in operators_after(model, expand=["HardSwish"])
    assert not {"HardSigmoid", "HardSwish"} & operators_after(model, expand=["HardSwish", "HardSigmoid"])


@pytest.mark.parametrize(
    ("opset", "node", "name", "words"),
    [
        (
            13,
            "Tanh (x)",
            "Tanh",
            "the Tanh on line [0-9]+ cannot be spelt out, since no other way to write it is known",
        ),
        (13, "Tanh (x)", "Tan", "the model has no `Tan`"),
    ],
)
def test_a_refusal_says_why(opset, node, name, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(model_of(opset, f"y = {node}"), expand=[name])


@pytest.mark.parametrize("opset", [11, 12, 13, 16])
def test_an_older_opset_gets_the_operators_that_it_lacks_spelt_out(opset):
    nodes = "h = HardSwish (x) n = LayerNormalization (h, gain, bias) g = Gelu (n) t = Trilu (g) y = Mish (t)"
    assert not {"LayerNormalization", "Gelu", "Mish"} & operators_after(model_of(20, nodes), opset=opset)


def test_a_reshape_loses_allowzero_and_is_still_right_for_an_empty_tensor():
    nodes = (
        "n = Shape <end = 1> (x) rest = Shape <start = 1> (x) one = Constant <value_ints = [1, 1, 1]> ()"
        " times = Concat <axis = 0> (one, n) e = Unsqueeze (x, last) square = Tile (e, times)"
        " target = Concat <axis = 0> (rest, n, n) y = Reshape <allowzero = 1> (square, target)"
    )
    assert "Reshape" in operators_after(model_of(18, nodes), (0, 1, 3), opset=13)
