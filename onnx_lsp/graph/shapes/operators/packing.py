"""Codes packed into words, and blocks of packed weights."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.attribute_values import PACKED_BLOCKS
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.registry import operator
from onnx_lsp.text.spec.tensors import bits_of


def _words(node: Call, codes: Dim, storage: str) -> Dim:
    written = [name for name in ("bits", "radix", "group_size") if node.has_attribute(name)]
    if written == ["bits"]:
        group, width = 1, operands.one_of(node, "bits", range(1, 9))
    elif written == ["radix", "group_size"]:
        radix, group = operands.at_least(node, "radix", 2), operands.at_least(node, "group_size", 1)
        if radix > 256 or group > 63 or radix**group >= 1 << 63:
            message = "`radix` must be at most 256, and a group's number must fit in an int64"
            node.fail(message, "group_size", "radix", code="attribute-value")
        width = (radix**group - 1).bit_length()
    else:
        code = "attribute-value" if "bits" in written else "missing-attribute"
        node.fail(f"{node.operator} needs either `bits`, or both `radix` and `group_size`", *written, code=code)
    return dims.ceil_divide(dims.ceil_divide(codes, group) * width, bits_of(storage) or UNKNOWN)


@operator("Pack")
def pack(node: Call) -> Fact:
    storage, shape = operands.element_type(node, "output_type"), node.maybe_shape(0)
    if shape is None:
        _words(node, UNKNOWN, storage)
        return tensor(None, element=storage)
    axis = operands.axis_of(node, len(shape))
    return tensor(operands.replaced(shape, axis, _words(node, shape[axis], storage)), element=storage)


@operator("Unpack")
def unpack(node: Call) -> Shape:
    count = operands.count(node, 1, leeway="none")
    words, shape = _words(node, count, node.fact(0).element), node.shape(0)
    axis = operands.axis_of(node, len(shape))
    operands.require_shape(node, 0, operands.replaced(shape, axis, words), f"the words for {node.name(1)} codes")
    return operands.replaced(shape, axis, count)


@operator("DequantizePacked")
def dequantize_packed(node: Call) -> Fact:
    shape: Shape = node.attribute("shape")
    if not shape:
        node.fail("`shape` of DequantizePacked needs at least one size", "shape", code="attribute-value")
    operands.require_least(node, shape, 0, "shape")
    block, size = PACKED_BLOCKS[node.attribute("format")]
    blocks = operands.require_multiple(node, shape[-1], block, "rows of whole blocks", "format", "shape")
    operands.require_shape(node, 0, (dims.product((*shape[:-1], blocks, size)),), f"{size} bytes for {block} elements")
    return tensor(shape, element=operands.element_type(node, "output_dtype"))
