"""A list of nodes in blocks that the next version of the list shares.

Merely touching 100,000 objects takes longer than a keystroke may, so whatever runs on each edit asks the blocks.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, count, repeat
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

# Those of `tree.py`, whose graphs hold blocks in turn.
Node: TypeAlias = Any
Operation: TypeAlias = Any

BLOCK_SIZE = 256
_SEARCHES_BEFORE_INDEXING = 2000  # by then the searches have cost as much as an index of all names does


class Block:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes

    @cached_property
    def producers(self) -> dict[str, int]:
        """The last node in it that assigns each name."""
        outputs = list(map(attrgetter("outputs"), self.nodes))
        indexes = chain.from_iterable(map(repeat, count(), map(len, outputs)))
        return dict(zip(chain.from_iterable(outputs), indexes, strict=True))

    @cached_property
    def operations(self) -> frozenset[Operation]:
        return frozenset(map(attrgetter("operation"), self.nodes))

    @cached_property
    def mentions(self) -> frozenset[object]:
        """Every name and callee in its nodes or their bodies."""
        found: set[object] = {*self.producers, *chain.from_iterable(map(attrgetter("inputs"), self.nodes))}
        for operation in self.operations:
            found.add(operation.callee)
            found.update(*(body.mentions for body in operation.bodies.values()))
        return frozenset(found)


class Kept(NamedTuple):
    """Nodes of an earlier list that stand in the new one from index `at` on."""

    blocks: Blocks
    first: int
    stop: int
    at: int


class Blocks:
    starts: list[int]  # of each block, and then the end of the last

    def __init__(self, nodes: list[Node], kept: Iterable[Kept] = ()) -> None:
        self.blocks: list[Block] = []
        self._searches = done = 0
        for old, first, stop, at in kept:
            low, high = bisect_left(old.starts, first), bisect_right(old.starts, stop) - 1
            if low < high:
                self._add(nodes[done : at + old.starts[low] - first])
                self.blocks += old.blocks[low:high]
                done = at + old.starts[high] - first
        self._add(nodes[done:])
        self.starts = [0, *accumulate(len(block.nodes) for block in self.blocks)]

    def _add(self, nodes: list[Node]) -> None:
        pieces = max(round(len(nodes) / BLOCK_SIZE), bool(nodes))
        self.blocks += (Block(nodes[len(nodes) * n // pieces : len(nodes) * (n + 1) // pieces]) for n in range(pieces))

    def __len__(self) -> int:
        return len(self.blocks)

    def __iter__(self) -> Iterator[tuple[int, Block]]:
        return zip(self.starts, self.blocks, strict=False)

    @cached_property
    def producers(self) -> dict[str, int]:
        return {name: start + index for start, block in self for name, index in block.producers.items()}

    def readers(self, name: str) -> list[int]:
        return [i for s, b in self if name in b.mentions for i, n in enumerate(b.nodes, s) if name in n.reads]

    def producer(self, name: str, before: int) -> int | None:
        """The last node before that index that assigns the name."""
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_INDEXING:
            last = self.producers.get(name)
            if last is None or last < before:
                return last
        for number in range(min(bisect_left(self.starts, before), len(self.blocks)) - 1, -1, -1):
            block = self.blocks[number]
            if name in block.producers:
                start, index = self.starts[number], block.producers[name]
                if start + index < before:
                    return start + index
                for index in range(before - start - 1, -1, -1):
                    if name in block.nodes[index].outputs:
                        return start + index
        return None


class NodeList(list[Node]):
    """The nodes of a graph, with their blocks."""

    __slots__ = ("blocks",)
    blocks: Blocks
