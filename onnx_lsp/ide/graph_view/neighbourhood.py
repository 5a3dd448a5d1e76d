"""The nodes nearest to one node, along the edges."""

from __future__ import annotations

from bisect import bisect_left
from heapq import heappop, heappush
from itertools import islice

from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.tree import Callee, Graph, Node

_CONSTANT = Callee("", "Constant")
_LINES_PER_STEP = 8


def is_folded(graph: Graph, node: Node) -> bool:
    """A constant is shown inside the nodes that read it, unless there are none or it is a result of the graph."""
    return (
        node.operation.callee == _CONSTANT
        and len(node.outputs) == 1
        and bool(graph.chunks.readers(node.outputs[0]))
        and node.outputs[0] not in graph.outputs.by_name
    )


def neighbourhood(site: Site, centre: int | None, size: int) -> list[int]:
    """Up to `size` nodes, in the order of the text: all of a graph that fits, and with no centre its first ones."""
    graph = site.graph
    first = list(islice((index for index, node in enumerate(graph.nodes) if not is_folded(graph, node)), size + 1))
    if centre is None or len(first) <= size:
        return first[:size]
    chosen: set[int] = set()
    queue = [(0.0, 0.0, centre)]  # what a node costs to show, and to go on from
    while queue and len(chosen) < size:
        _, cost, index = heappop(queue)
        if index in chosen:
            continue
        chosen.add(index)
        # A long jump in the text costs more, or a mask that every layer reads would lead into all of them.
        # Where an operand comes from is still worth showing, and so is whatever touches the centre.
        for group, is_wanted in ((_producers(site, index), True), (_readers_near(graph, index, centre, size), False)):
            for rank, other in enumerate(sorted(group - chosen, key=lambda other: abs(other - centre))[:size]):
                step, jump = cost + 1 + rank / 2, abs(other - index) / _LINES_PER_STEP
                heappush(queue, (step + (min(jump, 1) if is_wanted or index == centre else jump), step + jump, other))
    return sorted(chosen)


def _producers(site: Site, index: int) -> set[int]:
    found = {site.producer(name, index) for name in site.graph.nodes[index].reads if name}
    return {other for other in found if other is not None and not is_folded(site.graph, site.graph.nodes[other])}


def _readers_near(graph: Graph, index: int, centre: int, size: int) -> set[int]:
    found: set[int] = set()
    for name in graph.nodes[index].outputs:
        others = graph.chunks.readers(name)
        middle = bisect_left(others, centre)
        found.update(others[max(middle - size, 0) : middle + size])
    return {other for other in found if not is_folded(graph, graph.nodes[other])}
