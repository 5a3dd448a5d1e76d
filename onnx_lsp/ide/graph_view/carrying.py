"""The structure of a large graph right after an edit: the earlier one, with each node where it was.

Finding blocks takes a pass over all nodes, which is too slow for each keystroke. So a new node stands beside the one
before it, and the figures of blocks are the earlier ones, until the view asks for the exact structure in a pause.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from itertools import chain, compress, count, filterfalse, repeat
from typing import NamedTuple

from onnx_lsp.ide.graph_view.folding import Border, Folding, trace
from onnx_lsp.ide.graph_view.parts import Item, Part
from onnx_lsp.ide.graph_view.structure import Structure
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.tree import Graph

_MOST_CHANGES = 200  # nodes
_NEW = -1  # in place of an earlier index


class _Moves(NamedTuple):
    places: list[int]  # each node's earlier index
    indexes: dict[int, int]  # the reverse
    gone: set[int]  # earlier nodes
    newcomers: dict[int, list[int]]  # by the earlier node that they follow
    touched: set[int]  # the earlier nodes at which anything has changed


def carried(earlier: Structure, graph: Graph, kept: Collection[int]) -> CarriedStructure | None:
    """Returns None if too much has changed. The nodes that are `kept` must have a box."""
    old, nodes = earlier.hierarchy.graph, graph.nodes.items
    was_folded, hosts = earlier.folding.is_folded, earlier.folding.hosts
    places = list(map(earlier.indexes.get, nodes, repeat(_NEW)))
    changed, indexes = list(indexes_of_true(map(_NEW.__eq__, places))), dict(zip(places, count()))
    indexes.pop(_NEW, None)
    for index in changed:  # a node that still gives the same value is the same node
        before = old.producers.get(next(filter(None, nodes[index].outputs), ""))
        if before is not None and before not in indexes and not was_folded[before]:
            places[index], indexes[before] = before, index
    gone = set(filterfalse(indexes.__contains__, range(len(old.nodes) if len(indexes) < len(old.nodes) else 0)))
    homeless = [indexes[each] for each in hosts if hosts[each] in gone and each in indexes] if gone else []
    for index in (*homeless, *kept):
        if (before := places[index]) != _NEW and was_folded[before]:
            places[index] = _NEW
            changed.append(indexes.pop(before))
            gone.add(before)
    if len(changed) + len(gone) > _MOST_CHANGES:
        return None
    newcomers: dict[int, list[int]] = {}
    for index in sorted(each for each in changed if places[each] == _NEW):
        near = map(places.__getitem__, chain(range(index, -1, -1), range(index, len(nodes))))
        if (anchor := next((each for each in near if each != _NEW and not was_folded[each]), None)) is None:
            return None
        newcomers.setdefault(anchor, []).append(index)
    touched = {hosts.get(each, each) for each in (*gone, *newcomers, *map(places.__getitem__, changed))}
    return CarriedStructure(earlier, graph, _Moves(places, indexes, gone, newcomers, touched))


class CarriedStructure:
    def __init__(self, earlier: Structure, graph: Graph, moves: _Moves) -> None:
        self._earlier, self._graph, self._moves = earlier, graph, moves
        self._originals: dict[Part, Part] = {}
        old, (costs, total), indexes = earlier.folding, earlier.costs, moves.indexes
        is_folded = list(map([*old.is_folded, False].__getitem__, moves.places))
        self.folding = Folding(
            is_folded,
            {indexes[index]: indexes[host] for index, host in old.hosts.items() if index in indexes},
            self._origins(is_folded),
        )
        self.costs = list(map([*costs, 0].__getitem__, moves.places)), total
        self.cost_unit, self.root = earlier.cost_unit, self._part(earlier.root)

    def _origins(self, is_folded: list[bool]) -> dict[str, tuple[str, ...]]:
        """What is computed from a folded node that has changed or gone no longer comes from that node's origins."""
        origins, nodes = dict(self._earlier.folding.origins), self._earlier.hierarchy.graph.nodes
        stale = {name for index in self._moves.gone for name in nodes[index].outputs if name in origins}
        for name in stale:
            del origins[name]
        for node in compress(self._graph.nodes.items, is_folded) if stale else ():
            if not stale.isdisjoint(node.inputs):
                trace(node, origins, self._earlier.hierarchy.wiring.weights)
                stale.update(node.outputs)
        return origins

    def border_of(self, part: Part, *, is_unfolded: bool) -> Border:
        if any(map((old := self._originals[part]).holds, self._moves.touched)):
            return self.folding.border_of(self._graph, part.nodes, is_unfolded=is_unfolded)
        return self._earlier.border_of(old, is_unfolded=is_unfolded)

    def rows_of(self, part: Part) -> list[str]:
        return self._earlier.rows_of(self._originals[part])

    def _moved(self, indexes: list[int]) -> list[int]:
        moved = self._moves.indexes
        return list(map(moved.__getitem__, filter(moved.__contains__, indexes) if self._moves.gone else indexes))

    def _part(self, old: Part) -> Part:
        added = (index for anchor, some in self._moves.newcomers.items() if old.holds(anchor) for index in some)
        part = Part(
            old.id, old.title, [*self._moved(old.nodes), *added], partial(self._items, old), old.block, old.repeats
        )
        self._originals[part] = old
        return part

    def _items(self, old: Part) -> list[Item]:
        items: list[Item] = []
        for item in old.items:
            if isinstance(item, int):
                items += (*self._moved([item]), *self._moves.newcomers.get(item, ()))
            elif not all(map(self.folding.is_folded.__getitem__, (part := self._part(item)).nodes)):
                items.append(part)
        return items
