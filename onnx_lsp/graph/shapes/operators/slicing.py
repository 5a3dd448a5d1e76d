"""Operators that cut tensors apart, join them, or pad them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnx_lsp import limits
from onnx_lsp.graph.shapes import contents, dims, exact_sizes, operands
from onnx_lsp.graph.shapes.assumptions import straightened
from onnx_lsp.graph.shapes.call import Call, Undecided, plainer
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape
from onnx_lsp.graph.shapes.problems import Blame
from onnx_lsp.graph.shapes.registry import operator

_ENDLESS = (1 << 31) - 1  # exporters write this or more for "to the end"


@operator("Slice", "DynamicSlice")
def slice_(node: Call) -> Fact | Shape:
    lists = [operands.listed(node, name, 1 + i) for i, name in enumerate(("starts", "ends", "axes", "steps"))]
    (starts, _), (ends, _), (named, source), (steps, _) = lists
    given = [(values, blame) for values, blame in lists if values is not None and (values or isinstance(blame, int))]
    length = len(given[0][0]) if given else 0
    for values, blame in given:
        operands.require_length(node, values, length, blame, f"as many as in {operands.called(node, given[0][1])}")
    if steps and 0 in steps:
        node.fail(f"a step of Slice cannot be 0, but {node.name(4)} holds one", 4, code="operand-value")
    shape = node.shape(0)
    numbered = operands.numbers(named)
    if numbered is None or (not given and node.has(1)):
        return (UNKNOWN,) * len(shape)
    axes = operands.distinct_axes(node, numbered or range(length), len(shape), source if numbered else lists[0][1])
    unknown = (UNKNOWN,) * length
    result, cuts = list(shape), [slice(None)] * len(shape)
    steps = unknown if steps is None else steps or (1,) * length
    for axis, start, end, step in zip(axes, starts or unknown, ends or unknown, steps, strict=True):
        first, result[axis] = _cut(node, shape[axis], start, end, step)
        if result[axis] is UNKNOWN and shape[axis] is not UNKNOWN:
            result[axis] = node.fresh(str(axis) if length > 1 else "")
        if isinstance(first, int) and isinstance(step, int) and isinstance(size := result[axis], int):
            stop = first + size * step
            cuts[axis] = slice(first, stop if stop >= 0 else None, step) if size else slice(0)
        else:
            cuts[axis] = slice(0)  # too few elements, so the contents are dropped
    return contents.moved(node, tuple(result), lambda array: array[(*cuts, ...)])


def _cut(node: Call, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim]:
    """The first index and the number of elements."""
    if not isinstance(step, int):
        return UNKNOWN, UNKNOWN
    if step > 0:  # a start past the end, or an end before the front, needs no clamping: the span does that
        first, stop = _position(node, size, start, 0, None), _position(node, size, end, None, size)
        span = stop - first
    else:
        if isinstance(end, int) and end >= _ENDLESS:  # onnxruntime runs to the front, against the specification
            return UNKNOWN, UNKNOWN
        first, stop = _position(node, size, start, 0, size - 1), _position(node, size, end, -1, size - 1)
        span = first - stop
    span = straightened(node.maximum(span, 0))
    return first, node.minimum(span, 1) if abs(step) >= _ENDLESS else dims.ceil_divide(span, abs(step))


def _position(node: Call, size: Dim, index: Dim, low: Dim | None, high: Dim | None) -> Dim:
    """An index counted from the front, and clamped."""
    if isinstance(index, int) and abs(index) >= limits.FREE_SIZE and not isinstance(size, int):
        edge = size if index > 0 else 0 if low is None else low
        return edge if high is None else node.minimum(edge, high)
    from_back = node.less(index, 0)
    forward = 0 if dims.at_most(index, 0) else index
    backward = index + size if low is None else node.maximum(index + size, low)
    if high is not None:
        forward, backward = node.minimum(forward, high), backward if high == size else node.minimum(backward, high)
    return dims.choose(from_back, backward, forward)


@operator("Concat")
def concat(node: Call) -> Fact:
    operands.require_all_given(node)
    return joined(node, range(len(node.inputs)))


def joined(node: Call, everything: Sequence[int]) -> Fact:
    known = [operand for operand in everything if node.maybe_shape(operand) is not None]
    if not known:
        raise Undecided
    first = known[0]
    result = node.shape(first)
    axis = operands.axis_of(node, len(result), default=1, operand=first)
    for operand in known[1:]:
        shape = node.shape(operand)
        refusal = f"{node.operator} cannot join {node.fact(first)} and {node.fact(operand)} along axis {axis}"
        if len(shape) != len(result):
            node.fail(f"{refusal}: their ranks differ", first, operand)
        for other, (a, b) in enumerate(zip(result, shape, strict=True)):
            if other != axis and a != b:
                message = f"{refusal}: on axis {other} they have {show(a)} and {show(b)}"
                node.require(Condition("equal", a, b), message, first, operand)
        result = operands.replaced(tuple(map(plainer, result, shape)), axis, result[axis] + shape[axis])
    if node.is_cautious:
        result = exact_sizes.concatenated([node.maybe_shape(operand) for operand in everything], result, axis)
    if len(known) < len(everything):
        result = operands.replaced(result, axis, UNKNOWN)
    fact = contents.moved(node, result, lambda *arrays: np.concatenate(arrays, axis), everything)
    if axis == len(result) - 1 and all((node.maybe_shape(operand) or ())[-1:] == (1,) for operand in everything):
        columns = tuple(contents.extent_of(node.fact(operand)) for operand in everything)
        return fact.replace(columns=columns) if any(columns) and fact.contents is None else fact
    return fact


@operator("Split")
def split(node: Call) -> list[Fact]:
    lengths, source = operands.listed(node, "split", 1)
    parts, explicit = node.output_count, node.has(1) or bool(lengths)
    if node.version >= 18:
        _check_part_count(node, explicit)
    is_empty = node.has(1) and lengths == () and not operands.is_constant(node, 1)
    if is_empty:  # as if it were left out
        operands.tolerate(node, operands.needs(node, 1, "hold a length for each result"), 1)
        explicit = False
    if explicit and lengths is not None:
        operands.require_length(node, lengths, parts, source, "one for each result")
        operands.require_least(node, lengths, 0, source)
    shape = node.shape(0)
    axis = operands.axis_of(node, len(shape))
    size = shape[axis]
    if explicit:
        lengths = lengths or (UNKNOWN,) * parts
        require_sum(node, lengths, size, axis, source)
    elif node.version >= 18 and not is_empty:
        each = dims.ceil_divide(size, parts)
        lengths = (*(each,) * (parts - 1), size - each * (parts - 1))
        message = f"Split cannot cut {show(size)} into {parts} parts: parts of {show(each)} leave nothing for the last"
        node.require_at_most(0, lengths[-1], message, 0, "num_outputs")
    else:
        lengths = (operands.require_multiple(node, size, parts, "parts of one size", 0),) * parts
    return pieces(node, shape, axis, lengths)


def _check_part_count(node: Call, explicit: bool) -> None:
    count = node.attribute("num_outputs")
    if count is None and not explicit:
        node.fail("from opset 18 on, Split needs either lengths or `num_outputs`", code="missing-attribute")
    if count is not None and explicit:
        node.fail("Split takes either lengths or `num_outputs`, not both", 1, "num_outputs", code="attribute-value")
    if count not in (None, node.output_count):
        message = f"`num_outputs` is {count}, but the node has {node.output_count} results"
        node.fail(message, "num_outputs", code="attribute-value")


def require_sum(node: Call, lengths: Sequence[Dim], size: Dim, axis: int, source: Blame) -> None:
    total = dims.total(lengths)
    message = f"the lengths {operands.bracketed(lengths)} add up to {show(total)}, but {node.describe(0)}"
    node.require(Condition("equal", total, size), f"{message}, with {show(size)} on axis {axis}", 0, source)


def pieces(node: Call, shape: Shape, axis: int, lengths: Sequence[Dim]) -> list[Fact]:
    fact, fixed = node.fact(0), operands.numbers(lengths)
    shapes = [operands.replaced(shape, axis, length) for length in lengths]
    array = contents.array_of(fact) if fact.contents else None
    if array is None or fixed is None:
        return [Fact("tensor", fact.element, piece) for piece in shapes]
    arrays = np.split(array, np.cumsum(fixed)[:-1], axis)
    return [contents.holding(node, piece, part.flat, fact.element) for piece, part in zip(shapes, arrays, strict=True)]


@operator("Pad")
def pad(node: Call) -> Fact | Shape:
    is_row = node.fact(1).rank == 2 and not dims.differ(node.shape(1)[0], 1) and not operands.is_constant(node, 1)
    pads, source = operands.listed(node, "paddings" if node.version < 2 else "pads", 1, any_rank=is_row)
    mode = node.attribute("mode")
    value = (operands.single(node, 2) if node.has(2) else node.attribute("value", 0)) if mode == "constant" else UNKNOWN
    shape = node.shape(0)
    named = operands.numbers(operands.vector(node, 3)) if node.has(3) else range(len(shape))
    if named is None:
        return (UNKNOWN,) * len(shape)
    axes = operands.distinct_axes(node, named, len(shape), 3)
    pads = (UNKNOWN,) * 2 * len(axes) if pads is None else pads
    operands.require_length(node, pads, 2 * len(axes), source, "a start and an end for each padded axis")
    result = list(shape)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        result[axis] = shape[axis] + before + after
        message = f"Pad cannot cut {show(-(before + after))} from axis {axis}: {node.describe(0)}"
        node.require_at_most(0, result[axis], message, 0, source)
        if mode != "constant" and dims.at_most(1, dims.maximum(before, after)):
            message = f'Pad has nothing to repeat in "{mode}" mode: {node.describe(0)}'
            node.require_at_most(1, shape[axis] + dims.minimum(before, 0) + dims.minimum(after, 0), message, 0, source)
            if mode == "reflect" and dims.at_most(shape[axis], dims.maximum(before, after)):
                node.warn(f"onnxruntime reflects only by less than the size of an axis: {node.describe(0)}", 0, source)
            elif mode == "reflect" and isinstance(width := dims.maximum(before, after), int):
                node.require_at_most(width + 1, shape[axis], message, 0, source)
    widths = operands.numbers(pads)
    if mode != "constant" or len(shape) != 1 or not widths or min(widths) < 0 or node.version < 11:
        return tuple(result)
    return contents.moved(node, tuple(result), lambda array: [*[value] * widths[0], *array, *[value] * widths[1]])


@operator("CenterCropPad")
def center_crop_pad(node: Call) -> Shape:
    """onnxruntime runs the operator's defining function, which stretches one size and takes negative ones."""
    is_one = node.maybe_shape(1) in ((), (1,)) and not operands.is_constant(node, 1)
    sizes, shape = operands.vector(node, 1, any_rank=is_one), node.shape(0)
    axes = operands.distinct_axes(node, node.attribute("axes", range(len(shape))), len(shape), "axes")
    sizes = (UNKNOWN,) * len(axes) if sizes is None else sizes
    if is_one and len(axes) > 1:
        if node.fact(1).rank:
            operands.tolerate(node, operands.needs(node, 1, "hold a size for each cropped axis"), 1)
        sizes *= len(axes)
    operands.require_length(node, sizes, len(axes), 1, "one for each cropped axis")
    if any(dims.below(size, 0) for size in sizes):
        operands.tolerate(node, f"CenterCropPad needs sizes of 0 or more, but has {operands.bracketed(sizes)}", 1)
        sizes = tuple(UNKNOWN if dims.below(size, 0) else size for size in sizes)
    operands.require_least(node, sizes, 0, 1)
    chosen = dict(zip(axes, sizes, strict=True))
    return tuple(chosen.get(axis, size) for axis, size in enumerate(shape))


@operator("ReverseSequence")
def reverse_sequence(node: Call) -> Shape:
    batch, time = node.attribute("batch_axis"), node.attribute("time_axis")
    if min(batch, time) < 0 and max(batch, time) < 2 and batch != time:
        node.warn("`batch_axis` and `time_axis` must be 0 or 1", "batch_axis" if batch < 0 else "time_axis")
        batch, time = (1, 0) if time == 0 else (0, 1)  # as onnxruntime reads them
    else:
        batch, time = operands.one_of(node, "batch_axis"), operands.one_of(node, "time_axis")
    if batch == time:
        node.fail(f"`batch_axis` and `time_axis` are both {batch}", "batch_axis", "time_axis", code="attribute-value")
    shape = operands.shape_of_rank(node, 0, 2)
    operands.require_shape(node, 1, (shape[batch],), "a length for each sequence")
    operands.require_lengths(node, 1, shape[time])
    return shape
