"""Writes a document, with its weights, in the format that a file's suffix picks."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.copying import Places, Progress, WeightsCopy, write_ahead
from onnx_lsp.files.workspace.documents import Document, read_document
from onnx_lsp.files.workspace.formats.kinds import Format, format_of_name
from onnx_lsp.files.workspace.models import tree_of
from onnx_lsp.files.workspace.ownership import data_files_of, texts_that_read
from onnx_lsp.files.workspace.safe_writes import data_files_for, require_possible_name, write_file, write_with_data
from onnx_lsp.files.workspace.weights import INLINE_LOCATION, FolderWeights
from onnx_lsp.text.proto.externals import externals_in, has_faulty_entries, readdressed, readdressing
from onnx_lsp.text.proto.restoring import restored
from onnx_lsp.text.spec import tensor_data, wire
from onnx_lsp.text.spec.weights import FILE_CHECKSUM, External, WeightsError
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.spelling import first_few
from onnx_lsp.text.syntax.text import Edit
from onnx_lsp.text.syntax.tree import Tree

_PROTOBUF_BYTES = (2 << 30) - 1
_TEXTUAL_WEIGHTS = 16 << 20  # JSON and protobuf text with more than this inline are too slow to read
_FAULTY = "the external data of a tensor has faulty entries, so its weights may be lost; `check` shows where"


class Saved(NamedTuple):
    files: list[Path]  # the target, then the files with its weights
    warnings: list[str]
    missing: list[str]  # why it lacks some of its weights
    sample: Path | None = None  # that was written beside it


def format_of_target(target: Path) -> Format:
    """Raises OnnxLspError if no model can have that name."""
    require_possible_name(target)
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
    A model that is saved in place keeps its data files as long as they hold its weights and little else.
    Entries that name a missing file stay as they are, and such a model replaces none that has its weights.
    """
    format_ = format_of_target(target)
    tree = document.tree() if format_ == "text" else _model_tree(document, target)
    copy = WeightsCopy(document.weights_or_folder(), [external for external, _ in externals_in(tree)], progress)
    missing, faults = list(copy.missing.values()), [_FAULTY] if has_faulty_entries(tree) else []
    if missing or faults:
        _require_no_loss(copy, [*missing, *faults][0], target)
    if text := next(texts_that_read(target), None):
        raise OnnxLspError(
            f"cannot replace {target}: {text.name} reads its weights from it; choose another name, or give that text "
            "a data file with `onnx-lsp convert`"
        )
    own = document.path
    is_in_place = bool(in_place and own and target.exists() and target.samefile(own))
    if own and not is_in_place:
        inputs = [*inputs, own, *(own.parent / location for location in copy.locations)]
    writer = _TextWriter(tree, copy) if format_ == "text" else _ProtoWriter(tree, copy, format_, external_data)
    old = data_files_of(target)
    if not writer.moved or (is_in_place and own and own.parent.samefile(target.parent) and copy.fills(writer.moved)):
        places = copy.verified_in_place(writer.moved, with_checksums=format_ == "text")
        write_file(target, lambda file: writer.write(file, places), inputs=inputs)
        data = list(dict.fromkeys(target.parent / external.location for external in writer.moved))
    else:
        data = [_write_both(writer, target, inputs, copy.missing, next(iter(old), None))]
    warnings = [*faults, *(_caveats(document) if format_ == "text" else writer.warnings)]
    return Saved([target, *data], [*warnings, *_left_behind(target, old, data)], missing)


def store_new_weights(document: Document, progress: Progress | None) -> tuple[list[Edit], Path | None]:
    """Writes the weights that a text has only in memory to a new data file, and returns the edits that name it.

    The old file stays as it is, so the text is whole before these edits, after them, and after Undo.
    """
    assert document.path
    tree, places = document.tree(), Places()
    copy = WeightsCopy(document.weights_or_folder(), [external for external, _ in externals_in(tree)], progress)
    new = [external for external in copy.present if external.location == INLINE_LOCATION]
    old = [external for external in copy.present if external.location != INLINE_LOCATION]
    if not new:
        return [], None
    moved = new if copy.fills(old) else copy.present  # or the text would need a file that is mostly dead

    def fill(file: BinaryIO) -> None:
        places.update(copy.write_data_file(file, moved, with_checksums=True))

    data = write_with_data(document.path, fill, None, taken=copy.missing)
    return readdressing(tree, {was: now._replace(location=data.name) for was, now in places.items()}.get), data


def _write_both(
    writer: _TextWriter | _ProtoWriter, target: Path, inputs: Collection[Path], taken: Collection[str], old: Path | None
) -> Path:
    """Writes the model and a data file for it, and returns the latter."""
    places: Places = {}

    def write_model(file: BinaryIO, location: str) -> None:
        writer.write(file, {before: now._replace(location=location) for before, now in places.items()})

    return write_with_data(
        target,
        lambda file: places.update(writer.write_data(file)),
        write_model,
        inputs=inputs,
        taken=taken,
        old_data=old,
    )


def _left_behind(target: Path, old: list[Path], data: list[Path]) -> list[str]:
    """Warns of files that look like the target's data and are not, so that nobody ships them in its place."""
    usual = next(data_files_for(target))
    # A text may have read its weights from inside a binary model, which nobody should be told to delete.
    stale = [*(path for path in old if not format_of_name(path)), *([usual] if data and usual.is_file() else [])]
    if not (names := list(dict.fromkeys(path.name for path in stale if path not in data))):
        return []
    now = f"has its weights in {first_few([path.name for path in data])}" if data else "holds its weights itself"
    return [f"{target.name} {now}; delete {first_few(names)} if no other model uses {'them' if names[1:] else 'it'}"]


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
    for location, reason in copy.missing.items():
        if location == INLINE_LOCATION or format_of_name(Path(location)) == "binary":  # it is no file to ship beside
            raise OnnxLspError(f"cannot write {target}: its weights lie in a binary model, and {reason}")
        with suppress(WeightsError):
            FolderWeights(target).size(location)
            raise OnnxLspError(f"cannot write {target}, where it would read another file as its weights: {reason}")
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

    def write_data(self, file: BinaryIO) -> Places:
        return self._copy.write_data_file(file, self.moved, with_checksums=True)

    def write(self, file: BinaryIO, places: Places) -> None:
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

    def write_data(self, file: BinaryIO) -> Places:
        """Other tools read these formats, so a checksum is of onnx's own form. A binary has one only if it had one."""
        places = self._copy.write_data_file(file, self.moved, with_checksums=False)
        if self._format != "binary" or any(FILE_CHECKSUM.fullmatch(external.checksum) for external in self.moved):
            file.seek(0)
            checksum = hashlib.file_digest(file, "sha1").hexdigest()  # type: ignore[call-overload]
            places = {old: new._replace(checksum=checksum) for old, new in places.items()}
        return places

    def write(self, file: BinaryIO, places: Places) -> None:
        for tensor, external in self._outside:
            tensor_data.set_external(tensor, places[external])
        if self._format == "binary":
            self._write_binary(file)
            return
        from onnx_lsp.files.workspace.formats.textual import write_textual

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
