"""Decides which nodes compute in float16, and so which values are held in it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from onnx_lsp.model.handles import NodeHandle, Use, Value
from onnx_lsp.spec import traits
from onnx_lsp.transforms.halving import hazards
from onnx_lsp.transforms.halving.floats import Floats
from onnx_lsp.transforms.halving.masks import masks_of

# They count, draw, sum without end, or take coordinates or a quantiser's scale.
_NEVER = {
    *("CumSum", "DFT", "DequantizeLinear", "GridSample", "OneHot", "QLinearMatMul", "QuantizeLinear", "Range"),
    *("ReduceProd", "RoiAlign", "STFT", "com.microsoft.DequantizeLinear", "com.microsoft.QuantizeLinear"),
    *(callee.name for callee in traits.RANDOM if callee.name != "Dropout"),
}
_SETTINGS = {("Dropout", 1), ("Resize", 1)}
_READ_ANY_TYPE = ("Cast", "Shape", "Size")


@dataclass
class Choice:
    nodes: set[NodeHandle] = field(default_factory=set)
    uses: set[Use] = field(default_factory=set)  # that take float16
    values: set[Value] = field(default_factory=set)  # that are made as float16
    fills: dict[Value, float] = field(default_factory=dict)  # of the mask constants


def takes_any_type(use: Use) -> bool:
    return use.node.operator in _READ_ANY_TYPE


def is_within(node: NodeHandle | None, nodes: Collection[NodeHandle]) -> bool:
    while node and node not in nodes:
        node = node.holder
    return node is not None


class Chooser:
    def __init__(self, floats: Floats, only: Collection[NodeHandle] | None) -> None:
        self.floats, self._only = floats, only
        self._masks, self._wide = masks_of(floats), hazards.statistics_of(floats) | hazards.counts_of(floats)
        self._bookkeeping = hazards.bookkeeping_of(floats)

    @cached_property
    def candidates(self) -> dict[NodeHandle, list[int]]:
        """The nodes that can compute in float16, with the operands that then change.

        No run sees how a body rounds, so its nodes must be asked for.
        """
        only = self._only
        chosen = (
            node for node in self.floats.nodes if (not node.site.parent if only is None else is_within(node, only))
        )
        return {node: positions for node in chosen if (positions := self._operands_to_halve(node))}

    def choose(self, kept: Collection[NodeHandle], extreme: Collection[Value]) -> Choice:
        """`extreme` has the values that a run found float16 too coarse or too narrow for."""
        floats, choice, wide = self.floats, Choice(), set(self._wide)
        clamped = [masks for masks in self._masks if masks.fills and not self._is_kept(masks.fills, kept)]
        wide.update(set(extreme).difference(*(masks.reach for masks in clamped)))
        wide.update(*(masks.reach for masks in self._masks if masks not in clamped))
        for node, positions in self.candidates.items():
            touched = [*(floats.operands[node][at] for at in positions), *floats.results[node]]
            if wide.isdisjoint(touched) and not is_within(node, kept) and self._gains(node, choice):
                choice.nodes.add(node)
                choice.uses.update(Use(node, at) for at in positions)
                choice.values.update(floats.results[node])
        choice.values.update([value for value in floats.uses if self._is_wanted_as_half(value, choice, kept)])
        for masks in clamped:
            if any(use in choice.uses for value in masks.reach for use in floats.uses.get(value, ())):
                choice.fills |= masks.fills
        choice.values.update(value for value in choice.fills if floats.stored[value].external)
        return choice

    def _is_kept(self, constants: Collection[Value], kept: Collection[NodeHandle]) -> bool:
        readers = (use.node for value in constants for use in self.floats.uses[value])
        return any(is_within(node, kept) for node in (*readers, *(value.producer for value in constants)))

    def _operands_to_halve(self, node: NodeHandle) -> list[int]:
        operands, results, schema = self.floats.operands[node], self.floats.results[node], node.schema
        if node.operator == "Cast":
            return list(operands) if results else []
        if not (schema and operands) or node.bodies or node.operator in _NEVER or node.operator in _READ_ANY_TYPE:
            return []
        readers = {use.node.operator for value in results for use in self.floats.uses.get(value, ())}
        if node.operator == "Transpose" and readers > {"MatMul"}:  # onnxruntime's fusion of the two would crash
            return []
        if not all(v.type.kind == "tensor" and v.type.element for v in (*node.inputs, *node.outputs) if v.name):
            return []
        variables = {
            at: parameter.constraint
            for at in operands
            if (parameter := schema.input(at)) and "tensor(float16)" in parameter.types
            if (node.operator, at) not in _SETTINGS
        }
        made = (schema.output(value.definition.position) for value in results if value.definition)
        return list(variables) if all(each and each.constraint in variables.values() for each in made) else []

    def _gains(self, node: NodeHandle, choice: Choice) -> bool:
        """A node that only moves or compares numbers is worth no Cast."""
        floats = self.floats
        if self._bookkeeping.issuperset(floats.results[node] or floats.operands[node].values()):
            return False
        if floats.results[node] and node.operator not in traits.MOVE_ELEMENTS and node.operator != "Cast":
            return True
        return choice.values.issuperset(floats.computed(node))

    def _is_wanted_as_half(self, value: Value, choice: Choice, kept: Collection[NodeHandle]) -> bool:
        """Of a value that can be made in either type."""
        stored, node = self.floats.stored.get(value), value.producer
        can_change = stored.is_rewritable if stored else node is not None and node.operator == "Cast"
        if not can_change or value.is_graph_output or is_within(node, kept):
            return False
        uses = [use for use in self.floats.uses[value] if use.node.operator not in ("Shape", "Size")]
        return bool(uses) and choice.uses.issuperset(uses)
