"""Proofs on sizes that may take for granted that a node's operands were computed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import permutations

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import Atom, Dim, Expr, Symbol, from_atom, lone_atom, multiply, size_of
from onnx_lsp.graph.shapes.facts import Fact, doubtful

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
        if self._floors and dims.at_most(*(_shifted(side, self._floors) for side in (small, large))):
            return True
        return any(dims.at_most(small + size, large) for size in self.sizes)

    def minimum(self, left: Dim, right: Dim) -> Dim:
        return left if self.at_most(left, right) else right if self.at_most(right, left) else dims.minimum(left, right)

    def maximum(self, left: Dim, right: Dim) -> Dim:
        return right if self.at_most(left, right) else left if self.at_most(right, left) else dims.maximum(left, right)

    def less(self, left: Dim, right: Dim) -> Dim:
        return 1 if self.at_most(left + 1, right) else 0 if self.at_most(right, left) else dims.less(left, right)

    def settled(self, size: Dim) -> Dim:
        return settle(size, self.at_most) if self._floors or self.sizes else size


def _shifted(dim: Dim, floors: Mapping[Symbol, int]) -> Dim:
    """The dim with each name counted from its least value, so that proofs about it hold from there on."""
    return dims.substitute(dim, lambda name: from_atom(name) + floors[name] if name in floors else None)


def settle(dim: Dim, is_at_most: Callable[[Dim, Dim], bool]) -> Dim:
    """The dim without the `min` and `max` terms that further knowledge decides."""
    if not isinstance(dim, Expr) or not dim.bends:
        return dim

    def decided(atom: Atom) -> Dim:
        if isinstance(atom, Symbol):
            return from_atom(atom)
        arguments = tuple(settle(argument, is_at_most) for argument in atom.arguments)
        if atom.function == "//":
            return dims.floor_divide(*arguments)
        for small, large in permutations(arguments) if len(arguments) == 2 else ():
            if is_at_most(small, large):
                return small if atom.function == "min" else large
        return (dims.minimum if atom.function == "min" else dims.maximum)(*arguments)

    return dims.total(multiply(dims.product(map(decided, monomial)), factor) for monomial, factor in dim.terms.items())


@lru_cache(1 << 12)
def straightened(dim: Dim) -> Dim:
    """The form that the dim has for sizes of 1 or more, if that form is right at 0 too."""
    if not isinstance(dim, Expr) or not dim.bends:
        return dim
    ones = dict.fromkeys(dim.symbols, 1)
    usual = settle(dim, lambda small, large: dims.at_most(_shifted(small, ones), _shifted(large, ones)))
    holds = size_of(usual) < dim.size and all(
        dims.same(*(dims.substitute(d, {name: 0}.get) for d in (dim, usual))) for name in ones
    )
    return usual if holds else dim
