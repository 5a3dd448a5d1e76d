"""Constants beyond the range of float16, and whether a smaller number does the same."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.graph import Use, Value
from onnx_lsp.passes.steps.float16.floats import COPIES, Floats
from onnx_lsp.text.spec import halves

_SHRINKS_TOO_MUCH = 32
_PASS_ON = COPIES | {
    *("Add", "Concat", "Div", "LogSoftmax", "Max", "Min", "Mul", "Pad", "ReduceMax", "ReduceMin"),
    *("ScatterElements", "ScatterND", "Split", "Sub", "Sum", "Trilu", "Where"),
}
_ABSORB = {"ArgMax", "ArgMin", "Equal", "Exp", "Hardmax", "Shape", "Sigmoid", "Size", "Softmax", "Tanh"}


class Masks(NamedTuple):
    """The constants of one size and sign. They go together, since a model may compare them."""

    fills: dict[Value, float]  # the magnitude that can stand for each; empty if their own counts
    reach: set[Value]  # they, and the values that hold them


def masks_of(floats: Floats) -> list[Masks]:
    groups: dict[tuple[float, float], list[Value]] = defaultdict(list)
    for value, stored in floats.stored.items():
        if stored.magnitude >= halves.LARGEST:
            low, high = (each if abs(each) >= halves.LARGEST else 0.0 for each in (stored.low, stored.high))
            groups[low, high].append(value)
    return [_Group(floats, constants, *bounds).masks() for bounds, constants in groups.items()]


class _Group(NamedTuple):
    floats: Floats
    constants: list[Value]
    low: float  # 0 if none is too low
    high: float

    def masks(self) -> Masks:
        reach = self._reach()
        is_mask = (
            all(not 0 < size < halves.HUGE or size == halves.LARGEST for size in (-self.low, self.high))
            and all(self.floats.stored[each].is_rewritable for each in self.constants)
            and not any(value.is_pinned for value in reach)
            and all(self._absorbs(use) or self._passes(use) for value in reach for use in value.uses)
        )
        fills = {c: halves.LARGEST if all(map(self._is_a_bound, c.uses)) else halves.MASK_FILL for c in self.constants}
        return Masks(fills if is_mask else {}, reach)

    def _reach(self) -> set[Value]:
        reach, pending = set(self.constants), list(self.constants)
        while pending:
            value = pending.pop()
            for use in value.uses:
                if not self._absorbs(use) and (use.node.operator in _PASS_ON or value in self.floats.stored):
                    pending += (result for result in self.floats.results[use.node] if result not in reach)
                    reach.update(self.floats.results[use.node])
        return reach

    def _other_magnitude(self, use: Use) -> float | None:
        """Returns the magnitude of a binary node's other operand, if that is stored."""
        other = self.floats.operands[use.node].get(1 - use.operand)
        return self.floats.stored[other].magnitude if other in self.floats.stored and other else None

    def _is_a_bound(self, use: Use) -> bool:
        """One that no float16 passes."""
        operator = use.node.operator
        if operator == "Clip" or self.floats.operands[use.node][use.operand] in self.floats.stored:
            is_lower = operator == "Max" or (operator, use.operand) == ("Clip", 1)
            is_upper = operator == "Min" or (operator, use.operand) == ("Clip", 2)
            return (is_lower and not self.high) or (is_upper and not self.low)
        return False

    def _absorbs(self, use: Use) -> bool:
        operator = use.node.operator
        if operator in traits.ORDERINGS:
            return (other := self._other_magnitude(use)) is not None and other < halves.MASK_FILL / 2
        takes_a_mask = operator in _ABSORB or operator.endswith("Attention")
        return takes_a_mask or (operator, use.operand) == ("CastLike", 1) or self._is_a_bound(use)

    def _passes(self, use: Use) -> bool:
        """Whether the result is still a mask."""
        operator, results = use.node.operator, self.floats.results[use.node]
        if operator not in ("Mul", "Div"):
            return operator in _PASS_ON and bool(results)
        other = self._other_magnitude(use)
        if operator == "Div":
            return use.operand == 0 and (other is None or other <= _SHRINKS_TOO_MUCH)
        if other is not None:
            return other * _SHRINKS_TOO_MUCH >= 1
        # Times 0 or 1 it is added to scores. What goes straight into a Sigmoid is a slope.
        readers = (reader.node.operator for value in results for reader in value.uses)
        return all(reader in _PASS_ON or reader == "Equal" or reader.endswith("Attention") for reader in readers)
