"""Which data files a model on disk uses, and which texts use it as one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import read_binary_file, read_document
from onnx_lsp.files.workspace.formats.kinds import TEXT_SUFFIXES, format_of_name
from onnx_lsp.files.workspace.weights import FolderWeights
from onnx_lsp.text.proto.externals import externals_in
from onnx_lsp.text.spec.tensor_data import tensors_in
from onnx_lsp.text.syntax.parser import parse

_SEARCHED_BYTES = 64 << 20


def data_files_of(model: Path) -> list[Path]:
    """Lists those that are there. A file that holds no model has none."""
    with suppress(OSError, ValueError, OnnxLspError):
        weights, files = FolderWeights(model), (model.parent / location for location in sorted(_locations(model)))
        return [file for file in files if weights.location_of(file) and file.is_file()]
    return []


def bytes_on_disk(model: Path) -> int:
    """Returns the size of a model's file together with its data files."""
    return sum(path.stat().st_size for path in (model, *data_files_of(model)) if path.is_file())


def texts_that_read(model: Path) -> Iterator[Path]:
    """Yields the texts beside a binary model whose weights lie inside it, as those of a printed text do."""
    if format_of_name(model) == "binary" and model.is_file():
        for text in (each for each in sorted(model.parent.iterdir()) if each.suffix.lower() in TEXT_SUFFIXES):
            with suppress(OSError, OnnxLspError):
                if text.is_file() and model.name in read_document(text).text and model in data_files_of(text):
                    yield text


def _locations(model: Path) -> set[str]:
    if not model.is_file():
        return set()
    if format_of_name(model) == "binary":  # printing it as text would take far longer
        if model.stat().st_size < _SEARCHED_BYTES and b"location" not in model.read_bytes():
            return set()
        entries = (entry for tensor in tensors_in(read_binary_file(model)[0]) for entry in tensor.external_data)
        return {entry.value for entry in entries if entry.key == "location" and isinstance(entry.value, str)}
    text = read_document(model).text
    return {external.location for external, _ in externals_in(parse(text))} if '"location"' in text else set()
