"""A text that is pieced together from a host file, and the way between its offsets and the host's."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.text.syntax.text import Edit, Encoding, Source, Span
from onnx_lsp.text.syntax.tree import TreeKind

HOLE = "\ufffc"  # stands for text that only running the host would tell


class Reach(IntEnum):
    """How much of a text its holes may bear on."""

    ITEM = 0  # the node, the declaration or the header that each stands in
    NAMES = 1  # they may hold whole items, and so define any name
    ANYTHING = 2  # they open or close brackets


class Quoting(NamedTuple):
    """How text must be written at a place in the host."""

    closer: str = ""  # what ends the literal
    escapes: bool = False  # whether a backslash is special
    is_one_line: bool = False
    doubled: str = ""  # characters that a template needs twice

    def spelt(self, text: str, *, is_last: bool) -> str:
        """`is_last` says that the closing quotes may come right after the text."""
        for character in self.doubled:
            text = text.replace(character, character * 2)
        mark = self.closer[:1]
        would_close = bool(mark) and (self.closer in text or (is_last and mark != ")" and text.endswith(mark)))
        if self.escapes:
            text = text.replace("\\", "\\\\").replace(mark, ("\\" if would_close else "") + mark)
            return text.replace("\r", "").replace("\n", "\\n") if self.is_one_line else text
        if would_close or (self.is_one_line and "\n" in text):
            raise OnnxLspError("this change cannot be written inside this kind of string")
        return text


class Stretch(NamedTuple):
    """Where `text` and `span` are equally long, they match character for character."""

    text: str
    span: Span  # in the host
    quoting: Quoting | None  # None for a hole

    def at(self, offset: int, *, is_end: bool) -> int:
        if len(self.text) == self.span.end - self.span.start:
            return self.span.start + offset
        return self.span.end if offset >= len(self.text) or (offset and is_end) else self.span.start


def hole(start: int, end: int) -> Stretch:
    return Stretch(HOLE, Span(start, end), None)


@dataclass(frozen=True, eq=False)
class Snippet:
    runs: tuple[Stretch, ...]  # at least one, in the order of the host
    kind: TreeKind | None = None
    excused: frozenset[str] = frozenset()  # rules that the host may well satisfy after parsing
    reach: Reach = Reach.ITEM

    @cached_property
    def text(self) -> str:
        return "".join(run.text for run in self.runs)

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(run.text) for run in self.runs[:-1]), initial=0))

    @property
    def extent(self) -> Span:
        return Span(self.runs[0].span.start, self.runs[-1].span.end)

    @cached_property
    def holes(self) -> list[Span]:
        runs = zip(self.runs, self._starts, strict=True)
        return [Span(start, start + len(run.text)) for run, start in runs if run.quoting is None]

    def _index(self, offset: int, *, is_end: bool) -> int:
        return max((bisect_left if is_end else bisect_right)(self._starts, offset) - 1, 0)

    def outer(self, span: Span) -> Span:
        """An empty span clings to the text before it."""
        first = self._index(span.start, is_end=span.start == span.end)
        last = self._index(span.end, is_end=True)
        start = self.runs[first].at(span.start - self._starts[first], is_end=span.start == span.end)
        return Span(start, self.runs[last].at(span.end - self._starts[last], is_end=True))

    def inner(self, offset: int) -> int:
        """The nearest offset, for a host's offset that lies outside the text."""
        index = max(bisect_right(self.runs, offset, key=lambda run: run.span.start) - 1, 0)
        text, (start, end), _ = self.runs[index]
        within = len(text) if offset >= end else max(offset - start, 0) if len(text) == end - start else 0
        return self._starts[index] + within

    def holds(self, offset: int) -> bool:
        """Whether a host's offset is in the text itself, and not in a hole or between two literals."""
        after = bisect_right(self.runs, offset, key=lambda run: run.span.start)
        return any(run.quoting and run.span.touches(offset) for run in self.runs[max(after - 2, 0) : after])

    def spelt(self, edit: Edit) -> str:
        """The edit's text as the host must hold it. It may touch only one literal, and no hole."""
        start, end = edit.span
        first, last = self._index(start, is_end=start == end), self._index(end, is_end=True)
        runs = self.runs[first : last + 1]
        quoting = runs[0].quoting
        is_whole = all(after.quoting and run.span.end == after.span.start for run, after in pairwise(runs))
        if quoting is None or not is_whole or HOLE in edit.text:
            raise OnnxLspError("this change would reach beyond one piece of the string")
        return quoting.spelt(edit.text, is_last=end == self._starts[last] + len(runs[-1].text))

    def rewritten(self, edits: Iterable[tuple[Span, str]], *, as_holes: bool = False) -> Snippet:
        """The edits are in order, and none is empty. One that puts in a HOLE makes a hole."""
        runs: list[Stretch] = []
        done = 0
        for span, text in edits:
            runs += self._between(done, span.start)
            quoting = None if as_holes or text == HOLE else self.runs[self._index(span.start, is_end=False)].quoting
            runs.append(Stretch(text, self.outer(span), quoting))
            done = span.end
        return replace(self, runs=(*runs, *self._between(done, len(self.text)))) if runs else self

    def _between(self, start: int, end: int) -> Iterator[Stretch]:
        for index in range(self._index(start, is_end=True), self._index(end, is_end=False) + 1):
            run, origin = self.runs[index], self._starts[index]
            first, last = max(start - origin, 0), min(end - origin, len(run.text))
            if first < last:
                yield Stretch(
                    run.text[first:last], Span(run.at(first, is_end=False), run.at(last, is_end=True)), run.quoting
                )
            elif not run.text and start <= origin <= end:
                yield run

    def doubling(self, characters: str) -> Snippet:
        def changed(run: Stretch) -> Stretch:
            return run._replace(quoting=run.quoting and run.quoting._replace(doubled=run.quoting.doubled + characters))

        return replace(self, runs=tuple(map(changed, self.runs)))

    def extended(self, *, before: bool = False, after: bool = False) -> Snippet:
        """Returns the snippet with unknown text at its ends."""
        start, end = self.extent
        return replace(self, runs=(*[hole(start, start)] * before, *self.runs, *[hole(end, end)] * after))

    def shifted(self, by: int) -> Snippet:
        return replace(self, runs=tuple(run._replace(span=run.span.shifted(by)) for run in self.runs))


class EmbeddedSource(Source):
    """Offsets and line spans are the snippet's own. All that a user or an editor sees is the host's."""

    def __init__(self, snippet: Snippet, host: Source) -> None:
        super().__init__(snippet.text)
        self.snippet, self.host = snippet, host

    def line_number(self, offset: int) -> int:
        return self.host.line_number(self.snippet.outer(Span(offset, offset + 1)).start)

    def position(self, offset: int, encoding: Encoding = "utf-32") -> tuple[int, int]:
        return self.positions(Span(offset, offset), encoding)[0]

    def positions(self, span: Span, encoding: Encoding = "utf-32") -> tuple[tuple[int, int], tuple[int, int]]:
        return self.host.positions(self.snippet.outer(span), encoding)

    def offset(self, line: int, column: int, encoding: Encoding = "utf-32") -> int:
        return self.snippet.inner(self.host.offset(line, column, encoding))

    def holds(self, line: int, column: int, encoding: Encoding) -> bool:
        return self.snippet.holds(self.host.offset(line, column, encoding))

    def spelt(self, edit: Edit) -> str:
        return self.snippet.spelt(edit)
