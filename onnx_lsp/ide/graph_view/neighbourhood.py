"""The nodes nearest to one node, along the edges."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from heapq import heappop, heappush
from weakref import WeakKeyDictionary

from onnx_lsp.graph.sites import Site
from onnx_lsp.syntax.tree import Callee, Graph, Node

_CONSTANT = Callee("", "Constant")
_readers: WeakKeyDictionary[Graph, Mapping[str, Sequence[int]]] = WeakKeyDictionary()


def readers(graph: Graph) -> Mapping[str, Sequence[int]]:
    """For each name, the nodes that read it, in order. Made once for each version of a graph."""
    if graph not in _readers:
        found = defaultdict(list)
        for index, node in enumerate(graph.nodes.items):
            for name in node.reads:
                found[name].append(index)
        found.pop("", None)
        _readers[graph] = dict(found)
    return _readers[graph]


def is_folded(graph: Graph, node: Node) -> bool:
    """A constant is shown inside the nodes that read it, unless there are none or it is a result of the graph."""
    return (
        node.operation.callee == _CONSTANT
        and len(node.outputs) == 1
        and node.outputs[0] in readers(graph)
        and node.outputs[0] not in graph.outputs.by_name
    )


def neighbourhood(site: Site, centre: int, size: int) -> list[int]:
    """Up to `size` nodes, in the order of the text. A graph that fits is given whole."""
    graph = site.graph
    if len(graph.nodes) <= 3 * size:
        whole = [index for index, node in enumerate(graph.nodes) if not is_folded(graph, node)]
        if len(whole) <= size:
            return whole
    chosen: set[int] = set()
    queue = [(0.0, 0, centre)]
    while queue and len(chosen) < size:
        cost, _, index = heappop(queue)
        if index in chosen:
            continue
        chosen.add(index)
        # Each further reader of a value costs more, or a mask that every layer reads would fill the picture.
        for group in _neighbours(site, index, centre, size):
            for rank, other in enumerate(sorted(group, key=lambda other: abs(other - centre))[:size]):
                if other not in chosen:
                    distance = abs(other - centre)
                    heappush(queue, (cost + 1 + rank / 2 + abs(other - index) / size, distance, other))
    return sorted(chosen)


def _neighbours(site: Site, index: int, centre: int, size: int) -> Iterable[set[int]]:
    graph = site.graph
    producers = {site.producer(name, index) for name in graph.nodes[index].reads if name}
    yield {other for other in producers if other is not None and not is_folded(graph, graph.nodes[other])}
    for name in graph.nodes[index].outputs:
        others = readers(graph).get(name, ())
        middle = bisect_left(others, centre)
        yield {
            other for other in others[max(middle - size, 0) : middle + size] if not is_folded(graph, graph.nodes[other])
        }
