"""From what a user names or selects to the graph and the nodes that are meant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.blocks.finding import nodes_matching
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.text.syntax.sites import Site, site_at, top_level_sites
from onnx_lsp.text.syntax.spelling import did_you_mean, listed
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tree import Tree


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


def graph_with_values(model: Model, names: Sequence[str], scope: str | None = None) -> Site:
    """The one graph that sees all of these values. The main graph goes before any other."""
    sites, homes = _sites(model.tree, scope), []
    for site in sites:
        definitions = {name: site.definition(name) for name in names}
        free = site.graph.captures if model.tree.kind == "nodes" else ()
        is_known = all(definition or name in free for name, definition in definitions.items())
        if is_known and (scope or any(definition and definition.site == site for definition in definitions.values())):
            homes.append(site)
            if site.graph is model.tree.main:
                break
    if not homes:
        raise OnnxLspError(_why_not_found(model.source, sites, names))
    return _only(model.source, homes, f"`{names[0]}`")


def chosen_nodes(
    model: Model, names: Sequence[str], lines: Sequence[range] = (), scope: str | None = None
) -> list[NodeHandle]:
    """Nodes of one graph, in order. A name is a label, a result, a block's path or a glob. Lines count from 1."""
    chosen = [node for stretch in lines for node in _on_lines(model, stretch)]
    if names:
        chosen += _named_nodes(model, [chosen[0].site] if chosen else _sites(model.tree, scope), names)
    if stray := next((node for node in chosen if node.site != chosen[0].site), None):
        raise OnnxLspError(f"{describe_node(stray)} is not in the same graph as {describe_node(chosen[0])}")
    return model.nodes_of(chosen[0].site, sorted({node.at for node in chosen}))


def describe(source: Source, site: Site) -> str:
    kind = "body" if site.parent else "function" if site.is_function else "graph"
    name = site.graph.callee if site.is_function else site.graph.name
    return f"the {kind} `{name}` on line {source.line_number(site.name_span.start)}"


def describe_node(node: NodeHandle) -> str:
    name = node.syntax.label or next(filter(None, node.syntax.outputs), "")
    return f"`{name}` ({node.callee}, line {node.model.source.line_number(node.span.start)})"


def _sites(tree: Tree, scope: str | None) -> list[Site]:
    sites = [site for top in top_level_sites(tree) for site in top.walk()]
    if scope is None:
        return sites
    named = [site for site in sites if scope in _names_of(site)]
    if not named:
        known = chain.from_iterable(map(_names_of, sites))
        raise OnnxLspError(f"there is no graph, body or function `{scope}`{did_you_mean(scope, known)}")
    return named


def scope_of(site: Site) -> str | None:
    """Returns the name by which `chosen_nodes` finds a graph. The main graph needs none."""
    return _names_of(site)[-1] if site.parent or site.is_function else None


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


def _why_not_found(source: Source, sites: list[Site], names: Sequence[str]) -> str:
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


def _on_lines(model: Model, lines: range) -> list[NodeHandle]:
    found, source = None, model.source
    if lines and 1 <= lines[0] <= source.line_count:
        span = Span(source.line_span(lines[0] - 1).start, source.line_span(min(lines[-1], source.line_count) - 1).end)
        found = selected_nodes(model.tree, span)
    if found is None:
        where = f"line {lines.start}" if len(lines) == 1 else f"lines {lines.start} to {lines.stop - 1}"
        raise OnnxLspError(f"there is no node on {where}")
    return model.nodes_of(*found)


def _named_nodes(model: Model, sites: list[Site], names: Sequence[str]) -> list[NodeHandle]:
    source = model.source
    homes: dict[Site, list[int]] = {}
    known: dict[str, Site] = {}
    for site in sites:
        single = site.graph.producers | {node.label: i for i, node in enumerate(site.graph.nodes) if node.label}
        indexes = {name: [index] for name, index in single.items() if name}
        others = (name for name in names if name and name not in indexes)
        indexes |= {name: found for name in others if (found := nodes_matching(model.hierarchy(site), name))}
        known = dict.fromkeys(indexes, site) | known
        if all(name in indexes for name in names):
            homes[site] = [index for name in names for index in indexes[name]]
            if not site.parent and not site.is_function:
                break
    if missing := next((name for name in names if name not in known), None):
        guess = did_you_mean(missing, [*known, *(block.path for block in model.hierarchy(sites[0]).root.walk())])
        raise OnnxLspError(f"no node has the label or the result `{missing}`, and no block that path{guess}")
    if not homes:
        places = {known.get(name, sites[0]): name for name in reversed(names)}
        apart = listed([f"`{name}` is in {describe(source, site)}" for site, name in reversed(places.items())])
        raise OnnxLspError(f"the nodes are not in one graph: {apart}")
    site = _only(source, list(homes), f"`{names[0]}`")
    return model.nodes_of(site, homes[site])


def results_named(model: Model, names: Sequence[str]) -> set[str]:
    """Returns the results of the nodes that the names stand for, as for `chosen_nodes` but in any graph.

    A name may also be an operator, or a weight that the nodes read.
    """
    weights = {each.name for site in model.graphs() for each in site.graph.values if each.tensor}.intersection(names)
    operators = {str(callee) for graph in model.tree.graphs for callee in graph.callees}.intersection(names)
    nodes = (
        [n for n in model.nodes() if n.operator in operators or not weights.isdisjoint(n.syntax.inputs)]
        if weights | operators
        else []
    )
    others = [name for name in names if name not in weights | operators]
    produced = {name for name in others if any(name in site.graph.producers for site in model.graphs())}
    nodes += chosen_nodes(model, rest) if (rest := [name for name in others if name not in produced]) else []
    return produced | {name for node in nodes for name in node.syntax.outputs if name}
