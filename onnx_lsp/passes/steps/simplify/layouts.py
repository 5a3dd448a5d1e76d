"""Transposes, Slices and Gathers that do less than they seem to."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Result, rewrite
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, bounds_of
from onnx_lsp.passes.steps.simplify.chains import reshaped_by_a_constant, slice_of
from onnx_lsp.passes.steps.simplify.knowledge import array_of, count_of, have_one_shape, numbers_of, shape_of
from onnx_lsp.passes.steps.simplify.no_ops import ANY_RESHAPE


def _order_of(transpose: Node) -> Sequence[int]:
    order: Sequence[int] = transpose.attribute("perm", range(transpose.input.fact.rank or 0)[::-1])
    return order


def _long_axes(value: Value) -> list[int]:
    """Returns the axes whose size may be another than 1."""
    return [axis for axis, size in enumerate(value.fact.shape or ()) if size != 1]


def _moves_no_element(transpose: Node) -> bool:
    long = _long_axes(transpose.input)
    return transpose.input.fact.rank is not None and [axis for axis in _order_of(transpose) if axis in long] == long


@rewrite(
    f"t = Transpose <...> (x)  y = {ANY_RESHAPE} <...> (t, ...)",
    f"r = {ANY_RESHAPE} <...> (x, ...)  t = Transpose <...> (r)",
    example="float[3,1,2] x -> t = Transpose <perm = [1, 0, 2]> (x) y = Flatten <axis = 2> (t)",
)
def transpose_as_part_of_a_reshape(match: Match, graph: Builder) -> Result:
    """A Transpose that moves only axes of size 1 leaves the elements in their order."""
    if not _moves_no_element(match.producer("t")):
        return None
    return reshaped_by_a_constant(graph, match["x"], match.node.output)


@rewrite(
    f"t = Transpose <...> (x)  r = {ANY_RESHAPE} <...> (t, ...)  y = Transpose <...> (r)",
    example="float[2,3,4] x, int64[1] one = {1} -> "
    "t = Transpose <perm = [0, 2, 1]> (x) r = Unsqueeze (t, one) y = Transpose <perm = [0, 3, 1, 2]> (r)",
)
def transposes_that_cancel(match: Match, graph: Builder) -> Result:
    """Two Transposes undo each other, although axes of size 1 come or go between them."""
    before, after = shape_of(match["t"]), shape_of(match["r"])
    if before is None or after is None:
        return None
    old, new = _long_axes(match["t"]), _long_axes(match["r"])
    if len(old) != len(new) or not all(dims.same(before[a], after[b]) for a, b in zip(old, new, strict=True)):
        return None
    first = _order_of(match.producer("t"))
    source = {b: first[a] for a, b in zip(old, new, strict=True)}
    order = [source[axis] for axis in _order_of(match.node) if axis in source]
    return reshaped_by_a_constant(graph, match["x"], match["y"]) if order == sorted(order) else None


@rewrite(
    "s = Slice (x, a, b, ...)  y = Squeeze <...> (s, ...)",
    example="float[3,n] x, int64[1] z = {0}, int64[1] one = {1} -> s = Slice (x, z, one) y = Squeeze (s, z)",
)
def one_row(match: Match, graph: Builder) -> Result:
    """A Slice of one row whose axis is then removed is a Gather."""
    cuts, axes, shape = slice_of(match.producer("s")), numbers_of(match.node, 1, "axes"), match["x"].fact.shape
    if not (cuts and axes and shape and match["s"].is_read_once) or list(cuts) != [each % len(shape) for each in axes]:
        return None
    (axis, (start, _, step)), *others = cuts.items()
    # The Slice would clamp an index that is out of range. Gather copies short rows more slowly.
    least, is_last = bounds_of(shape[axis])[0], axis == len(shape) - 1 > 0
    if start < 0 and graph.graph.opset < 11:
        return None
    if others or step < 0 or is_last or not (start in (0, -1) or -least <= start < least):
        return None
    return graph.Gather(match["x"], graph.integers(start, f"{match['y']}_index"), axis=axis)


@rewrite(
    "y = Gather <...> (x, indices)",
    example="float[n,3] x, int64[3] all = {0, 1, 2} -> g = Gather <axis = 1> (x, all) y = Neg (g)",
)
def gather_of_everything(match: Match, graph: Builder) -> Result:
    indices = match["indices"].fact.contents
    is_in_order = indices is not None and indices == tuple(range(len(indices))) and match["indices"].fact.rank == 1
    return match["x"] if is_in_order and have_one_shape(match["y"], match["x"]) else None


@rewrite(
    "y = ScatterND (x, indices, updates)",
    example="float[2,n] x, int64[2,1] all = {0, 1} -> u = Neg (x) y = ScatterND (x, all, u)",
)
def scatter_over_everything(match: Match, graph: Builder) -> Result:
    """PyTorch writes `x[:] = updates` like this."""
    rows, indices = (match["x"].fact.shape or (UNKNOWN,))[0], match["indices"]
    if indices.fact.shape != (rows, 1) or not have_one_shape(match["updates"], match["x"]):
        return None
    array = array_of(indices, count_of(indices))
    return match["updates"] if array is not None and array.ravel().tolist() == list(range(len(array))) else None


@rewrite(
    "r = Reshape <...> (x, flat)  t = Transpose <perm = [0, 2, 1]> (r)  y = Reshape (t, target)",
    example="float[2,3,4,5] x, int64[3] flat = {-1, 4, 5}, int64[4] target = {2, 3, 5, 4} -> "
    "r = Reshape (x, flat) t = Transpose <perm = [0, 2, 1]> (r) y = Reshape (t, target)",
)
def transpose_of_the_last_axes(match: Match, graph: Builder) -> Result:
    """The dynamo exporter folds the other axes into one before it swaps the last two, and then unfolds them."""
    before, after = shape_of(match["x"]), match["y"].fact.shape or ()
    if not (before and match["t"].is_read_once) or len(after) != 4:
        return None
    if 0 < count_of(match["y"]) < math.inf and after[2:] == (match["t"].fact.shape or ())[1:]:
        return graph.Transpose(graph.Reshape(match["x"], [*after[:2], after[3], after[2]]), perm=[0, 1, 3, 2])
    if len(before) != 4:
        return None
    batch, heads, rows, columns = before
    flat, target = match["flat"].fact.contents or (), match["target"].fact.contents or ()
    if flat != (-1, rows, columns) or target != (batch, heads, columns, rows):
        return None
    # A 0 in a target copies a size. That is 0 as well for the batch, and fails for the last axis.
    is_exact = all(bounds_of(size)[0] > 0 for size in (heads, columns))
    return graph.Transpose(match["x"], perm=[0, 1, 3, 2]) if is_exact else None
