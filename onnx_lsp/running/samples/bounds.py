"""The numbers from which on a model treats a longer input in another way, such as the width of a window."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping

from onnx_lsp.graph import traits
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import Expr, Symbol, bounds_of
from onnx_lsp.graph.shapes.scope import Outcome, Scope

_BOUNDING = traits.COMPARISONS | {
    *("Add", "Sub", "Div", "Mod", "Max", "Min", "Clip"),
    *("NonMaxSuppression", "Slice", "TopK", "Trilu"),
}
_NARROW_TYPES = {"int8": 128, "uint8": 256, "float16": 2048}  # the counts up to which they are exact
_MOST_CROSSINGS = 6
_TRIED = range(16, 4097)  # the usual samples pass the smaller ones, and larger ones would take too long


def sizes_that_part(model: Scope, reference: Scope) -> list[int]:
    """Returns sizes beyond the bounds that only one of two models has. No small sample could tell the two apart."""
    bounds = sorted(set(_bounds_of(model)) ^ set(_bounds_of(reference)))
    return [bounds[0] + 1, 2 * bounds[-1] + 1] if bounds else []


def crossings(model: Scope, reference: Scope, sizes: Mapping[Symbol, int]) -> list[int]:
    """Returns the sizes at which a product or a sum of sizes passes a number that only one model compares it with."""
    found = set[int]()
    for size, number in set(_tests_of(model)) ^ set(_tests_of(reference)):
        for symbol in size.symbols:

            def at(length: int, size: Expr = size, symbol: Symbol = symbol) -> float:
                return bounds_of(dims.substitute(size, lambda s: length if s == symbol else sizes.get(s, 1)))[0]

            if (first := bisect_left(range(_TRIED.stop), number, key=at)) < _TRIED.stop:
                found |= {first, first + 1}
    return sorted(found)[:_MOST_CROSSINGS]


def _tests_of(scope: Scope) -> Iterator[tuple[Expr, float]]:
    for node, outcome in zip(scope.graph.nodes, scope.outcomes, strict=True):
        for inner in filter(None, (outcome.callee, *(outcome.bodies or {}).values())):
            yield from _tests_of(inner)
        if node.operation.callee.name in traits.COMPARISONS:
            match [each for fact in outcome.inputs if fact for each in fact.contents or ()]:
                case [Expr() as size, int(n) | float(n)] | [int(n) | float(n), Expr() as size] if n > 1:
                    yield size, n


def _bounds_of(scope: Scope) -> Iterator[int]:
    operators = (node.operation.callee.name for node in scope.graph.nodes)
    for operator, outcome in dict.fromkeys(zip(operators, scope.outcomes, strict=True)):
        for inner in filter(None, (outcome.callee, *(outcome.bodies or {}).values())):
            yield from _bounds_of(inner)
        facts = list(filter(None, outcome.inputs))
        if operator == "Cast" and facts and facts[0].element == "int64" and facts[0].extent and facts[0].symbols:
            yield from (count for fact in outcome.outputs if (count := _NARROW_TYPES.get(fact.element)))
        if (
            operator in _BOUNDING
            and any(fact.symbols for fact in facts)
            and (operator != "Slice" or _cuts_a_free_axis(outcome))
        ):
            numbers = (abs(each) for fact in facts for each in fact.contents or () if type(each) is int)
            yield from (number for number in numbers if number in _TRIED)


def _cuts_a_free_axis(outcome: Outcome) -> bool:
    before, after = (fact and fact.shape for fact in (outcome.inputs[0], outcome.outputs[0]))
    return any(
        was != now and not (isinstance(was, int) and isinstance(now, int))
        for was, now in zip(before or (), after or (), strict=False)
    )
