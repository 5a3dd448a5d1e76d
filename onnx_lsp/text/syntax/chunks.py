"""A list of nodes in chunks that the next version of the list shares.

Merely touching 100,000 objects takes longer than a keystroke may, so whatever runs on each edit asks the chunks.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, count, filterfalse, repeat
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

# Those of `tree.py`, whose graphs hold chunks in turn.
Node: TypeAlias = Any
Operation: TypeAlias = Any

CHUNK_SIZE = 256
_SEARCHES_BEFORE_INDEXING = 2000  # by then the searches have cost as much as an index of all names does


class Chunk:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.last_asked: dict[str, tuple[frozenset[str], set[str]]] = {}  # see `Chunks.mentioned`

    @cached_property
    def producers(self) -> dict[str, int]:
        """The last node in it that assigns each name."""
        outputs = list(map(attrgetter("outputs"), self.nodes))
        indexes = chain.from_iterable(map(repeat, count(), map(len, outputs)))
        return dict(zip(chain.from_iterable(outputs), indexes, strict=True))

    @cached_property
    def readers(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, node in enumerate(self.nodes):
            for name in {*node.reads} - {""}:
                found.setdefault(name, []).append(index)
        return found

    @cached_property
    def captures(self) -> tuple[str, ...]:
        """The names that it reads before it assigns them, in order."""
        assigned, free = {""}, list[str]()
        for node in self.nodes:
            if not assigned.issuperset(reads := node.reads):
                free += filterfalse(assigned.__contains__, reads)
            assigned.update(node.outputs)
        return tuple(dict.fromkeys(free))

    @cached_property
    def unread(self) -> set[str]:
        """The names that it assigns and does not read."""
        return set(self.producers).difference(chain.from_iterable(map(attrgetter("reads"), self.nodes)))

    @cached_property
    def labels(self) -> frozenset[str | None]:
        return frozenset(map(attrgetter("label"), self.nodes))

    @cached_property
    def operations(self) -> frozenset[Operation]:
        return frozenset(map(attrgetter("operation"), self.nodes))

    @cached_property
    def mention_sets(self) -> list[frozenset[object]]:
        """Every name and callee in its nodes, and then in their bodies, whose large sets are too slow to unite."""
        operands = chain.from_iterable(map(attrgetter("inputs"), self.nodes))
        inner = [names for each in self.operations for body in each.bodies.values() for names in body.mention_sets]
        own = frozenset(chain(self.producers, operands, map(attrgetter("callee"), self.operations)))
        small = [names for names in inner if len(names) < CHUNK_SIZE]
        return [own.union(*small) if small else own, *(names for names in inner if len(names) >= CHUNK_SIZE)]


class Kept(NamedTuple):
    """Nodes of an earlier list that stand in the new one from index `at` on."""

    chunks: Chunks
    first: int
    stop: int
    at: int


class Chunks:
    starts: list[int]  # of each chunk, and then the end of the last

    def __init__(self, nodes: list[Node], kept: Iterable[Kept] = ()) -> None:
        self.chunks: list[Chunk] = []
        self._searches = self._reader_searches = done = 0
        for old, first, stop, at in kept:
            low, high = bisect_left(old.starts, first), bisect_right(old.starts, stop) - 1
            if low < high:
                self._add(nodes[done : at + old.starts[low] - first])
                self.chunks += old.chunks[low:high]
                done = at + old.starts[high] - first
        self._add(nodes[done:])
        self.starts = [0, *accumulate(len(chunk.nodes) for chunk in self.chunks)]

    def _add(self, nodes: list[Node]) -> None:
        pieces = max(round(len(nodes) / CHUNK_SIZE), bool(nodes))
        self.chunks += (Chunk(nodes[len(nodes) * n // pieces : len(nodes) * (n + 1) // pieces]) for n in range(pieces))

    def __len__(self) -> int:
        return len(self.chunks)

    def __iter__(self) -> Iterator[tuple[int, Chunk]]:
        return zip(self.starts, self.chunks, strict=False)

    def mentioned(self, names: frozenset[str], asker: str) -> list[set[str]]:
        """Those of the names that each chunk has. It looks only for those that this asker did not name last time."""
        new_since: dict[int, frozenset[str]] = {}
        never = frozenset[str](), set[str]()
        asked = [chunk.last_asked.get(asker, never) for chunk in self.chunks]
        answers = []
        for chunk, (old, found) in zip(self.chunks, asked, strict=True):
            if id(old) not in new_since:
                new_since[id(old)] = names - old
            answers.append((found & names).union(*(new_since[id(old)] & each for each in chunk.mention_sets)))
            chunk.last_asked[asker] = names, answers[-1]
        return answers

    @cached_property
    def producers(self) -> dict[str, int]:
        return {name: start + index for start, chunk in self for name, index in chunk.producers.items()}

    def producer(self, name: str, before: int) -> int | None:
        """The last node before that index that assigns the name."""
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_INDEXING:
            last = self.producers.get(name)
            if last is None or last < before:
                return last
        for number in range(min(bisect_left(self.starts, before), len(self.chunks)) - 1, -1, -1):
            chunk = self.chunks[number]
            if name in chunk.producers:
                start, index = self.starts[number], chunk.producers[name]
                if start + index < before:
                    return start + index
                for index in range(before - start - 1, -1, -1):
                    if name in chunk.nodes[index].outputs:
                        return start + index
        return None

    @cached_property
    def _readers(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for start, chunk in self:
            for name, indexes in chunk.readers.items():
                found.setdefault(name, []).extend(map(start.__add__, indexes))
        return found

    def readers(self, name: str) -> list[int]:
        """The nodes that read the name, as an operand or in a body: each once, in order."""
        self._reader_searches += 1
        if self._reader_searches > _SEARCHES_BEFORE_INDEXING:
            return list(self._readers.get(name, ()))
        near = ((start, b) for start, b in self if name in b.mention_sets[0] or len(b.mention_sets) > 1)
        return [start + index for start, chunk in near for index in chunk.readers.get(name, ())]


class NodeList(list[Node]):
    """The nodes of a graph, with their chunks."""

    __slots__ = ("chunks",)
    chunks: Chunks
