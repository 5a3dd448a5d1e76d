"""Writes a document, with its weights, in the format that a file's suffix picks."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.proto.externals import externals_in, has_faulty_entries, readdressed
from onnx_lsp.proto.restoring import restored
from onnx_lsp.spec import tensor_data, wire
from onnx_lsp.spec.weights import FILE_CHECKSUM, External, WeightsError
from onnx_lsp.syntax.parser import parse
from onnx_lsp.syntax.tree import Tree
from onnx_lsp.workspace.copying import Progress, WeightsCopy, write_ahead
from onnx_lsp.workspace.documents import Document, read_document
from onnx_lsp.workspace.formats.kinds import Format, format_of_name
from onnx_lsp.workspace.models import tree_of
from onnx_lsp.workspace.weights import INLINE_LOCATION, FolderWeights
from onnx_lsp.workspace.writing import write_file, write_with_data

_PROTOBUF_BYTES = (2 << 30) - 1
_TEXTUAL_WEIGHTS = 16 << 20  # JSON and protobuf text with more than this inline are too slow to read
_FAULTY = "the external data of a tensor has faulty entries, so its weights may be lost; `check` shows where"


class Saved(NamedTuple):
    files: list[Path]  # the target, then its weights file if it has one
    warnings: list[str]
    missing: list[str]  # why it lacks some of its weights
    sample: Path | None = None  # that was written beside it


def format_of_target(target: Path) -> Format:
    format_ = format_of_name(target)
    if format_ is None:
        raise OnnxLspError(f"{target}: the suffix picks the format; use .onnx, .onnxtxt, .textproto or .json")
    return format_


def save_document(
    document: Document,
    target: Path,
    *,
    inputs: Collection[Path] = (),
    progress: Progress | None = None,
    external_data: bool = False,
    in_place: bool = False,
) -> Saved:
    """Never over `inputs`, nor, unless `in_place`, over the document's own file or its weights.

    Weights go to a data file if the target is text, if they are too large for it, or if `external_data` says so.
    Entries that name a missing file stay as they are, and such a model replaces none that has its weights.
    """
    format_ = format_of_target(target)
    tree = parse(document.text, kind=document.kind) if format_ == "text" else _model_tree(document, target)
    copy = WeightsCopy(document.weights_or_folder(), [external for external, _ in externals_in(tree)], progress)
    missing, faults = list(copy.missing.values()), [_FAULTY] if has_faulty_entries(tree) else []
    if missing or faults:
        _require_no_loss(copy, [*missing, *faults][0], target)
    if document.path and not (in_place and target.exists() and target.samefile(document.path)):
        inputs = [*inputs, document.path, *(document.path.parent / location for location in copy.locations)]
    writer = _TextWriter(tree, copy) if format_ == "text" else _ProtoWriter(tree, copy, format_, external_data)
    files = [target]
    if writer.moved:
        files.append(write_with_data(target, writer.write_data, writer.write, inputs=inputs, taken=copy.missing))
    else:
        write_file(target, lambda file: writer.write(file, ""), inputs=inputs)
    return Saved(files, [*faults, *(_caveats(document) if format_ == "text" else writer.warnings)], missing)


def warnings_of(saved: Saved, known: Collection[str] = ()) -> list[str]:
    """Without the missing weights that one of the `known` messages is about."""
    news = (cause for cause in saved.missing if not any(cause in message for message in known))
    return [*(f"{cause}, so {saved.files[0].name} still refers to it" for cause in news), *saved.warnings]


def _model_tree(document: Document, target: Path) -> Tree:
    tree = tree_of(document)
    if tree.kind != "model" or not tree.graphs[0].header:
        what = {"function": "a function", "nodes": "a list of nodes"}.get(tree.kind, "a graph with no header")
        example = '<ir_version: 10, opset_import: ["" : 21]>'
        raise OnnxLspError(f"cannot write {target}: the text is {what}; a model is a graph after a header, `{example}`")
    return tree


def _require_no_loss(copy: WeightsCopy, cause: str, target: Path) -> None:
    """For a model that lacks some of its weights."""
    if INLINE_LOCATION in copy.missing:
        raise OnnxLspError(f"cannot write {target}: {copy.missing[INLINE_LOCATION]}")
    for location, reason in copy.missing.items():
        with suppress(WeightsError):
            FolderWeights(target).size(location)
            raise OnnxLspError(f"cannot write {target}: {reason}, and there it would read another file of that name")
    if not target.is_file() or not target.stat().st_size:
        return
    try:
        document = read_document(target)
        externals = [external for external, _ in externals_in(parse(document.text))]
        old = WeightsCopy(document.weights_or_folder(), externals)
        is_no_loss = bool(old.missing) and old.missing.keys() >= copy.missing.keys() and old.total <= copy.total
    except OnnxLspError:
        is_no_loss = False
    if not is_no_loss:
        raise OnnxLspError(f"cannot replace {target} by a model that lacks its weights: {cause}")


def _caveats(document: Document) -> list[str]:
    shown, more = document.caveats[:3], len(document.caveats) - 3
    listed = "; ".join(shown) + (f"; and {more:,} more" if more > 0 else "")
    return [f"onnx.parser alone reads another computation, since only comments hold {listed}"] if shown else []


class _TextWriter:
    def __init__(self, tree: Tree, copy: WeightsCopy) -> None:
        self._tree, self._copy = tree, copy
        self.moved = copy.present
        self.warnings: list[str] = []

    def write_data(self, file: BinaryIO) -> None:
        self._places = self._copy.write_data_file(file, self.moved, with_checksums=True)

    def write(self, file: BinaryIO, location: str) -> None:
        places = {old: new._replace(location=location) for old, new in self._places.items()} if self.moved else {}
        file.write(readdressed(self._tree, places.get).encode(errors="replace"))


class _ProtoWriter:
    def __init__(self, tree: Tree, copy: WeightsCopy, format_: Format, external_data: bool) -> None:
        self._model, self._copy, self._format = restored(tree), copy, format_
        self.warnings: list[str] = []
        room = _PROTOBUF_BYTES - self._model.ByteSize() if format_ == "binary" else _TEXTUAL_WEIGHTS
        initializers = list(self._model.graph.initializer) if format_ == "binary" else []
        positions = {id(tensor): index for index, tensor in enumerate(initializers)}
        self._outside: list[tuple[onnx.TensorProto, External]] = []
        self._streamed: dict[int, External] = {}
        for tensor in tensor_data.tensors_in(self._model):
            external = tensor_data.extent_of(tensor)
            if external is None or external.location not in copy.locations:
                continue
            # onnx's shape inference cannot read a small tensor, such as a shape, from a file.
            if (external_data or copy.total > room) and external.length > 8 * tensor_data.INLINE_ELEMENTS:
                self._outside.append((tensor, external))
            elif id(tensor) in positions:
                tensor_data.clear_external(tensor)
                self._streamed[positions[id(tensor)]] = external
            else:
                tensor.raw_data = b"".join(copy.pieces(external))
                tensor_data.clear_external(tensor)
        self.moved = [external for _, external in self._outside]

    def write_data(self, file: BinaryIO) -> None:
        """Other tools read these formats, so a checksum is of onnx's own form. A binary has one only if it had one."""
        self._places = self._copy.write_data_file(file, self.moved, with_checksums=False)
        if self._format != "binary" or any(FILE_CHECKSUM.fullmatch(external.checksum) for external in self.moved):
            file.seek(0)
            checksum = hashlib.file_digest(file, "sha1").hexdigest()  # type: ignore[call-overload]
            self._places = {old: new._replace(checksum=checksum) for old, new in self._places.items()}

    def write(self, file: BinaryIO, location: str) -> None:
        for tensor, external in self._outside:
            tensor_data.set_external(tensor, self._places[external]._replace(location=location))
        if self._format == "binary":
            self._write_binary(file)
            return
        from onnx_lsp.workspace.formats.textual import write_textual

        text, loss = write_textual(self._model, self._format)
        file.write(text.encode())
        self.warnings = [loss] if loss else []

    def _write_binary(self, file: BinaryIO) -> None:
        """The model's own bytes, with the raw data of the main graph's initializers put in on the way to the file."""
        data = self._model.SerializeToString()
        graph = next(r for r in wire.records(data, 0, len(data)) if r.number == onnx.ModelProto.GRAPH_FIELD_NUMBER)
        fields = wire.records(data, graph.value, graph.end)
        pieces: list[bytes | External] = []
        done = graph.value
        for index, record in enumerate(r for r in fields if r.number == onnx.GraphProto.INITIALIZER_FIELD_NUMBER):
            if external := self._streamed.get(index):
                head = data[record.value : record.end]
                head += wire.sized_head(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, external.length)
                pieces += [data[done : record.start], wire.sized_head(record.number, len(head) + external.length)]
                pieces += [head, external]
                done = record.end
        pieces.append(data[done : graph.end])
        size = sum(len(piece) if isinstance(piece, bytes) else piece.length for piece in pieces)
        for piece in (data[: graph.start], wire.sized_head(graph.number, size), *pieces, data[graph.end :]):
            write_ahead(file, [piece] if isinstance(piece, bytes) else self._copy.pieces(piece))
