"""Writes a document, with its weights, in the format that a file's suffix picks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import tensor_data, wire
from onnx_lsp.graph.externals import externals_in
from onnx_lsp.graph.restoring import restored
from onnx_lsp.graph.tensors import External, Weights, WeightsError
from onnx_lsp.syntax.text import Edit, apply_edits
from onnx_lsp.syntax.tree import Tree
from onnx_lsp.workspace.documents import Document
from onnx_lsp.workspace.formats import inline_weights
from onnx_lsp.workspace.formats.kinds import Format, format_of_name
from onnx_lsp.workspace.models import load, tree_of
from onnx_lsp.workspace.staging import Staging, staged

Progress = Callable[[int, int], None]  # bytes of weights written, and their total; it may raise to cancel
_CHUNK = 16 << 20
_PAGE = 4096
_PROTOBUF_BYTES = (2 << 30) - 1
_TEXTUAL_WEIGHTS = 16 << 20  # JSON and protobuf text with more than this inline are too slow to read


class Saved(NamedTuple):
    files: list[Path]  # the target, then its weights file if it has one
    warnings: list[str]


def format_of_target(target: Path) -> Format:
    format_ = format_of_name(target)
    if format_ is None:
        raise OnnxLspError(f"{target}: the suffix picks the format; use .onnx, .onnxtxt, .textproto or .json")
    return format_


def save_document(
    document: Document,
    target: Path,
    *,
    inputs: Iterable[Path] = (),
    progress: Progress | None = None,
    external_data: bool = False,
) -> Saved:
    """Atomic, and never over `inputs`, the document's own file or its weights.

    Weights go to `TARGET.data` if the target is text, if they are too large for it, or if `external_data` says so.
    Entries that name a missing file stay as they are, with a warning.
    """
    format_, tree = format_of_target(target), tree_of(document)
    if format_ != "text" and (tree.kind != "model" or not tree.graphs[0].header):
        what = {"function": "a function", "nodes": "a list of nodes"}.get(tree.kind, "a graph with no header")
        example = '<ir_version: 10, opset_import: ["" : 21]>'
        raise OnnxLspError(f"cannot write {target}: the text is {what}; a model is a graph after a header, `{example}`")
    externals = [external for external, _ in externals_in(tree)]
    mover = _Mover(document.weights_or_folder(), externals, target, progress)
    sources = [document.path, *(document.path.parent / at for at in mover.locations)] if document.path else []
    with staged(target, (*inputs, *sources)) as staging:
        if format_ == "text":
            text = apply_edits(tree.text, _moved_entries(tree, mover, staging))
            staging.open(target).write(text.encode(errors="replace"))
            mover.warnings += _caveats(document)
        else:
            _write_model(restored(tree), format_, mover, staging, external_data=external_data)
        return Saved(list(reversed(staging.files)), mover.warnings)


def _caveats(document: Document) -> list[str]:
    shown, more = document.caveats[:3], len(document.caveats) - 3
    listed = "; ".join(shown) + f"; and {more:,} more" * (more > 0)
    return [f"onnx.parser alone reads another computation, since only comments hold {listed}"] if shown else []


class _Mover:
    """Copies weights in pieces, so that memory stays small."""

    def __init__(self, weights: Weights | None, externals: list[External], target: Path, progress: Progress | None):
        self.weights, self.target, self._progress = weights, target, progress
        self.warnings: list[str] = []
        self.locations = {at for at in dict.fromkeys(e.location for e in externals) if self._is_there(at)}
        self.total = sum(external.length for external in externals if self.has(external))
        self._done = 0
        self._moved: dict[External, External] = {}

    def _is_there(self, location: str) -> bool:
        try:
            if self.weights is None:
                raise WeightsError(f"there is no folder to read `{location}` from")
            self.weights.read(location, 0, 0)
        except WeightsError as error:
            if location == inline_weights.LOCATION:
                raise OnnxLspError("this text shows a binary model, and lacks its weights; convert that file") from None
            self.warnings.append(f"{error}, so {self.target.name} still refers to it")
            return False
        return True

    def has(self, external: External) -> bool:
        return external.location in self.locations

    def advance(self, length: int) -> None:
        self._done += length
        if self._progress:
            self._progress(self._done, self.total)

    def copy(self, external: External, file: BinaryIO) -> None:
        assert self.weights
        for start in range(0, external.length, _CHUNK):
            length = min(_CHUNK, external.length - start)
            file.write(self.weights.read(external.location, external.offset + start, length))
            self.advance(length)

    def move(self, external: External, staging: Staging) -> External:
        """To the weights file. Large tensors start at a page, so that runtimes can map them."""
        if external in self._moved:
            self.advance(external.length)
        else:
            path = self.target.with_name(f"{self.target.name}.data")
            file = staging.open(path)
            file.write(bytes(-file.tell() % (_PAGE if external.length >= 16 * _PAGE else 16)))
            self._moved[external] = External(path.name, file.tell(), external.length)
            self.copy(external, file)
        return self._moved[external]


def _moved_entries(tree: Tree, mover: _Mover, staging: Staging) -> Iterable[Edit]:
    edits = (edit(mover.move(external, staging)) for external, edit in externals_in(tree) if mover.has(external))
    return {edit.span: edit for edit in edits}.values()


def _write_model(model: onnx.ModelProto, format_: Format, mover: _Mover, staging: Staging, external_data: bool) -> None:
    stored = [(t, e) for t in tensor_data.tensors_in(model) if (e := tensor_data.extent_of(t)) and mover.has(e)]
    room = _PROTOBUF_BYTES - model.ByteSize() if format_ == "binary" else _TEXTUAL_WEIGHTS
    streamed: dict[int, External] = {}
    initializers = list(model.graph.initializer) if format_ == "binary" else []
    positions = {id(tensor): index for index, tensor in enumerate(initializers)}
    for tensor, external in stored:
        # onnx's shape inference cannot read a small tensor, such as a shape, from a file.
        if (external_data or mover.total > room) and external.length > 8 * tensor_data.INLINE_ELEMENTS:
            tensor_data.set_external(tensor, mover.move(external, staging))
        elif id(tensor) in positions:
            tensor_data.clear_external(tensor)
            streamed[positions[id(tensor)]] = external
        else:
            load(tensor, external, mover.weights)
            mover.advance(external.length)
    if format_ == "binary":
        _write_binary(model, streamed, mover, staging.open(mover.target))
    else:
        from onnx_lsp.workspace.formats.textual import write_textual

        text, loss = write_textual(model, format_)
        staging.open(mover.target).write(text.encode())
        mover.warnings += [loss] if loss else []


def _write_binary(model: onnx.ModelProto, streamed: dict[int, External], mover: _Mover, file: BinaryIO) -> None:
    """The model's own bytes, with the raw data of the main graph's initializers put in on the way to the file."""
    data = model.SerializeToString()
    graph = next(r for r in wire.records(data, 0, len(data)) if r.number == model.GRAPH_FIELD_NUMBER)
    fields = wire.records(data, graph.value, graph.end)
    pieces: list[bytes | External] = []
    done = graph.value
    for index, record in enumerate(r for r in fields if r.number == model.graph.INITIALIZER_FIELD_NUMBER):
        if external := streamed.get(index):
            head = data[record.value : record.end]
            head += wire.sized_head(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, external.length)
            pieces += [data[done : record.start], wire.sized_head(record.number, len(head) + external.length)]
            pieces += [head, external]
            done = record.end
    pieces.append(data[done : graph.end])
    size = sum(len(piece) if isinstance(piece, bytes) else piece.length for piece in pieces)
    for piece in (data[: graph.start], wire.sized_head(graph.number, size), *pieces, data[graph.end :]):
        if isinstance(piece, bytes):
            file.write(piece)
        else:
            mover.copy(piece, file)
