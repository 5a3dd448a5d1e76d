"""The way to a model's external data, and the checks that it still holds the bytes that the model means.

A `checksum` entry says which bytes those are. docs/weights.md describes its two forms.
"""

from __future__ import annotations

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError

# Texts from earlier releases may lack the second part.
TENSOR_CHECKSUM = re.compile(r"t1-(?P<samples>[0-9a-f]{8})(?:-(?P<whole>[0-9a-f]{16}))?")
FILE_CHECKSUM = re.compile(r"[0-9a-fA-F]{40}")  # onnx's own form: the SHA-1 of the whole file
PIECE_BYTES = 1 << 20  # it stays in the processor's cache between reading and writing
_SAMPLE_BYTES = 1024


class WeightsError(OnnxLspError):
    """External data cannot be read. The message says why."""


class External(NamedTuple):
    location: str
    offset: int
    length: int
    checksum: str = ""


class Weights(ABC):
    """The external data of one model, as it was when first looked at. Methods raise WeightsError."""

    def __init__(self) -> None:
        self._verified: dict[External, bool] = {}  # true if all of its bytes were checked, and not only samples
        self._small: dict[str, int] = {}
        self._checksums: dict[External, str] = {}
        self._file_digests: dict[str, str] = {}

    @abstractmethod
    def size(self, location: str) -> int: ...

    @abstractmethod
    def read_unchecked(self, location: str, offset: int, length: int) -> bytes: ...

    @abstractmethod
    def file_of(self, external: External) -> tuple[Path, int] | None:
        """The file that the bytes are in, or would be, and their offset there. None if they are only in memory."""

    @abstractmethod
    def location_of(self, file: Path) -> str | None:
        """What this model would call a file. None if that is out of its reach."""

    @property
    @abstractmethod
    def is_outdated(self) -> bool:
        """Whether a file has changed since it was looked at."""

    def require(self, external: External) -> None:
        """Cheap: the bytes are there, and match their checksum. Of a large file only samples are read."""
        size, end = self.size(external.location), external.offset + external.length
        if external in self._verified:
            return
        ours = TENSOR_CHECKSUM.fullmatch(external.checksum)
        if end > size:
            cause = f"it has {size:,} bytes, and this tensor ends at byte {end:,}"
            raise WeightsError(f"`{external.location}` is too short: {cause}")
        if ours and ours["samples"] != self._samples_digest(external):
            raise _changed(external)
        if (ours["whole"] if ours else FILE_CHECKSUM.fullmatch(external.checksum)) and self._is_small(
            external.location
        ):
            for _ in self._verified_pieces(external, PIECE_BYTES):
                pass
        self._verified.setdefault(external, not external.checksum)

    def pieces(self, external: External, size: int = PIECE_BYTES) -> Iterator[bytes]:
        """The bytes in order. Whoever takes them all learns after the last piece if any has changed."""
        self.require(external)
        return self._pieces(external, size) if self._verified.get(external) else self._verified_pieces(external, size)

    def read(self, external: External) -> bytes:
        return b"".join(self.pieces(external, max(external.length, 1)))

    def checksum(self, external: External) -> str:
        """Gives the entry for a text that is to name these bytes. It covers every one of them."""
        self.require(external)
        if (ours := TENSOR_CHECKSUM.fullmatch(external.checksum)) and ours["whole"]:
            return external.checksum
        if external not in self._checksums:
            for _ in self.summed_pieces(external):
                pass
        return self._checksums[external]

    def summed_pieces(self, external: External) -> Iterator[bytes]:
        """Yields what `pieces` does, after which `checksum` need not read them again."""
        if (ours := TENSOR_CHECKSUM.fullmatch(external.checksum)) and ours["whole"]:
            yield from self.pieces(external)
            return
        digest = hashlib.sha256()
        for piece in self.pieces(external):
            digest.update(piece)
            yield piece
        self._checksums[external] = f"t1-{self._samples_digest(external)}-{digest.hexdigest()[:16]}"

    def _is_small(self, location: str) -> bool:
        """Whether a file fits in what may be read on opening, beside those before it."""
        if location not in self._small and sum(self._small.values()) + self.size(location) <= limits.VERIFIED_BYTES:
            self._small[location] = self.size(location)
        return location in self._small

    def _pieces(self, external: External, size: int) -> Iterator[bytes]:
        for start in range(0, external.length, size):
            yield self.read_unchecked(external.location, external.offset + start, min(size, external.length - start))

    def _verified_pieces(self, external: External, size: int) -> Iterator[bytes]:
        ours, is_sha1 = TENSOR_CHECKSUM.fullmatch(external.checksum), FILE_CHECKSUM.fullmatch(external.checksum)
        digest = hashlib.sha1() if is_sha1 else hashlib.sha256()
        for piece in self._pieces(external, size):
            digest.update(piece)
            yield piece
        if ours and not digest.hexdigest().startswith(ours["whole"] or ""):
            raise _changed(external)
        # Some tools write the SHA-1 of the tensor, where onnx asks for that of the file.
        given = external.checksum.lower()
        if is_sha1 and given != digest.hexdigest() and given != self._file_digest(external.location):
            raise WeightsError(
                f"`{external.location}` does not match the model's `checksum`, so it may hold other weights; "
                "fetch the two files again, or use --force to take it as it is"
            )
        self._verified[external] = True

    def _samples_digest(self, external: External) -> str:
        length = min(_SAMPLE_BYTES, external.length)
        starts = (external.offset + (external.length - length) * half // 2 for half in range(3))
        samples = (self.read_unchecked(external.location, start, length) for start in starts)
        return hashlib.sha256(b"".join(samples)).hexdigest()[:8]

    def _file_digest(self, location: str) -> str:
        if location not in self._file_digests:
            digest = hashlib.sha1()
            for piece in self._pieces(External(location, 0, self.size(location)), PIECE_BYTES):
                digest.update(piece)
            self._file_digests[location] = digest.hexdigest()
        return self._file_digests[location]


def available(weights: Weights | None) -> Weights:
    if weights is None:
        raise WeightsError("there is no folder to read external data from")
    return weights


def _changed(external: External) -> WeightsError:
    return WeightsError(
        f"`{external.location}` no longer holds the weights that this text was written for; restore that file, convert "
        "the model to text again, or delete the `checksum` entry to take the bytes that are there now"
    )
