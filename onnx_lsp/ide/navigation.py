"""Definition, references and highlights."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import read_document
from onnx_lsp.ide.occurrences import function_of, is_definition, occurrences
from onnx_lsp.ide.targets import VALUE_KINDS, Target, target_at
from onnx_lsp.ide.view import View, range_in
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tree import Graph

# Highlights are asked for at every move of the cursor, and only those on the screen are seen.
_HIGHLIGHTED_LINES = 500
_HIGHLIGHTED_CHARACTERS = 50_000


def definition(view: View, position: lsp.Position) -> lsp.Location | None:
    target = target_at(view.snapshot, view.offset(position))
    if target is None:
        return None
    if target.kind in VALUE_KINDS:
        found = target.definition
        return view.location(found.span) if found else None
    if target.kind == "dimension":
        first = _first_dimension(view, target)
        return view.location(first.span) if first else None
    if (function := function_of(view.snapshot, target)) is None:
        return view.location(target.span) if is_definition(target) else None
    site = next((site for site in top_level_sites(view.snapshot.tree) if site.graph is function), None)
    if site is None:
        return _in_library(view, function, target)
    span = _name_in(site, target)
    return view.location(span) if span else None


def _first_dimension(view: View, target: Target) -> Target | None:
    """Where it is an axis of its own: on an input, or else anywhere."""
    root = target.site.root
    inputs = root.graph.inputs.span
    for within in (inputs and inputs.shifted(root.origin), None):
        found = [each for each in occurrences(view.snapshot, target, within) if each.notation == "name"]
        if found:
            return found[0]
    return None


def _name_in(function: Site, target: Target) -> Span | None:
    if target.kind in ("callee", "graph"):
        return function.name_span
    declared = zip(function.graph.attributes, function.graph.attribute_spans, strict=True)
    spans = (a.name_span.shifted(function.origin + span.start) for a, span in declared if a.name == target.name)
    return next(spans, None)


def _in_library(view: View, function: Graph, target: Target) -> lsp.Location | None:
    """In a file of the `schemas` setting. The last one that has the function wins, as it does for inference."""
    for path in reversed(view.snapshot.settings.schemas):
        try:
            text = read_document(path).text
        except OnnxLspError:
            continue
        for site in top_level_sites(parse(text)):
            if site.graph.callee == function.callee and (span := _name_in(site, target)):
                return lsp.Location(path.resolve().as_uri(), range_in(Source(text), span, view.client.encoding))
    return None


def references(view: View, position: lsp.Position, *, with_definition: bool) -> list[lsp.Location]:
    target = target_at(view.snapshot, view.offset(position))
    found = occurrences(view.snapshot, target) if target else []
    return [view.location(each.span) for each in found if with_definition or not is_definition(each)]


def highlights(view: View, position: lsp.Position) -> list[lsp.DocumentHighlight]:
    source, offset = view.snapshot.source, view.offset(position)
    if (target := target_at(view.snapshot, offset)) is None:
        return []
    line = source.line_of(offset)
    first = source.line_span(max(line - _HIGHLIGHTED_LINES, 0))
    last = source.line_span(min(line + _HIGHLIGHTED_LINES, source.line_count - 1))
    near = Span(max(first.start, offset - _HIGHLIGHTED_CHARACTERS), min(last.end, offset + _HIGHLIGHTED_CHARACTERS))
    kinds = lsp.DocumentHighlightKind
    return [
        lsp.DocumentHighlight(view.range(each.span), kinds.Write if is_definition(each) else kinds.Read)
        for each in occurrences(view.snapshot, target, near)
    ]
