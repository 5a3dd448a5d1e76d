"""A model in any format, as ONNX text and the weights that go with it."""

from __future__ import annotations

import mmap
import os
import stat
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import onnx

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.formats.binary import read_binary
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.files.workspace.formats.kinds import TEXT_SUFFIXES as TEXT_SUFFIXES
from onnx_lsp.files.workspace.formats.kinds import Format, format_of_name, format_of_text, host_language
from onnx_lsp.files.workspace.weights import FolderWeights
from onnx_lsp.text.proto.printer import Printable, print_proto
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.directives import directives_in
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.tree import Tree, TreeKind

ModelLike: TypeAlias = "str | os.PathLike[str] | onnx.ModelProto | onnx.GraphProto | onnx.FunctionProto"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class UnreadableError(OnnxLspError):
    """The file is there, but holds no model that can be read. `check` reports this as a finding."""

    def __init__(self, path: Path | None, cause: str, line: int = 1, column: int = 1) -> None:
        place = f"{path}:{line}:{column}" if path and (line, column) != (1, 1) else path
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause, self.line, self.column = cause, line, column


class InaccessibleError(OnnxLspError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


@dataclass(frozen=True)
class Document:
    text: str
    path: Path | None = None
    weights: Weights | None = None  # None: the files in the folder of `path`
    kind: TreeKind | None = None  # if the origin tells a graph from a function
    format: Format = "text"  # of the origin. With any other, and a proto counts as binary, `text` is our printing
    original: str | None = None  # the JSON or protobuf text
    caveats: tuple[str, ...] = ()  # parts of the computation that only the text's `carry` comments hold
    parsed: Tree | None = field(default=None, compare=False, repr=False)  # of this text, or of an earlier one

    def tree(self) -> Tree:
        return self.parsed if self.parsed and self.parsed.text is self.text else parse(self.text, kind=self.kind)

    def weights_or_folder(self) -> Weights | None:
        return self.weights or (FolderWeights(self.path) if self.path else None)


def read_document(path: Path) -> Document:
    try:
        status = path.stat()
        if format_of_name(path) == "binary" and status.st_size and stat.S_ISREG(status.st_mode):
            model, weights = read_binary_file(path)
            return _printed(model, path, weights, "binary")
        if status.st_size > limits.TEXT_BYTES:
            raise UnreadableError(path, f"it is larger than the limit of {limits.TEXT_BYTES >> 20:,} MB for text")
        return decode_document(path.read_bytes(), path)
    except OSError as error:
        raise InaccessibleError(path, str(error.strerror)) from None


def read_binary_file(path: Path) -> tuple[onnx.ModelProto, InlineWeights]:
    """Its large tensors stay in the file."""
    weights = InlineWeights(path)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _binary_model(data, path, weights), weights


def decode_document(data: bytes, path: Path | None) -> Document:
    """The document that a file of that name and content holds."""
    if format_of_name(path) == "binary" or (path is None and data.startswith(b"\x08")):
        weights = InlineWeights(path)
        return _printed(_binary_model(data, path, weights), path, weights, "binary")
    if host_language(path):  # its encoding is its own language's business
        return Document(data.decode("utf-8", "replace"), path)
    _refuse_pointer(data[:200], path)
    try:
        return text_document(data.decode("utf-8"), path)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"this is not UTF-8 text (byte 0x{data[error.start]:02X} on line {line}); save it as UTF-8"
        raise UnreadableError(path, f"{cause}, or name it `.onnx` if it is a binary model") from None


def text_document(text: str, path: Path | None = None) -> Document:
    """ONNX text as it is; JSON and protobuf text as their printing."""
    format_ = format_of_text(text, path)
    if format_ == "text":
        return Document(text, path)
    from onnx_lsp.files.workspace.formats.textual import TextualError, read_textual

    try:
        model = read_textual(text, format_)
    except TextualError as error:
        raise UnreadableError(path, str(error), error.line, error.column) from None
    document = _printed(model, path, InlineWeights(path), format_, text)
    settings = (
        [d.text for d in directives_in(text) if not d.text.startswith("ignore[")] if format_ == "textproto" else []
    )
    return replace(document, text=document.text + "".join(f"# onnx-lsp: {setting}\n" for setting in settings))


def is_text(given: str) -> bool:
    """A str is a path if it is one line with no `=` or `{` in it, or names a file."""
    return (not given.strip() or any(mark in given for mark in "\n={")) and not os.path.isfile(given)  # noqa: PTH113


def as_document(model: ModelLike) -> Document:
    """Reads what the Python API takes."""
    if isinstance(model, str) and is_text(model):
        return text_document(model)
    if isinstance(model, str | os.PathLike):
        return read_document(Path(model))
    if isinstance(model, Printable):
        return _printed(model, None, InlineWeights(None), "binary")
    raise TypeError(f"expected ONNX text, a path or a proto, not {type(model).__name__}")


def _refuse_pointer(head: bytes, path: Path | None) -> None:
    if head.startswith(_LFS_POINTER):
        raise UnreadableError(path, "this is a Git LFS pointer, not the model itself; fetch it with `git lfs pull`")


def _binary_model(data: bytes | mmap.mmap, path: Path | None, weights: InlineWeights) -> onnx.ModelProto:
    if not len(data):
        raise UnreadableError(path, "the file is empty")
    _refuse_pointer(data[:200], path)
    try:
        return read_binary(data, weights)
    except ValueError as error:
        raise UnreadableError(path, str(error)) from None


def _printed(
    proto: Printable, path: Path | None, weights: InlineWeights, format_: Format, original: str | None = None
) -> Document:
    if isinstance(proto, onnx.ModelProto) and not proto.HasField("graph"):
        raise UnreadableError(path, "this holds no graph: it is not an ONNX model, or it is truncated")
    text, caveats = print_proto(proto, weights.keep)
    kind: TreeKind = "function" if isinstance(proto, onnx.FunctionProto) else "model"
    return Document(text, path, weights if weights.is_used else None, kind, format_, original, tuple(caveats))
