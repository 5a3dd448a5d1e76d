"""Constants and arithmetic on shapes, which have no boxes until the user asks for them."""

from __future__ import annotations

import math
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, compress, count, filterfalse
from operator import attrgetter

from onnx_lsp.graph.model.blocks.wiring import SIZES, Wiring
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.text.syntax.tree import Graph, Node

_SMALL_TENSOR = 64  # elements
Border = tuple[list[str], set[str]]


@dataclass(frozen=True)
class Folding:
    """A folded node stands, once it is unfolded, beside its host: the first node with a box that needs it."""

    is_folded: list[bool]
    hosts: dict[int, int] = field(default_factory=dict)  # the last node first
    origins: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the values whose sizes a folded one comes from

    @cached_property
    def guests(self) -> dict[int, list[int]]:
        """The folded nodes of each host, in order."""
        guests: dict[int, list[int]] = {}
        for index in reversed(self.hosts):
            guests.setdefault(self.hosts[index], []).append(index)
        return guests

    def border_of(self, graph: Graph, indexes: list[int], *, is_unfolded: bool) -> Border:
        """Returns what the boxes of some nodes read from others, and all that they give."""
        shown = list(filterfalse(self.is_folded.__getitem__, indexes))
        guests = [guest for index in shown for guest in self.guests.get(index, ())] if is_unfolded else []
        nodes = list(map(graph.nodes.items.__getitem__, (*shown, *guests)))
        made = set(chain.from_iterable(map(attrgetter("outputs"), nodes)))
        reads = chain.from_iterable(map(attrgetter("reads" if graph.depth > 1 else "inputs"), nodes))
        return list(dict.fromkeys(filterfalse(made.__contains__, reads))), made


def folding_of(wiring: Wiring, scope: Scope | None, kept: Collection[int]) -> Folding:
    """What nothing reads, what the graph gives, and the nodes that are `kept` stay in view."""
    graph, nodes, weights = wiring.graph, wiring.graph.nodes.items, wiring.weights
    folding, is_small = Folding([False] * len(nodes)), cache(_is_small)
    flags, origins, results = folding.is_folded, folding.origins, graph.outputs.by_name.keys()
    foldable, folded = set[int](), list[int]()
    for index in compress(count(), wiring.is_auxiliary):
        node, readers = nodes[index], wiring.readers[index]
        if not readers or readers[0] <= index or node.operation.bodies or not results.isdisjoint(node.outputs):
            continue
        if node.operation.callee not in SIZES and not (
            foldable.issuperset(wiring.producers[index])
            and (wiring.is_constant[index] or (scope and all(map(is_small, scope.outcomes[index].outputs))))
        ):
            continue
        foldable.add(index)
        if index not in kept:
            flags[index] = True
            folded.append(index)
            trace(node, origins, weights)
    for index in reversed(folded):
        reader = wiring.readers[index][0]
        folding.hosts[index] = folding.hosts.get(reader, reader)
    return folding


def trace(node: Node, origins: dict[str, tuple[str, ...]], weights: Container[str]) -> None:
    """Enters the origins of a folded node's results, which follow from those of its operands."""
    sources = (origins.get(name, (name,)) for name in node.inputs if name and name not in weights)
    origins.update(dict.fromkeys(filter(None, node.outputs), tuple({name: None for each in sources for name in each})))


def _is_small(fact: Fact) -> bool:
    sizes = [size if isinstance(size, int) else math.inf for size in fact.shape or ()]
    return fact.shape is not None and math.prod(sizes) <= _SMALL_TENSOR
