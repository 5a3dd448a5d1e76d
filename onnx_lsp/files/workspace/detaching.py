"""External data for a text that we hand out, and that someone else puts in a file."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.copying import WeightsCopy, offsets_in_data_file
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.files.workspace.safe_writes import data_files_for, write_file
from onnx_lsp.files.workspace.weights import INLINE_LOCATION, FolderWeights
from onnx_lsp.text.proto.externals import Address, externals_in, readdressed
from onnx_lsp.text.spec.weights import FILE_CHECKSUM, External, Weights, WeightsError
from onnx_lsp.text.syntax.parser import parse


class Detached(NamedTuple):
    text: str
    moved: list[External]  # the tensors that `write_weights` must copy before the text is whole


def detached(text: str, weights: Weights | None, path: Path | None = None) -> Detached:
    """Makes a text independent of this process, with a checksum for each tensor so that it never reads other weights.

    At `path` it shares the files that it can reach from there, and the other tensors go to a data file of its own.
    With no path, it is a text for the model's folder that needs no new file.
    """
    if weights is None or '"location"' not in text:
        return Detached(text, [])
    tree = parse(text)
    copy = WeightsCopy(weights, [external for external, _ in externals_in(tree)])
    shared = {at for at in copy.locations - {INLINE_LOCATION} if not path or _reaches(path, at)}
    others = [external for external in copy.present if external.location not in shared]
    places = _in_a_data_file(others, weights, path) if path else _without_a_new_file(others, weights)

    def address(external: External) -> Address | None:
        with suppress(WeightsError):  # the text then has the same finding as its origin
            if external.location in shared and not FILE_CHECKSUM.fullmatch(external.checksum):
                return external._replace(checksum=weights.checksum(external))
        return places.get(external)

    return Detached(readdressed(tree, address), others if path else [])


def _in_a_data_file(externals: list[External], weights: Weights, path: Path) -> Mapping[External, Address]:
    name, offsets = next(data_files_for(path)).name, offsets_in_data_file(externals)
    return {each: External(name, offset, each.length, weights.checksum(each)) for each, offset in offsets.items()}


def _without_a_new_file(externals: list[External], weights: Weights) -> Mapping[External, Address]:
    """Points into the binary model for the tensors that lie there, and writes out the rest."""
    in_file = weights.in_own_file(externals) if externals and isinstance(weights, InlineWeights) else {}
    in_memory = [external for external in externals if external not in in_file]
    if (size := sum(external.length for external in in_memory)) > limits.SPELLED_BYTES:
        raise OnnxLspError(
            f"{size / (1 << 20):,.0f} MB of the weights are in no file that a text could name, and are too many to "
            "write out; save the model to a file, such as model.onnxtxt, which gets a data file"
        )
    return {**in_file, **{external: weights.read(external) for external in in_memory}}


def write_weights(moved: list[External], weights: Weights | None, path: Path) -> None:
    copy = WeightsCopy(weights, moved)
    write_file(
        next(data_files_for(path)), lambda file: copy.write_data_file(file, moved, with_checksums=False), replace=False
    )


def _reaches(model: Path, location: str) -> bool:
    return FolderWeights(model).location_of(model.parent / location) is not None
