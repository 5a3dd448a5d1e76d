"""Copies a model's weights in pieces, so that memory stays small."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

from onnx_lsp.files.workspace.weights import INLINE_LOCATION
from onnx_lsp.text.spec.weights import External, Weights, WeightsError, available

Progress = Callable[[int, int], None]  # bytes of weights written, and their total; it may raise to cancel
Places = dict[External, External]  # for each tensor, where the saved model has it
_PAGE = 4096
_LEAST_USED = 0.9  # of a data file that is kept; with less, a smaller file is worth a copy


def offsets_in_data_file(externals: Iterable[External]) -> dict[External, int]:
    """Large tensors start at a page, so that runtimes can map them."""
    offsets, end = {}, 0
    for external in dict.fromkeys(externals):
        offsets[external] = end + -end % (_PAGE if external.length >= 16 * _PAGE else 16)
        end = offsets[external] + external.length
    return offsets


def write_ahead(file: BinaryIO, pieces: Iterable[bytes]) -> None:
    """Linux starts each on its way to the disk, so that the sync at the end has little to wait for."""
    for piece in pieces:
        file.write(piece)
        if sys.platform == "linux" and len(piece) >= 16 * _PAGE:
            os.posix_fadvise(file.fileno(), file.tell() - len(piece), len(piece), os.POSIX_FADV_DONTNEED)


class WeightsCopy:
    def __init__(self, weights: Weights | None, externals: Sequence[External], progress: Progress | None = None):
        self._weights, self._progress = weights, progress
        self.locations: set[str] = set()
        self.missing: dict[str, str] = {}  # the files that cannot be read, each with the reason
        for location in dict.fromkeys(external.location for external in externals):
            try:
                available(weights).read_unchecked(location, 0, 0)
                self.locations.add(location)
            except WeightsError as error:
                self.missing[location] = str(error)
        self.present = [external for external in externals if external.location in self.locations]
        self.total = sum(external.length for external in self.present)
        self._done = 0

    def pieces(self, external: External) -> Iterator[bytes]:
        return self._counted(available(self._weights).pieces(external))

    def fills(self, externals: Iterable[External]) -> bool:
        """Tells whether the tensors all lie in data files, and are nearly all that those hold."""
        distinct = set(externals)
        locations = {external.location for external in distinct}
        size = sum(map(available(self._weights).size, locations))
        return INLINE_LOCATION not in locations and sum(each.length for each in distinct) >= _LEAST_USED * size

    def verified_in_place(self, externals: Iterable[External], *, with_checksums: bool) -> Places:
        """Checks tensors that stay where they are as thoroughly as a copy would."""
        places = {}
        for external in dict.fromkeys(externals):
            weights = available(self._weights)
            weights.require(external)
            if with_checksums or external.checksum:
                for _ in self._counted(weights.summed_pieces(external)):
                    pass
            places[external] = external._replace(checksum=weights.checksum(external)) if with_checksums else external
        return places

    def write_data_file(self, file: BinaryIO, externals: Iterable[External], *, with_checksums: bool) -> Places:
        """Returns where each tensor now is, still without the file's name."""
        weights, places = available(self._weights), {}
        for external, offset in offsets_in_data_file(externals).items():
            file.write(bytes(offset - file.tell()))
            write_ahead(file, self._counted((weights.summed_pieces if with_checksums else weights.pieces)(external)))
            places[external] = External(
                "", offset, external.length, weights.checksum(external) if with_checksums else ""
            )
        return places

    def _counted(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            yield piece
            self._done += len(piece)
            if self._progress:
                self._progress(min(self._done, self.total), self.total)
