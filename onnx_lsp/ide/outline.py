"""The outline: graphs and functions, their parameters, and their nodes in groups."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.ide.markup import one_line
from onnx_lsp.ide.node_groups import Group, groups_of
from onnx_lsp.ide.view import View
from onnx_lsp.syntax.sites import DeclarationRole, Site, top_level_sites
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tokens import quote

_Kind = lsp.SymbolKind


def outline(view: View) -> list[lsp.DocumentSymbol] | list[lsp.SymbolInformation]:
    symbols = []
    for site in top_level_sites(view.snapshot.tree):
        symbols += [_graph(view, site)] if site.graph.name_span.end else _members(view, site)
    if view.client.capability("text_document.document_symbol.hierarchical_document_symbol_support"):
        return symbols
    return list(_flattened(view, symbols, None))


def symbol_name(name: str) -> str:
    """Clients refuse a blank one."""
    return one_line(name if name.strip() else quote(name))


def _flattened(
    view: View, symbols: Iterable[lsp.DocumentSymbol], container: str | None
) -> Iterator[lsp.SymbolInformation]:
    for symbol in symbols:
        location = lsp.Location(view.uri, symbol.range)
        yield lsp.SymbolInformation(name=symbol.name, kind=symbol.kind, location=location, container_name=container)
        yield from _flattened(view, symbol.children or (), symbol.name)


def _symbol(
    view: View,
    name: str,
    kind: lsp.SymbolKind,
    spans: tuple[Span, Span],
    detail: str,
    children: Iterable[lsp.DocumentSymbol] = (),
) -> lsp.DocumentSymbol:
    """`spans` are the whole and the name."""
    whole, selection = map(view.range, spans)
    return lsp.DocumentSymbol(
        symbol_name(name), kind, whole, selection, detail or None, children=list(children) or None
    )


def _graph(view: View, site: Site) -> lsp.DocumentSymbol:
    graph = site.graph
    name, kind = (str(graph.callee), _Kind.Function) if site.is_function else (graph.name, _Kind.Module)
    spans = Span(site.origin, site.origin + graph.length), site.name_span
    return _symbol(view, name, kind, spans, counted(len(graph.nodes), "node"), _members(view, site))


def _members(view: View, site: Site) -> list[lsp.DocumentSymbol]:
    members = []
    for attribute, span in zip(site.graph.attributes, site.graph.attribute_spans, strict=True):
        spans = span.shifted(site.origin), attribute.name_span.shifted(site.origin + span.start)
        members.append(_symbol(view, attribute.name, _Kind.Property, spans, attribute.kind))
    members += _declarations(view, site, "inputs", _Kind.Field, "input")
    members += _declarations(view, site, "outputs", _Kind.Field, "output")
    weights = list(_declarations(view, site, "values", _Kind.Constant, ""))
    if weights and (listing := site.graph.values.span):
        whole = listing.shifted(site.origin)
        spans = whole, Span(whole.start, whole.start)
        members.append(_symbol(view, "initializers", _Kind.Namespace, spans, f"{len(weights):,}", weights))
    return [*members, *_in_group(view, site, groups_of(site.graph))]


def _declarations(
    view: View, site: Site, role: DeclarationRole, kind: lsp.SymbolKind, word: str
) -> Iterator[lsp.DocumentSymbol]:
    items = site.declarations(role)
    for index, declaration in enumerate(items.items[: limits.WHOLE_FILE_NODES]):
        if declaration.name and (role != "values" or declaration.tensor):
            spans = items.span_of(index).shifted(site.origin), site.declared_name_span(role, index)
            yield _symbol(view, declaration.name, kind, spans, f"{word} {_type(view, site, declaration.name)}".strip())


def _in_group(view: View, site: Site, group: Group) -> Iterator[lsp.DocumentSymbol]:
    done = group.first
    for inner in group.groups:
        yield from _nodes(view, site, range(done, inner.first))
        start, done = site.node_start(inner.first), inner.last + 1
        spans = Span(start, site.node_span(inner.last).end), Span(start, start)
        size = counted(done - inner.first, "node")
        yield _symbol(view, inner.name, _Kind.Namespace, spans, size, _in_group(view, site, inner))
    yield from _nodes(view, site, range(done, group.last + 1))


def _nodes(view: View, site: Site, indexes: range) -> Iterator[lsp.DocumentSymbol]:
    for index in indexes if len(site.graph.nodes) <= limits.WHOLE_FILE_NODES else ():
        node = site.graph.nodes[index]
        if names := [name for name in node.outputs if name]:
            spans = site.node_span(index), site.result_span(index, node.outputs.index(names[0]))
            callee = node.operation.callee
            detail = f"{callee if callee.name else ''} {_type(view, site, names[0]) if len(names) == 1 else ''}".strip()
            bodies = (_graph(view, site.body(index, position)) for position in node.operation.bodies)
            yield _symbol(view, ", ".join(names), _Kind.Variable, spans, detail, bodies)


def _type(view: View, site: Site, name: str) -> str:
    fact = view.snapshot.inference.fact(site, name)
    return str(fact) if fact.kind else ""
