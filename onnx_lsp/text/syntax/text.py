"""Spans, edits, and the mapping between offsets and positions in every encoding."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property, reduce
from itertools import accumulate, dropwhile, pairwise
from operator import attrgetter
from typing import Literal, NamedTuple
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.errors import OnnxLspError

Encoding = Literal["utf-8", "utf-16", "utf-32"]
Offsets = NDArray[np.int64]

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}
_LINE_BREAK = re.compile(r"\r\n?|\n")
_CHUNK = 1 << 16
_STRETCH = 1 << 12  # of a long line, whose columns are counted once
_REMEMBERED_STEPS = 200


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


class Unchanged(NamedTuple):
    """A stretch that two texts share. A list of them is in order, and its last one ends both texts, even if empty."""

    start: int  # in the new text
    end: int
    shift: int  # how far it has moved


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """The text after the edits. Overlapping ones are refused."""
    pieces, done = [], 0
    for span, replacement in sorted(edits, key=lambda edit: edit.span):
        if span.start < done:
            raise OnnxLspError("the change was not made, since two of its edits overlap")
        pieces += [text[done : span.start], replacement]
        done = span.end
    return "".join([*pieces, text[done:]])


def unchanged_by(text: str, edits: Iterable[Edit]) -> list[Unchanged]:
    """What edits leave alone. That includes what they replace with itself at either end."""
    stretches, done, shift = [], 0, 0
    for span, new in sorted(edits, key=attrgetter("span")):
        head, tail = _equal_ends(old := span.of(text), new)
        if not head == len(old) == len(new):
            stretches.append(Unchanged(done + shift, span.start + head + shift, shift))
            done, shift = span.end - tail, shift + len(new) - len(old)
    return [*stretches, Unchanged(done + shift, len(text) + shift, shift)]


def _unchanged_by_both(first: list[Unchanged], second: list[Unchanged]) -> list[Unchanged]:
    both = []
    for start, end, shift in second:
        low = bisect_left(first, start - shift, key=attrgetter("end"))
        for old in first[low : bisect_right(first, end - shift, key=attrgetter("start"))]:
            both.append(Unchanged(max(start, old.start + shift), min(end, old.end + shift), old.shift + shift))
    return [*(stretch for stretch in both[:-1] if stretch.start < stretch.end), both[-1]]


def _equal_ends(old: str, new: str) -> tuple[int, int]:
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
    return head, tail


def find_word(text: str, word: str, start: int = 0) -> int:
    """Does what str.find does, but leaps over numbers: the search for one character is many times faster."""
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
        self._steps: tuple[tuple[ref[Source], list[Unchanged]], ...] = ()  # from each earlier source to the next

    @cached_property
    def _starts(self) -> Offsets:
        return np.append(np.int64(0), _line_starts(self.text, 0, len(self.text)))

    @property
    def line_count(self) -> int:
        return len(self._starts)

    @property
    def newline(self) -> str:
        """The line break that this text uses."""
        return "\r\n" if self.line_count > 1 and self.text.startswith("\r\n", self.line_span(0).end) else "\n"

    def edited(self, edits: Iterable[Edit]) -> Source:
        """The source after edits that do not overlap. It remembers them for `edits_since`."""
        edits = list(edits)
        result, stretches = Source(apply_edits(self.text, edits)), unchanged_by(self.text, edits)
        result._steps = (*self._steps[1 - _REMEMBERED_STEPS :], (ref(self), stretches))
        pieces, done = [self._starts[:1]], 0
        for start, end, shift in stretches:
            # A line that starts at the edge of a stretch is found anew, since the edit may join or split a CRLF.
            first, stop = self._starts.searchsorted((start - shift + 1, end - shift))
            if first < stop:
                kept = self._starts[first:stop] + shift
                pieces += [_line_starts(result.text, done, int(kept[0]))[:-1], kept]
                done = int(kept[-1])
        result._starts = np.concatenate([*pieces, _line_starts(result.text, done, len(result.text))])
        return result

    def edits_since(self, earlier: Source) -> list[Edit]:
        """Edits that turn an earlier text into this one. Unless `edited` led here from there, one replaces it all."""
        if earlier is self:
            return []
        steps = [stretches for _, stretches in dropwhile(lambda step: step[0]() is not earlier, self._steps)]
        if not steps:
            return [Edit(Span(0, len(earlier.text)), self.text)]
        gaps = pairwise([Unchanged(0, 0, 0), *reduce(_unchanged_by_both, steps)])
        edits = (Edit(Span(a.end - a.shift, b.start - b.shift), self.text[a.end : b.start]) for a, b in gaps)
        return [edit for edit in edits if edit.text or edit.span.start < edit.span.end]

    def line_of(self, offset: int) -> int:
        return int(self._starts.searchsorted(offset, "right")) - 1

    def line_number(self, offset: int) -> int:
        """Returns the line of an offset, counted from 1, in the file that the user sees."""
        return self.line_of(offset) + 1

    def positions(self, span: Span, encoding: Encoding = "utf-32") -> tuple[tuple[int, int], tuple[int, int]]:
        return self.position(span.start, encoding), self.position(span.end, encoding)

    def shows(self, span: Span) -> bool:
        """Whether a word has a place of its own in what the user sees, and not only one nearby."""
        return True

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


def _line_starts(text: str, start: int, end: int) -> Offsets:
    if text.find("\r", start, end) >= 0:
        return np.array([match.end() for match in _LINE_BREAK.finditer(text, start, end)], np.int64)
    starts = []  # str.find is many times faster than a regex on long lines
    while start := text.find("\n", start, end) + 1:
        starts.append(start)
    return np.array(starts, np.int64)
