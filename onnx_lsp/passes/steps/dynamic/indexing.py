"""Lanes of operators that are given sizes or indices, in which the batch of 1 may hide, or that give sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from onnx_lsp.graph.live.attributes import new_operation
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.model.handles import Use
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Expr
from onnx_lsp.passes.steps.dynamic.lanes import Lane, NoLaneError, Patch, Seen, lanes_of, setting
from onnx_lsp.passes.steps.dynamic.layouts import STACKED, fixed_target, is_same_order
from onnx_lsp.text.syntax.tree import Callee

_BATCH_DIMS = 12


@lanes_of("Reshape")
def reshape(node: Seen) -> Iterator[Lane]:
    shape, result, mover = node.shape(), node.result, node.mover
    entries, copies = node.contents(1) or (UNKNOWN,) * len(result), not node.attribute("allowzero")

    def retarget(axis: int) -> Patch:
        def patch(live: Node) -> None:
            old = live.inputs[1]
            if target := fixed_target(result, axis):
                live.set_operand(1, mover.integers(target))
            elif axis == STACKED:
                live.set_operand(1, mover.joined(mover.batch, old, wanted=f"{old}_rows"))
            else:
                live.set_operand(1, mover.node("Mul", [old, mover.factors(len(result), axis)], f"{old}_rows"))

        return patch

    copied = {at for at, entry in enumerate(entries) if entry is UNKNOWN or (copies and entry == 0)}
    # A computed entry copies a size only when it is 0, so that size must stay as it is and where it is.
    computed = {at for at, entry in enumerate(entries) if isinstance(entry, Expr) and not dims.at_most(1, entry)}
    copying = copied | computed if copies else copied
    for old in range(STACKED, len(shape)):
        fitting = (new for new in range(len(result)) if is_same_order(shape, old, result, new))
        for new in sorted(fitting, key=lambda new: (shape[: old + 1] != result[: new + 1], result[new] != 1)):
            is_clear = entries[new] is not UNKNOWN and (
                not copying if old == STACKED else old == new or not {old, new} & copying
            )
            if is_clear and (entries[new] == -1 or new in copied):
                yield Lane({0: old}, new)
            elif is_clear or fixed_target(result, new):
                yield Lane({0: old}, new, retarget(new))
    if fixed_target(result, STACKED):
        for old in (old for old in range(len(shape)) if is_same_order(shape, old, result, STACKED)):
            yield Lane({0: old}, STACKED, retarget(STACKED))
    yield Lane({0: STACKED}, STACKED, retarget(STACKED))


@lanes_of("Flatten")
def flatten(node: Seen) -> Iterator[Lane]:
    shape, axis = node.shape(), node.attribute("axis", 1)
    axis += len(shape) if axis < 0 else 0
    for old in range(len(shape)):
        new = int(old >= axis)
        if is_same_order(shape, old, shape, axis * new):
            yield Lane({0: old}, new)
    yield Lane({0: STACKED}, 0, setting(axis=axis + 1))


@lanes_of("Expand")
def expand(node: Seen) -> Iterator[Lane]:
    shape, rank, entries, known = node.shape(), len(node.result), node.contents(1), node.numbers(1)

    def keep(at: int) -> Patch:
        target = [1 if place == at else size for place, size in enumerate(known or ())]
        return lambda live: live.set_operand(1, node.mover.integers(target))

    for axis, size in enumerate(shape if entries is not None else ()):
        at, new = len(entries or ()) + axis - len(shape), rank + axis - len(shape)
        if at < 0 or (entries and entries[at] == 1):
            yield Lane({0: axis}, new)
        elif known and known[at] == size:
            yield Lane({0: axis}, new, keep(at))
    yield Lane({0: STACKED}, STACKED, node.padded(rank, 0))


@lanes_of("Gather")
def gather(node: Seen) -> Iterator[Lane]:
    rank, indices, mover = node.rank(), node.rank(1), node.mover
    along, new_rank = node.attribute("axis", 0) % rank, rank + indices
    for axis in range(rank):
        if axis != along:
            yield Lane({0: axis}, axis if axis < along else axis + indices - 1)
    yield Lane({0: STACKED}, STACKED, setting(axis=along + 1))
    for axis in range(indices):
        yield Lane({1: axis}, along + axis)
    yield Lane({1: STACKED}, STACKED, lambda _: lambda name: mover.axis_moved(name, new_rank, along, 0))

    def in_each_row(live: Node) -> Callable[[Value], Value]:
        if mover.opset < _BATCH_DIMS:
            raise NoLaneError(f"picks from each row by its own indices; put `--opset {_BATCH_DIMS}` first")
        data, where = mover.axis_moved(live.inputs[0], rank + 1, along + 1, 1), live.inputs[1]
        where = where if (fact := node.facts[1]) and fact.element == "int64" else mover.node("Cast", [where], to=7)
        live.set_inputs([data, mover.along("Unsqueeze", where, [indices + 1])])
        live.operation = new_operation(Callee("", "GatherND"), {"batch_dims": 1})
        middle = 1 + indices + along
        order = (0, *range(1 + indices, middle), *range(1, 1 + indices), *range(middle, new_rank))
        return lambda name: mover.transposed(name, order)

    if None not in node.layouts:
        yield Lane({0: STACKED, 1: STACKED}, STACKED, in_each_row)


@lanes_of("GatherND")
def gather_nd(node: Seen) -> Iterator[Lane]:
    shared, count = node.attribute("batch_dims", 0), node.rank(1) - 1
    for axis in range(count):
        yield Lane({0: axis, 1: axis} if axis < shared else {1: axis}, axis)
    if not shared:
        yield Lane({1: STACKED}, STACKED)
    if node.mover.opset < _BATCH_DIMS and node.layouts[0] is not None:
        raise NoLaneError(f"picks from each row; put `--opset {_BATCH_DIMS}` first")
    yield Lane({0: STACKED, 1: STACKED}, STACKED, setting(batch_dims=shared + 1))


@lanes_of("ScatterND")
def scatter_nd(node: Seen) -> Iterator[Lane]:
    rank, mover = node.rank(1), node.mover

    def with_the_row_first(live: Node) -> None:
        where, zero = live.inputs[1], mover.integers(0)
        rows = mover.node("Range", [zero, mover.scalar_batch, mover.integers(1)], f"{where}_row")
        zeros = mover.node("Mul", [mover.node("Gather", [where, mover.integers([0])], axis=rank), zero])
        column = mover.node("Add", [zeros, mover.along("Unsqueeze", rows, range(1, rank + 1))])
        live.set_operand(1, mover.node("Concat", [column, where], f"{where}_rows", axis=rank))

    yield Lane(dict.fromkeys(range(3), STACKED), STACKED, with_the_row_first)


@lanes_of("Shape")
def shape_of_a_row(node: Seen) -> Iterator[Lane]:
    layout, mover = node.layouts[0], node.mover
    axes = range(node.rank())[node.attribute("start", 0) : node.attribute("end")]

    def takes_another(use: Use) -> bool:
        taken = use.node.inputs[1].type.contents if (use.node.operator, use.operand) == ("Gather", 0) else None
        return bool(taken and all(isinstance(at, int) and axes[at] != layout for at in taken))

    def of_the_whole(live: Node) -> Callable[[Value], Value]:
        live.attributes.clear()
        return lambda name: mover.pick(name, [axis + 1 for axis in axes])

    def divided(name: Value) -> Value:
        return mover.node("Div", [name, mover.factors(len(axes), axes.index(layout or 0))])

    value = node.handle.output
    if layout == STACKED:
        yield Lane({0: layout}, None, of_the_whole)
    elif layout not in axes or (not value.is_pinned and all(map(takes_another, value.uses))):
        yield Lane({0: layout}, None)
    else:
        yield Lane({0: layout}, None, lambda _: divided)


@lanes_of("Size")
def size_of_a_row(node: Seen) -> Iterator[Lane]:
    yield Lane(
        {0: node.layouts[0]}, None, lambda _: lambda name: node.mover.node("Div", [name, node.mover.scalar_batch])
    )
