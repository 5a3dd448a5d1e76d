"""Finds the items of the previous tree that edits left alone."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any, Generic, NamedTuple

import numpy as np

from onnx_lsp.text.syntax.chunks import Chunks, Kept, NodeList
from onnx_lsp.text.syntax.text import Edit, Offsets, Span, unchanged_by
from onnx_lsp.text.syntax.tree import Graph, Item, Items, Layout, Tree

LOOK_AHEAD = 8  # over how many further declarations the parser may look to word an error


class ReusedItems(NamedTuple):
    old: Items[Any]
    first: int
    stop: int  # this item exists too, and is read next
    origin: int  # what the old starts count from, in the new text


class Reuse:
    """Answers the parser, in positions of the new text. A role is the name of a list, such as "nodes"."""

    def __init__(self, previous: Tree, edits: Iterable[Edit]) -> None:
        self._previous = previous
        self._stretches = unchanged_by(previous.text, edits)
        self._ends = [stretch.end for stretch in self._stretches[:-1]]
        self._path: list[tuple[Graph, int]] = []  # the old graphs around the last position, each with its old start

    def _find(self, role: str, position: int) -> tuple[Items[Any], int, int, int] | None:
        """The old list with an item at `position`, its origin, the item's index, and where the next edit starts."""
        number = bisect_right(self._ends, position)
        start, end, origin = self._stretches[number]
        if position < start:
            return None
        end += number == len(self._ends)  # no edit follows the last stretch
        graphs = self._previous.graphs
        if (index := graphs.index_before(position - origin)) < 0:
            return None
        if role == "graphs":
            is_found = self._previous.kind != "nodes" and origin + graphs.start(index) == position
            return (graphs, origin, index, end) if is_found else None
        graph, start = self._innermost(graphs[index], graphs.start(index), position - origin)
        items: Items[Any] = getattr(graph, role)
        index = items.index_before(position - origin - start)
        is_found = index >= 0 and origin + start + items.start(index) == position
        return (items, origin + start, index, end) if is_found else None

    def _innermost(self, top: Graph, start: int, position: int) -> tuple[Graph, int]:
        """The old graph or body around an old position. It goes on from the last, so depth costs nothing."""
        path = self._path
        if not path or path[0][0] is not top or path[0][1] != start:
            path[:] = [(top, start)]
        while len(path) > 1 and not path[-1][1] <= position < path[-1][1] + path[-1][0].length:
            path.pop()
        while inner := _body_around(*path[-1], position):
            path.append(inner)
        return path[-1]

    def run(self, role: str, position: int, limit: int) -> ReusedItems | None:
        """Sound old items from `position` on.

        Parsing an item looks at the start of the next one, and an error may point at the token before it. So the
        run stops short of the edit, and of an item with an error.
        """
        if (found := self._find(role, position)) is None:
            return None
        items, origin, first, next_edit = found
        horizon = min(limit, next_edit) - origin
        stop = items.index_before(horizon - 1) - (1 if role in ("nodes", "graphs") else LOOK_AHEAD + 1)
        if (fragile := bisect_left(items.fragile, first)) < len(items.fragile):
            stop = min(stop, items.fragile[fragile] - 1)
        if stop <= first:
            return None
        return ReusedItems(items, first, stop, origin)

    def same(self, role: str, span: Span, item: Item) -> Item:
        """The old item for text that was read again to the same end, so that what hangs on it is kept."""
        if (found := self._find(role, span.start)) is None or span.end >= found[3]:
            return item
        old: Item = found[0][found[2]]
        return old if (old.length, old.broken) == (item.length, item.broken) else item

    def resumes_at(self, position: int) -> int:
        """From where on it is worth asking again."""
        return max(position, self._stretches[bisect_right(self._ends, position)].start)


def _body_around(graph: Graph, origin: int, position: int) -> tuple[Graph, int] | None:
    """The body that holds a position, and where it starts."""
    index = graph.nodes.index_before(position - origin)
    if index >= 0 and isinstance(layout := (node := graph.nodes[index]).placement, Layout):
        for number, body in node.operation.bodies.items():
            inside = layout.attributes[number].start + node.operation.attributes[number].spans[0].start
            if (start := origin + graph.nodes.start(index) + inside) <= position < start + body.length:
                return body, start
    return None


class ItemsBuilder(Generic[Item]):
    def __init__(self, origin: int, items: list[Item] | None = None) -> None:
        self.items: list[Item] = [] if items is None else items
        self._kept: list[Kept] = []
        self.starts: list[int] = []
        self.fragile: list[int] = []
        self._origin = origin
        self._chunks: list[Offsets] = []

    def add(self, item: Item, start: int, *, fragile: bool) -> None:
        if fragile:
            self.fragile.append(len(self.items))
        self.items.append(item)
        self.starts.append(start)

    def add_run(self, run: ReusedItems) -> None:
        old, first, stop, origin = run
        self._chunks += [np.array(self.starts, np.int64), old.starts[first:stop] + origin]
        self.starts.clear()
        if isinstance(old.items, NodeList):
            self._kept.append(Kept(old.items.chunks, first, stop, len(self.items)))
        self.items += old.items[first:stop]

    def build(self, span: Span | None) -> Items[Item]:
        starts = np.concatenate([*self._chunks, np.array(self.starts, np.int64)]) - self._origin
        if isinstance(self.items, NodeList):
            self.items.chunks = Chunks(self.items, self._kept)
        return Items(self.items, starts, span and span.shifted(-self._origin), tuple(self.fragile))
