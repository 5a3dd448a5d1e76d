"""A model in any format, as ONNX text and the weights that go with it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.tensors import Weights
from onnx_lsp.syntax.tree import TreeKind

if TYPE_CHECKING:
    import onnx

ModelLike: TypeAlias = "str | os.PathLike[str] | onnx.ModelProto | onnx.GraphProto | onnx.FunctionProto"
TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")


class UnreadableError(OnnxLspError):
    """The file is there, but holds no model that can be read. `check` reports this as a finding."""

    def __init__(self, path: Path | None, cause: str) -> None:
        super().__init__(f"{path}: {cause}" if path else cause)
        self.cause = cause


@dataclass(frozen=True)
class Document:
    text: str
    path: Path | None = None
    weights: Weights | None = None  # None: the files in the folder of `path`
    kind: TreeKind | None = None  # if the origin tells a graph from a function


def read_document(path: Path) -> Document:
    try:
        if path.stat().st_size > limits.TEXT_BYTES:
            raise UnreadableError(path, f"it is larger than the limit of {limits.TEXT_BYTES >> 20:,} MB for text")
        return decode_document(path.read_bytes(), path)
    except OSError as error:
        raise OnnxLspError(f"{path}: {error.strerror}") from None


def decode_document(data: bytes, path: Path | None) -> Document:
    try:
        return Document(data.decode("utf-8"), path)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"this is not UTF-8 text (byte 0x{data[error.start]:02X} on line {line}); save it as UTF-8"
        raise UnreadableError(path, f"{cause}, or name it `.onnx` if it is a binary model") from None


def as_document(model: ModelLike) -> Document:
    """What the Python API takes. A str is a path if it is one line with no `=` in it, or names a file."""
    if isinstance(model, str) and (not model.strip() or "\n" in model or "=" in model) and not os.path.isfile(model):  # noqa: PTH113
        return Document(model)
    if isinstance(model, str | os.PathLike):
        return read_document(Path(model))
    raise TypeError(f"expected ONNX text, a path or a proto, not {type(model).__name__}")
