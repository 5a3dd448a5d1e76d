"""Folding ranges: bracketed lists, nodes over several lines, blocks, comments and regions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from operator import attrgetter

from lsprotocol import types as lsp

from onnx_lsp.graph.model.blocks.hierarchy import Hierarchy
from onnx_lsp.ide.view import View, range_in
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tree import Layout

_REGION = re.compile(r"(?:#|//)[ \t]*(end)?region\b")
_Fold = tuple[Span, lsp.FoldingRangeKind | None]


def folding_ranges(view: View) -> list[lsp.FoldingRange]:
    """Where several start on one line, clients take one; here it is the longest."""
    source = view.reading.shown if view.reading else view.snapshot.source
    lines_only = view.client.capability("text_document.folding_range.line_folding_only")
    by_line: dict[int, lsp.FoldingRange] = {}
    for span, kind in sorted(_folds(view, source), key=lambda fold: fold[0].end):
        if source.line_of(span.start) >= source.line_of(span.end):
            continue
        lines = range_in(source, span, view.client.encoding)
        if lines.start.line < lines.end.line:
            fold = by_line[lines.start.line] = lsp.FoldingRange(lines.start.line, lines.end.line, kind=kind)
            if not lines_only:
                fold.start_character, fold.end_character = lines.start.character, lines.end.character
    limit = view.client.capability("text_document.folding_range.range_limit")
    kept = sorted(by_line.values(), key=lambda fold: fold.start_line - fold.end_line)[:limit]
    return sorted(kept, key=attrgetter("start_line"))


def _folds(view: View, source: Source) -> Iterator[_Fold]:
    if view.reading:
        ends = ((source.line_span(first).end, source.line_span(last).end) for first, last in view.reading.folds)
        yield from ((Span(*pair), None) for pair in ends)
    for site in () if view.reading else view.snapshot.model.graphs():
        spans = (*_in_graph(site, source), *_of_blocks(view.snapshot.model.hierarchy(site), source))
        yield from ((span, None) for span in spans)
    yield from _comments(source)


def _in_graph(site: Site, source: Source) -> Iterator[Span]:
    graph = site.graph
    lists = (graph.header and graph.header.span, graph.inputs.span, graph.outputs.span, graph.values.span)
    brackets = [span.shifted(site.origin) for span in (*lists, graph.nodes.span) if span]
    for index, declaration in enumerate(graph.values):
        if declaration.tensor and source.text.find("\n", *graph.values.span_of(index).shifted(site.origin)) >= 0:
            brackets.append(declaration.tensor.data_span.shifted(site.declaration_start("values", index)))
    for index, node in enumerate(graph.nodes):
        if isinstance(node.placement, Layout):  # the others stand on one line
            lists_in_node = (node.placement.attribute_list, node.placement.operand_list)
            spans = [span.shifted(site.node_start(index)) for span in lists_in_node if span]
            # A body that opens on the line of its node's bracket folds in its stead.
            bodies = {source.line_of(site.body(index, position).origin) for position in node.operation.bodies}
            brackets += (span for span in spans if source.line_of(span.start) not in bodies)
    starts = {source.line_of(span.start) for span in brackets if source.text.find("\n", *span) >= 0}
    yield from (_inside(span, source, starts) for span in brackets if span.end > span.start)


def _of_blocks(hierarchy: Hierarchy, source: Source) -> Iterator[Span]:
    site = hierarchy.site
    for run in (run for block in list(hierarchy.root.walk())[1:] for run in block.runs()):
        first = source.line_span(source.line_of(site.node_start(run[0])))
        yield Span(first.end, site.node_span(run[-1]).end)


def _inside(brackets: Span, source: Source, starts: set[int]) -> Span:
    """The closing line stays in view if the bracket stands first on it, or if the next list starts there."""
    last = source.line_of(brackets.end - 1)
    line = source.line_span(last)
    is_first = brackets.end - line.start < 200 and not source.text[line.start : brackets.end - 1].strip()
    end = source.line_span(last - 1).end if last and (is_first or last in starts) else brackets.end - 1
    return Span(brackets.start + 1, end)


def _comments(source: Source) -> Iterator[_Fold]:
    regions: list[int] = []
    run: list[Span] = []
    for line in _comment_lines(source):
        marker = _REGION.match(source.text, line.start)
        if run and (marker or source.line_of(line.start) > source.line_of(run[-1].start) + 1):
            yield Span(run[0].end, run[-1].end), lsp.FoldingRangeKind.Comment
            run = []
        if not marker:
            run.append(line)
        elif not marker[1]:
            regions.append(line.end)
        elif regions:
            yield Span(regions.pop(), line.end), lsp.FoldingRangeKind.Region
    if run:
        yield Span(run[0].end, run[-1].end), lsp.FoldingRangeKind.Comment


def _comment_lines(source: Source) -> list[Span]:
    """Each comment that stands alone on its line."""
    text, found = source.text, []
    for mark in ("#", "//"):
        position = 0
        while (position := text.find(mark, position)) >= 0:
            line = source.line_span(source.line_of(position))
            if position - line.start < 200 and not text[line.start : position].strip(" \t\ufeff"):
                found.append(Span(position, line.end))
            position = line.end
    return sorted(found)
