"""Puts nodes into an order in which they can run."""

from __future__ import annotations

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.syntax import lines
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Edit, Source, Span
from onnx_lsp.syntax.tree import Graph


def sorted_nodes(source: Source, site: Site) -> Edit | None:
    """A node moves up to just before its first use, with its comments. The others keep their order."""
    order = _order(site.graph)
    moved = [position for position, index in enumerate(order) if position != index]
    if not moved:
        return None
    places = range(moved[0], moved[-1] + 1)
    text, spans = source.text, {index: site.node_span(index) for index in places}
    ends = {index: lines.line_end(text, span.end) for index, span in spans.items()}
    if None not in ends.values() and all(lines.starts_line(text, span.start) for span in spans.values()):
        spans = {i: Span(lines.above_comments(source, span.start), ends[i] or span.end) for i, span in spans.items()}
    pieces = [spans[order[places[0]]].of(text)]
    for place in places[1:]:
        pieces += [text[spans[place - 1].end : spans[place].start] or " ", spans[order[place]].of(text)]
    return Edit(Span(spans[places[0]].start, spans[places[-1]].end), "".join(pieces))


def _order(graph: Graph) -> list[int]:
    producers, nodes = graph.producers, graph.nodes
    results = [name for node in nodes for name in node.outputs if name]
    if len(set(results)) < len(results) or not graph.inputs.by_name.keys().isdisjoint(results):
        raise OnnxLspError("a name is defined twice, so no order is the right one")
    placed: dict[int, None] = {}
    waiting: set[int] = set()
    for first in range(len(nodes)):
        stack = [first]
        while stack:
            index = stack[-1]
            needs = [at for name in nodes[index].reads if name and (at := producers.get(name)) is not None]
            needs = sorted((at for at in needs if at not in placed), reverse=True)
            if not needs:
                placed[stack.pop()] = None
                continue
            waiting.add(index)
            if not waiting.isdisjoint(needs):
                name = next(filter(None, nodes[index].outputs))
                raise OnnxLspError(f"no order will do: `{name}` depends on itself")
            stack += needs
    return list(placed)
