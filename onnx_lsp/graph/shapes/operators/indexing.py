"""Operators that read or write at indices, or that select by value."""

from __future__ import annotations

import numpy as np

from onnx_lsp.graph.shapes import contents, dims, elements, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.registry import operator


def _indices(node: Call) -> contents.Array | None:
    """The second operand, if all of it is known."""
    values = node.maybe_contents(1)
    shape = contents.small(node.maybe_shape(1))
    if shape is None or not values or not all(isinstance(value, int) for value in values):
        return None
    return np.array(values, np.int64).reshape(shape)


def _axis_name(node: Call, axis: int) -> str:
    return f"axis {axis} of {node.name(0)}"


@operator("Gather")
def gather(node: Call) -> Fact | Shape:
    shape = node.shape(0)
    axis = operands.axis_of(node, len(shape))
    operands.require_indices(node, 1, shape[axis], _axis_name(node, axis))
    result = operands.replaced(shape, axis, *node.shape(1))
    indices = _indices(node)
    return result if indices is None else contents.moved(node, result, lambda array: array.take(indices, axis))


def _element_indices(node: Call) -> tuple[Shape, int]:
    """For GatherElements and ScatterElements: the shape of the indices, and the axis."""
    rank = len(node.shape(1 if node.maybe_shape(0) is None else 0))
    shape, indices = node.shape(0, rank), node.shape(1, rank)
    axis = operands.axis_of(node, rank)
    for other in range(rank):
        if other != axis:
            message = f"the indices reach past the data on axis {other}: {node.describe(0)}, {node.describe(1)}"
            node.require_at_most(indices[other], shape[other], message, 0, 1)
    operands.require_indices(node, 1, shape[axis], _axis_name(node, axis))
    return indices, axis


@operator("GatherElements")
def gather_elements(node: Call) -> Fact | Shape:
    shape, _ = _element_indices(node)
    indices = _indices(node)
    return shape if indices is None or len(shape) != 1 else contents.moved(node, shape, lambda array: array[indices])


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Call) -> Fact | Shape:
    indices, _ = _element_indices(node)
    operands.require_shape(node, 2, indices, "that of the indices")
    return _scattered(node, node.shape(0, len(indices)))


def _scattered(node: Call, shape: Shape) -> Fact | Shape:
    """Shape arithmetic replaces single entries of a list this way."""
    indices = _indices(node)
    if indices is None or len(shape) != 1 or node.attribute("reduction", "none") != "none":
        return shape

    def write(array: contents.Array, updates: contents.Array) -> contents.Array:
        array[indices.ravel()] = updates.ravel()
        return array

    return contents.moved(node, shape, write, (0, 2))


def _index_depth(node: Call, shape: Shape, indices: Shape, batch_axes: int, least: int) -> int | None:
    """For GatherND and ScatterND: how many axes one index spans."""
    depth, most = indices[-1], len(shape) - batch_axes
    message = f"an index into {node.fact(0)} has {least} to {most} entries, but {node.describe(1)}"
    node.require_at_most(depth, most, message, 0, 1)
    node.require_at_most(least, depth, message, 0, 1)
    if not isinstance(depth, int):
        return None
    values = node.maybe_contents(1) or ()
    for position in range(depth):
        axis = batch_axes + position
        if depth == 1:
            operands.require_indices(node, 1, shape[axis], _axis_name(node, axis))
        for index in dict.fromkeys(values[position::depth] if depth > 1 else ()):
            operands.require_index(node, elements.whole(index), shape[axis], _axis_name(node, axis), 1)
        if len(columns := node.fact(1).columns) == depth and 0 not in indices and (ends := columns[position]):
            operands.require_inside(node, ends, (-shape[axis], shape[axis]), _axis_name(node, axis), 1)
    return depth


@operator("GatherND")
def gather_nd(node: Call) -> Shape | None:
    batch_axes = operands.at_least(node, "batch_dims", 0, default=0)
    shape, indices = operands.shape_of_rank(node, 0, batch_axes + 1), operands.shape_of_rank(node, 1, batch_axes + 1)
    if any(map(dims.differ, shape[:batch_axes], indices)):  # onnxruntime deals the indices out evenly
        message = f"GatherND needs equal batch sizes: {node.describe(0)}, {node.describe(1)}"
        node.require(Condition("multiple", dims.product(indices[:-1]), dims.product(shape[:batch_axes])), message, 0, 1)
        operands.tolerate(node, message, 0, 1)
    else:
        for ours, theirs in zip(shape[:batch_axes], indices, strict=False):
            if ours != 1:
                node.require_equal(ours, theirs, "batch sizes", 0, 1)
    if indices[-1] == 0:
        operands.tolerate(node, operands.needs(node, 1, "end in an axis of size 1 or more"), 1)
    depth = _index_depth(node, shape, indices, batch_axes, least=int(indices[-1] != 0))
    return None if depth is None else (*indices[:-1], *shape[batch_axes + depth :])


