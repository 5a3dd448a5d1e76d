"""The large tensors that a model holds inside itself, served as if they were external data."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnx_lsp.files.workspace.formats.kinds import format_of_name
from onnx_lsp.files.workspace.formats.stored_values import offsets_of
from onnx_lsp.files.workspace.stamps import stamp_of
from onnx_lsp.files.workspace.weights import INLINE_LOCATION, FolderWeights, read_range
from onnx_lsp.text.spec.halves import Halved, halved
from onnx_lsp.text.spec.weights import External, Weights, WeightsError, available


class _Borrowed(NamedTuple):
    """A tensor of another model, which is read from that model's files."""

    weights: Weights
    external: External


_Piece = bytes | Halved | _Borrowed | int  # the last is where the bytes start in the model's file


class InlineWeights(Weights):
    """Any other location is a file beside the model."""

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._path = path and path.absolute()
        self._stamp = stamp_of(path) if path else None
        self.beside = FolderWeights(path) if path else None
        self._starts = [0]
        self._kept: list[_Piece] = []

    @property
    def is_used(self) -> bool:
        return bool(self._kept)

    def keep(self, data: bytes | Halved) -> External:
        return self._add(data, data.floats.length // 2 if isinstance(data, Halved) else len(data))

    def keep_in_file(self, start: int, length: int) -> External:
        return self._add(start, length)

    def borrow(self, weights: Weights, external: External) -> External:
        """Checks another model's tensor against its checksum, and then serves it too."""
        weights.require(external)
        for _ in weights.pieces(external) if external.checksum else ():
            pass
        return self._add(_Borrowed(weights, external), external.length)

    def _add(self, piece: _Piece, length: int) -> External:
        self._kept.append(piece)
        self._starts.append(self._starts[-1] + length)
        return External(INLINE_LOCATION, self._starts[-2], length)

    def require(self, external: External) -> None:
        # A model in memory has no folder, so nothing speaks against its external data.
        if external.location == INLINE_LOCATION or self.beside:
            super().require(external)

    def size(self, location: str) -> int:
        return self._starts[-1] if location == INLINE_LOCATION else available(self.beside).size(location)

    def read_unchecked(self, location: str, offset: int, length: int) -> bytes:
        if location != INLINE_LOCATION:
            return available(self.beside).read_unchecked(location, offset, length)
        if not length:
            return b""
        piece, offset = self._piece_at(offset, length)
        if isinstance(piece, bytes):
            return piece[offset : offset + length]
        if isinstance(piece, Halved):
            return self._read_halved(piece, offset, length)
        if isinstance(piece, _Borrowed):
            return piece.weights.read_unchecked(piece.external.location, piece.external.offset + offset, length)
        assert self._path
        return read_range(self._path, piece + offset, length, self._stamp, self._path.name)

    def _read_halved(self, piece: Halved, offset: int, length: int) -> bytes:
        floats, skipped = piece.floats, offset % 2
        first, count = offset // 2, (skipped + length + 1) // 2
        raw = self.read_unchecked(floats.location, floats.offset + 4 * first, 4 * count)
        return halved(np.frombuffer(raw, "<f4"), piece.fill).tobytes()[skipped : skipped + length]

    def file_of(self, external: External) -> tuple[Path, int] | None:
        if external.location != INLINE_LOCATION:
            return self.beside.file_of(external) if self.beside else None
        piece, offset = self._piece_at(external.offset, external.length)
        if isinstance(piece, _Borrowed):
            place = piece.weights.file_of(piece.external)
            return place and (place[0], place[1] + offset)
        return (self._path, piece + offset) if self._path and isinstance(piece, int) else None

    def in_own_file(self, externals: Iterable[External]) -> dict[External, External]:
        """Tells, for those of the inline tensors whose bytes the model's file has, how a text beside it names them."""
        if not self._path or format_of_name(self._path) != "binary" or not (name := self.location_of(self._path)):
            return {}
        pieces = {external: self._piece_at(external.offset, external.length) for external in externals}
        found = offsets_of({piece for piece, _ in pieces.values() if isinstance(piece, bytes)}, self._path)
        places = {}
        for external, (piece, offset) in pieces.items():
            if isinstance(start := found.get(piece) if isinstance(piece, bytes) else piece, int):
                places[external] = External(name, start + offset, external.length, self.checksum(external))
        return places

    def location_of(self, file: Path) -> str | None:
        return self.beside.location_of(file) if self.beside else None

    @property
    def is_outdated(self) -> bool:
        return self.beside is not None and self.beside.is_outdated

    def _piece_at(self, offset: int, length: int) -> tuple[_Piece, int]:
        index = bisect_right(self._starts, offset) - 1
        if index == len(self._kept) or offset + length > self._starts[index + 1]:
            raise WeightsError("the model holds fewer bytes for this tensor than its type needs")
        return self._kept[index], offset - self._starts[index]
