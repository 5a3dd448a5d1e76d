"""Proofs on sizes that may take for granted that a node's operands were computed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from onnx_lsp.shapes import dims
from onnx_lsp.shapes.conditions import Condition
from onnx_lsp.shapes.expressions import Dim, Expr, Symbol, lone_atom
from onnx_lsp.shapes.facts import Fact, doubtful

_MOST = 8


class Assumptions:
    """No size of an operand is negative, and every window on the way to it has fitted."""

    def __init__(self, inputs: Sequence[Fact | None]) -> None:
        self.inputs = inputs  # None for an omitted operand
        self._floors: dict[Symbol, int] = {}
        for fact in filter(None, inputs):
            for symbol, least in fact.floors:
                self._raise_floor(symbol, least)

    def _raise_floor(self, symbol: Symbol, least: int) -> None:
        if symbol in self._floors or len(self._floors) < _MOST:
            self._floors[symbol] = max(least, self._floors.get(symbol, 0))

    def assume(self, size: Dim) -> None:
        """From this node on, the size is not negative. That is kept if it bounds one of the model's names."""
        _, least, bounded = Condition("at-most", 0, size).simplified()
        if isinstance(least, int) and isinstance(symbol := lone_atom(bounded), Symbol) and symbol.kind == "model":
            self._raise_floor(symbol, least)

    def passed_on(self, result: Fact) -> Fact:
        return result.replace(floors=frozenset(self._floors.items())) if self._floors and result.shape else result

    @cached_property
    def sizes(self) -> frozenset[Expr]:
        known = doubtful(size for fact in self.inputs if fact for size in (*(fact.shape or ()), *fact.sizes))
        return frozenset(sorted(known, key=lambda size: (size.size, size.key))[:_MOST])

    def at_most(self, small: Dim, large: Dim) -> bool:
        if dims.at_most(small, large):
            return True
        if self._floors and dims.at_most(*(dims.shifted(side, self._floors) for side in (small, large))):
            return True
        return any(dims.at_most(small + size, large) for size in self.sizes)

    def minimum(self, left: Dim, right: Dim) -> Dim:
        return left if self.at_most(left, right) else right if self.at_most(right, left) else dims.minimum(left, right)

    def maximum(self, left: Dim, right: Dim) -> Dim:
        return right if self.at_most(left, right) else left if self.at_most(right, left) else dims.maximum(left, right)

    def less(self, left: Dim, right: Dim) -> Dim:
        return 1 if self.at_most(left + 1, right) else 0 if self.at_most(right, left) else dims.less(left, right)

    def settled(self, size: Dim) -> Dim:
        return dims.settle(size, self.at_most) if self._floors or self.sizes else size
