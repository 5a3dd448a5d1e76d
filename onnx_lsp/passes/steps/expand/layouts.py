"""Spellings of operators that only move elements."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from onnx import TensorProto

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Value
from onnx_lsp.graph.rewriting.rules import Match, Result
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import Expr
from onnx_lsp.passes.steps.expand.spelling import fixed, numbers, rank_of, reshaped, size_of, spelling
from onnx_lsp.passes.steps.simplify.chains import reshaped_by_a_constant
from onnx_lsp.passes.steps.simplify.folding import by_the_evaluator
from onnx_lsp.passes.steps.simplify.knowledge import array_of, count_of, filling_of, have_one_shape, sizes_in
from onnx_lsp.text.spec.elements import dtype_of

_TO_THE_FRONT = np.iinfo(np.int64).min
_MOST_COPIES = 64
_LARGEST_TABLE = 1 << 20  # elements
_NUMPY_PADDINGS = ("edge", "reflect", "wrap")


@spelling("y = Flatten|Squeeze|Unsqueeze <...> (x, ...)", example="float[n,2,3] x -> y = Flatten (x)")
def reshape_to_a_constant(match: Match, graph: Builder) -> Result:
    return reshaped_by_a_constant(graph, match["x"], match["y"])


@spelling("y = Squeeze|Unsqueeze <...> (x, ...)", example="float[n,m] x, int64[1] a = {0} -> y = Unsqueeze (x, a)")
def reshape_to_picked_sizes(match: Match, graph: Builder) -> Result:
    node, x, rank = match.node, match["x"], max(rank_of(match["x"]), rank_of(match["y"]))
    if not (axes := {axis % rank for axis in numbers(node, 1, "axes")}):
        return None
    if node.operator == "Squeeze":
        sizes = graph.Gather(graph.Shape(x), [axis for axis in range(rank) if axis not in axes])
    else:
        own = iter(range(rank))
        places = [rank - len(axes) if axis in axes else next(own) for axis in range(rank)]
        sizes = graph.Gather(graph.Concat(graph.Shape(x), [1], axis=0), places)
    return _reshaped_exactly(graph, x, sizes, match["y"])


@spelling("y = Flatten <...> (x)", example="float[n,m,3] x -> y = Flatten <axis = -1> (x)")
def reshape_to_two_products(match: Match, graph: Builder) -> Result:
    x, rank = match["x"], rank_of(match["x"])
    axis, sizes = match.node.attribute("axis", 1), graph.Shape(x)
    sides = (list(range(rank))[:axis], list(range(rank))[axis:])
    products = (graph.ReduceProd(graph.Gather(sizes, each)) if each else graph.integers([1]) for each in sides)
    return _reshaped_exactly(graph, x, graph.Concat(*products, axis=0), match["y"])


def _reshaped_exactly(graph: Builder, x: Value, target: Value, like: Value) -> Value:
    """Reshapes so that a 0 in the target means 0."""
    return (
        graph.Reshape(x, target, allowzero=1) if graph.graph.opset >= 14 else _by_an_old_reshape(graph, x, target, like)
    )


@spelling("y = Squeeze (x)", example="float[1,3,1] x")
def squeeze_with_its_axes(match: Match, graph: Builder) -> Result:
    axes = [axis for axis, size in enumerate(fixed(match["x"].fact.shape)) if size == 1]
    return graph.Squeeze(match["x"], axes) if axes else match["x"]


@spelling(
    "y = Reshape <allowzero = 1> (x, target)",
    example="float[n,2,m] x -> s = Shape <start = 2> (x) t = Shape <end = 2> (x) u = Concat <axis = 0> (s, t) "
    "y = Reshape <allowzero = 1> (x, u)",
)
def without_allowzero(match: Match, graph: Builder) -> Result:
    return _by_an_old_reshape(graph, match["x"], match["target"], match["y"])


def _by_an_old_reshape(graph: Builder, x: Value, target: Value, like: Value) -> Value:
    """Before opset 14, a 0 in the target always copies a size of the operand."""
    plain = graph.Reshape(x, target)
    # The specification allows no 0 beside a -1.
    if -1 in (target.fact.contents or ()) or have_one_shape(plain, like):
        return plain
    graph.graph.remove(graph.made.pop())
    if constant := reshaped_by_a_constant(graph, x, like):
        graph.graph.prune([target])
        return constant
    # An empty operand is first made empty on every axis, so that whatever is copied is 0.
    rank = rank_of(like)
    is_filled = graph.Cast(graph.Cast(graph.Size(x), to=TensorProto.BOOL), to=TensorProto.INT64)
    column = graph.Reshape(x, [-1, *[1] * (rank - 1)])
    return graph.Reshape(graph.Expand(column, graph.Expand(is_filled, [rank])), target)


@spelling("y = Size (x)", example="float[n,3] x")
def size(match: Match, graph: Builder) -> Result:
    return graph.ReduceProd(graph.Shape(match["x"]), keepdims=0)


@spelling("y = Split <...> (x, ...)", example="float[n,6] x, int64[2] s = {2, 4} -> a, y = Split <axis = 1> (x, s)")
def slices(match: Match, graph: Builder) -> Result:
    node, axis = match.node, match.node.attribute("axis", 0)
    ends = pairwise(accumulate((size_of(each, axis) for each in node.outputs), initial=0))
    return [graph.Slice(match["x"], [start], [end], [axis]) for start, end in ends]


@spelling("y = Gather <...> (x, at)", example="float[n,4,2] x, int64 at = {-2} -> y = Gather <axis = 1> (x, at)")
def slice_of_one(match: Match, graph: Builder) -> Result:
    at, axis = array_of(match["at"], 1), match.node.attribute("axis", 0)
    if at is None or at.size != 1 or at.ndim > 1:
        return None
    part = graph.Slice(match["x"], [at.item()], [at.item() + 1 or np.iinfo(np.int64).max], [axis])
    return part if at.ndim else graph.Squeeze(part, [axis])


@spelling(
    "y = Slice <...> (x, ...)",
    example="float[n,6] x, int64[1] a = {5}, int64[1] b = {0}, int64[1] c = {1}, int64[1] d = {-2}"
    " -> y = Slice (x, a, b, c, d)",
)
def gathered_slice(match: Match, graph: Builder) -> Result:
    node, result = match.node, match["x"]
    starts, ends = numbers(node, 1, "starts"), numbers(node, 2, "ends")
    axes, steps = numbers(node, 3, "axes") or range(len(starts)), numbers(node, 4) or [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        if step < 0 and end >= np.iinfo(np.int32).max:  # runtimes differ on this end
            return None
        length = size_of(result, axis)
        # Python leaves nothing of a backward slice that starts before the front, and ONNX the first element.
        result = graph.Gather(result, list(range(length)[max(start, -length) : end : step]), axis=axis)
    return result


@spelling(
    "y = GatherElements|GatherND|ReverseSequence|ScatterElements|ScatterND <...> (x, places, ...)",
    example="float[3,2] x, float[2,2] u, int64[2,1] places = {2, -3} -> y = ScatterND (x, places, u)",
)
def gathered_by_a_table(match: Match, graph: Builder) -> Result:
    """With constant places, each element of the result comes from one element that is known now."""
    node, sources = match.node, [each for each in (match["x"], match.node.operand(2)) if each]
    shapes = [fixed(each.fact.shape) for each in sources]
    if (
        node.attribute("reduction", "none") != "none"
        or count_of(match["y"]) > _LARGEST_TABLE
        or len({*sources}) < len(sources)
    ):
        return None
    if (places := array_of(match["places"], _LARGEST_TABLE)) is None:
        raise OnnxLspError(f"`{match['places']}` is no constant")
    ends = pairwise(accumulate(map(math.prod, shapes), initial=0))
    numbered = {
        v.name: np.arange(*span, dtype=np.int64).reshape(s) for v, s, span in zip(sources, shapes, ends, strict=True)
    }
    if match["places"] in sources or not (tables := by_the_evaluator(node, numbered | {match["places"].name: places})):
        return None
    rows = [graph.Reshape(each, [-1]) for each in sources]
    return graph.Gather(graph.Concat(*rows, axis=0) if rows[1:] else rows[0], np.asarray(tables[0], np.int64))


@spelling("y = Tile (x, repeats)", example="float[n,2] x, int64[2] repeats = {2, 3}")
def concatenated_copies(match: Match, graph: Builder) -> Result:
    result, repeats = match["x"], numbers(match.node, 1)
    if not all(0 < count <= _MOST_COPIES for count in repeats):
        return None
    for axis, count in enumerate(repeats):
        result = graph.Concat(*[result] * count, axis=axis) if count > 1 else result
    return result


@spelling("y = Expand (x, sizes)", example="float[2,1] x, int64[3] sizes = {3, 1, 4}")
def tiled(match: Match, graph: Builder) -> Result:
    wanted, have = fixed(match["y"].fact.shape), fixed(match["x"].fact.shape)
    have = [1] * (len(wanted) - len(have)) + have
    repeats = [size if own == 1 else 1 for own, size in zip(have, wanted, strict=True)]
    return graph.Tile(reshaped(graph, match["x"], have), repeats) if repeats else match["x"]


@spelling("y = Expand (x, sizes)", example="float[2,1] x, int64[3] sizes = {3, 1, 4}")
def broadcast_by_ones(match: Match, graph: Builder) -> Result:
    x, sizes, element, rank = match["x"], numbers(match.node, 1), match["x"].fact.element, rank_of(match["x"])
    if element == "string":
        return None
    for axis, count in enumerate(sizes):  # one axis at a time, so that no constant is as large as the result
        if count != 1 or (not axis and len(sizes) > rank):
            ones = np.ones([count] + [1] * (len(sizes) - axis - 1), dtype_of(element))
            x = graph.value("And" if element == "bool" else "Mul", x, ones)
    return x


@spelling("y = ConstantOfShape <...> (sizes)", example="float[n,3] x -> s = Shape (x) y = ConstantOfShape (s)")
def expanded_constant(match: Match, graph: Builder) -> Result:
    filling = filling_of(match.node)
    return None if filling is None else graph.Expand(filling.reshape(()), match["sizes"])


@spelling(
    "y = DepthToSpace <...> (x)", example='float[n,8,2,3] x -> y = DepthToSpace <blocksize = 2, mode = "CRD"> (x)'
)
def depth_to_space(match: Match, graph: Builder) -> Result:
    block, (channels, height, width) = match.node.attribute("blocksize"), _image_sizes(match["x"])
    is_channel_first, left = match.node.attribute("mode") == "CRD", channels // block**2
    depth = [left, block, block] if is_channel_first else [block, block, left]
    order = [0, 1, 4, 2, 5, 3] if is_channel_first else [0, 3, 4, 1, 5, 2]
    moved = graph.Transpose(graph.Reshape(match["x"], [0, *depth, height, width]), perm=order)
    return graph.Reshape(moved, [0, left, height * block, width * block])


@spelling("y = SpaceToDepth <...> (x)", example="float[n,3,4,6] x -> y = SpaceToDepth <blocksize = 2> (x)")
def space_to_depth(match: Match, graph: Builder) -> Result:
    block, (channels, height, width) = match.node.attribute("blocksize"), _image_sizes(match["x"])
    tiles = graph.Reshape(match["x"], [0, channels, height // block, block, width // block, block])
    order = [0, 1, 3, 5, 2, 4] if match.node.attribute("mode") == "CRD" else [0, 3, 5, 1, 2, 4]
    return graph.Reshape(graph.Transpose(tiles, perm=order), [0, channels * block**2, height // block, width // block])


def _image_sizes(value: Value) -> list[int]:
    return [size_of(value, axis) for axis in (1, 2, 3)]


@spelling(
    "y = ReverseSequence <...> (x, lengths)",
    example="float[3,2,n] x, int64[2] lengths = {3, 3} -> y = ReverseSequence (x, lengths)",
)
def reversed_as_a_whole(match: Match, graph: Builder) -> Result:
    axis, shape = match.node.attribute("time_axis", 0), match["x"].fact.shape
    lengths = sizes_in(match["lengths"].fact)
    if (
        not shape
        or lengths is None
        or not all(isinstance(n, int | Expr) and dims.same(n, shape[axis]) for n in lengths)
    ):
        return None
    return graph.Slice(match["x"], [-1], [_TO_THE_FRONT], [axis], [-1])


@spelling(
    "y = Pad <...> (x, ...)",
    example='float[n,5] x, int64[4] p = {0, 2, 0, 1} -> y = Pad <mode = "reflect"> (x, p)',
)
def padding(match: Match, graph: Builder) -> Result:
    node, result, rank = match.node, match["x"], rank_of(match["x"])
    pads, axes, mode = numbers(node, 1, "pads"), numbers(node, 3) or range(rank), node.attribute("mode", "constant")
    filling: Any = array_of(node.inputs[2], 1) if node.operand(2) else node.attribute("value", 0)
    if min(pads, default=0) < 0 or filling is None or result.fact.element == "string":
        return None
    for axis, *ends in zip(axes, pads, pads[len(axes) :], strict=False):
        if any(ends) and mode in _NUMPY_PADDINGS:
            result = graph.Gather(
                result, np.pad(np.arange(size_of(result, axis), dtype=np.int64), ends, mode), axis=axis
            )
        elif any(ends):
            sizes, dtype = fixed(result.fact.shape), dtype_of(result.fact.element)
            shapes = ([count if at == axis % rank else size for at, size in enumerate(sizes)] for count in ends)
            front, back = ([np.full(shape, np.ravel(filling)[0], dtype)] if shape[axis] else [] for shape in shapes)
            result = graph.Concat(*front, result, *back, axis=axis)
    return result


@spelling(
    "y = Resize <...> (x, ...)",
    example='float[n,2,3,2] x, float[4] s = {1, 1, 2, 3} -> y = Resize <mode = "nearest"> (x, , s)',
)
def repeated_neighbours(match: Match, graph: Builder) -> Result:
    """A nearest-neighbour enlargement by whole factors repeats each element, wherever it places its samples."""
    node, result = match.node, match["x"]
    placing = node.attribute("coordinate_transformation_mode", "half_pixel"), node.attribute("nearest_mode", "round")
    is_repeating = placing == ("asymmetric", "floor") or ("half_pixel" in placing[0] and "round" in placing[1])
    if node.attribute("mode", "nearest") != "nearest" or not (is_repeating or graph.graph.opset < 11):
        return None
    scales = next(
        (each for each in node.inputs[1 if graph.graph.opset < 11 else 2 :] if each and each.fact.shape != (0,)), None
    )
    factors = array_of(scales) if scales and "int" not in scales.fact.element else np.ones(1)
    if factors is None or (factors % 1).any() or placing[0].startswith("tf_"):
        return None
    for axis in range(rank_of(result)):
        if (shape := match["y"].fact.shape) is None or not dims.same(shape[axis], (match["x"].fact.shape or ())[axis]):
            length, wanted = size_of(result, axis), size_of(match["y"], axis)
            if not length or wanted % length:
                return None
            result = graph.Gather(result, np.arange(wanted, dtype=np.int64) // (wanted // length), axis=axis)
    return result


@spelling(
    "y = OneHot <...> (at, depth, values)",
    example="int64[n,2] at, int64 depth = {4}, float[2] values = {-1, 2} -> y = OneHot <axis = 1> (at, depth, values)",
)
def one_hot(match: Match, graph: Builder) -> Result:
    at, (depth,), values = match["at"], numbers(match.node, 1), array_of(match["values"])
    if values is None or at.fact.element not in ("int32", "int64") or graph.graph.opset < 11:
        return None  # before that opset, runtimes differ on a negative index
    axis = match.node.attribute("axis", -1) % (rank_of(at) + 1)
    places = np.arange(depth, dtype=dtype_of(at.fact.element)).reshape([-1] + [1] * (rank_of(at) - axis))
    column = graph.Unsqueeze(at, [axis])
    is_hot = graph.Or(graph.Equal(column, places), graph.Equal(column, places - depth))
    return graph.Where(is_hot, np.asarray(values[1]), np.asarray(values[0]))


@spelling("y = Trilu <...> (x, ...)", example="float[2,n,3] x, int64 k = {1} -> y = Trilu <upper = 0> (x, k)")
def triangle(match: Match, graph: Builder) -> Result:
    node, x = match.node, match["x"]
    sizes, zero, one = graph.Shape(x), graph.integers(0), graph.integers(1)
    rows, columns = (graph.Range(zero, graph.Gather(sizes, graph.integers(axis)), one) for axis in (-2, -1))
    distance = graph.Sub(columns, graph.Unsqueeze(rows, [1]))
    is_cut = graph.value("Less" if node.attribute("upper", 1) else "Greater", distance, node.operand(1) or zero)
    if x.fact.element == "bool":  # onnxruntime has no Where for these
        return graph.And(graph.Not(is_cut), x)
    return graph.Where(is_cut, 0, x)
