"""Findings with lines and columns, as the command line and the Python API give them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.rules.finding import Finding, Severity
from onnx_lsp.rules.settings import Layer
from onnx_lsp.syntax.text import Source, Span
from onnx_lsp.syntax.tokens import BYTE_ORDER_MARK
from onnx_lsp.workspace.documents import Document, ModelLike, UnreadableError, as_document
from onnx_lsp.workspace.host import analyze_document, overrides

_EXCERPT_MARGIN = 60


@dataclass(frozen=True)
class Location:
    """Lines and columns count from 1, columns in characters. The end is just past the last character."""

    path: str | None
    line: int
    column: int
    end_line: int
    end_column: int
    excerpt: str = ""  # the first line, or on a very long line the part around the place
    excerpt_column: int = 1  # of the excerpt's first character


@dataclass(frozen=True)
class Note:
    location: Location
    message: str


@dataclass(frozen=True)
class Diagnostic:
    code: str
    severity: Severity
    message: str
    location: Location
    notes: tuple[Note, ...] = ()
    label: str = ""

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def column(self) -> int:
        return self.location.column

    def __str__(self) -> str:
        return (
            f"{self.location.path or '<text>'}:{self.line}:{self.column}: {self.severity}[{self.code}]: {self.message}"
        )


def locate(source: Source, span: Span, path: str | None) -> Location:
    mark = source.text.startswith(BYTE_ORDER_MARK)  # it takes no column in an editor
    (line, column), (end_line, end_column) = source.position(span.start), source.position(span.end)
    column, end_column = max(column - (mark and not line), 0), max(end_column - (mark and not end_line), 0)
    start, end = source.line_span(line)
    start += mark and not line
    first, last = start, end
    if end - start > 4 * _EXCERPT_MARGIN:
        first = max(start, span.start - _EXCERPT_MARGIN)
        last = min(end, min(span.end, span.start + 2 * _EXCERPT_MARGIN) + _EXCERPT_MARGIN)
    excerpt = source.text[first:last] + "…" * (last < end)
    return Location(path, line + 1, column + 1, end_line + 1, end_column + 1, excerpt, first - start + 1)


def diagnostic_of(finding: Finding, source: Source, path: str | None) -> Diagnostic:
    notes = tuple(
        Note(locate(file.source, span, str(file.path)) if file else locate(source, span, path), message)
        for span, message, file in finding.related
    )
    location = locate(source, finding.span, path)
    return Diagnostic(finding.code, finding.severity or "error", finding.message, location, notes, finding.label)


def diagnostics_of(snapshot: Snapshot, path: Path | None) -> list[Diagnostic]:
    return [diagnostic_of(finding, snapshot.source, str(path) if path else None) for finding in snapshot.findings]


def unreadable(cause: str, path: Path | None) -> Diagnostic:
    return Diagnostic("unreadable-file", "error", cause, Location(str(path) if path else None, 1, 1, 1, 1))


def check_document(document: Document, layers: tuple[Layer, ...]) -> list[Diagnostic]:
    return diagnostics_of(analyze_document(document, layers), document.path)


def check(
    model: ModelLike, *, dims: Mapping[str, int] | None = None, reference: str | os.PathLike[str] | None = None
) -> list[Diagnostic]:
    """Every finding in a model, in the order of its text.

    `dims` binds dimension names to sizes. With a `reference`, differences from that model file are findings too.
    """
    layers = overrides({"dims": dims, "reference": reference and os.fspath(reference)}, "the call")
    try:
        return check_document(as_document(model), layers)
    except UnreadableError as error:
        return [unreadable(error.cause, Path(model) if isinstance(model, str | os.PathLike) else None)]
