"""Operators that keep a tensor's elements and change its axes."""

from __future__ import annotations

import numpy as np

from onnx_lsp.graph.shapes import contents, dims, exact_sizes, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, from_atom, symbols_of
from onnx_lsp.graph.shapes.facts import Fact, Shape
from onnx_lsp.graph.shapes.problems import Blame
from onnx_lsp.graph.shapes.registry import operator


@operator("Reshape")
def reshape(node: Call) -> Fact:
    target, source = operands.listed(node, "shape", 1)
    if target is None:
        return contents.reshaped(node, None)
    if 0 in target:
        operands.flag(node, "allowzero")
    shape = node.maybe_shape(0)
    refusal = f"Reshape cannot turn {node.fact(0)} into {operands.bracketed(target)}"
    sizes = _target_sizes(node, target, source, refusal)
    open_axis = target.index(-1) if -1 in target else None
    given = [size for axis, size in enumerate(sizes) if axis != open_axis]
    if shape is None:
        return contents.reshaped(node, sizes)
    if not node.attribute("allowzero"):  # a copied size cancels even where it is unknown
        copied = [axis for axis, entry in enumerate(target) if entry == 0 and shape[axis] is UNKNOWN]
        given = [size for axis, size in enumerate(sizes) if axis != open_axis and axis not in copied]
        shape = tuple(size for axis, size in enumerate(shape) if axis not in copied)
    have, want = dims.cancel(shape, given)
    count, wanted = show(dims.product(shape)), show(dims.product(given))
    if open_axis is None:
        node.require(Condition("equal", have, want), f"{refusal}: {count} elements against {wanted}", 0, source)
    elif want == 0:
        node.fail(f"{refusal}: beside a size of 0, the -1 could be anything", 0, source)
    else:
        message = f"{refusal}: {count} elements are no multiple of {wanted}"
        node.require(Condition("multiple", have, want), message, 0, source)
        sizes[open_axis] = dims.floor_divide(have, want)
    return contents.reshaped(node, sizes)


def _target_sizes(node: Call, target: Shape, source: Blame, refusal: str) -> list[Dim]:
    """With each 0 replaced by the size that it copies, and -1 by UNKNOWN."""
    code, shape = operands.value_code(source), node.maybe_shape(0)
    if target.count(-1) > 1:
        node.fail(f"{refusal}: only one size may be -1", source, code=code)
    if node.attribute("allowzero") and 0 in target and -1 in target:
        node.fail(f"{refusal}: with `allowzero`, a 0 leaves the -1 open", source, code=code)
    sizes: list[Dim] = []
    for axis, entry in enumerate(target):
        if dims.below(entry, -1):
            node.fail(f"{refusal}: {show(entry)} is not a size", source, code=code)
        if entry == 0 and not node.attribute("allowzero"):
            if shape is not None and axis >= len(shape):
                node.fail(f"{refusal}: a 0 copies a size, but there is no axis {axis}", 0, source, code=code)
            sizes.append(UNKNOWN if shape is None else shape[axis])
        else:
            sizes.append(UNKNOWN if entry != 0 and dims.at_most(entry, 0) else entry)
    return _exactly(node, target, sizes) if node.is_cautious else sizes


def _exactly(node: Call, target: Shape, sizes: list[Dim]) -> list[Dim]:
    """Allows for a computed entry that turns out to be -1 or 0, which are no sizes."""
    before = node.maybe_shape(0)
    before = (UNKNOWN,) * len(target) if before is None else before
    target = tuple(entry if isinstance(entry, int) or node.at_most(0, entry) else UNKNOWN for entry in target)
    copying = () if node.attribute("allowzero") else exact_sizes.copying_axes(target, before)
    for axis, entry in enumerate(target):
        if entry is UNKNOWN:
            sizes[axis] = UNKNOWN
        elif axis in copying and not node.at_most(1, entry):
            is_known = before[axis] is not UNKNOWN
            sizes[axis] = from_atom(exact_sizes.CopiedIfZero(entry, before[axis])) if is_known else UNKNOWN
    return sizes


@operator("Flatten")
def flatten(node: Call) -> Fact:
    shape = node.maybe_shape(0)
    if shape is None:
        return contents.reshaped(node, (1 if node.attribute("axis") == 0 else UNKNOWN, UNKNOWN))
    axis = node.attribute("axis")
    lowest = -len(shape) if node.version >= 11 else 0
    if not lowest <= axis <= len(shape):
        message = (
            f"axis {axis} is out of range for flattening rank {len(shape)}: it must be from {lowest} to {len(shape)}"
        )
        node.fail(message, 0, "axis", code="axis-out-of-range")
    return contents.reshaped(node, (dims.product(shape[:axis]), dims.product(shape[axis:])))


