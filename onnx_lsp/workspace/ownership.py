"""Which models on disk use a data file."""

from __future__ import annotations

import json
from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.spec.tensor_data import tensors_in
from onnx_lsp.syntax.tokens import quote
from onnx_lsp.workspace.documents import read_binary_file, read_document
from onnx_lsp.workspace.formats.kinds import SUFFIXES


def refers_to(model: Path, data: Path) -> bool:
    """By content, so that a backup such as `model.onnx.bak`, or a text with a syntax error, counts too."""
    try:
        with model.open("rb") as file:
            is_binary = file.read(1) == b"\x08"
        if is_binary:
            entries = (entry for tensor in tensors_in(read_binary_file(model)[0]) for entry in tensor.external_data)
            return any(entry.key == "location" and Path(entry.value).name == data.name for entry in entries)
        text = read_document(model).text
    except (OSError, OnnxLspError):
        return False
    return any(spelt in text or f"/{spelt[1:]}" in text for spelt in (quote(data.name), json.dumps(data.name)))


def is_shared(data: Path, owner: Path) -> bool:
    """Whether any other model in its folder uses it."""
    return any(
        refers_to(path, data)
        for path in data.parent.iterdir()
        if not SUFFIXES.keys().isdisjoint(suffix.lower().rstrip("~") for suffix in path.suffixes)
        and path.suffix != ".data"
        and path.is_file()
        and path.resolve() != owner
    )
