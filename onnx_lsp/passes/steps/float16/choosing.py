"""Decides which nodes compute in float16, and so which values are held in it."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.graph import Node, Use, Value
from onnx_lsp.passes.steps.float16 import hazards
from onnx_lsp.passes.steps.float16.floats import Floats
from onnx_lsp.passes.steps.float16.growth import Growths
from onnx_lsp.passes.steps.float16.masks import masks_of
from onnx_lsp.text.spec import halves

# They count, draw, sum without end, or take coordinates or a quantiser's scale.
_NEVER = {
    *("CumSum", "DFT", "GridSample", "OneHot", "QLinearMatMul", "Range", "ReduceProd", "RoiAlign", "STFT"),
    *traits.QUANTISERS,
    *traits.RANDOM - {"Dropout"},
}
_SMALLEST_WEIGHT = 128  # elements; for fewer, the Cast would take the room that is saved
# They magnify the rounding of a small number, or decide by it.
_SENSITIVE = _NEVER | traits.COMPARISONS | {"Div", "Log", "Mod", "Pow", "Reciprocal", "Sqrt"}
_SETTINGS = {("Dropout", 1), ("Resize", 1)}
_READ_ANY_TYPE = traits.READ_ONLY_SIZES | {"Cast"}


@dataclass
class Choice:
    nodes: set[Node] = field(default_factory=set)
    uses: set[Use] = field(default_factory=set)  # that take float16
    values: set[Value] = field(default_factory=set)  # that are made as float16
    packed: list[Value] = field(default_factory=list)  # those of the values that are weights, and are read as float
    fills: dict[Value, float] = field(default_factory=dict)  # of the mask constants


def takes_any_type(use: Use) -> bool:
    return use.node.operator in _READ_ANY_TYPE


def is_within(node: Node | None, nodes: Collection[Node]) -> bool:
    while node and node not in nodes:
        node = node.graph.holder
    return node is not None


def _is_in_a_loop(node: Node) -> bool:
    holder = node.graph.holder
    return holder is not None and (holder.operator != "If" or _is_in_a_loop(holder))


class Chooser:
    def __init__(self, floats: Floats, only: Collection[Node] | None) -> None:
        self.floats, self._only = floats, only
        self._masks, counts = masks_of(floats), hazards.counts_of(floats)
        self._wide, self._exact = hazards.statistics_of(floats) | counts, counts | hazards.carried_by_loops(floats)
        self._bookkeeping, growths = hazards.bookkeeping_of(floats), Growths(floats)
        self._wide |= growths.wide
        self._accumulating = growths.accumulating

    @cached_property
    def candidates(self) -> dict[Node, list[int]]:
        """The nodes that can compute in float16, with the operands that then change.

        No sample shows how errors and sums grow over the turns of a loop, so its nodes must be asked for.
        """
        only = self._only
        chosen = (
            node for node in self.floats.nodes if (not _is_in_a_loop(node) if only is None else is_within(node, only))
        )
        safe = (node for node in chosen if node not in self._accumulating)
        return {node: positions for node in safe if (positions := self._operands_to_halve(node))}

    def choose(self, kept: Collection[Node], in_float: Collection[Node], extreme: Collection[Value]) -> Choice:
        """The `kept` nodes stay as they are. Those `in_float` may still have their weights stored in float16.

        `extreme` has the values that a run found float16 too coarse or too narrow for.
        """
        floats, choice, wide = self.floats, Choice(), set(self._wide)
        clamped = [masks for masks in self._masks if masks.fills and not self._is_kept(masks.fills, {*kept, *in_float})]
        wide.update(set(extreme).difference(*(masks.reach for masks in clamped)))
        wide.update(*(masks.reach for masks in self._masks if masks not in clamped))
        for node, positions in self.candidates.items():
            touched = [*(floats.operands[node][at] for at in positions), *floats.results[node]]
            is_free = not (is_within(node, kept) or is_within(node, in_float))
            if is_free and wide.isdisjoint(touched) and self._gains(node, choice):
                choice.nodes.add(node)
                choice.uses.update(Use(node, at) for at in positions)
                choice.values.update(floats.results[node])
        choice.values.update([value for value in floats.read if self._is_wanted_as_half(value, choice, kept)])
        choice.packed = [each for each in floats.stored if each not in wide and self._can_be_packed(each, choice, kept)]
        choice.values.update(choice.packed)
        for masks in clamped:
            if any(use in choice.uses for value in masks.reach for use in value.uses):
                choice.fills |= masks.fills
        choice.values.update(value for value in choice.fills if floats.stored[value].external)
        return choice

    def _is_kept(self, constants: Collection[Value], kept: Collection[Node]) -> bool:
        readers = (use.node for value in constants for use in value.uses)
        return any(is_within(node, kept) for node in (*readers, *(value.producer for value in constants)))

    def _operands_to_halve(self, node: Node) -> list[int]:
        operands, results, schema = self.floats.operands[node], self.floats.results[node], node.schema
        if node.operator == "Cast":
            return list(operands) if results else []
        if not (schema and operands) or node.bodies or node.operator in _NEVER or node.operator in _READ_ANY_TYPE:
            return []
        readers = {use.node.operator for value in results for use in value.uses}
        if node.operator == "Transpose" and readers > {"MatMul"}:  # onnxruntime's fusion of the two would crash
            return []
        if not all(v.type.kind == "tensor" and v.type.element for v in (*node.inputs, *node.results) if v.name):
            return []
        variables = {
            at: parameter.constraint
            for at in operands
            if (parameter := schema.input(at)) and "tensor(float16)" in parameter.types
            if (node.operator, at) not in _SETTINGS
        }
        made = (schema.output(node.outputs.index(value)) for value in results)
        return list(variables) if all(each and each.constraint in variables.values() for each in made) else []

    def _gains(self, node: Node, choice: Choice) -> bool:
        """A node that only moves or compares numbers is worth no Cast."""
        floats = self.floats
        if self._bookkeeping.issuperset(floats.results[node] or floats.operands[node].values()):
            return False
        if floats.results[node] and node.operator not in traits.MOVE_ELEMENTS and node.operator != "Cast":
            return True
        return choice.values.issuperset(floats.computed(node))

    def _can_be_packed(self, value: Value, choice: Choice, kept: Collection[Node]) -> bool:
        """Says whether to store a weight in float16, behind a Cast for the nodes that compute in float."""
        stored, readers = self.floats.stored[value], value.readers
        if value in choice.values or value.is_pinned or not stored.is_rewritable or self._is_kept([value], kept):
            return False
        if value.producer and value.producer.operator != "Constant":
            return False
        if not halves.SMALLEST < stored.magnitude < halves.LARGEST or math.prod(stored.sizes) < _SMALLEST_WEIGHT:
            return False
        is_asked_for = self._only is None or all(is_within(node, self._only) for node in readers)
        return is_asked_for and not any(map(self._must_be_exact, value.uses))

    def _must_be_exact(self, use: Use) -> bool:
        node = use.node
        if node.operator == "Loop" and use.operand > 1:  # Keras hands a weight from each turn to the next, unchanged
            given, returned = node.bodies[0].inputs[use.operand], node.bodies[0].outputs[use.operand - 1]
            copy = returned.producer if returned.producer and returned.producer.operator == "Identity" else None
            is_unchanged = returned is given or bool(copy and copy.input is given and not returned.readers)
            return not is_unchanged or any(self._must_be_exact(each) for each in given.uses if each.node is not copy)
        is_opaque = bool(node.bodies) or not node.is_known
        return is_opaque or node.operator in _SENSITIVE or not self._exact.isdisjoint(node.results)

    def _is_wanted_as_half(self, value: Value, choice: Choice, kept: Collection[Node]) -> bool:
        """Says whether to make a value in float16, if it can be made in either type."""
        stored, node = self.floats.stored.get(value), value.producer
        can_change = stored.is_rewritable if stored else node is not None and node.operator == "Cast"
        if not can_change or value.is_pinned or is_within(node, kept):
            return False
        uses = [use for use in value.uses if use.node.operator not in traits.READ_ONLY_SIZES]
        return bool(uses) and choice.uses.issuperset(uses)
