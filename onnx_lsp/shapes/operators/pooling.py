"""Pools."""

from __future__ import annotations

from onnx_lsp.shapes import operands, windows
from onnx_lsp.shapes.call import Call
from onnx_lsp.shapes.expressions import UNKNOWN
from onnx_lsp.shapes.facts import Shape
from onnx_lsp.shapes.registry import operator


def _image_and_kernel(node: Call) -> tuple[Shape, Shape]:
    kernel = node.attribute("kernel_shape")
    if kernel is None:
        node.fail(f"{node.operator} needs the attribute `kernel_shape`", code="missing-attribute")
    shape = node.shape(0, len(kernel) + 2) if node.maybe_shape(0) is None else operands.shape_of_rank(node, 0, 3)
    return shape, windows.per_axis(node, "kernel_shape", len(shape) - 2, 1)


@operator("MaxPool", "AveragePool", "LpPool")
def pool(node: Call) -> list[Shape]:
    shape, kernel = _image_and_kernel(node)
    return [(*shape[:2], *windows.positions(node, shape[2:], kernel, least=0))] * 2


@operator("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 3)
    return *shape[:2], *(1,) * (len(shape) - 2)


@operator("MaxUnpool")
def max_unpool(node: Call) -> Shape:
    shape, kernel = _image_and_kernel(node)
    operands.require_shape(node, 1, shape, "that of the values")
    sliding = zip(shape[2:], windows.windows(node, kernel), strict=True)
    least = (*shape[:2], *(w.stride * (size - 1) + w.reach - w.before - w.after for size, w in sliding))
    if not node.has(2):
        for size in least[2:]:
            node.require_at_most(1, size, f"`pads` leave nothing of the result: {node.describe(0)}", 0, "pads")
        return least
    operands.require_shape(node, 2, (len(shape),), "a size for each axis")
    wanted = operands.vector(node, 2) or (UNKNOWN,) * len(shape)
    operands.require_least(node, wanted, 0, 2)
    return wanted


@operator("MaxRoiPool")
def max_roi_pool(node: Call) -> Shape:
    _, channels, _, _ = node.shape(0, rank=4)
    regions, _ = operands.require_shape(node, 1, (UNKNOWN, 5), "a batch index and two corners for each region")
    return regions, channels, *windows.per_axis(node, "pooled_shape", 2, 1)


@operator("RoiAlign")
def roi_align(node: Call) -> Shape:
    operands.at_least(node, "sampling_ratio", 0)
    batch, channels, _, _ = node.shape(0, rank=4)
    regions, _ = operands.require_shape(node, 1, (UNKNOWN, 4), "two corners for each region")
    (regions,) = operands.require_shape(node, 2, (regions,), "an index for each region")
    operands.require_indices(node, 2, batch, f"the batch axis of {node.name(0)}", negative=False)
    return regions, channels, operands.at_least(node, "output_height", 1), operands.at_least(node, "output_width", 1)
