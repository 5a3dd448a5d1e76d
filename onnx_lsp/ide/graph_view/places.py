"""From a place in the text to its graph and its box."""

from __future__ import annotations

from onnx_lsp.ide.graph_view.levels import Levels
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.sites import Site, site_at, top_level_sites


def graph_at(view: View, offset: int) -> Site | None:
    """Returns the main graph or the function. A body is drawn inside of one of those."""
    site = site_at(view.snapshot.tree, offset) or next(iter(top_level_sites(view.snapshot.tree)), None)
    return site.root if site else None


def chain_at(top: Levels, offset: int) -> list[str]:
    """Returns the ids that lead to the box of what is there, or none."""
    site = site_at(top.view.snapshot.tree, offset)
    levels = levels_of(top, site) if site and site.root == top.site else top
    graph, at = levels.graph, offset - levels.site.origin
    for items, boxes, side in zip((graph.inputs, graph.outputs), levels.interface, ("outputs", "inputs"), strict=True):
        if (position := items.index_at(at)) is not None:
            key = levels.values.key(items[position].name)
            if box := next((box for box in boxes if key in box[side]), None):
                return [*levels.chain, box["id"]]
    index = _node_on_line(levels, offset)
    found = levels.marks.nodes_at(offset)[1] if index is None else [index]
    return levels.chain_to(found[0]) if found else levels.chain


def levels_of(top: Levels, site: Site) -> Levels:
    if site.parent is None:
        return top
    return next(body for body in levels_of(top, site.parent).bodies(site.holder[0]) if body.site == site)


def _node_on_line(levels: Levels, offset: int) -> int | None:
    """Returns the node at or before an offset on its line. In an indentation, it is the next."""
    source, nodes, origin = levels.view.snapshot.source, levels.graph.nodes, levels.site.origin
    line = source.line_span(source.line_of(offset)).shifted(-origin)
    index = nodes.index_before(offset - origin)
    if index >= 0 and nodes.span_of(index).end >= line.start:
        return index
    return index + 1 if index + 1 < len(nodes) and nodes.start(index + 1) <= line.end else None
