"""Work on lists of items that changed in a few places, at the speed of C for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import is_not
from typing import Generic, TypeVar

from onnx_lsp.text.syntax.chunks import NodeList

T = TypeVar("T")
R = TypeVar("R")


def indexes_of_true(flags: Iterable[object]) -> Iterator[int]:
    return compress(count(), flags)


def differences(old: Sequence[T], new: Sequence[T]) -> list[tuple[slice, slice]]:
    """Each stretch of `old` that is gone, in order, with the stretch of `new` in its place. Items count by identity."""
    if old is new:
        return []
    if not (isinstance(old, NodeList) and isinstance(new, NodeList)):
        return list(_differences(old, new, 0, 0))
    before, after, found = old.chunks.starts, new.chunks.starts, list[tuple[slice, slice]]()
    for gone, added in _differences(old.chunks.chunks, new.chunks.chunks, 0, 0):
        i, j = before[gone.start], after[added.start]
        found += _differences(old[i : before[gone.stop]], new[j : after[added.stop]], i, j)
    return found


def _differences(old: Sequence[T], new: Sequence[T], old_at: int, new_at: int) -> Iterator[tuple[slice, slice]]:
    i = j = 0
    while True:
        rest = map(old.__getitem__, range(i, len(old))), map(new.__getitem__, range(j, len(new)))
        same = next(indexes_of_true(map(is_not, *rest)), min(len(old) - i, len(new) - j))
        i, j = i + same, j + same
        if (i, j) == (len(old), len(new)):
            return
        next_i, next_j = _next_shared(old, new, i, j)
        yield slice(old_at + i, old_at + next_i), slice(new_at + j, new_at + next_j)
        i, j = next_i, next_j


def _next_shared(old: Sequence[T], new: Sequence[T], i: int, j: int) -> tuple[int, int]:
    """Where the lists meet again, or their ends. The search widens, so that it costs what lies between."""
    width = 1
    while i < len(old) and j < len(new) and width < max(len(old) - i, len(new) - j):
        width *= 8
        indexes = dict(zip(map(id, old[i : i + width]), count(i)))
        for step in indexes_of_true(map(indexes.__contains__, map(id, new[j : j + width]))):
            return indexes[id(new[j + step])], j + step
    return len(old), len(new)


@dataclass(frozen=True, slots=True)
class Derived(Generic[T, R]):
    """One value for each item of a list."""

    items: Sequence[T] = ()
    values: list[R] = field(default_factory=list)

    def updated(self, items: Sequence[T], derive: Callable[[T], R]) -> Derived[T, R]:
        """The same for another list, derived anew only where it differs. Itself, if it differs nowhere."""
        if not (changes := differences(self.items, items)):
            return self
        values = self.values.copy()
        for gone, added in reversed(changes):
            values[gone] = map(derive, items[added])
        return Derived(items, values)
