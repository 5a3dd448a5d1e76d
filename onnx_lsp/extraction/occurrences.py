"""Other places where selected nodes occur, and where a call could stand in for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from onnx_lsp.graph.sites import Site, top_level_sites
from onnx_lsp.syntax.tree import Tree


class Occurrence(NamedTuple):
    site: Site
    indexes: Sequence[int]  # the nodes that the call replaces, in order
    names: Mapping[str, str]  # for each name in the selection, the one here
    exposed: frozenset[str]  # the selection's names for the results that are read from outside


def may_recur(tree: Tree, site: Site, indexes: Collection[int]) -> bool:
    """A quick test: whether the model has enough of each operator for a second occurrence."""
    wanted = Counter(site.graph.nodes[index].operation.callee for index in indexes)
    sites = (inner for top in top_level_sites(tree) for inner in top.walk())
    found = Counter(node.operation.callee for inner in sites for node in inner.graph.nodes.items)
    return all(found[callee] >= 2 * times for callee, times in wanted.items() if callee.name != "Constant")
