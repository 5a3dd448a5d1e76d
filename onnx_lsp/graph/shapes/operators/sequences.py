"""Sequences and optionals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from onnx_lsp import limits
from onnx_lsp.graph.shapes import contents, dims, elements, operands
from onnx_lsp.graph.shapes.call import Call, Undecided, plainer
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, join, refine, tensor, types_conflict
from onnx_lsp.graph.shapes.operators import slicing
from onnx_lsp.graph.shapes.registry import operator


def _sequence_of(members: Sequence[Fact], element: str) -> Fact:
    common = reduce(join, dict.fromkeys(members)).without_contents if members else ANYTHING
    return Fact("seq", inner=refine(common, tensor(None, element=element)), members=members, length=len(members))


def _member(node: Call) -> Fact:
    """What holds of each member of the first operand."""
    return node.fact(0).inner or tensor(None)


def _position(node: Call, operand: int, room: int = 0) -> int | None:
    """`room` is 1 where the position may be the one past the end."""
    position, length = elements.whole(operands.scalar(node, operand, leeway="any-size")), node.fact(0).length
    message = f"{node.name(operand)} is {show(position)}, but {node.name(0)} has {show(length)} members"
    node.require_at_most(position + 1, length + room, message, 0, operand, code="index-out-of-range")
    node.require_at_most(-length, position, message, 0, operand, code="index-out-of-range")
    return position if isinstance(position, int) else None


@operator("SequenceEmpty")
def empty(node: Call) -> Fact:
    return _sequence_of((), operands.element_type(node, "dtype", "float"))


@operator("SequenceConstruct")
def construct(node: Call) -> Fact:
    operands.require_all_given(node)
    members = [node.fact(operand) for operand in range(len(node.inputs))]
    return _sequence_of(members, max(member.element for member in members))


@operator("SequenceInsert")
def insert(node: Call) -> Fact:
    sequence, member = node.fact(0), node.fact(1)
    if types_conflict(_member(node), member):
        node.fail(f"{node.describe(0)}, which cannot hold {member}", 0, 1, code="type-mismatch")
    element = _member(node).element or member.element
    position = _position(node, 2, room=1) if node.has(2) else len(sequence.members or ())
    if sequence.members is not None and position is not None:
        return _sequence_of((*sequence.members[:position], member, *sequence.members[position:]), element)
    common = member if sequence.length == 0 else join(_member(node), member)
    return Fact("seq", inner=refine(common.without_contents, tensor(None, element=element)), length=sequence.length + 1)


@operator("SequenceErase")
def erase(node: Call) -> Fact:
    sequence = node.fact(0)
    node.require_at_most(1, sequence.length, f"{node.name(0)} is empty", 0, code="index-out-of-range")
    position = _position(node, 1) if node.has(1) else -1
    if not sequence.members or position is None:
        return Fact("seq", inner=_member(node), length=sequence.length - 1)
    members = list(sequence.members)
    del members[position]
    return _sequence_of(members, _member(node).element)


@operator("SequenceAt")
def at(node: Call) -> Fact:
    members, position = node.fact(0).members, _position(node, 1)
    return members[position] if members and position is not None else _member(node)


@operator("SequenceLength")
def length(node: Call) -> Fact:
    return contents.holding(node, (), [node.fact(0).length], "int64")


@operator("SplitToSequence")
def split_to_sequence(node: Call) -> Fact:
    shape, element = node.maybe_shape(0), node.fact(0).element
    if (node.fact(1).rank or 0) > 1:
        operands.tolerate(node, operands.needs(node, 1, "have rank 0 or 1"), 1)
    if shape is None:
        return Fact("seq", inner=tensor(None, element=element))
    axis = operands.axis_of(node, len(shape))
    size = shape[axis]
    each: Dim = UNKNOWN
    count: Dim = UNKNOWN
    lengths: Sequence[Dim] | None = None
    if node.fact(1).rank:
        count = dims.product(node.shape(1))
        lengths = operands.entries(node, 1)
        if count == 0 and dims.differ(size, 0) and not operands.is_constant(node, 1):
            operands.tolerate(node, operands.needs(node, 1, "hold lengths"), 1)
            return Fact("seq", inner=tensor(None, element=element))
        if lengths is not None:
            operands.require_least(node, lengths, 0, 1)
            slicing.require_sum(node, lengths, size, axis, 1)
    elif not node.has(1) or node.fact(1).rank == 0:
        chunk = operands.count(node, 1, least=1) if node.has(1) else 1
        count = dims.ceil_divide(size, chunk)
        each = chunk if dims.divide_exactly(size, chunk) is not None else UNKNOWN
        if isinstance(count, int) and 0 < count <= limits.KNOWN_ELEMENTS:
            lengths = (*(chunk,) * (count - 1), size - chunk * (count - 1))
    dropped = not node.has(1) and not node.attribute("keepdims")
    piece = operands.replaced(shape, axis) if dropped else operands.replaced(shape, axis, each)
    if not lengths:
        return Fact("seq", inner=tensor(piece, element=element), length=count)
    members = slicing.pieces(node, shape, axis, lengths)
    return _sequence_of([member.replace(shape=piece) for member in members] if dropped else members, element)


@operator("ConcatFromSequence")
def concat_from_sequence(node: Call) -> Fact:
    stacks, sequence = operands.one_of(node, "new_axis"), node.fact(0)
    node.require_at_most(1, sequence.length, f"{node.name(0)} is empty, so there is nothing to join", 0)
    members, element = sequence.members or (_member(node),), _member(node).element
    shapes = [member.shape for member in members if member.shape is not None]
    if len(shapes) < len(members):
        return tensor(None, element=element)
    axis = operands.axis_of(node, len(shapes[0]) + stacks)
    shapes = [(*shape[:axis], 1, *shape[axis:]) for shape in shapes] if stacks else shapes
    result = shapes[0]
    for member, shape in zip(members[1:], shapes[1:], strict=True):
        message = f"{node.name(0)} holds {members[0]} and {member}, which cannot be joined along axis {axis}"
        if member.rank != members[0].rank:
            node.fail(message, 0)
        for a, b in zip(operands.replaced(result, axis), operands.replaced(shape, axis), strict=True):
            node.require(Condition("equal", a, b), message, 0)
        result = operands.replaced(tuple(map(plainer, result, shape)), axis, result[axis] + shape[axis])
    if not sequence.members:
        return tensor(operands.replaced(result, axis, result[axis] * sequence.length), element=element)
    arrays = [array for array in map(contents.array_of, members) if array is not None] if contents.small(result) else []
    if len(arrays) < len(members):
        return tensor(result, element=element)
    return contents.holding(node, result, (np.stack if stacks else np.concatenate)(arrays, axis).flat, element)


@operator("Optional")
def optional(node: Call) -> Fact:
    if node.has(0):
        return Fact("optional", inner=node.fact(0), length=1)
    if not node.has_attribute("type"):
        node.fail("Optional needs an operand, or the attribute `type`", code="missing-attribute")
    if not isinstance(inner := node.attribute("type"), Fact):
        raise Undecided
    return Fact("optional", inner=inner, length=0)


@operator("OptionalHasElement")
def has_element(node: Call) -> Fact:
    fact = node.fact(0)
    present = 0 if not node.has(0) else fact.length if fact.kind in ("optional", "") else 1
    return contents.holding(node, (), [present], "bool")


@operator("OptionalGetElement")
def get_element(node: Call) -> Fact:
    fact = node.fact(0)
    if fact.kind != "optional":
        return fact
    if fact.length == 0:
        node.fail(f"{node.name(0)} is an empty optional", 0, code="operand-value")
    return fact.inner or ANYTHING