@operator("ScatterND")
def scatter_nd(node: Call) -> Fact | Shape:
    shape = operands.shape_of_rank(node, 0, 1)
    if node.maybe_shape(1) is None:
        return shape
    indices = operands.shape_of_rank(node, 1, 1)
    depth = _index_depth(node, shape, indices, 0, least=0)
    if depth is not None:
        operands.require_shape(node, 2, (*indices[:-1], *shape[depth:]), "a slice of the data for each index")
    return _scattered(node, shape) if depth == 1 else shape


@operator("TensorScatter")
def tensor_scatter(node: Call) -> Shape:
    cache = operands.shape_of_rank(node, 0, 2)
    axis = operands.axis_of(node, len(cache))
    if axis == 0:
        node.fail("the sequence axis of TensorScatter cannot be the batch axis", 0, "axis", code="axis-out-of-range")
    length = operands.require_shape(node, 1, operands.replaced(cache, axis, UNKNOWN))[axis]
    operands.require_shape(node, 2, cache[:1], "an index for each batch entry")
    message = f"the update is longer than the cache: {node.describe(0)}, {node.describe(1)}"
    node.require_at_most(length, cache[axis], message, 0, 1)
    if extent := contents.extent_of(node.fact(2)):
        operands.require_least(node, extent[:1], 0, 2)
        if node.attribute("mode") == "linear":
            message = (
                f"writing {show(length)} entries from {show(extent[1])} on overruns a cache of {show(cache[axis])}"
            )
            node.require_at_most(extent[1] + length, cache[axis], message, 2, code="index-out-of-range")
    return cache


def _true_count(node: Call, operand: int, limit: Dim | None = None) -> Dim:
    """How many of the first `limit` elements are not zero."""
    fact = node.fact(operand)
    if fact.contents is not None and all(isinstance(value, int | float) for value in fact.contents):
        if limit is None or isinstance(limit, int):
            return sum(value != 0 for value in fact.contents[:limit])
        if dims.at_most(len(fact.contents), limit):
            return _true_count(node, operand)
    if (
        limit is None and fact.shape is not None and fact.extent and dims.below(0, fact.extent[0])
    ):  # how old exporters write arange
        return dims.product(fact.shape)
    return 0 if 0 in (fact.shape or ()) else node.fresh()


@operator("NonZero")
def non_zero(node: Call) -> Shape:
    rank = node.fact(0).rank  # for a scalar, onnx says 0 rows and onnxruntime gives 1
    return rank or UNKNOWN, _true_count(node, 0)


@operator("Compress")
def compress(node: Call) -> Shape:
    operands.vector(node, 1, any_rank=True)
    if not node.has_attribute("axis"):
        shape = node.maybe_shape(0)
        if shape == ():
            operands.tolerate(node, operands.needs(node, 0, "have rank 1 or more"), 0, runs=node.version < 11)
        return (_true_count(node, 1, UNKNOWN if shape is None else dims.product(shape)),)
    shape = node.shape(0)
    axis = operands.axis_of(node, len(shape))
    return operands.replaced(shape, axis, _true_count(node, 1, shape[axis]))


@operator("Unique")
def unique(node: Call) -> list[Fact]:
    count, shape = node.fresh(), node.maybe_shape(0)
    values: Shape | None
    if not node.has_attribute("axis"):
        values, length = (count,), UNKNOWN if shape is None else dims.product(shape)
    elif shape is None:
        values, length = None, UNKNOWN
    else:
        axis = operands.axis_of(node, len(shape))
        values, length = operands.replaced(shape, axis, count), shape[axis]
    return [tensor(values), tensor((count,)), tensor((length,)), tensor((count,))]


@operator("TopK")
def top_k(node: Call) -> list[Shape]:
    source: int | str = 1 if node.version >= 10 else "k"
    if node.version >= 10:
        operands.require_shape(node, 1, (1,))
    k = elements.whole(operands.single(node, 1)) if node.version >= 10 else node.attribute("k")
    operands.require_least(node, (k,), 0, source)
    shape = node.shape(0)
    axis = operands.axis_of(node, len(shape))
    if k == 0 and dims.differ(shape[axis], 0):
        if node.version < 10:
            operands.require_least(node, (k,), 1, source)
        operands.tolerate(node, f"TopK needs {node.name(1)} to be 1 or more, but it holds 0", 1)
    message = f"TopK cannot take {show(k)} elements along axis {axis}: {node.describe(0)}"
    node.require(Condition("at-most", k, shape[axis]), message, 0, source)
    return [operands.replaced(shape, axis, node.fresh() if k is UNKNOWN else k)] * 2
