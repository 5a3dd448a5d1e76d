"""Pools."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands, windows
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.registry import operator


def _image_and_kernel(node: Call) -> tuple[Shape, Shape]:
    kernel = node.attribute("kernel_shape")
    if kernel is None:
        node.fail(f"{node.operator} needs the attribute `kernel_shape`", code="missing-attribute")
    shape = node.shape(0, len(kernel) + 2) if node.maybe_shape(0) is None else operands.shape_of_rank(node, 0, 3)
    return shape, windows.per_axis(node, "kernel_shape", len(shape) - 2, 1)


@operator("MaxPool", "AveragePool", "LpPool")
def pool(node: Call) -> list[Shape]:
    shape, kernel = _image_and_kernel(node)
    operands.one_of(node, "storage_order")
    operands.require_filled(node, 0, shape[1:], "values to pool")
    pads = windows.per_axis(node, "pads", len(kernel), 0, each=2)
    if any(dims.at_most(size, pad) for size, pad in zip(kernel * 2, pads, strict=True)):
        node.warn("onnxruntime refuses `pads` that are as large as the kernel", "kernel_shape", "pads")
    return [(*shape[:2], *windows.positions(node, shape[2:], kernel, is_pool=True))] * 2


@operator("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 3)
    operands.require_filled(node, 0, shape[2:], "values to pool")
    return *shape[:2], *(1,) * (len(shape) - 2)


@operator("MaxUnpool")
def max_unpool(node: Call) -> Shape:
    shape, kernel = _image_and_kernel(node)
    operands.require_shape(node, 1, shape, "that of the values")
    if node.has(2):
        windows.per_axis(node, "strides", len(kernel), 1)
        if node.has_attribute("pads"):
            operands.require_length(node, node.attribute("pads"), 2 * len(kernel), "pads", "two for each spatial axis")
        operands.require_shape(node, 2, (len(shape),), "a size for each axis")
        result = operands.vector(node, 2) or (UNKNOWN,) * len(shape)
        operands.require_least(node, result, 0, 2)
        for given, wanted in zip(shape[:2], result, strict=False):
            node.require_equal(given, wanted, "batch sizes and channels in its input and its result", 0, 2)
    else:
        sliding = zip(shape[2:], windows.windows(node, kernel), strict=True)
        result = (*shape[:2], *(w.stride * (size - 1) + w.reach - w.before - w.after for size, w in sliding))
        for size in result[2:]:
            node.require_at_most(1, size, f"`pads` leave nothing of the result: {node.describe(0)}", 0, "pads")
    operands.require_indices(node, 1, dims.product(result), "the flattened result", negative=False)
    return result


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
