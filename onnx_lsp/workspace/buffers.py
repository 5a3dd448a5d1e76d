"""What an editor's text stands for: itself, a model in JSON or protobuf text, or our view of a binary model."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.tensors import Weights
from onnx_lsp.syntax.text import Source
from onnx_lsp.workspace.documents import Document, UnreadableError, read_document, text_document
from onnx_lsp.workspace.formats.kinds import format_of_name, format_of_text
from onnx_lsp.workspace.origins import Origin
from onnx_lsp.workspace.stamps import Stamp, stamp_of


def viewed_document(path: Path) -> Document:
    """The same object for as long as the file is unchanged."""
    return _read(path, stamp_of(path))


@lru_cache(maxsize=4)
def _read(path: Path, _: Stamp) -> Document:
    return read_document(path)


class Buffer:
    """Lives as long as its open document."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._viewed: tuple[Stamp, Weights | None] | None = None

    def is_plain(self, source: Source) -> bool:
        """Whether it is ONNX text with its weights in its folder, so that there is nothing to `read`."""
        return format_of_name(self._path) != "binary" and format_of_text(source.text, self._path) == "text"

    def read(self, source: Source) -> tuple[Source, Weights | None, Origin | None]:
        """The ONNX text to analyse, its own weights if it has any, and its origin if it is our printing."""
        if self._path and format_of_name(self._path) == "binary":
            return source, self._viewed_weights(self._path), None
        format_ = format_of_text(source.text, self._path)
        try:
            document = text_document(source.text, self._path)
        except UnreadableError as error:
            return Source(""), None, Origin(Document("", self._path, format=format_, original=source.text), error)
        return Source(document.text), document.weights, Origin(document)

    def _viewed_weights(self, path: Path) -> Weights | None:
        stamp = stamp_of(path)
        if self._viewed is None or self._viewed[0] != stamp:
            try:
                self._viewed = stamp, viewed_document(path).weights
            except OnnxLspError:  # then the entries that need them are reported
                self._viewed = stamp, None
        return self._viewed[1]
