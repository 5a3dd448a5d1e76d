"""A document as a ModelProto."""

from __future__ import annotations

from dataclasses import replace

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.text.proto.externals import readdressed
from onnx_lsp.text.proto.restoring import restored
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.spec.weights import FILE_CHECKSUM, External
from onnx_lsp.text.syntax.literal_sites import literals_in
from onnx_lsp.text.syntax.literals import first_bad_value
from onnx_lsp.text.syntax.text import Source
from onnx_lsp.text.syntax.tree import Tree


def require_no_syntax_errors(tree: Tree, path: object) -> None:
    named = path or "the text"
    if not tree.graphs:
        raise OnnxLspError(f"{named} holds no model")
    if tree.has_errors:
        problem = next(problem for problem in tree.problems if problem.code in ("syntax-error", "limit-exceeded"))
        raise OnnxLspError(
            f"{named} has a syntax error on line {Source(tree.text).line_of(problem.span.start) + 1}: {problem.message}"
        )


def tree_of(document: Document) -> Tree:
    """Raises OnnxLspError if the text has a syntax error, or a literal that cannot be read."""
    tree = document.tree()
    require_no_syntax_errors(tree, document.path)
    for start, tensor in literals_in(tree):
        is_elided = tensor.data is None and tensor.data_span.shifted(start).of(tree.text) == "..."
        bad = first_bad_value(tensor.data, tensor.type.element) if tensor.data else None
        if bad or is_elided:
            line = Source(tree.text).line_of(start + tensor.data_span.start + (bad.span.start + 1 if bad else 0)) + 1
            cause = bad.message if bad else "its values are left out"
            raise OnnxLspError(f"{document.path or 'the text'} has a faulty tensor on line {line}: {cause}")
    return tree


def model_of(document: Document, *, load_weights: bool = False) -> onnx.ModelProto:
    """The model, with all that `carry` comments hold. A lone function is the model's only one.

    Unless they are loaded, large tensors are external data, whose locations only `document.weights_or_folder()` is
    sure to serve. To give another program a model of any size, use `saving.save_document`.
    """
    model = restored(tree_of(document))
    if load_weights:
        weights = document.weights_or_folder()
        for tensor in tensor_data.tensors_in(model):
            if tensor_data.extent_of(tensor):
                tensor_data.load(tensor, weights)
    return model


def without_file_checksums(document: Document) -> Document:
    """For `--force`. A checksum that another tool left stale cannot be deleted from a binary model by hand."""
    if "checksum" not in document.text:
        return document

    def address(external: External) -> External | None:
        return external._replace(checksum="") if FILE_CHECKSUM.fullmatch(external.checksum) else None

    return replace(document, text=readdressed(document.tree(), address))