@operator("Squeeze")
def squeeze(node: Call) -> Fact:
    entries, source = operands.listed(node, "axes", 1)
    shape, axes = node.maybe_shape(0), operands.numbers(entries)
    if shape is None or entries is None:
        return contents.reshaped(node, None)
    if axes is None:
        # Of several axes, two may be the same.
        return contents.reshaped(node, (UNKNOWN,) * (len(shape) - 1) if len(entries) == 1 and shape else None)
    if not axes:
        # Runtimes disagree on whether an empty list means no axis or every axis.
        if not node.has(1):
            _warn_of_sizes_that_may_be_one(node, shape)
        decided = all(dims.differ(size, 1) or (size == 1 and not node.has(1)) for size in shape)
        return contents.reshaped(node, [size for size in shape if size != 1] if decided else None)
    dropped = {node.axis(axis, len(shape), 0, source) for axis in axes}
    for axis in sorted(dropped):
        message = (
            f"Squeeze can drop only axes of size 1, but {node.describe(0)}, with {show(shape[axis])} on axis {axis}"
        )
        node.require(Condition("equal", shape[axis], 1), message, source, 0)
    return contents.reshaped(node, (size for axis, size in enumerate(shape) if axis not in dropped))


def _warn_of_sizes_that_may_be_one(node: Call, shape: Shape) -> None:
    # A size that we know nothing of may well be always 1. So may one that data decides, if there is no other to drop.
    kinds = {"model", "anonymous", "fresh"} if 1 in shape else {"model", "anonymous"}
    for axis, size in enumerate(shape):
        is_dynamic = bool(symbols := symbols_of(size)) and all(symbol.kind in kinds for symbol in symbols)
        if is_dynamic and not (dims.differ(size, 1) or node.at_most(2, size) or node.at_most(size, 1)):
            message = (
                f"without axes, Squeeze also drops axis {axis} whenever its size is 1, and the rank changes: "
                f"{node.describe(0)}; name the axes to drop"
            )
            node.warn(message, 0, code="ambiguous-squeeze")
            return


@operator("Unsqueeze")
def unsqueeze(node: Call) -> Fact:
    entries, source = operands.listed(node, "axes", 1, any_rank=node.fact(1).rank == 0)
    shape, axes = node.maybe_shape(0), operands.numbers(entries)
    if shape is None or entries is None:
        return contents.reshaped(node, None)
    rank = len(shape) + len(entries)
    if axes is None:
        return contents.reshaped(node, (UNKNOWN,) * rank)
    added, sizes = set(operands.distinct_axes(node, axes, rank, source)), iter(shape)
    return contents.reshaped(node, [1 if axis in added else next(sizes) for axis in range(rank)])


@operator("Transpose")
def transpose(node: Call) -> Fact:
    order = node.attribute("perm")
    if order is None:
        order = range(len(node.shape(0)))[::-1]
    elif sorted(order) != list(range(len(order))):
        message = f"`perm` must hold each axis from 0 to {len(order) - 1} once, but is {operands.bracketed(order)}"
        node.fail(message, "perm", code="attribute-value")
    shape = (UNKNOWN,) * len(order) if node.maybe_shape(0) is None else node.shape(0)
    operands.require_length(node, order, len(shape), "perm", f"one for each axis of {node.fact(0)}")
    return contents.repeated(node, tuple(shape[axis] for axis in order), lambda array: array.transpose(order))


@operator("Expand")
def expand(node: Call) -> Fact | None:
    target = operands.vector(node, 1, any_rank=node.version >= 13)
    if target is None:
        return None
    operands.require_least(node, target, 0, 1)
    message = f"Expand cannot broadcast {node.fact(0)} with {operands.bracketed(target)}"
    shape = node.broadcast(node.shape(0), target, message, 0, 1)
    return contents.repeated(node, shape, lambda array: np.broadcast_to(array, contents.small(shape) or ()))


@operator("Tile")
def tile(node: Call) -> Fact | Shape:
    if node.version < 6:
        return (UNKNOWN,) * len(node.shape(0))
    repeats, shape = operands.vector(node, 1), node.maybe_shape(0)
    if repeats is None:
        return (UNKNOWN,) * len(node.shape(0))
    shape = (UNKNOWN,) * len(repeats) if shape is None else shape
    operands.require_length(node, repeats, len(shape), 1, f"one for each axis of {node.fact(0)}")
    operands.require_least(node, repeats, 0, 1)
    result = tuple(dims.product(pair) for pair in zip(shape, repeats, strict=True))
    if 0 in result:
        return result
    return contents.repeated(node, result, lambda array: np.tile(array, operands.numbers(repeats) or ()))


@operator("DepthToSpace")
def depth_to_space(node: Call) -> Shape:
    block = operands.at_least(node, "blocksize", 1)
    batch, channels, height, width = node.shape(0, rank=4)
    depth = operands.require_multiple(node, channels, block * block, "channels that fill whole blocks", "blocksize", 0)
    return batch, depth, height * block, width * block


@operator("SpaceToDepth")
def space_to_depth(node: Call) -> Shape:
    block = operands.at_least(node, "blocksize", 1)
    batch, channels, *area = node.shape(0, rank=4)
    blocks = [
        operands.require_multiple(node, size, block, "sides made of whole blocks", "blocksize", 0) for size in area
    ]
    return batch, channels * block * block, *blocks
