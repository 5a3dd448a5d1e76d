"""The items that reach into a stretch of the text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from onnx_lsp import limits
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, DeclarationRole, Site, top_level_sites
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Item, Items, Tree

Part = tuple[Site, DeclarationRole | Literal["head", "nodes"], range]


def items_in(tree: Tree, span: Span) -> Iterator[Part]:
    """Yields the items in a span, but no more than `limits.WHOLE_FILE_NODES` of each list."""
    for site in top_level_sites(tree):
        yield from _items_of(site, span)


def indexes_in(site: Site, items: Items[Item], span: Span) -> range:
    start, end = span.shifted(-site.origin)
    first = items.index_before(start)
    return range(first + (first < 0 or items.span_of(first).end < start), items.index_before(end) + 1)


def _items_of(site: Site, span: Span) -> Iterator[Part]:
    if site.origin > span.end or site.origin + site.graph.length < span.start:
        return
    yield site, "head", range(1)
    for role in DECLARATION_ROLES:
        yield site, role, indexes_in(site, site.declarations(role), span)[: limits.WHOLE_FILE_NODES]
    nodes = indexes_in(site, site.graph.nodes, span)[: limits.WHOLE_FILE_NODES]
    yield site, "nodes", nodes
    for index in nodes:
        for position in site.graph.nodes[index].operation.bodies:
            yield from _items_of(site.body(index, position), span)
