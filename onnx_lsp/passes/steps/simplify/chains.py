"""Reshapes that need no computed target, and chains of nodes that one node can do."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Result, rewrite
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Expr, bounds_of
from onnx_lsp.passes.steps.simplify.knowledge import have_one_shape, numbers_of
from onnx_lsp.passes.steps.simplify.no_ops import ANY_RESHAPE
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.syntax.tree import Callee

_EXACT_TYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16", "float", "double")


def reshaped_by_a_constant(graph: Builder, operand: Value, result: Value) -> Value | None:
    """A 0 copies a size. A -1 fails beside a size of 0, so it stands only beside numbers and sizes that cannot be 0."""
    have, wanted = operand.fact.shape or (), result.fact.shape
    if wanted is None or graph.graph.opset < 5:
        return None
    target = []
    for axis, size in enumerate(wanted):
        is_copied = axis < len(have) and have[axis] is not UNKNOWN and dims.same(size, have[axis])
        target.append(size if isinstance(size, int) and size else 0 if is_copied else -1)
    others = (size for size, entry in zip(wanted, target, strict=True) if entry >= 0)
    is_clear = -1 not in target or (target.count(-1) == 1 and all(bounds_of(size)[0] > 0 for size in others))
    if target.count(-1) == 1 and (node := result.producer) and node.operator == "Reshape" and node.operand(1):
        entries = node.inputs[1].fact.contents  # with a -1 on the same axis, it has failed on such sizes all along
        is_clear |= entries is not None and entries[target.index(-1)] == -1 and not node.attribute("allowzero")
    return graph.Reshape(operand, graph.integers(target, f"{result}_shape")) if is_clear else None


def _shapes_a_mask(match: Match) -> bool:
    """onnxruntime fuses attention only if two Unsqueezes turn its mask from [batch, keys] to [batch, 1, 1, keys]."""
    mask, shape = match["x"], match["y"].fact.shape or ()
    is_given = mask.role == "input" and mask.fact.rank == 2 and match.node.operator == "Unsqueeze"
    is_shaped = is_given and len(shape) == 4 and shape[1:3] == (1, 1)
    return is_shaped and Callee("", "Softmax") in mask.graph.site.graph.mentions


@rewrite(
    f"r = {ANY_RESHAPE} <...> (x, ...)  y = {ANY_RESHAPE} <...> (r, ...)",
    example="float[2,3,4] x, int64[1] all = {24} -> r = Flatten (x) y = Reshape (r, all)",
)
def one_reshape(match: Match, graph: Builder) -> Result:
    node, x = match.node, match["x"]
    if have_one_shape(match["y"], x):
        return x
    if _shapes_a_mask(match):
        return None
    if (reshaped := reshaped_by_a_constant(graph, x, match["y"])) or node.operator != "Reshape":
        return reshaped
    entries = node.operand(1).fact.contents or [0]
    is_never_0 = all(each != 0 and not (isinstance(each, Expr) and bounds_of(each)[0] <= 0) for each in entries)
    return graph.Reshape(x, node.inputs[1], **node.attributes) if node.attribute("allowzero") or is_never_0 else None


@rewrite(
    "u = Unsqueeze <...> (x, ...)  y = Unsqueeze <...> (u, ...)",
    example="float[n,m] x, int64[1] first = {0} -> u = Unsqueeze (x, first) y = Unsqueeze (u, first)",
)
def one_unsqueeze(match: Match, graph: Builder) -> Result:
    rank, outer, inner = match["y"].fact.rank, *(numbers_of(match.producer(name), 1, "axes") for name in "yu")
    if not rank or outer is None or inner is None or _shapes_a_mask(match):
        return None
    added = {axis % rank for axis in outer}
    kept = [axis for axis in range(rank) if axis not in added]
    axes = sorted(added | {kept[axis] for axis in inner})
    return with_axes(graph, "Unsqueeze", match["x"], axes)


@rewrite(
    "s = Squeeze <...> (x, ...)  y = Squeeze <...> (s, ...)",
    example="float[1,1,n,m] x, int64[1] first = {0} -> s = Squeeze (x, first) y = Squeeze (s, first)",
)
def one_squeeze(match: Match, graph: Builder) -> Result:
    axes = _axes_of_both(match.producer("s"), match.node, first_keeps=False)
    return None if axes is None else with_axes(graph, "Squeeze", match["x"], axes)


def _axes_of_both(first: Node, second: Node, *, first_keeps: bool) -> list[int] | None:
    """Returns the axes that two nodes in a row work on, as the first one's operand counts them."""
    rank, inner, outer = first.input.fact.rank, numbers_of(first, 1, "axes"), numbers_of(second, 1, "axes")
    if not (rank and inner and outer):
        return None
    gone = {axis % rank for axis in inner}
    left = [axis for axis in range(rank) if first_keeps or axis not in gone]
    return sorted(gone | {left[axis] for axis in outer})


