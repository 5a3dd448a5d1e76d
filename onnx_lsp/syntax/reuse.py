"""Finds the items of the previous tree that an edit left alone."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from typing import Any, Generic, NamedTuple

import numpy as np

from onnx_lsp.syntax.blocks import Blocks, Kept, NodeList
from onnx_lsp.syntax.text import Offsets, Span, change_between
from onnx_lsp.syntax.tree import Graph, Item, Items, Layout, Tree

LOOK_AHEAD = 8  # over how many further declarations the parser may look to word an error


class ReusedItems(NamedTuple):
    old: Items[Any]
    first: int
    stop: int  # this item exists too, and is read next
    origin: int  # what the old starts count from, in the new text


class Reuse:
    """Old lists by role. Only the lists of graphs that must be parsed again are here: others come whole."""

    def __init__(self, previous: Tree, text: str) -> None:
        self._change = change_between(previous.text, text)
        self._growth = self._change.new_end - self._change.old_end
        self._lists: dict[str, list[tuple[Items[Any], int]]] = defaultdict(list)
        if previous.kind != "nodes":
            self._lists["graphs"].append((previous.graphs, 0))
        for index in self._disturbed(previous.graphs, 0) if previous.kind != "nodes" else (0,):
            self._open(previous.graphs[index], previous.graphs.start(index))

    def _disturbed(self, items: Items[Any], origin: int) -> set[int]:
        first = items.index_before(self._change.start - origin)
        last = items.index_before(self._change.old_end - origin)
        # With many lists to look through, a search would cost more than parsing.
        return {index for index in (first - 1, first, last, len(items) - 1, *items.fragile[:8]) if index >= 0}

    def _open(self, graph: Graph, origin: int) -> None:
        for role in ("inputs", "outputs", "values", "nodes"):
            self._lists[role].append((getattr(graph, role), origin))
        for index in self._disturbed(graph.nodes, origin) if len(self._lists["nodes"]) < 32 else ():
            node = graph.nodes[index]
            if isinstance(node.placement, Layout):
                for position, body in node.operation.bodies.items():
                    inside = node.placement.attributes[position].start + node.operation.attributes[position].spans[0][0]
                    self._open(body, origin + graph.nodes.start(index) + inside)

    def _find(self, role: str, position: int) -> tuple[Items[Any], int, int] | None:
        """The list, its origin in the new text, and the index of the old item that starts at `position`."""
        if self._change.start <= position < self._change.new_end:
            return None
        shift = self._growth if position >= self._change.new_end else 0
        for items, origin in self._lists[role]:
            index = items.index_before(position - shift - origin)
            if index >= 0 and items.start(index) + origin + shift == position:
                return items, origin + shift, index
        return None

    def run(self, role: str, position: int, limit: int) -> ReusedItems | None:
        """Sound old items from `position` on.

        Parsing an item looks at the start of the next one, and an error may point at the token before it. So the
        run stops short of the edit, and of an item with an error.
        """
        if (found := self._find(role, position)) is None:
            return None
        items, origin, first = found
        horizon = min(limit, self._change.start) if position < self._change.start else limit
        stop = items.index_before(horizon - origin - 1) - (1 if role in ("nodes", "graphs") else LOOK_AHEAD + 1)
        if (fragile := bisect_left(items.fragile, first)) < len(items.fragile):
            stop = min(stop, items.fragile[fragile] - 1)
        if stop <= first:
            return None
        return ReusedItems(items, first, stop, origin)

    def same(self, role: str, span: Span, item: Item) -> Item:
        """The old item for text that was read again to the same end, so that what hangs on it is kept."""
        if span.start < self._change.new_end and span.end >= self._change.start:
            return item
        if (found := self._find(role, span.start)) is None:
            return item
        old: Item = found[0][found[2]]
        return old if (old.length, old.broken) == (item.length, item.broken) else item

    def resumes_at(self, position: int) -> int:
        """From where on it is worth asking again."""
        return self._change.new_end if self._change.start <= position < self._change.new_end else position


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
            self._kept.append(Kept(old.items.blocks, first, stop, len(self.items)))
        self.items += old.items[first:stop]

    def build(self, span: Span | None) -> Items[Item]:
        starts = np.concatenate([*self._chunks, np.array(self.starts, np.int64)]) - self._origin
        if isinstance(self.items, NodeList):
            self.items.blocks = Blocks(self.items, self._kept)
        return Items(self.items, starts, span and span.shifted(-self._origin), tuple(self.fragile))
