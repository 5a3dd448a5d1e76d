"""All that the view needs a pass over a whole graph for: its parts, what is folded, and what each part costs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import filterfalse

from onnx_lsp.files.reading.names import ShortNames
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.blocks.hierarchy import Hierarchy
from onnx_lsp.graph.model.blocks.series import series_in
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.ide.graph_view.folding import Border, folding_of
from onnx_lsp.ide.graph_view.parts import Part, Parts
from onnx_lsp.lint.analysis.breakdown import Breakdown
from onnx_lsp.text.syntax.spelling import counted, rounded
from onnx_lsp.text.syntax.tree import Node

_LISTED = 4
_ROW_LENGTH = 41


class Structure:
    def __init__(
        self, hierarchy: Hierarchy, scope: Scope | None, breakdown: Breakdown, kept: Collection[int], size: int
    ) -> None:
        """The nodes that are `kept` are not folded, and no part has more than `size` items."""
        self.hierarchy, self.breakdown = hierarchy, breakdown
        self.folding = folding_of(hierarchy.wiring, scope, kept)
        self.root = Parts(hierarchy, self.folding, size).root
        self._parameters, self._work = breakdown.by_node(hierarchy)
        self._rows: dict[Part, list[str]] = {}
        self._borders: dict[tuple[Part, bool], Border] = {}

    @cached_property
    def short_names(self) -> ShortNames:
        nodes = enumerate(self.hierarchy.graph.nodes)
        return ShortNames(self.hierarchy, {i for i, node in nodes if node.operation.callee == traits.CONSTANT}, ())

    @cached_property
    def indexes(self) -> dict[Node, int]:
        """The next version of the text shares the nodes that an edit leaves alone."""
        return {node: index for index, node in enumerate(self.hierarchy.graph.nodes)}

    @property
    def cost_unit(self) -> str:
        return "multiply-adds" if self.breakdown.totals[2] else "parameters"

    @property
    def costs(self) -> tuple[Sequence[float], float]:
        """What each node costs, and what the whole model does."""
        _, parameters, work = self.breakdown.totals
        return (self._work, work) if work else (self._parameters, parameters)

    def border_of(self, part: Part, *, is_unfolded: bool) -> Border:
        if (key := (part, is_unfolded)) not in self._borders:
            self._borders[key] = self.folding.border_of(self.hierarchy.graph, part.nodes, is_unfolded=is_unfolded)
        return self._borders[key]

    def rows_of(self, part: Part) -> list[str]:
        """Says what a part is made of, and how large it is."""
        if part not in self._rows:
            parameters = sum(map(self._parameters.__getitem__, part.nodes))
            size = counted(self.hierarchy.count(part.nodes), "node")
            size += f", {rounded(parameters)} parameters" if parameters > 99 else ""
            self._rows[part] = [size] if part.id.startswith("group:") else [self._made_of(part), size]
        return self._rows[part]

    def _made_of(self, part: Part) -> str:
        """Lists its weightiest blocks, or else its operators."""
        hierarchy = self.hierarchy
        inner = series_in(hierarchy, part.block) if part.block and part.block.blocks else []
        while len(inner) == 1 and inner[0].repeats == 1:
            inner = series_in(hierarchy, inner[0].blocks[0])
        if len(inner) > 1:
            weightiest = sorted(inner, key=lambda each: -self.breakdown.importance([(hierarchy, each.nodes)]))[:_LISTED]
            names, count = [each.title for each in inner if each in weightiest], len(inner)
        else:
            shown = list(filterfalse(self.folding.is_folded.__getitem__, part.nodes))
            uses = Counter(map(self._operators.__getitem__, shown))
            working = Counter(map(self._operators.__getitem__, filter(self._work.__getitem__, shown)))
            names, count = sorted(uses, key=lambda name: (-working.get(name, 0), -uses[name]))[:_LISTED], len(uses)
        while names[1:] and len(", ".join(names)) > _ROW_LENGTH:
            names.pop()
        return ", ".join([*names, *(["…"] if count > len(names) else [])])

    @cached_property
    def _operators(self) -> list[str]:
        return [node.operation.callee.name for node in self.hierarchy.graph.nodes]
