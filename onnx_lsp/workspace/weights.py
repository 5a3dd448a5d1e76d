"""External data in a model's folder."""

from __future__ import annotations

import stat
from pathlib import Path, PurePosixPath, PureWindowsPath

from onnx_lsp.graph.tensors import WeightsError
from onnx_lsp.workspace.stamps import Stamps


class FolderWeights:
    """Never opens a file outside the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stamps = Stamps()
        self._sizes: dict[str, int | str] = {}

    def path(self, location: str) -> Path:
        if PurePosixPath(location).is_absolute() or PureWindowsPath(location).anchor:
            raise WeightsError(f"`{location}` is an absolute path; external data must lie in the model's folder")
        try:
            path = (self.folder / location).resolve()
            inside = path.is_relative_to(self.folder.resolve())
        except (OSError, ValueError, RuntimeError):
            raise WeightsError(f"`{location}` is not a usable path") from None
        if not inside:
            raise WeightsError(f"`{location}` leads out of the model's folder, so it is not read")
        return path

    def size(self, location: str) -> int:
        if location not in self._sizes:
            self._sizes[location] = self._measure(location)
        size = self._sizes[location]
        if isinstance(size, str):
            raise WeightsError(size)
        return size

    def _measure(self, location: str) -> int | str:
        try:
            path = self.path(location)
            self.stamps.note(path)
            status = path.stat()
        except WeightsError as error:
            return str(error)
        except FileNotFoundError:
            return f"the weights file `{location}` is not in the model's folder"
        except OSError as error:
            return f"`{location}` cannot be read: {error.strerror}"
        return status.st_size if stat.S_ISREG(status.st_mode) else f"`{location}` is not a regular file"

    def read(self, location: str, offset: int, length: int) -> bytes:
        if offset + length > self.size(location):
            raise WeightsError(f"`{location}` is too short")
        try:
            with self.path(location).open("rb") as file:
                file.seek(offset)
                data = file.read(length)
        except OSError as error:
            raise WeightsError(f"`{location}` cannot be read: {error.strerror}") from None
        if len(data) < length:
            raise WeightsError(f"`{location}` is too short")
        return data
