"""Standard operators on quantised values, each with a scale and a zero point."""

from __future__ import annotations

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators import slicing
from onnx_lsp.graph.shapes.operators.arithmetic import broadcast_all
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator


@operator("QLinearSigmoid", "QLinearLeakyRelu", domain=MICROSOFT)
def activation(node: Call) -> Shape:
    needs.one_value(node, 1, 2, 3, 4)
    return node.shape(0)


@operator("QLinearSoftmax", "QOrderedLayerNormalization", domain=MICROSOFT)
def along_an_axis(node: Call) -> Shape:
    operands.axis_of(node, len(node.shape(0)))
    return node.shape(0)


@operator("QOrderedGelu", "QuantizeWithOrder", "DequantizeWithOrder", domain=MICROSOFT)
def reordered(node: Call) -> Fact:
    return tensor(node.maybe_shape(0), element=operands.element_type(node, "to"))


@operator("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def binary(node: Call) -> Shape | None:
    needs.scalars(node, 1, 2, 4, 5, 6, 7)
    return broadcast_all(node, (0, 3))


@operator("MulInteger", domain=MICROSOFT)
def integer_product(node: Call) -> Shape | None:
    return broadcast_all(node, (0, 2))


@operator("QLinearWhere", domain=MICROSOFT)
def where(node: Call) -> Shape | None:
    return broadcast_all(node, (0, 1, 4))


@operator("QLinearConcat", domain=MICROSOFT)
def concat(node: Call) -> Shape | None:
    operands.require_all_given(node)
    if len(node.inputs) % 3 != 2:
        node.fail("QLinearConcat needs a scale and a zero point after each tensor", code="wrong-arity")
    return slicing.joined(node, range(2, len(node.inputs), 3)).shape


@operator("QLinearReduceMean", "ReduceSumInteger", domain=MICROSOFT)
def reduction(node: Call) -> Shape:
    shape, keep = node.shape(0), node.attribute("keepdims")
    reduced = {node.axis(axis, len(shape), 0, "axes") for axis in node.attribute("axes")} or range(len(shape))
    return tuple(1 if axis in reduced else size for axis, size in enumerate(shape) if keep or axis not in reduced)
