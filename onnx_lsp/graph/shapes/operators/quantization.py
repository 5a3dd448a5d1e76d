"""Quantising, and computing on quantised values."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators.convolution import convolved
from onnx_lsp.graph.shapes.operators.linear_algebra import matrix_product
from onnx_lsp.graph.shapes.registry import operator


@operator("QuantizeLinear")
@operator("QuantizeLinear", domain="com.microsoft")
def quantize(node: Call) -> Fact:
    implied = node.fact(2).element if node.has(2) else "uint8"
    element = operands.element_type(node, "output_dtype", implied)
    if node.has(2) and implied and element and element != implied:
        node.fail(f"`output_dtype` is {element}, but {node.describe(2)}", 2, "output_dtype", code="type-mismatch")
    _check_granularity(node)
    return tensor(node.maybe_shape(0), element=element)


@operator("DequantizeLinear")
@operator("DequantizeLinear", domain="com.microsoft")
def dequantize(node: Call) -> Fact:
    _check_granularity(node)
    return tensor(node.maybe_shape(0), element=operands.element_type(node, "output_dtype", node.fact(1).element))


def _check_granularity(node: Call) -> None:
    """There is a scale for the tensor, for each place on an axis, or for each block on it."""
    block = operands.at_least(node, "block_size", 0, default=0)
    shape, scale = node.maybe_shape(0), node.maybe_shape(1)
    if scale is None:
        return
    if scale in ((), (1,)):
        _require_one_or_each(node, 2, 1)
        if block and scale == ():
            node.fail("`block_size` needs a scale for each block, not one for all", 1, "block_size")
        return
    operands.require_shape(node, 2, scale, "that of the scale")
    if "axis" not in node.schema.attributes and dims.differ(dims.product(scale), 1):
        node.warn(f"before opset 13, {operands.needs(node, 1, 'be a scalar')}", 1)
    if not block:
        (length,) = node.shape(1, rank=1)
        if shape is not None and dims.differ(length, 1):
            axis = operands.axis_of(node, len(shape), default=1)
            operands.require_shape(node, 1, (shape[axis],), f"a scale for each place on axis {axis}")
    elif shape is not None:
        axis = operands.axis_of(node, len(shape))
        blocks = operands.replaced(shape, axis, dims.ceil_divide(shape[axis], block))
        operands.require_shape(node, 1, blocks, f"a scale for each block of {block} on axis {axis}")


def _require_one_or_each(node: Call, operand: int, each: Dim) -> None:
    if shape := node.maybe_shape(operand):
        message = operands.needs(
            node, operand, "have one element" if each == 1 else f"have shape [] or {operands.bracketed((each,))}"
        )
        if len(shape) > 1:
            node.fail(message, operand)
        node.require(Condition("one-or-equal", shape[0], each), message, operand)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(node: Call) -> list[Shape | None]:
    return [node.maybe_shape(0), (), ()]


@operator("ConvInteger")
def conv_integer(node: Call) -> Shape:
    _require_one_or_each(node, 2, 1)
    result = convolved(node, weights=1, bias=None)
    _require_one_or_each(node, 3, result[1])
    return result


@operator("QLinearConv")
def quantized_conv(node: Call) -> Shape:
    for operand in (1, 2, 6, 7):
        _require_one_or_each(node, operand, 1)
    result = convolved(node, weights=3, bias=8)
    for operand in (4, 5):
        _require_one_or_each(node, operand, result[1])
    return result


def _require_per_line(node: Call, operand: int, matrix: Shape, axis: int) -> None:
    """One value for a matrix, or one for each of its rows (axis -2) or columns (axis -1)."""
    if (node.fact(operand).rank or 0) <= 1:
        _require_one_or_each(node, operand, matrix[axis] if len(matrix) > 1 else UNKNOWN)
    elif len(matrix) > 1:
        node.require_broadcast(operand, (*matrix[:-2], *((matrix[-2], 1) if axis == -2 else (1, matrix[-1]))))


@operator("MatMulInteger")
def matmul_integer(node: Call) -> Shape:
    result = matrix_product(node, 0, 1, node.shape(0), node.shape(1))
    _require_per_line(node, 2, node.shape(0), -2)
    _require_per_line(node, 3, node.shape(1), -1)
    return result


@operator("QLinearMatMul")
def quantized_matmul(node: Call) -> Shape:
    result = matrix_product(node, 0, 3, node.shape(0), node.shape(3))
    for scale, matrix, axis in ((1, node.shape(0), -2), (4, node.shape(3), -1), (6, result, -2)):
        _require_per_line(node, scale, matrix, axis)
        _require_per_line(node, scale + 1, matrix, axis)
        scales, points = node.maybe_shape(scale), node.maybe_shape(scale + 1)
        if scales is not None and points is not None and scale != 4:  # the columns may share one zero point
            what = "numbers of scales and zero points"
            node.require_equal(dims.product(scales), dims.product(points), what, scale, scale + 1)
    return result