def with_axes(graph: Builder, operator: str, operand: Value, axes: list[int], **attributes: Any) -> Value:
    """Adds a node whose axes are an attribute or an operand, as the opset has it."""
    schema = schemas.find("", operator, graph.graph.opset)
    if schema and "axes" in schema.attributes:
        return graph.value(operator, operand, axes=axes, **attributes)
    return graph.value(operator, operand, axes, **attributes)


@rewrite(
    "r = ReduceMax <...> (x, ...)  y = ReduceMax <...> (r, ...)",
    "r = ReduceMin <...> (x, ...)  y = ReduceMin <...> (r, ...)",
    example="float[2,n,3] x, int64[1] last = {-1} -> "
    "r = ReduceMax <keepdims = 0> (x, last) y = ReduceMax <keepdims = 0> (r, last)",
)
@rewrite(
    "r = ReduceSum <...> (x, ...)  y = ReduceSum <...> (r, ...)",
    "r = ReduceMean <...> (x, ...)  y = ReduceMean <...> (r, ...)",
    example="float[2,4,3] x, int64[1] a = {1}, int64[1] b = {2} -> r = ReduceMean (x, a) y = ReduceMean (r, b)",
    group="rounding",
)
def one_reduction(match: Match, graph: Builder) -> Result:
    first, second = match.producer("r"), match.node
    keeps = first.attribute("keepdims", 1)
    if not match["r"].is_read_once or keeps != second.attribute("keepdims", 1) or match["x"].fact.element != "float":
        return None
    axes = _axes_of_both(first, second, first_keeps=keeps)
    # onnxruntime is slow to reduce axes that do not lie side by side.
    if axes is None or axes[-1] - axes[0] >= len(axes):
        return None
    return with_axes(graph, first.operator, match["x"], axes, keepdims=keeps)


@rewrite(
    f"r = {'|'.join(sorted(traits.REDUCTIONS))} <keepdims = 0, ...> (x, ...)  y = Unsqueeze|Reshape <...> (r, ...)",
    example="float[n,3] x, int64[1] one = {1} -> r = ReduceSum <keepdims = 0> (x, one) y = Unsqueeze (r, one)",
)
def reduction_that_keeps_its_axes(match: Match, graph: Builder) -> Result:
    node = match.producer("r")
    if not match["r"].is_read_once:
        return None
    kept = graph.value(node.operator, *node.inputs, **{**node.attributes, "keepdims": 1})
    return kept if have_one_shape(kept, match["y"]) else None


@rewrite(
    "y = Reshape <...> (x, target)",
    example="float[n,6] x, int64[2] k = {2, 3} -> "
    "s = Shape <end = 1> (x) t = Concat <axis = 0> (s, k) y = Reshape (x, t)",
)
def without_a_computed_target(match: Match, graph: Builder) -> Result:
    return None if match["target"].is_constant else reshaped_by_a_constant(graph, match["x"], match["y"])


