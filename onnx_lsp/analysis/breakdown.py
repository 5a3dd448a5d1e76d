"""The parameters and the work of any nodes of a graph, such as those of a block."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache, cached_property

from onnx_lsp.analysis.costs import Cost, multiply_adds_by_node, parameters_by_node, total_of
from onnx_lsp.model.blocks.hierarchy import Hierarchy
from onnx_lsp.shapes import dims
from onnx_lsp.shapes.expressions import Dim, Symbol
from onnx_lsp.shapes.scope import Scope

USUAL_SIZE = 128


class Breakdown:
    def __init__(self, hierarchy: Hierarchy, scope: Scope | None, sizes: Mapping[Symbol, int]) -> None:
        """Figures are at `sizes`, and at USUAL_SIZE for any other name."""
        self.hierarchy, self.scope, self.sizes = hierarchy, scope, sizes
        self._parameters = parameters_by_node(hierarchy.wiring)
        self._costs = multiply_adds_by_node(scope) if scope else [Cost(0, False)] * len(self._parameters)

    def figure(self, dim: Dim) -> int:
        value = dims.substitute(dim, lambda symbol: self.sizes.get(symbol, USUAL_SIZE))
        return max(value, 0) if isinstance(value, int) else 0

    @cached_property
    def _work(self) -> list[int]:
        figure = cache(self.figure)
        return [figure(cost.known) for cost in self._costs]

    def parameters(self, nodes: Iterable[int]) -> int:
        return sum(map(self._parameters.__getitem__, nodes))

    def multiply_adds(self, nodes: Iterable[int]) -> Cost:
        return total_of(map(self._costs.__getitem__, nodes))

    def work(self, nodes: Iterable[int]) -> int:
        """Their multiply-adds as a figure."""
        return sum(map(self._work.__getitem__, nodes))

    @cached_property
    def totals(self) -> tuple[int, int, int]:
        """The nodes, the parameters and the work of the whole graph."""
        return len(self._work), sum(self._parameters), sum(self._work)

    def importance(self, nodes: list[int]) -> float:
        """Their mean share of those three."""
        own = len(nodes), self.parameters(nodes), self.work(nodes)
        shares = [part / total for part, total in zip(own, self.totals, strict=True) if total]
        return sum(shares) / max(len(shares), 1)
