"""From what a user names or selects to the graph and the nodes that are meant."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.cuts import Cut, Place, cut_between, cut_of_nodes, nodes_in_between, value_at
from onnx_lsp.syntax.sites import Site, site_at, top_level_sites
from onnx_lsp.syntax.spelling import did_you_mean
from onnx_lsp.syntax.text import Source, Span
from onnx_lsp.syntax.tree import Tree

_LISTED = 5


def selected_nodes(tree: Tree, span: Span) -> tuple[Site, range] | None:
    """The nodes that a selection overlaps, or the one under a cursor, in the innermost graph that holds all of it."""
    site = site_at(tree, span.start)
    while site:
        nodes, (start, end) = site.graph.nodes, span.shifted(-site.origin)
        if site.parent is None or (nodes.span and end <= nodes.span.end):
            first, last = nodes.index_before(start), nodes.index_before(max(start, end - 1))
            if first < 0 or nodes.span_of(first).end < start + (end > start):
                first += 1
            if first <= last:
                return site, range(first, last + 1)
        site = site.parent
    return None


def cut_by_values(source: Source, tree: Tree, inputs: Sequence[str], outputs: Sequence[str], scope: str | None) -> Cut:
    """With no outputs, the cut ends where the graph of its inputs does."""
    inputs, outputs = list(dict.fromkeys(inputs)), list(dict.fromkeys(outputs))
    sites, names = _sites(tree, scope), [*outputs, *inputs]
    homes = []
    for site in sites:
        values = [value_at(site, name) for name in names]
        known = all(
            value.definition or (tree.kind == "nodes" and value.name in site.graph.captures) for value in values
        )
        if known and (scope or any(value.definition and value.definition.site == site for value in values)):
            homes.append(site)
            if site.graph is tree.main:
                break
    if not homes:
        raise OnnxLspError(_why_not_found(source, sites, names))
    site = _only(source, homes, f"`{names[0]}`")
    if not (outputs := outputs or list(site.graph.outputs.by_name)):
        raise OnnxLspError("the graph has no outputs, so those of the cut must be named")
    return cut_between(site, [value_at(site, name) for name in inputs], [value_at(site, name) for name in outputs])


def cut_by_nodes(source: Source, tree: Tree, names: Sequence[str], lines: Sequence[range], scope: str | None) -> Cut:
    """A node goes by its label or by one of its results. Lines count from 1."""
    chosen = [place for stretch in lines for place in _on_lines(source, tree, stretch)]
    if names:
        chosen += _named_nodes(source, [chosen[0].site] if chosen else _sites(tree, scope), names)
    site = chosen[0].site
    if stray := next((place for place in chosen if place.site != site), None):
        raise OnnxLspError(f"{_node(source, stray)} is not in the same graph as {_node(source, chosen[0])}")
    indexes = {place.at for place in chosen}
    require_convex(source, site, indexes)
    return cut_of_nodes(site, indexes)


def require_convex(source: Source, site: Site, indexes: Collection[int]) -> None:
    if between := nodes_in_between(site, indexes):
        nodes = listed([_node(source, Place(site, index)) for index in between])
        raise OnnxLspError(
            f"the selection is not convex: values leave it and come back through {nodes}; "
            f"select {'that node' if len(between) == 1 else 'those nodes'} too"
        )


def listed(items: Sequence[str]) -> str:
    shown = [*items[:_LISTED], *([f"{len(items) - _LISTED:,} more"] if len(items) > _LISTED else [])]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def describe(source: Source, site: Site) -> str:
    kind = "body" if site.parent else "function" if site.is_function else "graph"
    name = site.graph.callee if site.is_function else site.graph.name
    return f"the {kind} `{name}` on line {source.line_number(site.name_span.start)}"


def _node(source: Source, place: Place) -> str:
    name = place.node.label or next(filter(None, place.node.outputs), "")
    return f"`{name}` ({place.node.operation.callee}, line {source.line_number(place.start)})"


def _sites(tree: Tree, scope: str | None) -> list[Site]:
    sites = [site for top in top_level_sites(tree) for site in top.walk()]
    if scope is None:
        return sites
    named = [site for site in sites if scope in _names_of(site)]
    if not named:
        known = chain.from_iterable(map(_names_of, sites))
        raise OnnxLspError(f"there is no graph, body or function `{scope}`{did_you_mean(scope, known)}")
    return named


def _names_of(site: Site) -> tuple[str, ...]:
    """The last is the most exact: `RESULT.ATTRIBUTE` for a body, and domain and overload for a function."""
    if site.parent is None:
        return site.graph.name, str(site.graph.callee)
    holder = site.parent.graph.nodes[site.holder[0]]
    result = next(filter(None, holder.outputs), "")
    return site.graph.name, f"{result}.{holder.operation.attributes[site.holder[1]].name}"


def _only(source: Source, homes: list[Site], what: str) -> Site:
    if len(homes) > 1:
        places = listed([f"{describe(source, site)} (scope `{_names_of(site)[-1]}`)" for site in homes])
        raise OnnxLspError(f"{what} is in {places}; say which scope is meant")
    return homes[0]


def _own_values(site: Site) -> Iterator[str]:
    graph = site.graph
    initializers = (value.name for value in graph.values if value.tensor)
    return filter(None, chain(graph.inputs.by_name, initializers, graph.producers))


def _why_not_found(source: Source, sites: list[Site], names: list[str]) -> str:
    homes = {name: site for site in reversed(sites) for name in _own_values(site)}
    for name in names:
        if name in homes or any(site.definition(name) for site in sites):
            continue
        labelled = (node for site in sites for node in site.graph.nodes if node.label == name and any(node.outputs))
        if node := next(labelled, None):
            return f"`{name}` is a node, not a value; its result is `{next(filter(None, node.outputs))}`"
        return f"there is no value `{name}`{did_you_mean(name, homes)}"
    places = {homes[name]: name for name in reversed(names) if name in homes}
    apart = listed([f"`{name}` is in {describe(source, site)}" for site, name in reversed(places.items())])
    return f"no one graph can see all of these values: {apart}"


def _on_lines(source: Source, tree: Tree, lines: range) -> list[Place]:
    found = None
    if lines and 1 <= lines[0] <= source.line_count:
        span = Span(source.line_span(lines[0] - 1).start, source.line_span(min(lines[-1], source.line_count) - 1).end)
        found = selected_nodes(tree, span)
    if found is None:
        where = f"line {lines.start}" if len(lines) == 1 else f"lines {lines.start} to {lines.stop - 1}"
        raise OnnxLspError(f"there is no node on {where}")
    return [Place(found[0], index) for index in found[1]]


def _named_nodes(source: Source, sites: list[Site], names: Sequence[str]) -> list[Place]:
    homes: dict[Site, list[int]] = {}
    known: dict[str, Site] = {}
    for site in sites:
        indexes = site.graph.producers | {node.label: i for i, node in enumerate(site.graph.nodes) if node.label}
        indexes.pop("", None)
        known = dict.fromkeys(indexes, site) | known
        if all(name in indexes for name in names):
            homes[site] = [indexes[name] for name in names]
            if not site.parent and not site.is_function:
                break
    if missing := next((name for name in names if name not in known), None):
        raise OnnxLspError(f"no node has the label or the result `{missing}`{did_you_mean(missing, known)}")
    if not homes:
        places = {known.get(name, sites[0]): name for name in reversed(names)}
        apart = listed([f"`{name}` is in {describe(source, site)}" for site, name in reversed(places.items())])
        raise OnnxLspError(f"the nodes are not in one graph: {apart}")
    site = _only(source, list(homes), f"`{names[0]}`")
    return [Place(site, index) for index in homes[site]]
