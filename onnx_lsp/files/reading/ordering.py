"""A printed model with the nodes of each block together."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate

from onnx_lsp.graph.model.handles import Model
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source, Span


class Ordered:
    """Only a graph whose nodes are in a valid order is changed, so it has the same findings afterwards."""

    def __init__(self, model: Model) -> None:
        self.model, self.original = model, model.source
        self._starts, self._shifts = [0], [0]
        site, source = model.main, model.source
        if site is None or not (hierarchy := model.hierarchy(site)).root.blocks or model.tree.has_errors:
            return
        nodes, order = site.graph.nodes, hierarchy.order()
        results = [name for node in nodes for name in node.outputs if name]
        if site.graph.captures or len(set(results)) < len(results) or order == sorted(order):
            return
        if not {*site.graph.inputs.by_name, *hierarchy.wiring.weights}.isdisjoint(results):
            return
        text, end = source.text, site.origin + site.graph.length
        starts = [text.rfind("\n", 0, at) + 1 for at in (*map(site.node_start, range(len(nodes))), end)]
        if any(text[start : site.node_start(index)].strip() for index, start in enumerate(starts[:-1])):
            return
        if text[starts[-1] : end].strip() != "}":
            return
        lines = [text[starts[index] : starts[index + 1]] for index in order]
        moved = dict(zip(order, accumulate(map(len, lines), initial=starts[0]), strict=False))
        self._starts += starts
        self._shifts += [*(moved[index] - starts[index] for index in range(len(nodes))), 0]
        text = "".join((text[: starts[0]], *lines, text[starts[-1] :]))
        self.model = Model(Source(text), parse(text, kind=model.tree.kind), model.environment)

    def unmoved(self, offset: int) -> int:
        pairs = zip(self._starts, self._shifts, strict=True)
        return offset - max((start + shift, shift) for start, shift in pairs if start + shift <= offset)[1]

    def moved(self, span: Span) -> Span:
        """Where a part of a node, or of what is around them, now stands."""
        return span.shifted(self._shifts[bisect_right(self._starts, span.start) - 1])
