"""The values between a tensor's braces: whether onnx.parser reads them, and as what."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_lsp import limits
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.bulk_numbers import count_if_plain
from onnx_lsp.text.syntax.text import Span

_COMMENT = re.compile(r"#[^\n]*")
_NUMBER = re.compile(tokens.NUMBER)
_ENTRY = re.compile(r"[^,\s]+|,", re.ASCII)
_CHUNK = 1 << 18
_BULK = 512
_FLOAT32_OVERFLOW = float(2**128 - 2**103)

# The field of TensorProto that takes the values of each element type; int32_data takes the others.
_STORAGE: dict[str, np.dtype[Any]] = {
    **dict.fromkeys(("float", "complex64"), np.dtype(np.float32)),
    **dict.fromkeys(("double", "complex128"), np.dtype(np.float64)),
    **dict.fromkeys(("uint32", "uint64"), np.dtype(np.uint64)),
    "int64": np.dtype(np.int64),
}


class BadValue(NamedTuple):
    span: Span  # within the values' text
    message: str
    is_decimal: bool = False  # where a whole number must stand


def storage_of(element: str) -> np.dtype[Any]:
    return _STORAGE.get(element, np.dtype(np.int32))


def to_float32(number: str) -> float:
    """Rounded once, as C++ does it. Going by way of a double would round twice."""
    value = float(number)
    if not math.isfinite(value):
        return value
    if abs(value) <= _FLOAT32_OVERFLOW and value and _may_be_tie(np.array(value)):
        exact = Fraction(number)
        if exact != value:
            value = math.nextafter(value, math.inf if exact > value else -math.inf)
    if abs(value) >= _FLOAT32_OVERFLOW:
        return math.copysign(math.inf, value)
    return float(struct.unpack("f", struct.pack("f", value))[0])


def _may_be_tie(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    low_bits = values.view(np.int64) & 0x1FFFFFFF
    tie: NDArray[np.bool_] = (low_bits == 0x10000000) | ((low_bits == 0) & (abs(values) < 2.0**-126) & (values != 0))
    return tie


def read_strings(data: str) -> list[str]:
    return [tokens.unquote(token.text) for token in tokens.tokenize(data + "}") if token.kind == "string"]


def read_numbers(data: str, element: str) -> NDArray[Any]:
    """Well-formed values, as TensorProto stores them."""
    storage = storage_of(element)
    parts = [_read_chunk(chunk.split(","), storage) for _, chunk in _chunks(without_comments(data)) if chunk.strip()]
    return np.concatenate(parts) if parts else np.empty(0, storage)


def _read_chunk(numbers: list[str], storage: np.dtype[Any]) -> NDArray[Any]:
    if storage.kind != "f":
        return np.array(list(map(int, numbers)), storage)
    doubles = np.array(list(map(float, numbers)))
    if storage.itemsize == 4:
        for index in np.flatnonzero(_may_be_tie(doubles)):
            doubles[index] = to_float32(numbers[index].strip())
    return doubles.astype(storage)


def value_span(data: str, index: int) -> Span:
    """Where a value stands in well-formed text."""
    values = (token for token in tokens.tokenize(data + "}") if token.kind not in ("comment", "mark"))
    token = next(token for position, token in enumerate(values) if position == index)
    return Span(token.start, token.end)


def first_bad_value(data: str, element: str) -> BadValue | None:
    result = checked_count(data, element)
    return result if isinstance(result, BadValue) else None


def checked_count(data: str, element: str) -> int | BadValue:
    """The number of values, or the first that onnx.parser refuses."""
    if element == "string":
        entries = [(t.text, t.start) for t in tokens.tokenize(data + "}") if t.kind != "comment"][:-1]
        return _first_bad_entry(entries, element, 0) or (len(entries) + 1) // 2
    total = 0
    for start, chunk in _chunks(without_comments(data)):
        count = count_if_plain(chunk, storage_of(element)) if len(chunk) > _BULK else None
        if count is None:
            entries = [(match[0], match.start()) for match in _ENTRY.finditer(chunk)]
            if not entries and len(chunk) < len(data):
                at = start - 1 if start else len(chunk)
                return BadValue(Span(at, at + 1), "expected a value on both sides of this comma")
            if bad := _first_bad_entry(entries, element, start):
                return bad
            count = (len(entries) + 1) // 2
        total += count
    return total


def _first_bad_entry(entries: list[tuple[str, int]], element: str, origin: int) -> BadValue | None:
    for index, (entry, start) in enumerate(entries):
        if index % 2:
            last = index == len(entries) - 1
            message = (
                "expected `,` before this" if entry != "," else ("expected a value after this comma" if last else "")
            )
        else:
            message = _fault_of(entry, element)
        if message:
            is_decimal = not index % 2 and bool(_NUMBER.fullmatch(entry)) and not entry.removeprefix("-").isdigit()
            return BadValue(Span(origin + start, origin + start + len(entry)), message, is_decimal)
    return None


def _fault_of(entry: str, element: str) -> str:
    if entry == ",":
        return "expected a value before this comma"
    if element == "undefined":
        return "a tensor of `undefined` type cannot have values"
    if element == "string":
        return "" if entry.startswith('"') else "expected a string in quotes"
    if len(entry) > limits.NUMBER_LENGTH:
        return f"this number is longer than the limit of {limits.NUMBER_LENGTH:,} characters"
    if not _NUMBER.fullmatch(entry):
        return f"expected {'1 or 0' if element == 'bool' else 'a number'}, found `{entry[:30]}`"
    storage = storage_of(element)
    if storage.kind == "f":
        overflows = abs(float(entry)) > 3e38 and math.isinf(
            to_float32(entry) if storage.itemsize == 4 else float(entry)
        )
        return f"{entry} is too large for `{element}`" if overflows and not entry[-1].isalpha() else ""
    if not entry.removeprefix("-").isdigit():
        if "float" in element:
            return f"`{element}` values are written as bit patterns, which are whole numbers, not as {entry}"
        return f"`{element}` values are whole numbers, but this is {entry}"
    bounds = np.iinfo(storage)
    if not bounds.min <= int(entry) <= bounds.max or (storage.kind == "u" and entry.startswith("-")):
        return f"{entry} does not fit in `{element}`"
    return ""


def without_comments(data: str) -> str:
    return _COMMENT.sub(lambda comment: " " * len(comment[0]), data) if "#" in data else data


def _chunks(data: str) -> Iterator[tuple[int, str]]:
    """Pieces that end before a comma, so that memory stays small."""
    start = 0
    while (end := data.find(",", start + _CHUNK)) >= 0:
        yield start, data[start:end]
        start = end + 1
    yield start, data[start:]
