"""Small models for the tests of formats."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def weighty_model(seed=0, rows=100):
    """With a large initializer and a large Constant. It has a shape error unless `rows` is 100."""
    numbers = np.random.default_rng(seed)
    nodes = [
        helper.make_node("Constant", [], ["b"], value=numpy_helper.from_array(numbers.random((1, 90, 90), np.float32))),
        helper.make_node("MatMul", ["x", "w"], ["h"], name="/fc/MatMul", doc_string="the first layer"),
        helper.make_node("MatMul", ["h", "b"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 100])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, "N", 90])],
        [numpy_helper.from_array(numbers.random((rows, 90), np.float32), "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
