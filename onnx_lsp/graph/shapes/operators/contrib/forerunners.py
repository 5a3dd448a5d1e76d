"""Tensor operators that onnx once had, took up later in another form, or never got."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, elements, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators import elementwise, generators, indexing, linear_algebra, resampling
from onnx_lsp.graph.shapes.operators.arithmetic import broadcast_all
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator

operator("GatherND", domain=MICROSOFT)(indexing.gather_nd)
operator("Trilu", domain=MICROSOFT)(elementwise.trilu)


@operator("GridSample", domain=MICROSOFT)
def grid_sample(node: Call) -> Fact:
    node.shape(0, rank=4)
    return tensor(resampling.grid_sample(node), element=node.fact(0).element)


@operator("Pad", domain=MICROSOFT)
def pad(node: Call) -> Shape:
    shape = node.shape(0)
    needs.one_shape_of(node, 1, (2 * len(shape),), (1, 2 * len(shape)), meaning="a start and an end for each axis")
    operands.single(node, 2)
    pads = operands.entries(node, 1) or (UNKNOWN,) * 2 * len(shape)
    result = tuple(map(dims.total, zip(shape, pads, pads[len(shape) :], strict=False)))
    for axis, size in enumerate(result):
        node.require_at_most(0, size, f"Pad cuts more from axis {axis} than there is: {node.describe(0)}", 0, 1)
    return result


@operator("Range", domain=MICROSOFT)
def range_(node: Call) -> Shape:
    needs.one_value(node, 0, 1, 2)
    start, limit = operands.single(node, 0), operands.single(node, 1)
    if (step := operands.single(node, 2) if node.has(2) else 1) == 0:
        node.fail(f"the step of Range, {node.name(2)}, is 0", 2, code="operand-value")
    length = generators.range_length(node, start, limit, step)
    return (node.fresh() if length is UNKNOWN else length,)


@operator("ExpandDims", domain=MICROSOFT)
def expand_dims(node: Call) -> Shape:
    needs.one_value(node, 1)
    shape, axis = node.shape(0), elements.whole(operands.single(node, 1))
    if not isinstance(axis, int):
        return (UNKNOWN,) * (len(shape) + 1)
    axis = node.axis(axis, len(shape) + 1, 0, 1)
    return *shape[:axis], 1, *shape[axis:]


@operator("Unique", domain=MICROSOFT)
def unique(node: Call) -> list[Shape]:
    return [(distinct := node.fresh(),), node.shape(0, rank=1), (distinct,)]


@operator("UnfoldTensor", domain=MICROSOFT)
def unfold(node: Call) -> Shape:
    shape, size, step = node.shape(0), operands.at_least(node, "size", 1), operands.at_least(node, "step", 1)
    axis = node.axis(node.attribute("dim"), len(shape), 0, "dim")
    node.require_at_most(size, shape[axis], f"a slice spans {size} on axis {axis}, but {node.describe(0)}", 0, "size")
    return *operands.replaced(shape, axis, (shape[axis] - size) // step + 1), size


@operator("Inverse", domain=MICROSOFT)
def inverse(node: Call) -> Shape:
    linear_algebra.determinant(node)
    return node.shape(0)


@operator("IsAllFinite", domain=MICROSOFT)
def all_finite(node: Call) -> Shape:
    return ()


@operator("ComplexMul", "ComplexMulConj", domain=MICROSOFT)
def complex_product(node: Call) -> Shape | None:
    return broadcast_all(node)


@operator("Rfft", domain=MICROSOFT)
def real_fourier_transform(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 1)
    return *shape[:-1], shape[-1] // 2 + 1, 2


@operator("Irfft", domain=MICROSOFT)
def inverse_real_fourier_transform(node: Call) -> Shape:
    *batch, bins, _ = operands.shape_of_rank(node, 0, 2)
    operands.require_shape(node, 0, (*batch, bins, 2), "a real and an imaginary part")
    operands.require_filled(node, 0, (bins,), "frequencies")
    return *batch, 2 * (bins - 1)


@operator("CropAndResize", domain=MICROSOFT)
def crop_and_resize(node: Call) -> Shape:
    batch, channels, _, _ = node.shape(0, rank=4)
    regions, _ = operands.require_shape(node, 1, (UNKNOWN, 4), "two corners for each region")
    (regions,) = operands.require_shape(node, 2, (regions,), "an index for each region")
    operands.require_indices(node, 2, batch, f"the batch axis of {node.name(0)}", negative=False)
    operands.require_shape(node, 3, (2,), "a height and a width")
    area = operands.entries(node, 3) or (UNKNOWN, UNKNOWN)
    operands.require_least(node, area, 1, 3)
    return regions, channels, *area


@operator("Crop")
def crop(node: Call) -> Shape:
    (batch, channels, height, width), border = node.shape(0, rank=4), operands.filled(node, "border")
    operands.require_length(node, border, 4, "border", "left, top, right and bottom")
    operands.require_least(node, border, 0, "border")
    left, top, right, bottom = border
    area = node.attribute("scale") or (height - top - bottom, width - left - right)
    operands.require_length(node, area, 2, "scale", "a height and a width")
    for start, size, whole in zip((top, left), area, (height, width), strict=True):
        message = f"Crop takes {show(size)} places after the first {start}, but {node.describe(0)}"
        node.require_at_most(0, size, message, 0, "border")
        node.require_at_most(start + size, whole, message, 0, "border")
    return batch, channels, *area


@operator("ImageScaler")
def image_scaler(node: Call) -> Shape | None:
    shape = node.shape(0)
    return shape if len(shape) <= 4 else None  # onnxruntime drops further axes
