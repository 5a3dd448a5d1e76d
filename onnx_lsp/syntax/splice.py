"""Work on lists of items that changed in one place, at the speed of C for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import is_not
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def indexes_of_true(flags: Iterable[object]) -> Iterator[int]:
    return compress(count(), flags)


def common_ends(old: Sequence[T], new: Sequence[T]) -> tuple[int, int]:
    """How many items at the front, and how many others at the back, are the same objects."""
    shorter = min(len(old), len(new))
    head = next(indexes_of_true(map(is_not, old, new)), shorter)
    if head == shorter:
        return head, 0
    return head, min(shorter - head, next(indexes_of_true(map(is_not, reversed(old), reversed(new))), shorter))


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
