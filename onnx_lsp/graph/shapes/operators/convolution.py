"""Convolutions."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands, windows
from onnx_lsp.graph.shapes.call import Call, plainer
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.registry import operator


def _image_and_weights(node: Call, weights: int) -> tuple[Shape, Shape]:
    """Their shapes, with the kernel's sizes settled against `kernel_shape`."""
    declared = node.attribute("kernel_shape")
    known = next((operand for operand in (0, weights) if node.maybe_shape(operand) is not None), None)
    rank = len(declared) + 2 if known is None and declared else len(operands.shape_of_rank(node, known or 0, 3))
    image, filters = node.shape(0, rank), node.shape(weights, rank)
    operands.require_filled(node, weights, filters[2:], "a kernel that is not empty")
    if node.attribute("auto_pad", "NOTSET") != "NOTSET" and node.has_attribute("pads"):
        node.fail(f"{node.operator} takes `auto_pad` or `pads`, not both", "auto_pad", "pads", code="attribute-value")
    if declared is None:
        return image, filters
    kernel = windows.per_axis(node, "kernel_shape", rank - 2, 1)
    message = f"`kernel_shape` is {operands.bracketed(kernel)}, but {node.describe(weights)}"
    for size, other in zip(kernel, filters[2:], strict=True):
        node.require(Condition("equal", size, other), message, weights, "kernel_shape")
    return image, (*filters[:2], *map(plainer, kernel, filters[2:]))


def convolved(node: Call, weights: int, bias: int | None) -> Shape:
    groups = operands.at_least(node, "group", 1)
    (batch, channels, *area), (maps, per_group, *kernel) = _image_and_weights(node, weights)
    grouped = f" in each of {groups} groups" if groups > 1 else ""
    message = f"{node.describe(0)}, with {show(channels)} channels, but {node.describe(weights)}, for {show(per_group)}"
    node.require(Condition("equal", channels, per_group * groups), message + grouped, 0, weights)
    operands.require_multiple(node, maps, groups, "output channels that fill its groups", weights, "group")
    if bias is not None:
        (maps,) = operands.require_shape(node, bias, (maps,), "one value for each output channel")
    return batch, maps, *windows.positions(node, tuple(area), tuple(kernel))


@operator("Conv")
def conv(node: Call) -> Shape:
    return convolved(node, weights=1, bias=2)


@operator("DeformConv")
def deform_conv(node: Call) -> Shape:
    groups = operands.at_least(node, "offset_group", 1)
    result = convolved(node, weights=1, bias=3)
    image, filters = _image_and_weights(node, 1)
    operands.require_multiple(node, image[1], groups, "channels that fill its offset groups", 0, "offset_group")
    points = groups * dims.product(filters[2:])
    operands.require_shape(node, 2, operands.replaced(result, 1, points * (len(result) - 2)))
    operands.require_shape(node, 4, operands.replaced(result, 1, points))
    return result


@operator("ConvTranspose")
def conv_transpose(node: Call, weights: int = 1, bias: int = 2) -> Shape:
    groups = operands.at_least(node, "group", 1)
    (batch, channels, *area), (expected, per_group, *kernel) = _image_and_weights(node, weights)
    message = f"{node.describe(0)}, with {show(channels)} channels, but {node.describe(weights)}, for {show(expected)}"
    node.require(Condition("equal", channels, expected), message, 0, weights)
    operands.require_multiple(node, channels, groups, "channels that fill its groups", 0, "group")
    (maps,) = operands.require_shape(node, bias, (per_group * groups,), "one value for each output channel")
    extras = windows.per_axis(node, "output_padding", len(area), 0)
    sliding = windows.windows(node, tuple(kernel))
    wanted = windows.per_axis(node, "output_shape", len(area), 1) if node.has_attribute("output_shape") else None
    dilations = windows.per_axis(node, "dilations", len(area), 1)
    result: list[Dim] = []
    for axis, (size, extra, (reach, stride, before, after)) in enumerate(zip(area, extras, sliding, strict=True)):
        if extra >= max(stride, dilations[axis]):
            message = f"`output_padding` must be less than the stride or the dilation, but holds {extra}"
            node.fail(message, "output_padding", code="attribute-value")
        full = stride * (size - 1) + extra + reach
        if wanted:
            place = axis + node.first_spatial_axis
            message = f"`output_shape` asks for {wanted[axis]}, but the input fills only {show(full)} on axis {place}"
            node.require_at_most(wanted[axis], full + stride - 1, message, 0, "output_shape")
            result.append(wanted[axis])
            continue
        same = node.attribute("auto_pad").startswith("SAME")
        result.append(dims.minimum(size * stride, full) if same else full - before - after)
        node.require_at_most(1, result[-1], f"`pads` leave nothing of the result: {node.describe(0)}", 0, "pads")
    return batch, maps, *result


@operator("Col2Im")
def col2im(node: Call) -> Shape | None:
    batch, rows, columns = node.shape(0, rank=3)
    image, block = operands.vector(node, 1), operands.vector(node, 2)
    if image is None and block is None:
        return None
    unknown = (UNKNOWN,) * len(image or block or ())
    image, block = unknown if image is None else image, unknown if block is None else block
    operands.require_length(node, block, len(image), 2, f"as many as in {node.name(1)}")
    operands.require_least(node, image, 0, 1)
    operands.require_least(node, block, 1, 2)
    channels = operands.require_multiple(node, rows, dims.product(block), "rows that fill whole blocks", 2, 0)
    blocks = dims.product(windows.positions(node, image, block))
    message = f"the image has room for {show(blocks)} blocks, but {node.describe(0)}, with {show(columns)}"
    node.require(Condition("equal", columns, blocks), message, 1, 0)
    return batch, channels, *image
