"""External data in a model's folder."""

from __future__ import annotations

import os
import stat
from pathlib import Path, PurePosixPath, PureWindowsPath

from onnx_lsp.files.workspace.projects import followed
from onnx_lsp.files.workspace.stamps import Stamp, stamp_of, stamp_of_status
from onnx_lsp.text.spec.weights import External, Weights, WeightsError

INLINE_LOCATION = "(inline)"  # what the view of a binary model calls the weights inside that file
COPIED_VIEW = "this text was copied from the view of a binary model, and lacks its weights; convert that file"


def blobs_of(path: Path) -> Path | None:
    """The `blobs` folder that a file is a link into, as every file of a model is in the Hugging Face cache."""
    folder = Path(os.path.realpath(path)).parent
    return folder if folder.name == "blobs" and folder != Path(os.path.realpath(path.parent)) else None


def read_range(path: Path, offset: int, length: int, stamp: Stamp, name: str) -> bytes:
    """Bytes of a file that is still as it was when `stamp` was taken."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            data, status = file.read(length), os.fstat(file.fileno())
    except OSError as error:
        raise WeightsError(f"`{name}` cannot be read: {error.strerror}") from None
    if stamp_of_status(status) != stamp:
        raise WeightsError(f"`{name}` has changed since the model was opened; open it again")
    if len(data) < length:
        raise WeightsError(f"`{name}` is too short")
    return data


def _is_absolute(location: str) -> bool:
    return PurePosixPath(location).is_absolute() or bool(PureWindowsPath(location).anchor)


class FolderWeights(Weights):
    """Opens no file outside the model's folder, except for links into the model's own `blobs`."""

    def __init__(self, model: Path) -> None:
        super().__init__()
        self.model = model.absolute()
        self._stamps: dict[str, Stamp] = {}
        self._files: dict[str, tuple[Path, int] | str] = {}  # with its size, or why it cannot be read

    def path(self, location: str) -> Path:
        """Returns the file that a location names, with all links followed."""
        if _is_absolute(location):
            raise WeightsError(f"`{location}` is an absolute path; external data must lie in the model's folder")
        try:
            folder, named = self.model.parent.resolve(), self.model.parent / location
            path = followed(named)
            is_blob = named.parent.resolve().is_relative_to(folder) and path.parent == blobs_of(self.model)
        except (OSError, ValueError, RuntimeError):
            raise WeightsError(f"`{location}` is not a usable path") from None
        if not (path.is_relative_to(folder) or is_blob):
            raise WeightsError(f"`{location}` leads out of the model's folder, so it is not read")
        return path

    def size(self, location: str) -> int:
        return self._file(location)[1]

    def read_unchecked(self, location: str, offset: int, length: int) -> bytes:
        return read_range(self._file(location)[0], offset, length, self._stamps[location], location)

    def file_of(self, external: External) -> tuple[Path, int] | None:
        if external.location == INLINE_LOCATION:  # it stands for another file in each text
            return None
        if not isinstance(self._files.get(external.location), tuple):
            self.path(external.location)
        return self.model.parent / external.location, external.offset

    def location_of(self, file: Path) -> str | None:
        try:
            location = (file.parent.resolve() / file.name).relative_to(self.model.parent.resolve()).as_posix()
            self.path(location)
        except (ValueError, WeightsError):
            return None
        return location

    @property
    def is_outdated(self) -> bool:
        return any(stamp_of(self.model.parent / at) != stamp for at, stamp in list(self._stamps.items()))

    def _file(self, location: str) -> tuple[Path, int]:
        if location not in self._files:
            self._files[location] = self._look_up(location)
        file = self._files[location]
        if isinstance(file, str):
            raise WeightsError(file)
        return file

    def _look_up(self, location: str) -> tuple[Path, int] | str:
        try:
            if not _is_absolute(location):  # a link out of the folder may yet give way to a file
                self._stamps[location] = stamp_of(self.model.parent / location)
            path = self.path(location)
            status = path.stat()
        except WeightsError as error:
            return str(error)
        except FileNotFoundError:
            if location == INLINE_LOCATION:
                return COPIED_VIEW
            return f"the weights file `{location}` is not in the model's folder"
        except OSError as error:
            return f"`{location}` cannot be read: {error.strerror}"
        return (path, status.st_size) if stat.S_ISREG(status.st_mode) else f"`{location}` is not a regular file"
