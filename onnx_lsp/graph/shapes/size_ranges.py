"""Finds the range that a condition leaves a size, and the plainer form that other sizes have in that range."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Mapping
from functools import partial

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.assumptions import settle
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import Dim, Expr, Symbol, from_atom, lone_atom

Ranges = Mapping[Symbol, tuple[int, float]]  # the least and the most
_TRIED = 64  # sizes in a row on either side of a bound, and as many that are spread out


def as_bounds(condition: Condition) -> list[Condition]:
    """`(H + 15) // 48 == 1` is `H >= 33` and `H <= 80`. What is no range stays as it is."""
    relation, left, right = condition
    if relation == "equal" and len(condition.symbols) == 1 and not dims.solve(left, right):
        halves = [Condition("at-most", *sides).simplified() for sides in ((left, right), (right, left))]
        if all(isinstance(side, int) or isinstance(lone_atom(side), Symbol) for half in halves for side in half[1:]):
            return halves
    return [_as_tried_bound(condition)]


def _as_tried_bound(condition: Condition) -> Condition:
    """Returns a plain bound for a condition with `min` or `max` terms, if all the sizes that are tried bear it out."""
    if len(condition.symbols) != 1 or not any(isinstance(side, Expr) and side.bends for side in condition[1:]):
        return condition
    (symbol,) = condition.symbols

    def holds(size: int) -> bool:
        return condition.substitute({symbol: size}.get).verdict() is not False

    # No term bends far beyond the numbers in it.
    far = min(_TRIED * max(map(int, re.findall("[0-9]{1,19}", f"1 {condition}"))), 1 << 40)
    if (at_first := holds(1)) == holds(far):
        return condition
    turn = bisect_left(range(far), True, 1, key=lambda size: holds(size) != at_first)
    spread = (*range(1, turn, turn // _TRIED + 1), *range(turn, far, far // _TRIED + 1))
    if any(
        (holds(size) == at_first) != (size < turn) for size in {*range(max(turn - _TRIED, 1), turn + _TRIED), *spread}
    ):
        return condition
    own = from_atom(symbol)
    return Condition("at-most", own, turn - 1) if at_first else Condition("at-most", turn, own)


def within(ranges: Ranges, dim: Dim) -> Dim:
    """Returns the form that a size has in these ranges, if no name is 0."""

    def from_below(symbol: Symbol) -> Dim:
        return from_atom(symbol) + max(ranges.get(symbol, (0, 0))[0], symbol.kind in ("model", "anonymous"))

    def from_above(symbol: Symbol) -> Dim:
        most = ranges.get(symbol, (0, math.inf))[1]
        return from_below(symbol) if most == math.inf else int(most) - from_atom(symbol)

    shifts = [partial(dims.substitute, value_of=end) for end in (from_below, from_above)]
    return settle(dim, lambda small, large: any(dims.at_most(shift(small), shift(large)) for shift in shifts))