@rewrite(
    "t = Transpose <...> (x)  y = Transpose <...> (t)",
    example="float[2,3,4] x -> t = Transpose (x) y = Transpose <perm = [1, 0, 2]> (t)",
)
def one_transpose(match: Match, graph: Builder) -> Result:
    if not (rank := match["y"].fact.rank):
        return None
    first, second = (match.producer(name).attribute("perm", range(rank)[::-1]) for name in "ty")
    return graph.Transpose(match["x"], perm=[first[axis] for axis in second])


@rewrite("c = Cast <...> (x)  y = Cast <...> (c)", example="int32[2] x -> c = Cast <to = 7> (x) y = Cast <to = 1> (c)")
def one_cast(match: Match, graph: Builder) -> Result:
    """Two Casts are one if the first loses nothing."""
    elements = [match[name].fact.element for name in "xcy"]
    if any(element not in _EXACT_TYPES for element in elements):
        return None
    source, middle, last = map(dtype_of, elements)
    # By way of a float, an integer that is out of range does not wrap; and numpy takes int64 to double as safe.
    is_lossy = source.kind in "iu" and middle.kind == "f" and (last.kind in "iu" or source.itemsize == 8)
    return graph.Cast(match["x"], **match.node.attributes) if np.can_cast(source, middle) and not is_lossy else None


def slice_of(node: Node) -> dict[int, tuple[Any, ...]] | None:
    rank, starts, ends = node.output.fact.rank, numbers_of(node, 1, "starts"), numbers_of(node, 2, "ends")
    if not rank or starts is None or ends is None:
        return None
    axes = numbers_of(node, 3, "axes") if node.operand(3) else list(range(len(starts)))
    steps = numbers_of(node, 4, "steps") if node.operand(4) else [1] * len(starts)
    if axes is None or steps is None:
        return None
    return dict(zip((axis % rank for axis in axes), zip(starts, ends, steps, strict=False), strict=False))


@rewrite(
    "s = Slice (x, a, b, ...)  y = Slice (s, c, d, ...)",
    example="float[3,3] x, int64[1] a = {1}, int64[1] b = {3} -> s = Slice (x, a, b) y = Slice (s, a, b, a)",
)
def one_slice(match: Match, graph: Builder) -> Result:
    first, second = slice_of(match.producer("s")), slice_of(match.node)
    if not (match["s"].is_read_once and first and second):
        return None
    both = first | second
    for axis in first.keys() & second.keys():
        (start, end, step), (later_start, later_end, later_step) = first[axis], second[axis]
        if min(start, end, later_start, later_end) < 0 or (step, later_step) != (1, 1):
            return None
        both[axis] = min(start + later_start, end), min(start + later_end, end), 1
    axes = sorted(both)
    starts, ends, steps = zip(*map(both.__getitem__, axes), strict=True)
    lists = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    return graph.Slice(match["x"], *(graph.integers(each, f"{match['y']}_{role}") for role, each in lists.items()))


@rewrite("y = Concat <...> (...)", example="float[2] x -> c = Concat <axis = 0> (x, x) y = Concat <axis = 0> (c, x)")
def one_concat(match: Match, graph: Builder) -> Result:
    axis, parts, pending = match.node.attribute("axis"), list[Value](), list(reversed(match.node.inputs))
    reader = next(iter(match["y"].readers)) if match["y"].is_read_once else None
    if reader and (reader.operator, reader.attribute("axis"), reader.graph) == ("Concat", axis, match.node.graph):
        return None  # the last of a chain takes in all the others at once
    while pending:
        value = pending.pop()
        inner = match.made_by(value, "Concat") if value.is_read_once else None
        if inner and inner.attribute("axis") == axis:
            pending += reversed(inner.inputs)
        else:
            parts.append(value)
    return graph.Concat(*parts, axis=axis) if tuple(parts) != match.node.inputs else None
