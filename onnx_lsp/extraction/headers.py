"""Edits to what stands before a graph's nodes: its imports and its declarations."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from onnx_lsp.extraction.needs import imports_text
from onnx_lsp.extraction.pieces import Listing, Piece, bracketed, indent_unit, lines_of
from onnx_lsp.spec import schemas
from onnx_lsp.syntax.lines import indent_at
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Edit, Source, Span


def import_edits(root: Site, added: Mapping[str, int], removed: Collection[str] = ()) -> Iterator[Edit]:
    """Nothing for a domain that is imported already, or for a graph with no header."""
    header = root.graph.header
    if header is None:
        return
    imported = schemas.opsets_of(header) or {}
    added = {domain: version for domain, version in added.items() if domain not in imported}
    entry = header.get("opset_import")
    if entry is None or not isinstance(entry.value, tuple):
        end = root.origin + header.entries[-1].value_span.end
        yield from [Edit(Span(end, end), f", opset_import: {imports_text(added)}")] if added else ()
    elif not (pairs := entry.value) or (pairs[0].key in removed and (added or len(pairs) > 1)):
        kept = {pair.key: int(pair.value) for pair in pairs if pair.key not in removed}
        yield Edit(entry.value_span.shifted(root.origin), imports_text(kept | added))
    else:
        for before, pair in zip(pairs, pairs[1:], strict=False):  # noqa: RUF007
            if pair.key in removed:
                yield Edit(Span(before.value_span.end, pair.value_span.end).shifted(root.origin), "")
        end = root.origin + pairs[-1].value_span.end
        yield from [Edit(Span(end, end), f", {imports_text(added)[1:-1]}")] if added else ()


def without_values(source: Source, site: Site, indexes: Collection[int]) -> Iterator[Edit]:
    graph = site.graph
    if len(indexes) < len(graph.values):
        yield from Listing(source, graph.values, site.origin).removals(indexes, commas=True)
    elif indexes and graph.values.span:
        span = graph.values.span.shifted(site.origin)
        line = source.line_span(source.line_of(span.start))
        before = source.text[line.start : span.start].rstrip()
        after = source.text[span.end : source.line_span(source.line_of(span.end)).end]
        if before or after.strip():
            yield Edit(Span(line.start + len(before), span.end), "")
        else:
            yield Edit(Span(line.start - len(source.newline), span.end + len(after)), "")


def with_values(source: Source, site: Site, pieces: Sequence[Piece]) -> Iterator[Edit]:
    """They go first in the list, where no comment can be beside the place."""
    graph = site.graph
    if not pieces or graph.outputs.span is None:
        return
    margin = indent_at(source, site.name_span.start)
    if not graph.values:
        span = graph.values.span or Span(graph.outputs.span.end, graph.outputs.span.end)
        text = " " * (not graph.values.span) + bracketed(
            pieces, "<>", margin + indent_unit(source, site), source.newline, margin
        )
        yield Edit(span.shifted(site.origin), text)
        return
    start = Listing(source, graph.values, site.origin).extent(0).start
    if all(piece.is_plain for piece in pieces) and source.text[start - 1] == "<":
        yield Edit(Span(start, start), "".join(f"{piece.code}, " for piece in pieces))
    else:
        yield Edit(Span(start, start), lines_of([*pieces, Piece("")], indent_at(source, start), source.newline, ","))
