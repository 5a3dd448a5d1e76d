"""Work on lists of items that changed in one place, at the speed of C for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, takewhile
from operator import is_not
from typing import Generic, TypeVar

from onnx_lsp.syntax.blocks import Block, NodeList

T = TypeVar("T")
R = TypeVar("R")


def indexes_of_true(flags: Iterable[object]) -> Iterator[int]:
    return compress(count(), flags)


def common_ends(old: Sequence[T], new: Sequence[T]) -> tuple[int, int]:
    """How many items at the front, and how many others at the back, are the same objects."""
    shorter = min(len(old), len(new))
    if old is new:
        return shorter, 0
    head = tail = 0
    if isinstance(old, NodeList) and isinstance(new, NodeList):
        head = _shared_length(old.blocks.blocks, new.blocks.blocks)
        tail = _shared_length(reversed(old.blocks.blocks), reversed(new.blocks.blocks))
    head += _same_at(old, new, range(head, shorter))
    tail = min(tail, shorter - head)
    return head, tail + _same_at(old, new, range(-1 - tail, head - shorter - 1, -1))


def _shared_length(old: Iterable[Block], new: Iterable[Block]) -> int:
    shared = takewhile(lambda pair: pair[0] is pair[1] or pair[0].nodes == pair[1].nodes, zip(old, new, strict=False))
    return sum(len(block.nodes) for block, _ in shared)


def _same_at(old: Sequence[object], new: Sequence[object], indexes: range) -> int:
    """For how many of the indexes, from the first on, the two hold the same object."""
    differs = map(is_not, map(old.__getitem__, indexes), map(new.__getitem__, indexes))
    return next(indexes_of_true(differs), len(indexes))


@dataclass(frozen=True, slots=True)
class Derived(Generic[T, R]):
    """One value for each item of a list."""

    items: Sequence[T] = ()
    values: list[R] = field(default_factory=list)

    def updated(self, items: Sequence[T], derive: Callable[[T], R]) -> Derived[T, R]:
        """The same for another list, derived anew only where it differs. Itself, if it differs nowhere."""
        head, tail = common_ends(self.items, items)
        if head == len(items) == len(self.items):
            return self
        values = self.values.copy()
        values[head : len(values) - tail] = map(derive, items[head : len(items) - tail])
        return Derived(items, values)
