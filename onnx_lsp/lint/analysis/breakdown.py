"""The parameters and the work of any nodes of a graph or of its bodies, such as those of a block."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import TypeVar

from onnx_lsp.graph.model.blocks.hierarchy import Hierarchy, Nodes
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import Dim, Symbol
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.analysis.costs import Cost, body_runs, multiply_adds_by_node, total_of
from onnx_lsp.lint.analysis.stored import parameters_by_node

USUAL_SIZE = 128
T = TypeVar("T")


class Breakdown:
    """A node's figures cover its bodies, and those of a node in a Loop cover all turns."""

    def __init__(self, hierarchy: Hierarchy, scope: Scope | None, sizes: Mapping[Symbol, int]) -> None:
        """Figures are at `sizes`, and at USUAL_SIZE for any other name."""
        self.sizes, self.everything = sizes, [(hierarchy, hierarchy.root.nodes)]
        self._parameters, self._costs = parameters_by_node(hierarchy), dict[Hierarchy, list[Cost]]()
        self._add_costs(hierarchy, scope, Cost(1), {})

    def _add_costs(self, hierarchy: Hierarchy, scope: Scope | None, runs: Cost, known: dict[Scope, Cost]) -> None:
        nodes = hierarchy.graph.nodes
        costs = multiply_adds_by_node(scope, known) if scope else [Cost(0, False)] * len(nodes)
        self._costs[hierarchy] = costs if runs == Cost(1) else list(map(runs.times, costs))
        for index, bodies in hierarchy.bodies.items():
            outcome = scope.outcomes[index] if scope else None
            counts = body_runs(nodes[index].operation, outcome) if outcome else {}
            for position, body in bodies.items():
                inner = (outcome.bodies or {}).get(position) if outcome else None
                is_current = inner is not None and inner.graph is body.graph
                self._add_costs(body, inner if is_current else None, runs.times(counts.get(position, Cost(1))), known)

    def value(self, dim: Dim) -> int:
        value = dims.substitute(dim, lambda symbol: self.sizes.get(symbol, USUAL_SIZE))
        return value if isinstance(value, int) else 0

    def figure(self, dim: Dim) -> int:
        return max(self.value(dim), 0)

    @cached_property
    def _work(self) -> dict[Hierarchy, list[int]]:
        figure = cache(self.figure)
        return {hierarchy: [figure(cost.known) for cost in costs] for hierarchy, costs in self._costs.items()}

    def by_node(self, hierarchy: Hierarchy) -> tuple[list[int], list[int]]:
        """Returns the parameters and the work of each node of one graph."""
        return self._parameters[hierarchy], self._work[hierarchy]

    def parameters(self, nodes: Nodes) -> int:
        return sum(_picked(self._parameters, nodes))

    def multiply_adds(self, nodes: Nodes) -> Cost:
        return total_of(_picked(self._costs, nodes))

    def work(self, nodes: Nodes) -> int:
        """Their multiply-adds as a figure."""
        return sum(_picked(self._work, nodes))

    def _figures(self, nodes: Nodes) -> tuple[int, int, int]:
        return sum(hierarchy.count(indexes) for hierarchy, indexes in nodes), self.parameters(nodes), self.work(nodes)

    @cached_property
    def totals(self) -> tuple[int, int, int]:
        """The nodes, the parameters and the work of the whole graph."""
        return self._figures(self.everything)

    def importance(self, nodes: Nodes) -> float:
        """Their mean share of those three."""
        shares = [part / total for part, total in zip(self._figures(nodes), self.totals, strict=True) if total]
        return sum(shares) / max(len(shares), 1)


def _picked(table: Mapping[Hierarchy, Sequence[T]], nodes: Nodes) -> Iterable[T]:
    return chain.from_iterable(map(table[hierarchy].__getitem__, indexes) for hierarchy, indexes in nodes)
