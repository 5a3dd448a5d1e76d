"""Moves nodes into an order in which they can run."""

from __future__ import annotations

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.order import nodes_in_order
from onnx_lsp.graph.text_edits.listings import items_of
from onnx_lsp.graph.text_edits.text_editor import TextEditor
from onnx_lsp.text.syntax.sites import Site


def is_unsorted(site: Site) -> bool:
    early = (name for name in site.graph.captures if site.producer(name) is not None)
    return any(not (site.parent and site.parent.definition(name, site.holder[0])) for name in early)


def sort_nodes(text: TextEditor, site: Site) -> None:
    graph, nodes = site.graph, items_of(text.source, site, "nodes")
    results = [name for node in graph.nodes for name in node.outputs if name]
    if len(set(results)) < len(results) or not graph.inputs.by_name.keys().isdisjoint(results):
        raise OnnxLspError("a name is defined twice, so no order is the right one")
    moves, reader = [], len(graph.nodes)
    for index in reversed(nodes_in_order(graph)):
        reader = min(reader, index)
        moves += [(index, reader)] if index > reader else []
    for index, reader in reversed(moves):
        text.insert_before(nodes, reader, [text.take(nodes, index)._replace(spaced=False)])
        text.remove(nodes, index)
