"""The large tensors that a model holds inside itself, served as if they were external data."""

from __future__ import annotations

import copy
import sys
from bisect import bisect_right
from pathlib import Path

from onnx_lsp.graph.tensors import External, WeightsError
from onnx_lsp.workspace.stamps import stamp_of
from onnx_lsp.workspace.weights import FolderWeights

LOCATION = "(inline)"


class InlineWeights:
    """Any other location is a file beside the model."""

    def __init__(self, path: Path | None) -> None:
        self._path = path and path.absolute()
        self._stamp = path and stamp_of(path)
        self.beside = FolderWeights(self._path.parent) if self._path else None
        self._starts = [0]
        self._pieces: list[bytes | int] = []  # the bytes, or where they start in the model's file

    @property
    def is_used(self) -> bool:
        return bool(self._pieces)

    def with_beside(self, beside: FolderWeights) -> InlineWeights:
        renewed = copy.copy(self)
        renewed.beside = beside
        return renewed

    def keep(self, data: bytes) -> External:
        return self._add(data, len(data))

    def keep_in_file(self, start: int, length: int) -> External:
        return self._add(start, length)

    def _add(self, piece: bytes | int, length: int) -> External:
        self._pieces.append(piece)
        self._starts.append(self._starts[-1] + length)
        return External(LOCATION, self._starts[-2], length)

    def size(self, location: str) -> int:
        if location == LOCATION:
            return self._starts[-1]
        # A model in memory has no folder, so nothing speaks against its external data.
        return self.beside.size(location) if self.beside else sys.maxsize

    def read(self, location: str, offset: int, length: int) -> bytes:
        if location != LOCATION:
            if self.beside is None:
                raise WeightsError("there is no folder to read external data from")
            return self.beside.read(location, offset, length)
        if not length:
            return b""
        index = bisect_right(self._starts, offset) - 1
        if index == len(self._pieces) or offset + length > self._starts[index + 1]:
            raise WeightsError("the model holds fewer bytes for this tensor than its type needs")
        piece, offset = self._pieces[index], offset - self._starts[index]
        return piece[offset : offset + length] if isinstance(piece, bytes) else self._read_file(piece + offset, length)

    def _read_file(self, start: int, length: int) -> bytes:
        assert self._path
        try:
            with self._path.open("rb") as file:
                file.seek(start)
                data = file.read(length)
        except OSError as error:
            raise WeightsError(f"{self._path.name} cannot be read: {error.strerror}") from None
        if stamp_of(self._path) != self._stamp:
            raise WeightsError(f"{self._path.name} has changed since it was read")
        return data
