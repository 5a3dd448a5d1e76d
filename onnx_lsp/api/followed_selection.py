"""Follows selected nodes through the steps that remove or replace some of them."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.model.selection import chosen_nodes, scope_of


def selection_in(now: Model, first: Model, names: Sequence[str], scope: str | None) -> list[str]:
    """Names what has become of some nodes of `first`: those that give their results, and the new nodes before these."""
    if now is first:
        return list(names)
    chosen = chosen_nodes(first, names, scope=scope)
    site, results = chosen[0].site, {value.name for node in chosen for value in node.outputs}
    nodes = (node for each in now.graphs() if scope_of(each) == scope_of(site) for node in now.nodes_of(each))
    pending, found = [node for node in nodes if not results.isdisjoint(node.syntax.outputs)], set[NodeHandle]()
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            new = (value.producer for value in node.reads if value.name not in site.graph.producers)
            pending += (each for each in new if each and each.site == node.site)
    return sorted(node.output.name for node in found)
