"""What must hold of the sizes for a node to run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.expressions import (
    UNKNOWN,
    Dim,
    Opaque,
    Symbol,
    from_atom,
    from_terms,
    lone_atom,
    plain_sum,
    symbols_of,
    terms_of,
)


class Condition(NamedTuple):
    """`left == right`; `left <= right`; `left` is a multiple of `right`; or the two broadcast together."""

    relation: Literal["equal", "at-most", "multiple", "broadcast", "one-or-equal"]  # the last: left is 1 or right
    left: Dim
    right: Dim

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(self.left) | symbols_of(self.right)

    @property
    def is_nameable(self) -> bool:
        return dim_text.is_nameable(self.left) and dim_text.is_nameable(self.right)

    @property
    def alternatives(self) -> list[tuple[Dim, Dim]]:
        """For all relations but `at-most`: the equalities, one of which must hold."""
        relation, left, right = self
        if relation == "multiple":
            return [(left, 0)] if right == 0 else [(left - right * dims.floor_divide(left, right), 0)]
        pairs = [(left, right), (left, 1), (right, 1)][: {"equal": 1, "one-or-equal": 2}.get(relation, 3)]
        return [pair for pair in pairs if not dims.differ(*pair)]

    def verdict(self) -> bool | None:
        """True if it holds at every size, False if at none."""
        if self.left is UNKNOWN or self.right is UNKNOWN:
            return None
        if self.relation == "at-most":
            return True if dims.at_most(self.left, self.right) else False if dims.below(self.right, self.left) else None
        possible = [pair for pair in self.alternatives if not dims.differ(*pair)]
        return False if not possible else True if any(dims.same(*pair) for pair in possible) else None

    @property
    def needs_empty(self) -> bool:
        """Whether it holds only where both sides are 0, as `3 * N == 4 * N` does."""
        return self.relation == "equal" and dims.differ(*dims.cancel([self.left], [self.right]))

    def simplified(self) -> Condition:
        """`seq == min(seq, 512)` is `seq <= 512`, also where a 1 would broadcast; `H // 4 >= 2` is `H >= 8`."""
        if self.relation == "at-most":
            gap = _unfolded(plain_sum(self.right, self.left, -1))
            return self if gap is UNKNOWN else Condition("at-most", *_balanced(0, gap))
        if self.relation in ("equal", "broadcast", "one-or-equal"):
            for whole, cut in ((self.left, self.right), (self.right, self.left)):
                atom = lone_atom(cut)
                if isinstance(atom, Opaque) and atom.function == "min" and whole in atom.arguments:
                    limit = dims.minimum(*(argument for argument in atom.arguments if argument != whole))
                    if self.relation == "equal" or dims.at_most(2, limit):
                        return Condition("at-most", whole, limit)
        return self

    def substitute(self, value_of: Callable[[Symbol], Dim | None]) -> Condition:
        return Condition(self.relation, dims.substitute(self.left, value_of), dims.substitute(self.right, value_of))

    def __str__(self) -> str:
        """A Python expression."""
        if self.relation == "at-most":
            small, large = _balanced(self.left, self.right)
            if isinstance(small, int):
                return f"{dim_text.show(large)} >= {small}"
            return f"{dim_text.show(small)} <= {dim_text.show(large)}"
        if self.relation == "multiple":
            sides = (dim_text.show(self.left), dim_text.show(self.right))
            return " % ".join(f"({side})" if " " in side else side for side in sides) + " == 0"
        return " or ".join(dict.fromkeys(_show_equality(*pair) for pair in self.alternatives))


def essential(conditions: Iterable[Condition]) -> list[Condition]:
    """Without the bounds that a tighter one on the same sizes implies."""
    listed = list(dict.fromkeys(conditions))
    tightest: dict[Dim, tuple[int, Condition]] = {}
    for condition in listed:
        if condition.relation == "at-most":
            gap = plain_sum(condition.right, condition.left, -1)
            slack = terms_of(gap).get((), 0)
            variable = plain_sum(gap, -slack)
            if variable not in tightest or slack < tightest[variable][0]:
                tightest[variable] = slack, condition
    kept = {condition for _, condition in tightest.values()}
    return [condition for condition in listed if condition.relation != "at-most" or condition in kept]


def _unfolded(gap: Dim) -> Dim:
    """A plainer size that is negative just where this one is."""
    terms = terms_of(gap)
    step = math.gcd(*(factor for monomial, factor in terms.items() if monomial))
    if step > 1:
        return _unfolded(from_terms({monomial: factor // step for monomial, factor in terms.items()}))
    opaque = [(m[0], f) for m, f in terms.items() if len(m) == 1 and isinstance(m[0], Opaque)]
    if len(opaque) != 1 or abs(opaque[0][1]) != 1:
        return gap
    atom, sign = opaque[0]
    rest = plain_sum(gap, from_atom(atom), -sign)
    if atom.function == "//":
        dividend, divisor = atom.arguments
        if not isinstance(divisor, int):
            return gap
        return _unfolded(plain_sum(dividend if sign > 0 else plain_sum(divisor - 1, dividend, -1), rest, divisor))
    cases = [plain_sum(rest, argument, sign) for argument in atom.arguments]
    needs_all = (atom.function == "min") == (sign > 0)
    still_open = [case for case in cases if not (dims.at_most(0, case) if needs_all else dims.below(case, 0))]
    return _unfolded(still_open[0]) if len(still_open) == 1 else gap


def _show_equality(left: Dim, right: Dim) -> str:
    if solved := dims.solve(left, right):
        return f"{dim_text.show(from_terms({(solved[0],): 1}))} == {solved[1]}"
    sides = sorted(_balanced(left, right), key=lambda side: (isinstance(side, int), len(dim_text.show(side))))
    return " == ".join(map(dim_text.show, sides))


def _balanced(left: Dim, right: Dim) -> tuple[Dim, Dim]:
    """The two sides with what they share taken from both."""
    gap = plain_sum(right, left, -1)
    if gap is UNKNOWN:
        return left, right
    terms = terms_of(gap).items()
    return from_terms({m: -f for m, f in terms if f < 0}), from_terms({m: f for m, f in terms if f > 0})
