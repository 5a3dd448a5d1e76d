"""A model as text for reading, with a digest of each weight."""

from __future__ import annotations

from functools import cache

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.reading.constants import digest_of, digest_of_values
from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.models import model_of, tree_of
from onnx_lsp.files.workspace.weights import INLINE_LOCATION
from onnx_lsp.text.spec import tensors
from onnx_lsp.text.spec.tensor_data import SPARSE_ENTRY
from onnx_lsp.text.spec.weights import WeightsError
from onnx_lsp.text.syntax.tree import Tensor


def text_for_reading(document: Document, *, reads_external_data: bool = True) -> tuple[str, list[str]]:
    """Returns the text for reading, and why some weights could not be read."""
    weights, failures = document.weights_or_folder(), dict[str, None]()
    if document.format == "text" and tree_of(document).kind == "nodes":
        raise OnnxLspError(f"{document.path or 'the text'} is a list of nodes, and no model")

    @cache
    def sparse() -> dict[str, bytes]:
        initializers = model_of(document, load_weights=True).graph.sparse_initializer
        return {each.values.name: each.SerializeToString() for each in initializers}

    def digest(name: str, tensor: Tensor) -> str:
        entries = tensors.entries_in(tensor)
        try:
            if SPARSE_ENTRY in entries.items():
                return digest_of([sparse()[name]]) if name in sparse() else ""
            if reads_external_data or entries.get("location", INLINE_LOCATION) == INLINE_LOCATION:
                return digest_of_values(tensor, weights)
            return digest_of([name.encode(errors="replace")])  # which still tells one weight from another
        except WeightsError as error:
            failures.setdefault(str(error))
            return ""

    text = ReadingSource(document.text, digest).shown.text
    return text, [f"some weights have no digest: {cause}" for cause in list(failures)[:1]]
