"""One node in place of each of several groups of nodes, which may be interleaved with others."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from onnx_lsp.extraction.pieces import Piece, nodes_of
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Edit, Source


class Group(NamedTuple):
    indexes: Sequence[int]  # in order
    replacement: Piece


def schedule(site: Site, groups: Sequence[Sequence[int]]) -> tuple[list[int], list[int]]:
    """An order for the stretch of nodes that the groups lie in, and what a cycle leaves out of it.

    A group goes by its first node. A node stays where it is unless it must wait for a later one.
    """
    nodes, producers = site.graph.nodes, site.graph.producers
    leader = {index: group[0] for group in groups for index in group}
    first, last = min(leader), max(leader)
    waits: dict[int, set[int]] = {leader.get(index, index): set() for index in range(first, last + 1)}
    waiting: dict[int, set[int]] = defaultdict(set)
    for index in range(first, last + 1):
        unit = leader.get(index, index)
        for name in filter(None, nodes[index].reads):
            if first <= (made := producers.get(name, -1)) < index and (source := leader.get(made, made)) != unit:
                waits[unit].add(source)
                waiting[source].add(unit)
    order, ready = [], sorted(unit for unit, sources in waits.items() if not sources)
    while ready:
        order.append(unit := heapq.heappop(ready))
        for later in waiting[unit]:
            waits[later].remove(unit)
            if not waits[later]:
                heapq.heappush(ready, later)
    return order, [unit for unit, sources in waits.items() if sources]


def merged(source: Source, site: Site, groups: Sequence[Group], earlier: Iterable[Edit]) -> list[Edit]:
    """The groups must be free of cycles, as `schedule` tells. `earlier` edits to a body move with its node."""
    nodes = nodes_of(source, site)
    inside: dict[int | None, list[Edit]] = defaultdict(list)
    for edit in earlier:
        inside[site.graph.nodes.index_at(edit.span.start - site.origin)].append(edit)
    calls = {group.indexes[0]: group.replacement for group in groups}
    gone = {index for group in groups for index in group.indexes[1:]}
    followers: dict[int, list[int]] = {}
    anchor = -1
    for unit in schedule(site, [group.indexes for group in groups])[0]:
        if unit > anchor:
            anchor, followers[unit] = unit, []
        else:
            followers[anchor].append(unit)
            gone.add(unit)
    edits = list(nodes.removals(gone))
    for anchor, late in followers.items():
        if late or anchor in calls:
            pieces = [calls.get(unit) or nodes.piece(unit, inside.pop(unit, ())) for unit in (anchor, *late)]
            edits.append(nodes.replacement(anchor, pieces))
    return [*edits, *chain.from_iterable(inside.values())]
