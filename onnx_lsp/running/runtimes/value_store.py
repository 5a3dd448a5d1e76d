"""Values that wait for later: in memory while they are few, and then on disk."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Hashable
from typing import IO, Any

from onnx_lsp.running.runtimes.tasks import STAGE_BYTES
from onnx_lsp.running.samples.arrays import bytes_of

_MEMORY_BYTES = 4 * STAGE_BYTES


class ValueStore:
    def __init__(self) -> None:
        self._held: dict[Hashable, Any] = {}
        self._held_bytes = 0
        self._offsets: dict[Hashable, int] = {}
        self._file: IO[bytes] | None = None

    def __contains__(self, key: Hashable) -> bool:
        return key in self._held or key in self._offsets

    def __setitem__(self, key: Hashable, value: Any) -> None:
        if self._held_bytes <= _MEMORY_BYTES:
            self._held[key] = value
            self._held_bytes += bytes_of(value)
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets[key] = self._file.seek(0, 2)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, key: Hashable) -> Any:
        if self._file is None or key in self._held:
            return self._held[key]
        self._file.seek(self._offsets[key])
        return pickle.load(self._file)

    def discard(self, key: Hashable) -> None:
        self._held_bytes -= bytes_of(self._held.pop(key, None))
        self._offsets.pop(key, None)

    def __del__(self) -> None:
        if self._file:
            self._file.close()
