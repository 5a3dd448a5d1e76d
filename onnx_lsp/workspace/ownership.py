"""Which models on disk use a data file."""

from __future__ import annotations

import os
from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.proto.externals import externals_in
from onnx_lsp.spec.tensor_data import tensors_in
from onnx_lsp.spec.tensors import entries_in
from onnx_lsp.syntax.literal_sites import literals_in
from onnx_lsp.syntax.parser import parse
from onnx_lsp.workspace.documents import read_binary_file, read_document
from onnx_lsp.workspace.formats.kinds import SUFFIXES


def refers_to(model: Path, data: Path) -> bool:
    """Through any link, and whatever the model's file is called."""
    try:
        return any(
            os.path.realpath(model.parent / location) == os.path.realpath(data) for location in _locations(model)
        )
    except (OSError, ValueError, OnnxLspError):
        return False


def _locations(model: Path) -> set[str]:
    with model.open("rb") as file:
        is_binary = file.read(1) == b"\x08"
    if is_binary:
        entries = (entry for tensor in tensors_in(read_binary_file(model)[0]) for entry in tensor.external_data)
        return {entry.value for entry in entries if entry.key == "location" and isinstance(entry.value, str)}
    if '"location"' not in (text := read_document(model).text):
        return set()
    tree = parse(text)
    named = {entries_in(tensor).get("location", "") for _, tensor in literals_in(tree)}
    return named | {external.location for external, _ in externals_in(tree)}


def is_shared(data: Path, owner: Path) -> bool:
    """Whether any other model in its folder uses it, or a backup such as `model.onnx.bak`."""
    return any(
        refers_to(path, data)
        for path in data.parent.iterdir()
        if any(suffix in path.name.lower() for suffix in SUFFIXES) and not path.name.endswith("data")
        if path.is_file() and path.resolve() != owner
    )
