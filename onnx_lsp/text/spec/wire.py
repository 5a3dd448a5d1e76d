"""Protobuf's wire format, for what its Python API cannot do: exact NaNs, strings that are not UTF-8, and streaming."""

from __future__ import annotations

from collections.abc import Iterator
from mmap import mmap
from typing import Any, NamedTuple

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5
_WIDTHS = {FIXED64: 8, FIXED32: 4, 3: 0, 4: 0}  # 3 and 4 open and close a group


class WireError(ValueError):
    """The bytes are no protobuf message."""


class CutShortError(WireError):
    def __init__(self, needed: int) -> None:
        super().__init__(f"a field ends at byte {needed}")
        self.needed = needed


class Record(NamedTuple):
    number: int
    kind: int
    start: int  # of its tag
    value: int  # where its payload starts
    end: int


def varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*encoded, number))


def tag(number: int, kind: int) -> bytes:
    return varint(number << 3 | kind)


def sized_head(number: int, length: int) -> bytes:
    """What stands before a string or a message of that length."""
    return tag(number, SIZED) + varint(length)


def sized(number: int, payload: bytes) -> bytes:
    return sized_head(number, len(payload)) + payload


def _read_varint(data: bytes | mmap, position: int, end: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        if position >= end:
            raise CutShortError(position + 1)
        byte = data[position]
        position += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, position
    raise WireError("a number is too long")


def records(data: bytes | mmap, position: int, end: int) -> Iterator[Record]:
    """The fields of the message that lies in that range."""
    while position < end:
        start = position
        key, value = _read_varint(data, position, end)
        if key < 8:
            raise WireError("a field has the number 0")
        if (kind := key & 7) == SIZED:
            length, value = _read_varint(data, value, end)
            position = value + length
        elif kind == VARINT:
            position = _read_varint(data, value, end)[1]
        elif kind in _WIDTHS:
            position = value + _WIDTHS[kind]
        else:
            raise WireError("a field is of no known kind")
        if position > end:
            raise CutShortError(position)
        yield Record(key >> 3, kind, start, value, position)


def payload_of(message: bytes, number: int) -> bytes:
    """The bytes of a float or double field, whether it is single, repeated or packed."""
    return b"".join(message[r.value : r.end] for r in records(message, 0, len(message)) if r.number == number)


def is_repeated(field: Any) -> bool:
    """Says whether one of onnx's fields repeats. Old protobufs have no `is_repeated`, and new ones no `label`."""
    return not field.has_presence
