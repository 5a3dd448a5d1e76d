"""A window that slides over spatial axes, as convolutions and pools describe it in their attributes."""

from __future__ import annotations

from typing import NamedTuple

from onnx_lsp.graph.shapes import dims, exact_sizes, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape


class Window(NamedTuple):
    """Along one axis."""

    reach: Dim  # the kernel's size, with the gaps of its dilation
    stride: int
    before: int
    after: int


def per_axis(node: Call, name: str, axes: int, least: int, each: int = 1) -> tuple[int, ...]:
    """A list attribute, whose entries are `least` by default."""
    values: tuple[int, ...] = node.attribute(name, (least,) * axes * each)
    operands.require_length(node, values, axes * each, name, f"{'one' if each == 1 else 'two'} for each spatial axis")
    operands.require_least(node, values, least, name)
    return values


def windows(node: Call, kernel: Shape) -> list[Window]:
    axes = len(kernel)
    strides, dilations = per_axis(node, "strides", axes, 1), per_axis(node, "dilations", axes, 1)
    pads = per_axis(node, "pads", axes, 0, each=2)
    return [Window((kernel[i] - 1) * dilations[i] + 1, strides[i], pads[i], pads[axes + i]) for i in range(axes)]


def positions(node: Call, area: Shape, kernel: Shape, *, is_pool: bool = False) -> Shape:
    """How many places the window has along each axis. Pools still run when it is a little larger than the input."""
    padding, rounds_up = node.attribute("auto_pad", "NOTSET"), operands.flag(node, "ceil_mode")
    result = []
    for axis, (size, (reach, stride, before, after)) in enumerate(zip(area, windows(node, kernel), strict=True)):
        if padding.startswith("SAME"):
            is_disputed = is_pool and reach != kernel[axis]  # onnxruntime pads a pool as if it had no dilation
            result.append(UNKNOWN if is_disputed else dims.ceil_divide(size, stride))
            continue
        if padding == "VALID":
            before = after = 0
        room = size + before + after - reach
        if rounds_up:  # but no window starts in the padding at the end
            room = size + before + dims.minimum(after - reach + stride - 1, -1)
        if not dims.at_most(0, room):
            padded = f", padded to {show(size + before + after)}" if before + after else ""
            place = axis + node.first_spatial_axis
            message = f"the window of {node.operator} spans {show(reach)} on axis {place}, but {node.describe(0)}"
            if isinstance(room, int) and room > (-stride - 1 if rounds_up else -2 * stride if is_pool else -stride):
                node.warn(message + padded, 0)
                room = room if rounds_up else -(-room // stride) * stride  # runtimes divide towards zero
            elif is_pool and node.is_cautious and not isinstance(room, int):
                result.append(exact_sizes.pooled(room, stride, rounds_up))
                continue
            else:
                node.require_at_most(0, room, message + padded, 0)
                node.assume(room)
        result.append(dims.floor_divide(room, stride) + 1)
    return tuple(result)
