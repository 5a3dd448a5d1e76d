"""Findings with lines and columns, as the command line and the Python API give them."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document, InaccessibleError, ModelLike, UnreadableError, as_document
from onnx_lsp.files.workspace.formats.kinds import format_of_name, host_language
from onnx_lsp.files.workspace.host import FileHost, overrides
from onnx_lsp.files.workspace.origins import Origin, place_in, printed_findings, source_of
from onnx_lsp.graph.model.blocks.provenance import source_note
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.lint.findings.finding import Finding, OtherFile, Severity
from onnx_lsp.lint.project.run_results import is_module
from onnx_lsp.lint.project.settings import Layer
from onnx_lsp.text.proto.carried import without_carried
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tokens import BYTE_ORDER_MARK

_EXCERPT_MARGIN = 60
_log = logging.getLogger(__name__)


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
    is_printed: bool = False  # it lies in the text that `onnx-lsp convert` gives for the model, not in its file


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
    as_text: Diagnostic | None = None  # for JSON and protobuf text: the same finding in the model's ONNX text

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
    excerpt = source.text[first:last] + ("…" if last < end else "")
    return Location(path, line + 1, column + 1, end_line + 1, end_column + 1, excerpt, first - start + 1)


def _locate_in(file: OtherFile, span: Span) -> Location:
    location = locate(*place_in(file, span), str(file.path))
    return _printed(location) if format_of_name(file.path) == "binary" else location


def _printed(location: Location) -> Location:
    return replace(location, excerpt=without_carried(location.excerpt), is_printed=True)


def diagnostic_of(finding: Finding, source: Source, path: str | None) -> Diagnostic:
    notes = tuple(
        Note(_locate_in(file, span) if file else locate(source, span, path), message)
        for span, message, file in finding.related
    )
    location = locate(source, finding.span, path)
    return Diagnostic(finding.code, finding.severity or "error", finding.message, location, notes, finding.label)


def diagnostics_of(snapshot: Snapshot, document: Document) -> list[Diagnostic]:
    """The findings of a document's snapshot, at their places in its file."""
    path = str(document.path) if document.path else None
    if document.format == "text":
        noted = (replace(f, cause=f.message + source_note(snapshot.tree, f.span.start)) for f in snapshot.findings)
        return [diagnostic_of(finding, snapshot.source, path) for finding in noted]
    if document.original is None:
        return [_as_printed(diagnostic_of(finding, snapshot.source, path)) for finding in printed_findings(snapshot)]
    origin, diagnostics = Origin(document), []
    for finding, shown in origin.findings(snapshot):
        placed = diagnostic_of(finding, origin.source, path)
        as_text = _as_printed(diagnostic_of(shown, snapshot.source, path)) if shown else None
        diagnostics.append(replace(placed, as_text=as_text))
    return diagnostics


def _as_printed(diagnostic: Diagnostic) -> Diagnostic:
    def printed(at: Location) -> Location:
        return _printed(at) if at.path == diagnostic.location.path else at

    notes = tuple(Note(printed(note.location), note.message) for note in diagnostic.notes)
    return replace(diagnostic, location=printed(diagnostic.location), notes=notes)


def unreadable(error: OnnxLspError, path: Path | None) -> Diagnostic:
    if not isinstance(error, UnreadableError):
        error = UnreadableError(path, error.cause if isinstance(error, InaccessibleError) else str(error))
    location = Location(str(path) if path else None, error.line, error.column, error.line, error.column)
    return Diagnostic("unreadable-file", "error", error.cause, location)


def link_out(path: Path) -> Diagnostic:
    cause = "this link leads out of the project, so it is not read; name it on the command line, or use --trust"
    return Diagnostic("untrusted-path", "error", cause, Location(str(path), 1, 1, 1, 1))


def check_document(document: Document, layers: tuple[Layer, ...]) -> list[Diagnostic]:
    return _diagnostics(document, FileHost(document.path, layers))


def _diagnostics(document: Document, host: FileHost) -> list[Diagnostic]:
    if language := host_language(document.path):
        from onnx_lsp.files.embedded.hosts import findings_in_host

        source = Source(document.text)
        return [diagnostic_of(found, source, str(document.path)) for found in findings_in_host(source, language, host)]
    host.use_weights(document.weights)
    host.searches_weights = True
    snapshot = analyze(source_of(document), host, kind=document.kind)
    if (reference := snapshot.settings.reference) and (snapshot.settings.compare == "numbers" or is_module(reference)):
        from onnx_lsp.api.run_preparation import with_reference_checked

        snapshot = with_reference_checked(snapshot)
    return diagnostics_of(snapshot, document)


def check_file(path: Path | None, host: FileHost, read: Callable[[], Document]) -> list[Diagnostic]:
    """For one file of many: whatever goes wrong is a finding, so that the rest are still checked."""
    try:
        return _diagnostics(read(), host)
    except OnnxLspError as error:
        return [unreadable(error, path)]
    except MemoryError:
        return [unreadable(OnnxLspError("there is not enough memory to check it"), path)]
    except Exception as error:
        _log.debug("checking %s failed", path, exc_info=True)
        cause = f"onnx-lsp failed on this file, which is a bug ({type(error).__name__}: {error})"
        return [unreadable(OnnxLspError(cause), path)]


def check(
    model: ModelLike,
    *,
    dims: Mapping[str, int] | None = None,
    reference: str | os.PathLike[str] | None = None,
    target: str | Sequence[str] | None = None,
    trust: bool = False,
) -> list[Diagnostic]:
    """Every finding in a model, or in the ONNX text of a Python, C++ or Markdown file, in the order of the text.

    `dims` binds dimension names to sizes. With a `reference`, differences from that model file are findings too;
    with a `target`, so is what that runtime refuses. With `trust`, the model's settings files and directives may
    name files outside its project, and Python to run.
    """
    given = {"dims": dims, "reference": reference and os.fspath(reference), "target": target, "trust": trust}
    layers = overrides(given, "the call")
    try:
        return check_document(as_document(model), layers)
    except UnreadableError as error:
        return [unreadable(error, Path(model) if isinstance(model, str | os.PathLike) else None)]
