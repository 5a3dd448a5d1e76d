"""The outline: graphs and functions, their parameters, and their nodes by block."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.graph.model.blocks.hierarchy import Block, Hierarchy
from onnx_lsp.graph.model.blocks.series import series_in
from onnx_lsp.ide.markup import one_line
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.sites import DeclarationRole, Site, top_level_sites
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import quote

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
    if not whole.start <= selection.start <= selection.end <= whole.end:  # the text for reading leaves parts out
        selection = lsp.Range(whole.start, whole.start)
    return lsp.DocumentSymbol(
        symbol_name(name), kind, whole, selection, detail or None, children=list(children) or None
    )


def _graph(view: View, site: Site) -> lsp.DocumentSymbol:
    graph = site.graph
    name, kind = (str(graph.callee), _Kind.Function) if site.is_function else (graph.name, _Kind.Module)
    spans = Span(site.origin, site.origin + graph.length), site.name_span
    return _symbol(view, name, kind, spans, counted(graph.node_count, "node"), _members(view, site))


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
    hierarchy = view.snapshot.model.hierarchy(site)
    return [*members, *_in_block(view, hierarchy, hierarchy.root, hierarchy.root.nodes)]


def _declarations(
    view: View, site: Site, role: DeclarationRole, kind: lsp.SymbolKind, word: str
) -> Iterator[lsp.DocumentSymbol]:
    items = site.declarations(role)
    for index, declaration in enumerate(items.items[: limits.WHOLE_FILE_NODES]):
        spans = items.span_of(index).shifted(site.origin), site.declared_name_span(role, index)
        if declaration.name and (role != "values" or declaration.tensor) and view.snapshot.source.shows(spans[1]):
            yield _symbol(view, declaration.name, kind, spans, f"{word} {_type(view, site, declaration.name)}".strip())


def _in_block(view: View, hierarchy: Hierarchy, outer: Block, inside: list[int]) -> list[lsp.DocumentSymbol]:
    """Returns the symbols of some of a block's nodes, which stand together."""
    site, reading = hierarchy.site, view.reading

    def group(name: str, kind: str, nodes: list[int], children: list[lsp.DocumentSymbol]) -> lsp.DocumentSymbol:
        shown = [index for index in nodes if not reading.is_inlined(site.node_start(index))] if reading else nodes
        start = site.node_start(min(shown or nodes))
        spans = Span(start, site.node_span(max(shown or nodes)).end), Span(start, start)
        return _symbol(
            view, name, _Kind.Namespace, spans, f"{kind} {counted(hierarchy.count(nodes), 'node')}".strip(), children
        )

    stretches = _stretches(hierarchy, outer, None if reading else inside)
    series_of = {block: series for series in series_in(hierarchy, outer) for block in series.blocks}
    symbols: list[lsp.DocumentSymbol] = []
    # A symbol that spanned another's nodes would be their breadcrumb.
    for series, adjacent in groupby(stretches, lambda stretch: series_of.get(stretch[0])):
        some = list(adjacent)
        nodes = [index for _, indexes in some for index in indexes]
        if series is None:
            loose = list(_nodes(view, site, nodes))
            are_strays = len(some) > 1 and all(map(hierarchy.wiring.is_constant.__getitem__, nodes))
            symbols += [group("constants", "", nodes, loose)] if are_strays else loose
            continue
        copies = [group(each.name, each.kind, own, _in_block(view, hierarchy, each, own)) for each, own in some]
        is_whole = 1 < series.repeats == len({block for block, _ in some})
        symbols += [group(series.title, series.blocks[0].kind, nodes, copies)] if is_whole else copies
    return sorted(symbols, key=lambda symbol: (symbol.range.start.line, symbol.range.start.character))


def _stretches(hierarchy: Hierarchy, outer: Block, nodes: list[int] | None) -> Iterator[tuple[Block, list[int]]]:
    """Splits the nodes where they pass into another of a block's blocks. The text for reading has each in one piece.

    Constants that stand apart from their block count as the outer block's own, since some exporters write all on top.
    """
    if nodes is None:
        yield outer, outer.own
        yield from ((each, each.nodes) for each in hierarchy.members[outer] if isinstance(each, Block))
        return
    depth, is_constant = len(outer.chain), hierarchy.wiring.is_constant
    for (block, *_), run in groupby(nodes, lambda index: hierarchy.block_of[index].chain[depth : depth + 1] or [outer]):
        indexes = list(run)
        is_stray = len(indexes) < len(block.nodes) and all(map(is_constant.__getitem__, indexes))
        yield outer if is_stray else block, indexes


def _nodes(view: View, site: Site, indexes: list[int]) -> Iterator[lsp.DocumentSymbol]:
    reading = view.reading
    for index in indexes if len(site.graph.nodes) <= limits.WHOLE_FILE_NODES else ():
        node = site.graph.nodes[index]
        if (names := [name for name in node.outputs if name]) and not (
            reading and reading.is_inlined(site.node_start(index))
        ):
            spans = site.node_span(index), site.result_span(index, node.outputs.index(names[0]))
            callee = node.operation.callee
            detail = f"{callee if callee.name else ''} {_type(view, site, names[0]) if len(names) == 1 else ''}".strip()
            bodies = (_graph(view, site.body(index, position)) for position in node.operation.bodies)
            label = f" [{node.label}]" if node.label and "/" not in node.label and node.label not in names[0] else ""
            name = reading.shown_text(spans[1]) if reading else ", ".join(names) + label
            yield _symbol(view, name, _Kind.Variable, spans, detail, (*_real_names(view, site, index, name), *bodies))


def _real_names(view: View, site: Site, index: int, shown: str) -> Iterator[lsp.DocumentSymbol]:
    """Yields the names that a node's own symbol does not have, so that Go to Symbol finds those too."""
    node, reading = site.graph.nodes[index], view.reading
    names = {name: site.result_span(index, at) for at, name in enumerate(node.outputs) if reading}
    labels = {node.label: site.operator_span(index)}
    for position, name in enumerate(node.inputs if reading else ()):
        definition = site.definition(name, index) if name else None
        if definition and not view.snapshot.source.shows(definition.span):  # a constant that is written in its place
            names[name] = site.operand_span(index, position)
            if definition.role == "nodes":
                labels[definition.site.graph.nodes[definition.item].label] = names[name]
    names |= {label: span for label, span in labels.items() if label and not any(label in name for name in names)}
    for name, span in names.items():
        if name and name not in shown:
            yield _symbol(view, name, _Kind.Key, (Span(span.start, span.start),) * 2, "")


def _type(view: View, site: Site, name: str) -> str:
    fact = view.snapshot.inference.fact(site, name)
    return str(fact) if fact.kind else ""
