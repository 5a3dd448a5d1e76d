"""Runs of nodes that repeat one after another, for graphs whose names tell nothing."""

from __future__ import annotations

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.graph.model.blocks.wiring import Wiring

_SHORTEST = 3  # nodes in a layer
_LEAST_COVERED = 12
_CANDIDATES = 12
_MOST_SERIES = 64
_CONTEXTS = (1, 3, 12)  # nodes that must be alike to suggest a period


def repeated_runs(wiring: Wiring, indexes: list[int]) -> list[list[int]]:
    """The nodes of each layer among these, in order."""
    codes: dict[object, int] = {}
    forms = ((wiring.graph.nodes[index].operation.callee, wiring.matrices(index)) for index in indexes)
    operators = np.array([codes.setdefault(form, len(codes)) for form in forms], np.int64)
    crossings = crossings_before(wiring, indexes)
    runs, pending = list[list[int]](), [(0, len(indexes))]
    for _ in range(2 * _MOST_SERIES):
        if not pending:
            break
        low, high = pending.pop(0)
        if found := _best_repeat(operators[low:high]):
            start, period, length = found
            starts = range(low + start, low + start + length % period + 1)
            first = min(starts, key=lambda at: crossings[at + period])
            end = first + length // period * period
            runs += (indexes[at : at + period] for at in range(first, end, period))
            pending += [(low, first), (end, high)]
    return sorted(runs)


def crossings_before(wiring: Wiring, indexes: list[int]) -> NDArray[np.int64]:
    """How many results are still needed before each of these nodes. A layer begins where few are."""
    changes = np.zeros(len(indexes) + 2, np.int64)
    positions = {index: position for position, index in enumerate(indexes)}
    for position, index in enumerate(indexes):
        changes[position + 1] += 1
        changes[max([position, *(positions.get(reader, 0) for reader in wiring.readers[index])]) + 1] -= 1
    return np.cumsum(changes)


def _best_repeat(operators: NDArray[np.int64]) -> tuple[int, int, int] | None:
    """The start, the period and the length of the stretch in which most nodes repeat earlier ones."""
    best, most = None, 0
    for period in sorted(_likely_periods(operators)):
        breaks = np.flatnonzero(np.r_[True, operators[period:] != operators[:-period], True])
        longest = int(np.diff(breaks).argmax())
        start, length = int(breaks[longest]), int(breaks[longest + 1] - breaks[longest]) - 1 + period
        repeated = (length // period - 1) * period
        if repeated > most and repeated + period >= _LEAST_COVERED and len(set(operators[start : start + period])) > 1:
            best, most = (start, period, length), repeated
    return best


def _likely_periods(operators: NDArray[np.int64]) -> set[int]:
    periods: set[int] = set()
    hashes = np.zeros(len(operators), np.int64)
    for length in range(1, min(max(_CONTEXTS), len(operators) // 2) + 1):
        hashes = hashes[: len(operators) - length + 1] * 1_000_003 + operators[length - 1 :]
        if length in _CONTEXTS:
            order = hashes.argsort(kind="stable")
            gaps = np.diff(order)[np.diff(hashes[order]) == 0]
            periods.update(gap for gap, _ in Counter(gaps[gaps >= _SHORTEST].tolist()).most_common(_CANDIDATES))
    return periods
