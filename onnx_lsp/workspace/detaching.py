"""External data for a text that we hand out, and that someone else puts in a file."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.proto.externals import externals_in, readdressed
from onnx_lsp.spec.weights import FILE_CHECKSUM, External, Weights, WeightsError
from onnx_lsp.syntax.parser import parse
from onnx_lsp.workspace.copying import WeightsCopy, offsets_in_data_file
from onnx_lsp.workspace.weights import INLINE_LOCATION, FolderWeights
from onnx_lsp.workspace.writing import data_files_for, write_file


class Detached(NamedTuple):
    text: str
    moved: list[External]  # the tensors that `write_weights` must copy before the text is whole


def detached(text: str, weights: Weights | None, path: Path | None = None, *, thorough: bool = False) -> Detached:
    """The text with a checksum for each tensor, so that it never reads other weights.

    At `path` it shares the files that it can reach from there, and the other tensors go to a data file of its own.
    Unless `thorough`, the checksums of very large weights cover samples only.
    """
    if weights is None or '"location"' not in text:
        return Detached(text, [])
    tree = parse(text)
    copy = WeightsCopy(weights, [external for external, _ in externals_in(tree)])
    is_whole = thorough or copy.total <= limits.VERIFIED_BYTES
    shared = {at for at in copy.locations - {INLINE_LOCATION} if not path or _reaches(path, at)}
    moved = [external for external in copy.present if path and external.location not in shared]
    offsets, name = offsets_in_data_file(moved), next(data_files_for(path)).name if path else ""

    def address(external: External) -> External | None:
        if external in offsets:
            return External(name, offsets[external], external.length, weights.checksum(external, whole=is_whole))
        with suppress(WeightsError):  # the text then has the same finding as its origin
            if external.location in shared and not FILE_CHECKSUM.fullmatch(external.checksum):
                return external._replace(checksum=weights.checksum(external, whole=is_whole))
        return None

    return Detached(readdressed(tree, address), moved)


def write_weights(moved: list[External], weights: Weights | None, path: Path) -> None:
    copy = WeightsCopy(weights, moved)
    write_file(
        next(data_files_for(path)), lambda file: copy.write_data_file(file, moved, with_checksums=False), replace=False
    )


def _reaches(model: Path, location: str) -> bool:
    return FolderWeights(model).location_of(model.parent / location) is not None
