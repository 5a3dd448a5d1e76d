"""Hashes of what lies around each vertex. They only suggest pairs: `isomorphism.verify` has the last word."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.passes.comparison.flow import Flow, Link

# A vertex with more neighbours than this takes no hash from them, or one edit would change all of them.
_HUB = 8
_Hashes = NDArray[np.uint64]


def upstream(flow: Flow, labels: list[int]) -> list[int]:
    """A hash of each vertex with all that it is computed from."""
    return _swept(flow.order, flow.links, labels)


def downstream(flow: Flow, labels: list[int]) -> list[int]:
    """A hash of each vertex with all that is computed from it."""
    return _swept(reversed(flow.order), flow.uses, labels)


def _swept(order: Iterable[int], neighbours: list[list[Link]], labels: list[int]) -> list[int]:
    hashes = labels.copy()
    for vertex in order:
        if len(links := neighbours[vertex]) == 1:
            slot, other = links[0]
            hashes[vertex] = hash((hashes[vertex], 2 * slot, hashes[other]))  # doubled, as -1 and -2 hash alike
        elif links:
            hashes[vertex] = hash((hashes[vertex], *sorted([hash((2 * s, hashes[o])) for s, o in links])))
    return hashes


class Surroundings:
    """Hashes that reach only a few links far, so that they stay equal between two distant edits."""

    def __init__(self, flow: Flow, labels: list[int]) -> None:
        links = np.fromiter(chain.from_iterable(chain.from_iterable(flow.links)), np.int64).reshape(-1, 2)
        users = np.repeat(np.arange(len(flow)), list(map(len, flow.links)))
        slots, sources = _mixed(links[:, 0].astype(np.uint64)), links[:, 1]
        self._labels = _mixed(np.array(labels, np.uint64))
        self._directions = []
        for takers, givers, salt in ((users, sources, 0), (sources, users, 1)):
            kept = np.bincount(takers, minlength=len(flow))[takers] <= _HUB
            self._directions.append((takers[kept], givers[kept], slots[kept] + np.uint64(salt)))

    def around(self, radius: int) -> list[int]:
        return self._spread(self._directions, radius)

    def above(self, depth: int) -> list[int]:
        return self._spread(self._directions[:1], depth)

    def below(self, depth: int) -> list[int]:
        return self._spread(self._directions[1:], depth)

    def _spread(self, directions: list[tuple[NDArray[np.int64], NDArray[np.int64], _Hashes]], steps: int) -> list[int]:
        hashes = self._labels
        for _ in range(steps):
            gathered = hashes.copy()
            for takers, givers, slots in directions:
                np.add.at(gathered, takers, _mixed(hashes[givers] + slots))
            hashes = _mixed(gathered)
        result: list[int] = hashes.tolist()
        return result


def _mixed(values: _Hashes) -> _Hashes:
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(29))) * np.uint64(0xD1342543DE82EF95)
    return values ^ (values >> np.uint64(32))
