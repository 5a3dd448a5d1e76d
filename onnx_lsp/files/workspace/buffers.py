"""What an editor's text stands for: itself, a model in JSON or protobuf text, or our view of a binary model."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.files.workspace.documents import Document, UnreadableError, read_document, text_document
from onnx_lsp.files.workspace.formats.kinds import format_of_name, format_of_text
from onnx_lsp.files.workspace.origins import Origin, source_of
from onnx_lsp.files.workspace.stamps import Stamp, stamp_of
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.text import Source


class BinaryFile:
    """A binary model that is read again whenever it has changed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last: tuple[Stamp, Document | str] | None = None
        self._reading: tuple[Document, ReadingSource] | None = None

    def document(self) -> Document:
        last, stamp = self._last, stamp_of(self.path)
        weights = last[1].weights if last and isinstance(last[1], Document) else None
        if last is None or last[0] != stamp or (weights and weights.is_outdated):
            try:
                last = self._last = stamp, read_document(self.path)
            except OnnxLspError as error:
                gone = f"{self.path.name} is gone; it is shown again once there is a file at {self.path}"
                last = self._last = stamp, gone if _is_missing(self.path) else str(error)
        if isinstance(last[1], str):
            raise OnnxLspError(last[1])
        return last[1]

    def reading(self, document: Document) -> ReadingSource:
        """Returns the text for reading of one version of this file."""
        known = self._reading
        if known is None or known[0] is not document:
            known = self._reading = document, ReadingSource(document.text)
        return known[1]


def _is_missing(path: Path) -> bool:
    """A file in a folder that may not be entered is not missing."""
    try:
        return not path.exists()
    except OSError:
        return False


class BufferContents(NamedTuple):
    source: Source  # the ONNX text to analyse
    weights: Weights | None = None  # None for the files in its folder
    origin: Origin | None = None  # if the source is our printing of the editor's text
    obstacle: str | None = None  # why the text does not show its file


def is_plain(source: Source, path: Path | None) -> bool:
    """Whether it is ONNX text with its weights in its folder, so that there is nothing to read."""
    return format_of_name(path) != "binary" and format_of_text(source.text, path) == "text"


def read_textual_buffer(source: Source, path: Path | None) -> BufferContents:
    try:
        document = text_document(source.text, path)
    except UnreadableError as error:
        unread = Document("", path, format=format_of_text(source.text, path), original=source.text)
        return BufferContents(Source(""), origin=Origin(unread, error))
    return BufferContents(source_of(document), document.weights, Origin(document))


def read_view(source: Source, file: BinaryFile) -> BufferContents:
    """The file's weights go only with the text of the file as it is now."""
    try:
        document = file.document()
    except OnnxLspError as error:
        return BufferContents(source, obstacle=str(error))
    if _are_alike(source.text, document.text):
        return BufferContents(source, document.weights)
    if _are_alike(source.text, (reading := file.reading(document)).shown.text):
        return BufferContents(reading, document.weights)
    return BufferContents(
        source, obstacle=f"{file.path.name} has changed since this text was made of it; open it again"
    )


def _are_alike(shown: str, made: str) -> bool:
    return shown == made or _as_editors_keep(shown) == _as_editors_keep(made)


def _as_editors_keep(text: str) -> bytes:
    return text.replace("\r\n", "\n").rstrip("\n").encode(errors="replace")
