"""Resizing, and sampling on a grid."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnx_lsp.graph.shapes import dims, elements, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.elements import Element
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.problems import Blame
from onnx_lsp.graph.shapes.registry import operator


@operator("Resize", "Upsample")
def resize(node: Call) -> Shape:
    source = _scale_source(node)
    by_sizes = source == 3
    if not by_sizes and node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        message = "`keep_aspect_ratio_policy` works only with sizes, not with scales"
        node.fail(message, "keep_aspect_ratio_policy", code="attribute-value")
    values: Sequence[Element] | None = None
    if isinstance(source, int):
        values = operands.vector(node, source, any_rank=True)
        values = values if by_sizes else node.maybe_contents(source) or values
    elif source is not None:
        values = node.attribute("scales") or (1.0, 1.0, node.attribute("height_scale"), node.attribute("width_scale"))
    is_partial = node.has_attribute("axes")
    shape = node.shape(0, len(values)) if values and not is_partial and node.maybe_shape(0) is None else node.shape(0)
    axes = operands.distinct_axes(node, node.attribute("axes") or range(len(shape)), len(shape), "axes")
    crops = node.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    if crops:
        if not node.has(1):
            node.fail('"tf_crop_and_resize" needs the operand roi', code="wrong-arity")
        operands.expect_shape(node, 1, (2 * len(axes),), "a start and an end for each resized axis")
    sizes: Sequence[Dim] = (UNKNOWN,) * len(axes)
    if values is not None and source is not None:
        operands.require_length(node, values, len(axes), source, "one for each resized axis")
        before = [shape[axis] for axis in axes]
        if by_sizes:
            sizes = _fitted(node, before, list(map(elements.whole, values)))
        else:
            sizes = [_scaled(node, size, scale, source) for size, scale in zip(before, values, strict=True)]
            if crops:  # the specification scales the cropped part, and runtimes scale the whole
                sizes = (UNKNOWN,) * len(axes)
    resized = dict(zip(axes, sizes, strict=True))
    return tuple(resized.get(axis, size) for axis, size in enumerate(shape))


def _scale_source(node: Call) -> Blame | None:
    """Where the scales or sizes are. An empty operand counts as left out."""
    if node.version < 11:
        return 1 if node.version >= 9 else "scales"
    given = [operand for operand in (2, 3) if node.has(operand) and 0 not in (node.maybe_shape(operand) or ())]
    if not given:
        node.fail("Resize needs either scales or sizes", code="wrong-arity")
    if len(given) == 1:
        return given[0]
    certain = [operand for operand in given if dims.at_most(1, dims.product(node.maybe_shape(operand) or (UNKNOWN,)))]
    if len(certain) == 2:
        node.fail("Resize takes either scales or sizes, not both", 2, 3, code="wrong-arity")
    return certain[0] if certain else None


def _scaled(node: Call, size: Dim, scale: Element, source: Blame) -> Dim:
    if not isinstance(scale, int | float):
        return size * elements.whole(scale)
    least = "1 or more" if node.operator == "Upsample" else "above 0"
    if not 0 < scale < math.inf or (node.operator == "Upsample" and scale < 1):
        node.fail(
            f"a scale of {node.operator} must be {least}, not {scale:g}", source, code=operands.value_code(source)
        )
    if elements.whole(scale) is not UNKNOWN:
        return dims.product((size, elements.whole(scale)))
    if isinstance(size, int):  # runtimes multiply in single precision: 10 * 0.7 is 7
        return elements.whole(elements.floor(elements.convert(size * scale, "float")))
    return elements.whole(elements.floor(elements.scaled(size, scale, "float", for_floor=True)))


def _fitted(node: Call, before: Sequence[Dim], sizes: Sequence[Dim]) -> Sequence[Dim]:
    policy = node.attribute("keep_aspect_ratio_policy", "stretch")
    if policy != "not_smaller":  # where only the largest counts
        operands.require_least(node, sizes, 0, 3)
    if policy == "stretch":
        for old, new in zip(before, sizes, strict=True):
            if (old == 0 and dims.below(0, new)) or (new == 0 and dims.below(0, old)):
                message = f"Resize cannot empty or fill an axis: {node.describe(0)}, and the sizes are"
                node.fail(f"{message} {operands.bracketed(sizes)}", 0, 3, code="operand-value")
        return sizes
    old_sizes, new_sizes = operands.numbers(before), operands.numbers(sizes)
    if not old_sizes or new_sizes is None or 0 in old_sizes:
        return (UNKNOWN,) * len(sizes)
    pick = min if policy == "not_larger" else max
    scale = pick(new / old for old, new in zip(old_sizes, new_sizes, strict=True))
    if scale < 0:
        operands.require_least(node, sizes, 0, 3)
    # Close to a half, the rounding hangs on the runtime's precision.
    choices = [{math.floor(scale * old * (1 + error) + 0.5) for error in (-3e-7, 3e-7)} for old in old_sizes]
    is_exact = elements.exact_ratio(scale) is not None
    return [max(choice) if len(choice) == 1 or (is_exact and max(choice) < 1 << 20) else UNKNOWN for choice in choices]


@operator("GridSample")
def grid_sample(node: Call) -> Shape:
    rank = len(operands.shape_of_rank(node, int(node.maybe_shape(0) is None), 3))
    if node.version < 20 and rank == 5:
        operands.tolerate(node, "GridSample takes volumes from opset 20 on", 0)
    shape = node.shape(0, 4 if node.version < 20 and rank != 5 else rank)
    operands.require_filled(node, 0, shape[2:], "values to sample")
    wanted = (shape[0], *(UNKNOWN,) * (rank - 2), rank - 2)
    batch, *area, _ = operands.require_shape(node, 1, wanted, "a coordinate for each spatial axis, at each place")
    return batch, shape[1], *area


@operator("AffineGrid")
def affine_grid(node: Call) -> Shape | None:
    size = operands.vector(node, 1)
    if size is None:
        return None
    if len(size) not in (4, 5):
        node.fail(operands.needs(node, 1, "hold 4 or 5 sizes"), 1)
    operands.require_least(node, operands.replaced(size, 1), 0, 1)  # the channels play no part
    operands.require_least(node, [side for side in size[2:] if side == 0], 1, 1)
    axes = len(size) - 2
    batch, _, _ = operands.require_shape(node, 0, (size[0], axes, axes + 1), "a matrix for each image")
    return batch, *size[2:], axes
