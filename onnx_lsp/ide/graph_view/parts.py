"""A graph as parts within parts, each small enough to draw: blocks, series of them, and groups of loose nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, filterfalse
from typing import TypeAlias

from onnx_lsp.graph.model.blocks.hierarchy import Block, Hierarchy
from onnx_lsp.graph.model.blocks.series import Series, series_in
from onnx_lsp.ide.graph_view.folding import Folding

_LOOSE_NODES = 4  # more of them between blocks are drawn as one
_STRETCHES = 16


@dataclass(eq=False)
class Part:
    id: str
    title: str
    nodes: list[int]  # with those that are folded away
    unfold: Callable[[], list[Item]]
    block: Block | None = None  # for a series, the first
    repeats: int = 1

    @cached_property
    def items(self) -> list[Item]:
        return self.unfold()

    def holds(self, index: int) -> bool:
        return index in self._members

    @cached_property
    def _members(self) -> frozenset[int]:
        return frozenset(self.nodes)


Item: TypeAlias = Part | int


def nodes_of(item: Item) -> list[int]:
    return [item] if isinstance(item, int) else item.nodes


class Parts:
    def __init__(self, hierarchy: Hierarchy, folding: Folding, size: int) -> None:
        """No part has more than `size` items."""
        self._hierarchy, self._is_folded, self._size = hierarchy, folding.is_folded, max(size, 2)
        self._origins = folding.origins
        self.root = Part("root", "", hierarchy.root.nodes, partial(self._in_block, hierarchy.root))

    def _in_block(self, block: Block) -> list[Item]:
        firsts = {series.blocks[0]: series for series in series_in(self._hierarchy, block)} if block.blocks else {}
        items: list[Item] = []
        for member in self._hierarchy.members[block]:
            if isinstance(member, int):
                items += () if self._is_folded[member] else (member,)
            elif member in firsts:
                items += self._of_series(firsts[member])
        return self._in_stretches(f"block:{block.path}", self._with_groups(block, items))

    def _of_series(self, series: Series) -> list[Item]:
        if series.repeats == 1 or all(map(self._is_folded.__getitem__, series.nodes)):
            return self._of_block(series.blocks[0])
        identity = f"series:{series.blocks[0].path}"

        def copies() -> list[Item]:
            return self._in_stretches(identity, [item for block in series.blocks for item in self._of_block(block)])

        return [Part(identity, series.name, series.nodes, copies, series.blocks[0], series.repeats)]

    def _of_block(self, block: Block) -> list[Item]:
        """One with a single node is that node, and one with a single part is that part."""
        shown = [index for index in block.nodes if not self._is_folded[index]]
        if len(shown) < 2:
            return list(shown)
        part = Part(f"block:{block.path}", block.name, block.nodes, partial(self._in_block, block), block)
        if all(map(self._is_folded.__getitem__, block.own)) and len(part.items) == 1:
            only = part.items[0]
            assert isinstance(only, Part)
            return [Part(only.id, f"{block.name}/{only.title}", block.nodes, only.unfold, only.block, only.repeats)]
        return [part]

    def _with_groups(self, block: Block, items: list[Item]) -> list[Item]:
        """Where blocks hold most nodes, the few connected ones between them are one part."""
        loose = [item for item in items if isinstance(item, int) and self._hierarchy.block_of[item] is block]
        if len(loose) <= _LOOSE_NODES or 2 * len(block.own) > len(block.nodes):
            return items
        owners = {index: item for item in items for index in nodes_of(item)}
        stages: dict[Item, int] = {}  # how many parts lie before it; nodes of two stages would close a circle
        groups: dict[Item, list[int]] = {index: [index] for index in loose}
        for item in items:
            shown = self._feeding(nodes_of(item))
            before = [owners[other] for other in shown if owners.get(other) in stages]
            stages[item] = max((stages[each] + (each not in groups) for each in before), default=0)
            for other in before if item in groups else ():
                if other in groups and stages[other] == stages[item]:
                    _join(groups, item, other)
        for index in reversed(loose):  # what only one group reads is a part of it
            shown = (other for other in self._hierarchy.wiring.readers[index] if not self._is_folded[other])
            readers = [groups.get(other) for other in shown]
            if len(groups[index]) == 1 and readers and readers[0] and all(each is readers[0] for each in readers):
                _join(groups, index, readers[0][0])
        return list(self._grouped(items, groups))

    def _feeding(self, indexes: list[int]) -> Iterator[int]:
        """Yields the nodes with boxes that those among some nodes depend on, also by way of folded ones."""
        graph, producers = self._hierarchy.graph, self._hierarchy.wiring.producers
        for other in dict.fromkeys(
            chain(*map(producers.__getitem__, filterfalse(self._is_folded.__getitem__, indexes)))
        ):
            if self._is_folded[other]:
                origins = self._origins.get(next(filter(None, graph.nodes[other].outputs)), ())
                yield from (graph.producers[name] for name in origins if name in graph.producers)
            else:
                yield other

    def _grouped(self, items: list[Item], groups: dict[Item, list[int]]) -> Iterator[Item]:
        places = {item: at for at, item in enumerate(items)}
        lasts = {
            id(group): max(group, key=places.__getitem__) for group in {id(g): g for g in groups.values()}.values()
        }
        for item in items:
            if len(group := groups.get(item, [])) <= _LOOSE_NODES:
                yield item
            elif item == lasts[id(group)]:
                identity, ordered = f"group:{min(group)}", list[Item](sorted(group, key=places.__getitem__))
                yield Part(identity, self._commonest(group), group, partial(self._in_stretches, identity, ordered))

    def _commonest(self, nodes: list[int]) -> str:
        names = Counter(self._hierarchy.graph.nodes[index].operation.callee.name for index in nodes)
        return ", ".join([*(name for name, _ in names.most_common(2)), *(["…"] if len(names) > 2 else [])])

    def _in_stretches(self, identity: str, items: list[Item], first: int = 0) -> list[Item]:
        if len(items) <= self._size:
            return items
        length = self._size
        while len(items) > length * min(_STRETCHES, self._size):
            length *= 2
        parts: list[Item] = []
        for start in range(0, len(items), length):
            some, numbers = items[start : start + length], (first + start, first + min(start + length, len(items)))
            is_named = isinstance(some[0], Part) and isinstance(some[-1], Part)
            titles = [each.title for each in (some[0], some[-1]) if isinstance(each, Part)]
            title = " … ".join(titles) if is_named else f"steps {numbers[0] + 1:,} to {numbers[1]:,}"
            nodes = list(chain.from_iterable(map(nodes_of, some)))
            unfold = partial(self._in_stretches, identity, some, numbers[0])
            parts += some if len(some) == 1 else [Part(f"{identity}#{numbers[0]}-{numbers[1]}", title, nodes, unfold)]
        return parts


def _join(groups: dict[Item, list[int]], first: Item, second: Item) -> None:
    small, large = sorted((groups[first], groups[second]), key=len)
    if small is not large:
        large += small
        groups.update(dict.fromkeys(small, large))
