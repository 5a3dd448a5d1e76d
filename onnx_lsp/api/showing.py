"""A model as text for reading, with a digest of each weight."""

from __future__ import annotations

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.reading.constants import digest_of_values
from onnx_lsp.reading.source import ReadingSource
from onnx_lsp.spec import tensors
from onnx_lsp.spec.weights import WeightsError
from onnx_lsp.syntax.tree import Tensor
from onnx_lsp.workspace.documents import Document
from onnx_lsp.workspace.models import tree_of
from onnx_lsp.workspace.weights import INLINE_LOCATION


def text_for_reading(document: Document, *, reads_external_data: bool = True) -> tuple[str, list[str]]:
    """With it comes why weights could not be read."""
    weights, failures = document.weights_or_folder(), dict[str, None]()
    if document.format == "text" and tree_of(document).kind == "nodes":
        raise OnnxLspError(f"{document.path or 'the text'} is a list of nodes, and no model")

    def digest(tensor: Tensor) -> str:
        is_beside = tensors.entries_in(tensor).get("location", INLINE_LOCATION) != INLINE_LOCATION
        try:
            return digest_of_values(tensor, weights) if reads_external_data or not is_beside else ""
        except WeightsError as error:
            failures.setdefault(str(error))
            return ""

    text = ReadingSource(document.text, digest).shown.text
    return text, [f"some weights have no digest: {cause}" for cause in list(failures)[:1]]
