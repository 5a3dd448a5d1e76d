"""ONNX text that an editor shows as text for reading."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from operator import attrgetter

from onnx_lsp.files.reading.constants import NamedDigest
from onnx_lsp.files.reading.ordering import Ordered
from onnx_lsp.files.reading.printer import Writer
from onnx_lsp.files.reading.rows import Inlined
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.inference import Environment
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Encoding, Source, Span


class ReadingSource(Source):
    """`text`, offsets and line spans are the lossless text's, with its nodes by block. Positions are those of `shown`.

    So the analysis knows the real names, and every feature of an editor works on the short ones.
    """

    def __init__(self, text: str, digest: NamedDigest = lambda *_: "") -> None:
        self.ordered = Ordered(Model(Source(text), parse(text), Environment()))
        super().__init__(self.ordered.model.source.text)
        writer = Writer(self.ordered.model, digest)
        self._rows, self.folds = writer.rows, writer.folds
        self._inlined = sorted(writer.inlined.values())
        self.shown = Source("\n".join(row.text for row in self._rows).rstrip("\n") + "\n")

    @cached_property
    def _row_starts(self) -> list[int]:
        return [row.start for row in self._rows]

    def _inlined_at(self, offset: int) -> Inlined | None:
        at = bisect_right(self._inlined, offset, key=attrgetter("span.start")) - 1
        return self._inlined[at] if at >= 0 and offset <= self._inlined[at].span.end else None

    def is_inlined(self, offset: int) -> bool:
        return self._inlined_at(offset) is not None

    def shows(self, span: Span) -> bool:
        row = self._rows[self._row_at(span.start)]
        return any(
            own == span or (own.start <= span.start <= span.end <= own.end and self._is_verbatim(row.text, at, own))
            for at, own in row.located(with_constants=False)
        )

    def shown_text(self, span: Span) -> str:
        return self.shown.text[self._shown_offset(span.start, is_end=False) : self._shown_offset(span.end, is_end=True)]

    def _is_verbatim(self, line: str, columns: Span, own: Span) -> bool:
        return columns.end - columns.start == own.end - own.start and columns.of(line) == own.of(self.text)

    def _row_at(self, offset: int) -> int:
        return max(bisect_right(self._row_starts, offset) - 1, 0)

    def _shown_offset(self, offset: int, *, is_end: bool) -> int:
        if inlined := self._inlined_at(offset):
            line, cells = inlined.row, self._rows[inlined.row].cells[: inlined.cell + is_end]
            return self.shown.line_span(line).start + sum(len(cell.text) for cell in cells)
        line = self._row_at(offset - is_end)
        if line >= self.shown.line_count - 1:
            return len(self.shown.text)
        row, text = self._rows[line], self._rows[line].text
        column = len(text) - len(text.lstrip())
        for columns, own in row.located():
            if own.touches(offset) and self._is_verbatim(text, columns, own):
                column = columns.start + offset - own.start
            elif own.start < offset or (own.start == offset and not is_end):
                column = columns.end if is_end or offset >= own.end else columns.start
        if is_end and row.node and offset >= row.node[0].node_span(row.node[1]).end:
            column = len(text)
        return self.shown.line_span(line).start + column

    def position(self, offset: int, encoding: Encoding = "utf-32") -> tuple[int, int]:
        return self.shown.position(self._shown_offset(offset, is_end=False), encoding)

    def positions(self, span: Span, encoding: Encoding = "utf-32") -> tuple[tuple[int, int], tuple[int, int]]:
        start = self._shown_offset(span.start, is_end=False)
        end = max(start, self._shown_offset(span.end, is_end=True)) if span.end > span.start else start
        return self.shown.positions(Span(start, end), encoding)

    def line_number(self, offset: int) -> int:
        return self.position(offset)[0] + 1

    def offset(self, line: int, column: int, encoding: Encoding = "utf-32") -> int:
        if line >= min(len(self._rows), self.shown.line_count - 1):
            return len(self.text)
        row, text = self._rows[line], self._rows[line].text
        column, found = self.shown.offset(line, column, encoding) - self.shown.line_span(line).start, row.start
        for columns, own in row.located():
            if columns.touches(column) and self._is_verbatim(text, columns, own):
                return own.start + column - columns.start
            if columns.start <= column:
                found = own.start if column < columns.end else own.end
        return found
