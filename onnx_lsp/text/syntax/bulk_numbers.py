"""Checks a long list of numbers at the speed of memory, so that inline weights open faster than onnx parses them.

Each kind of character becomes a bit mask. A second mask holds one cursor for each number, and all cursors move
through the grammar together: adding a run of ones to a cursor at its start carries the cursor to its end.
"""

from __future__ import annotations

import re
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Bits = NDArray[np.uint64]
_FULL = np.uint64(2**64 - 1)
_LARGE_EXPONENT = re.compile(rb"[eE]\+?(?:[3-9][0-9]|[0-9]{3})")


def count_if_plain(numbers: str, storage: np.dtype[Any]) -> int | None:
    """How many numbers there are, if all are as printers write them. None says only that a closer look is needed."""
    encoded = numbers.rstrip(" \t\r\n").encode("ascii", "replace")
    end = len(encoded) + 2
    raw = b"".join((b",", encoded, b",", bytes(64 - end % 64)))
    characters = np.frombuffer(raw, np.uint8)

    def mask(flags: NDArray[np.bool_]) -> _Bits:
        return np.packbits(flags, bitorder="little").view("<u8")

    def of(wanted: bytes) -> _Bits:
        present = [mask(characters == byte) for byte in wanted if byte in raw]
        return reduce(or_, present) if present else np.zeros(len(characters) // 64, np.uint64)

    is_comma = characters == ord(",")
    digit, comma, minus, space = mask(characters - np.uint8(ord("0")) < 10), mask(is_comma), of(b"-"), of(b" \t\r\n")
    if (digit == _FULL).any() or (space == _FULL).any():  # a carry moves on by one word only
        return None
    cursors = _through(_later(comma), space) if space.any() else _later(comma)
    cursors[end // 64] &= ~np.uint64(1 << end % 64)  # nothing follows the last comma
    cursors = cursors if storage.kind == "u" else _past(cursors, minus)
    missing = cursors & ~digit
    cursors = _through(cursors, digit)
    long_run = digit
    for width in (1, 2, 4, 8)[: 4 if storage.kind != "f" and storage.itemsize == 8 else 3]:
        long_run = long_run & _later(long_run, width)
    may_overflow = cursors & _later(long_run & _later(digit, 2 * width))
    if storage.kind == "f":
        point, exponent = of(b"."), of(b"eE")
        cursors = cursors & ~point | _through(_later(cursors & point), digit)
        after_exponent = _later(cursors & exponent)
        if (after_exponent & ~minus).any() and _LARGE_EXPONENT.search(raw):
            return None
        after_exponent = _past(after_exponent, minus | of(b"+"))
        missing |= after_exponent & ~digit
        cursors = cursors & ~exponent | _through(after_exponent, digit)
    if (missing | may_overflow | cursors & ~comma).any():
        return None
    return int(np.count_nonzero(is_comma)) - 1


def _later(bits: _Bits, by: int = 1) -> _Bits:
    moved = bits << np.uint64(by)
    moved[1:] |= bits[:-1] >> np.uint64(64 - by)
    return moved


def _past(cursors: _Bits, optional: _Bits) -> _Bits:
    return cursors & ~optional | _later(cursors & optional)


def _through(cursors: _Bits, run: _Bits) -> _Bits:
    """Each cursor at the first character from it on that is not in the run."""
    total = (cursors & run) + run
    total[1:] += total[:-1] < run[:-1]
    return (total | cursors) & ~run
