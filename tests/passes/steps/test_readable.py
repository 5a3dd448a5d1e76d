"""`--readable` and `--simplify-nodes`, held against onnxruntime."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnx_lsp
from tests.random_models import feeds, random_model, run
from tests.support import HEADER


def layered(count, *, labelled=True, alphas=None):
    """Residual layers, each with two dense blocks, labelled as PyTorch's older exporter does."""
    numbers, nodes, weights, last = np.random.default_rng(0), [], [], "x"

    def add(path, operator, *inputs, **attributes):
        name = f"{path}/{operator}_output_0" if labelled else f"t{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], f"{path}/{operator}" * labelled, **attributes))
        return name

    def weight(path, kind, *shape):
        name = f"{path[1:].replace('/', '.')}.{kind}" if labelled else f"w{len(weights)}"
        weights.append(numpy_helper.from_array(numbers.normal(size=shape).astype(np.float32), name))
        return name

    def dense(path, given):
        return add(path, "Add", add(path, "MatMul", given, weight(path, "weight", 16, 16)), weight(path, "bias", 16))

    for number in range(count):
        path = f"/layers.{number}"
        hidden = add(f"{path}/mlp", "LeakyRelu", dense(f"{path}/mlp/up", last), alpha=alphas[number] if alphas else 0.5)
        last = add(path, "Tanh", add(path, "Add", dense(f"{path}/mlp/down", hidden), last))
    nodes[-1].output[0] = "y"
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", 16]) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def readable(model, given=None):
    after = onnx_lsp.edit(model, readable=True, verify=False).to_proto()
    onnx.checker.check_model(after, full_check=True)
    assert (after.graph.input, after.graph.output) == (model.graph.input, model.graph.output)
    given = given or {"x": np.random.default_rng(1).normal(size=(3, 16)).astype(np.float32)}
    np.testing.assert_equal(run(after, given), run(model, given))
    return after


@pytest.mark.parametrize("labelled", [True, False])
def test_twelve_layers_read_as_one(labelled):
    after = readable(layered(12, labelled=labelled))
    assert list(Counter(node.op_type for node in after.graph.node).values()) == [12]
    assert sum(len(function.node) for function in after.functions) <= 9


def test_functions_and_weights_are_named_after_their_modules():
    after = readable(layered(3))
    assert {"Layer", "Mlp"} <= {function.name for function in after.functions}
    assert [node.output[0] for node in after.graph.node] == ["layers0", "layers1", "y"]
    assert all(weight.name.startswith("layer") and "up" in weight.name for weight in after.graph.initializer[:2])


def test_a_layer_with_another_attribute_keeps_it():
    assert readable(layered(4, alphas=[0.5, 0.5, 0.25, 0.5])).functions


@pytest.mark.parametrize("seed", range(10))
def test_random_models_compute_the_same(seed):
    model = random_model(seed, steps=30)
    readable(model, feeds(model))


def test_simplifying_some_nodes_leaves_the_others():
    text = f"{HEADER}g (float[2] x) => (float[2] y) {{ a = Identity (x) b = Neg (a) c = Identity (b) y = Abs (c) }}"
    after = onnx_lsp.edit(text, simplify_nodes=["b", "c", "y"], verify=False).to_proto()
    assert [(node.op_type, *node.input) for node in after.graph.node] == [("Identity", "x"), ("Neg", "a"), ("Abs", "b")]


def test_a_zero_keeps_its_sign():
    after = readable(layered(4, alphas=[0.0, 0.0, 0.0, -0.0]))
    nodes = onnx_lsp.edit(after, inline_functions=True, verify=False).to_proto().graph.node
    assert [str(n.attribute[0].f) for n in nodes if n.op_type == "LeakyRelu"] == ["0.0", "0.0", "0.0", "-0.0"]


@pytest.mark.parametrize(
    ("opset", "graph"),
    [
        (8, "(float[3,16] x) => (float[16,3] y) <int64[2] t = {16, 3}> { y = Reshape (x, t) }"),
        (
            21,
            "(float[3,16] x) => (float y) { m = ReduceMax <keepdims = 0> (x) c = Cast <to = 9> (m) y = If (c) <"
            "then_branch = t () => (float p) <float p = {1}> {}, else_branch = e () => (float q) <float q = {2}> {}> }",
        ),
    ],
)
def test_an_initializer_stays_one_where_it_must(opset, graph):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {graph}')
    assert "Constant" not in str(readable(model))


def test_there_are_never_more_nodes_to_read():
    lines = (f'["/{block}/n{at}"] v{at + 1} = Tanh (v{at})' for at, block in enumerate(["front"] * 6 + ["back"] * 9))
    text = f"{HEADER}g (float[2] v0) => (float[2] v15) {{ {' '.join(lines)} }}"
    model = onnx_lsp.edit(text, readable=True, verify=False).to_proto()
    assert sum(len(each.node) for each in (model.graph, *model.functions)) == 15
