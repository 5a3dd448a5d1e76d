"""The numbers that a model compares its inputs and their sizes with. A sample must fall on both sides of each."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from onnx_lsp.graph import traits
from onnx_lsp.graph.shapes.expressions import Expr, Symbol, lone_atom
from onnx_lsp.graph.shapes.scope import Scope

_KEEP_VALUES = traits.MOVE_ELEMENTS | {"Cast", "ReduceMax", "ReduceMin"}
_MOST = 4  # for one input
_LARGEST_SIZE = 4096


class Comparand(NamedTuple):
    number: float
    is_sought: bool  # the model asks whether the input equals it, and not on which side of it the input lies

    def sides(self, *, is_whole: bool) -> list[float]:
        """Returns values for which the comparison goes each way. The first is the likeliest in real use."""
        number = self.number
        if self.is_sought:
            return [number, number // 2 if number > 1 else number + 1]
        step = 1 if is_whole else max(abs(number) / 2, 0.5)
        # At a fraction itself, a right model may round to the other side.
        return [number + step, number - step, *([number] if number == round(number) else [])]


class Comparands:
    def __init__(self, scope: Scope) -> None:
        self.sizes: dict[Symbol, dict[int, None]] = defaultdict(dict)
        found = self._of_values(scope)
        self.values = {name: list(found[name])[:_MOST] for name in scope.graph.inputs.by_name if name in found}

    def _of_values(self, scope: Scope) -> dict[str, dict[Comparand, None]]:
        """Carries each number from its comparison back to where the compared values come from."""
        found: dict[str, dict[Comparand, None]] = defaultdict(dict)
        for node, outcome in zip(reversed(scope.graph.nodes.items), reversed(scope.outcomes), strict=True):
            operator = node.operation.callee.name
            if callee := outcome.callee:
                inner = self._of_values(callee)
                for name, parameter in zip(node.inputs, callee.graph.inputs, strict=False):
                    found[name] |= inner.get(parameter.name, {})
            for body in (outcome.bodies or {}).values():
                for name, comparands in self._of_values(body).items():
                    found[name] |= comparands if name in body.graph.captures else {}
            if operator in _KEEP_VALUES and node.inputs and node.outputs and node.outputs[0] in found:
                found[node.inputs[0]] |= found[node.outputs[0]]
            if operator in traits.COMPARISONS and len(outcome.inputs) == 2:
                contents = [(fact and fact.contents) or () for fact in outcome.inputs]
                for name, own, other in zip(node.inputs, contents, reversed(contents), strict=False):
                    if len(other) == 1 and isinstance(number := other[0], int | float) and abs(number) < 1e18:
                        found[name][Comparand(number, operator == "Equal")] = None
                        self._note_size(own, number)
        return {name: comparands for name, comparands in found.items() if comparands}

    def _note_size(self, contents: tuple[object, ...], number: float) -> None:
        symbol = lone_atom(contents[0]) if len(contents) == 1 and isinstance(contents[0], Expr) else None
        if isinstance(symbol, Symbol) and 1 < number <= _LARGEST_SIZE:
            self.sizes[symbol] |= dict.fromkeys((int(number), int(number) + 1))
