"""Spans, edits, and the mapping between offsets and positions in every encoding."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.errors import OnnxLspError

Encoding = Literal["utf-8", "utf-16", "utf-32"]
Offsets = NDArray[np.int64]

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}
_LINE_BREAK = re.compile(r"\r\n?|\n")
_CHUNK = 1 << 16
_STRETCH = 1 << 12  # of a long line, whose columns are counted once


class Span(NamedTuple):
    """A half-open range of characters."""

    start: int
    end: int

    def shifted(self, by: int) -> Span:
        return Span(self.start + by, self.end + by)

    def touches(self, offset: int) -> bool:
        return self.start <= offset <= self.end

    def of(self, text: str) -> str:
        return text[self.start : self.end]


class Edit(NamedTuple):
    span: Span
    text: str


class Change(NamedTuple):
    """Two texts are equal before `start`, and again from `old_end` and `new_end` on."""

    start: int
    old_end: int
    new_end: int


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """The text after the edits. Overlapping ones are refused."""
    pieces, done = [], 0
    for span, replacement in sorted(edits, key=lambda edit: edit.span):
        if span.start < done:
            raise OnnxLspError("the change was not made, since two of its edits overlap")
        pieces += [text[done : span.start], replacement]
        done = span.end
    return "".join([*pieces, text[done:]])


def change_between(old: str, new: str) -> Change:
    shorter = min(len(old), len(new))
    head, step = 0, _CHUNK
    while step:
        if head + step <= shorter and old.startswith(new[head : head + step], head):
            head += step
        else:
            step //= 2
    tail, step = 0, _CHUNK
    while step:
        end = len(new) - tail
        if head + tail + step <= shorter and old.endswith(new[end - step : end], 0, len(old) - tail):
            tail += step
        else:
            step //= 2
    return Change(head, len(old) - tail, len(new) - tail)


def find_word(text: str, word: str, start: int = 0) -> int:
    """As str.find, but it leaps over numbers: the search for one character is many times faster."""
    while (start := text.find(word[0], start)) >= 0:
        if (found := text.find(word, start, start + _CHUNK + len(word))) >= 0:
            return found
        start += _CHUNK
    return -1


class Source:
    """A text and its lines, counted from 0. Lines end as LSP says: at LF, CRLF or CR."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._columns: dict[tuple[int, Encoding], list[int]] = {}

    @cached_property
    def _starts(self) -> Offsets:
        return np.array([0, *_line_starts(self.text, 0, len(self.text))], np.int64)

    @property
    def line_count(self) -> int:
        return len(self._starts)

    @property
    def newline(self) -> str:
        """The line break that this text uses."""
        return "\r\n" if self.line_count > 1 and self.text.startswith("\r\n", self.line_span(0).end) else "\n"

    def edited(self, span: Span, replacement: str) -> Source:
        result = Source("".join((self.text[: span.start], replacement, self.text[span.end :])))
        growth = len(replacement) - (span.end - span.start)
        # Whole lines are rescanned, since the edit may join or split a CRLF.
        first, after = max(self.line_of(span.start) - 1, 0), self.line_of(span.end) + 1
        end = int(self._starts[after]) + growth if after < self.line_count else len(result.text)
        middle = np.array(_line_starts(result.text, int(self._starts[first]), end), np.int64)
        result._starts = np.concatenate([self._starts[: first + 1], middle, self._starts[after + 1 :] + growth])
        return result

    def line_of(self, offset: int) -> int:
        return int(self._starts.searchsorted(offset, "right")) - 1

    def line_number(self, offset: int) -> int:
        """As people count, in the file that they see."""
        return self.line_of(offset) + 1

    def positions(self, span: Span, encoding: Encoding = "utf-32") -> tuple[tuple[int, int], tuple[int, int]]:
        return self.position(span.start, encoding), self.position(span.end, encoding)

    def spelt(self, edit: Edit) -> str:
        """The edit's text as the file must hold it, which differs where this text is a string in another language."""
        return edit.text

    def line_span(self, line: int) -> Span:
        """The line without its line break."""
        start = int(self._starts[line])
        if line + 1 == self.line_count:
            return Span(start, len(self.text))
        end = int(self._starts[line + 1])
        return Span(start, end - (2 if self.text.endswith("\r\n", start, end) else 1))

    def position(self, offset: int, encoding: Encoding = "utf-32") -> tuple[int, int]:
        """The line and column of an offset."""
        line = self.line_of(offset)
        start = int(self._starts[line])
        if encoding == "utf-32" or self.text.isascii():
            return line, offset - start
        stretch = (offset - start) // _STRETCH
        before = self._stretch_columns(line, encoding)[stretch] if stretch else 0
        return line, before + _width(self.text[start + stretch * _STRETCH : offset], encoding)

    def offset(self, line: int, column: int, encoding: Encoding = "utf-32") -> int:
        """The offset of a position. One past the end of its line, or of the text, means that end."""
        if line >= self.line_count:
            return len(self.text)
        start, end = self.line_span(line)
        end = min(end, start + column)
        if encoding == "utf-32" or self.text.isascii():
            return end
        if end - start > _STRETCH:
            columns = self._stretch_columns(line, encoding)
            stretch = bisect_right(columns, column) - 1
            start, column = min(start + stretch * _STRETCH, end), column - columns[stretch]
        codec, width = _CODECS[encoding]
        rest = self.text[start : min(end, start + _STRETCH)]
        return start + len(rest.encode(codec, "replace")[: column * width].decode(codec, "ignore"))

    def _stretch_columns(self, line: int, encoding: Encoding) -> list[int]:
        """The column at which each stretch of a line starts, and the line's width."""
        if (line, encoding) not in self._columns:
            start, end = self.line_span(line)
            stretches = (self.text[at : min(at + _STRETCH, end)] for at in range(start, end, _STRETCH))
            self._columns[line, encoding] = [0, *accumulate(_width(stretch, encoding) for stretch in stretches)]
        return self._columns[line, encoding]


def _width(text: str, encoding: Encoding) -> int:
    codec, width = _CODECS[encoding]
    return len(text) if text.isascii() else len(text.encode(codec, "surrogatepass")) // width


def _line_starts(text: str, start: int, end: int) -> list[int]:
    if text.find("\r", start, end) >= 0:
        return [match.end() for match in _LINE_BREAK.finditer(text, start, end)]
    starts = []  # str.find is many times faster than a regex on long lines
    while start := text.find("\n", start, end) + 1:
        starts.append(start)
    return starts
