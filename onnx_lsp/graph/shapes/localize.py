"""Sizes that come out of a body or a call get names of that node's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnx_lsp.graph.shapes.expressions import Dim, Symbol
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.scope import Scope


def outer_symbols(scope: Scope) -> frozenset[Symbol]:
    return frozenset().union(*(fact.symbols for fact in set(scope.initial.values()) if fact))


def localize(results: Sequence[Fact], known: frozenset[Symbol], fresh: Callable[[str], Dim]) -> list[Fact]:
    """Rename the symbols made inside, since another call, or another run of the body, has other values for them."""
    made = {s for fact in results for s in fact.symbols - known if s.kind != "model"}
    if not made:
        return list(results)
    ordered = sorted(made, key=lambda symbol: symbol.key)
    renamed = {symbol: fresh(str(number) if number else "") for number, symbol in enumerate(ordered)}
    return [fact.substitute(renamed.get) for fact in results]
