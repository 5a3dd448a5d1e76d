"""A weights file for a text that was cut from a binary model, whose weights have no file of their own."""

from __future__ import annotations

from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.externals import externals_in
from onnx_lsp.graph.tensors import External, Weights
from onnx_lsp.syntax.parser import parse
from onnx_lsp.syntax.text import apply_edits
from onnx_lsp.workspace.formats import inline_weights
from onnx_lsp.workspace.staging import staged

_CHUNK = 16 << 20
_ALIGNMENT = 64


def weights_file(model: Path) -> Path:
    return model.with_name(f"{model.name}.data")


def detached(text: str, model: Path) -> tuple[str, dict[External, External]]:
    """The text as it reads once `write_weights` has run, and where each tensor goes."""
    moves: dict[External, External] = {}
    edits, end = {}, 0
    for external, edit in externals_in(parse(text, kind="model")) if inline_weights.LOCATION in text else ():
        if external.location == inline_weights.LOCATION:
            if external not in moves:
                moves[external] = External(weights_file(model).name, end, external.length)
                end += external.length + -external.length % _ALIGNMENT
            span, _ = change = edit(moves[external])
            edits[span] = change
    return apply_edits(text, edits.values()), moves


def write_weights(moves: dict[External, External], weights: Weights, model: Path) -> None:
    path = weights_file(model)
    if path.exists():
        raise OnnxLspError(f"the weights of {model.name} were not written, since {path.name} is already there")
    with staged(path, ()) as staging:
        file = staging.open(path)
        for old, new in moves.items():
            file.write(bytes(new.offset - file.tell()))
            for start in range(0, old.length, _CHUNK):
                file.write(weights.read(old.location, old.offset + start, min(_CHUNK, old.length - start)))
