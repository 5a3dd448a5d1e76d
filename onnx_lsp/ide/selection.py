"""Selection ranges: from a name out to its list, its node, its block, its graph and the whole text."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types as lsp

from onnx_lsp.graph.model.handles import Model
from onnx_lsp.ide.targets import target_at
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site, site_at
from onnx_lsp.text.syntax.text import Span


def selection_range(view: View, position: lsp.Position) -> lsp.SelectionRange:
    snapshot, offset = view.snapshot, view.offset(position)
    target, site = target_at(snapshot, offset), site_at(snapshot.tree, offset)
    spans = {target.span} if target else set()
    while site:
        spans.update(
            span.shifted(site.origin) for span in _in_graph(snapshot.model, site, offset - site.origin) if span
        )
        site = site.parent
    outer = Span(0, len(snapshot.text))
    selection = lsp.SelectionRange(view.range(outer))
    for span in sorted(spans, key=lambda span: (span.start - span.end, -span.start)):
        if span.touches(offset) and span != outer and outer.start <= span.start < span.end <= outer.end:
            outer, selection = span, lsp.SelectionRange(view.range(span), selection)
    return selection


def _in_graph(model: Model, site: Site, offset: int) -> Iterator[Span | None]:
    """Spans that may hold the offset. All count from the start of the graph."""
    graph, nodes = site.graph, site.graph.nodes
    yield from (Span(0, graph.length), nodes.span, *graph.attribute_spans)
    if graph.header:
        yield graph.header.span
        for entry in graph.header.entries:
            yield from (Span(entry.key_span.start, entry.value_span.end), entry.value_span)
    for role in DECLARATION_ROLES:
        items = site.declarations(role)
        yield items.span
        if (index := items.index_at(offset)) is not None:
            start, type_ = items.start(index), items[index].type
            yield items.span_of(index)
            while type_:
                yield from (span.shifted(start) for span in (Span(0, type_.length), *type_.dim_spans))
                start, type_ = start + type_.inner_start, type_.inner
    if (index := nodes.index_at(offset)) is not None:
        yield from (span.shifted(nodes.start(index)) for span in _in_node(site, index) if span)
        for run in (run for block in model.hierarchy(site).block_of[index].chain for run in block.runs()):
            yield Span(nodes.start(run[0]), nodes.span_of(run[-1]).end)


def _in_node(site: Site, index: int) -> Iterator[Span | None]:
    node = site.graph.nodes[index]
    layout = layout_of(node)
    yield from (Span(0, node.length), layout.callee, layout.attribute_list, layout.operand_list, *layout.attributes)
    yield layout.callee and Span(layout.callee.start, node.length)
    yield from (Span(names[0].start, names[-1].end) for names in (layout.outputs, layout.inputs) if names)
    for attribute, span in zip(node.operation.attributes, layout.attributes, strict=True):
        yield from (part.shifted(span.start) for part in (attribute.value_span, *attribute.spans[:1000]))
