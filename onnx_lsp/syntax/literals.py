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
from onnx_lsp.syntax import tokens
from onnx_lsp.syntax.text import Span

_COMMENT = re.compile(r"#[^\n]*")
_NUMBER = re.compile(tokens.NUMBER)
_ENTRY = re.compile(r"[^,\s]+|,", re.ASCII)
_CHUNK = 1 << 18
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
    low_bits = values.view(np.uint64) & 0x1FFFFFFF
    tie: NDArray[np.bool_] = (low_bits == 0x10000000) | ((low_bits == 0) & (abs(values) < 2.0**-126) & (values != 0))
    return tie


def count_values(data: str, element: str) -> int:
    """The number of values in well-formed text."""
    if element == "string":
        return len(read_strings(data))
    data = without_comments(data)
    return data.count(",") + 1 if data and not data.isspace() else 0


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
    if element == "string":
        entries = [(t.text, t.start) for t in tokens.tokenize(data + "}") if t.kind != "comment"][:-1]
        return _first_bad_entry(entries, element, 0)
    data = without_comments(data)
    for start, chunk in _chunks(data):
        if len(chunk) < 256 or not _surely_sound(chunk, storage_of(element)):
            entries = [(match[0], match.start()) for match in _ENTRY.finditer(chunk)]
            if start and not entries:
                return BadValue(Span(start - 1, start), "expected a value after this comma")
            if bad := _first_bad_entry(entries, element, start):
                return bad
    return None


def _first_bad_entry(entries: list[tuple[str, int]], element: str, origin: int) -> BadValue | None:
    for index, (entry, start) in enumerate(entries):
        if index % 2:
            last = index == len(entries) - 1
            message = "expected `,` before this" if entry != "," else "expected a value after this comma" * last
        else:
            message = _fault_of(entry, element)
        if message:
            return BadValue(Span(origin + start, origin + start + len(entry)), message)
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


_KINDS = {b"0123456789": 0, b",": 1, b"-": 2, b".": 3, b"eE": 4, b"+": 5, b" \t\r\n": 6}
_KIND_OF = bytes(next((kind for members, kind in _KINDS.items() if byte in members), 7) for byte in range(256))
_WHOLE_STEPS = bytes(8 * before + after for before, after in ((0, 0), (0, 1), (1, 0), (1, 6), (6, 6), (6, 0)))
_SIGN_STEPS = bytes(8 * before + after for before, after in ((1, 2), (6, 2), (2, 0)))
_FLOAT_STEPS = bytes(8 * before + after for before, after in ((0, 3), (3, 0), (0, 4), (4, 2), (4, 5), (5, 0)))
_LARGE_EXPONENT = re.compile(rb"\+(?:3[0-9]|[4-9][0-9]|[0-9]{3})")


def _surely_sound(chunk: str, storage: np.dtype[Any]) -> bool:
    """A test at memory speed that passes the numbers that printers write. What it doubts is read one by one."""
    raw = b",%b," % chunk.strip().encode("ascii", "replace")
    kinds = raw.translate(_KIND_OF)
    array = np.frombuffer(kinds, np.uint8)
    allowed = _WHOLE_STEPS + _SIGN_STEPS * (storage.kind != "u") + _FLOAT_STEPS * (storage.kind == "f")
    if (array[:-1] * np.uint8(8) + array[1:]).tobytes().translate(None, allowed):
        return False
    if storage.kind != "f":
        return bytes(10 if storage.itemsize == 4 else 19) not in kinds
    marks = np.frombuffer(raw.translate(_KIND_OF, b"0123456789+- \t\r\n"), np.uint8)
    repeated = (marks[1:] != 1) & (marks[:-1] >= marks[1:])  # two points, two exponents, or a point in an exponent
    digits = array == 0
    for width in (1, 2, 4):
        digits = digits[:-width] & digits[width:]
    very_long = (digits[:-16] & digits[8:-8] & digits[16:]).any()
    return not (repeated.any() or very_long or (b"+" in raw and _has_large_exponent(raw)))


def _has_large_exponent(raw: bytes) -> bool:
    """Whether a number with a positive exponent may overflow: 1e+30 and up, or nine digits before the point."""
    return _LARGE_EXPONENT.search(raw) is not None or re.search(rb"[0-9]{9}\.?[0-9]*[eE]\+", raw) is not None
