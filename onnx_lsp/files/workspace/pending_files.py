"""A file that is written in full before it gets its name."""

from __future__ import annotations

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import BinaryIO

import psutil

_PREFIX = ".onnx-lsp-"
_PIECE_BYTES = 1 << 20


class PendingFile:
    """On Linux it has no name while it is written, so that not even a kill leaves it behind."""

    def __init__(self, folder: Path, *, private: bool) -> None:
        """A `private` one is for `take_access_of`; any other has the mode of a new file."""
        self._path = _temporary_name(folder)
        mode = 0o600 if private else 0o666
        unnamed = _open_unnamed(folder, mode)
        self._is_named = unnamed is None
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        self.file: BinaryIO = os.fdopen(os.open(self._path, flags, mode) if unnamed is None else unnamed, "w+b")

    def __enter__(self) -> PendingFile:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        with suppress(OSError):  # on a full disk it tries once more to write what it holds
            self.file.close()
        self._path.unlink(missing_ok=True)

    def sync(self) -> None:
        """A full disk shows here at the latest."""
        self.file.flush()
        os.fsync(self.file.fileno())

    def take_access_of(self, other: Path) -> bool:
        """Its mode, access list, owner and group. False if the owner or the group cannot be given."""
        path, wanted, is_owned = self._named(), other.stat(), True
        if (path.stat().st_uid, path.stat().st_gid) != (wanted.st_uid, wanted.st_gid):
            try:
                os.chown(path, wanted.st_uid, wanted.st_gid)
            except PermissionError:
                is_owned = False
        shutil.copystat(other, path)
        os.utime(path)
        return is_owned

    def replace(self, target: Path) -> None:
        self._named().replace(target)

    def create(self, target: Path) -> None:
        """Raises FileExistsError in place of replacing a file."""
        path = self._named()
        target.touch(0o600, exist_ok=False)
        try:
            path.replace(target)
        except OSError:
            target.unlink()
            raise

    def copy_into(self, target: Path) -> None:
        """For a target that a rename would part from its hard links or its owner."""
        with self._named().open("rb") as new, target.open("r+b", buffering=0) as old:
            size = old.seek(0, os.SEEK_END)
            try:  # the end comes first, so that a full disk fails before any of the old bytes are lost
                new.seek(size)
                while piece := new.read(_PIECE_BYTES):
                    _write_all(old, piece)
                os.fsync(old.fileno())
            except OSError:
                old.truncate(size)
                raise
            # Until the target is whole again this is the only whole copy, so it gets a name that nothing cleans up.
            new.close()
            rescue = self._path.replace(target.with_name(f"onnx-lsp-rescue-{secrets.token_hex(4)}{target.suffix}"))
            try:
                _overwrite(old, size, rescue)
            except OSError as error:
                raise OSError(error.errno, f"{error.strerror}; the finished file is {rescue}") from None
        rescue.unlink()

    def _named(self) -> Path:
        if not self._is_named:
            descriptor = self.file.fileno()
            os.link(f"/proc/self/fd/{descriptor}", self._path, src_dir_fd=descriptor)  # makes it follow the link
            self._is_named = True
        self.file.close()  # Windows renames no open file
        return self._path


def _overwrite(old: BinaryIO, size: int, source: Path) -> None:
    """Replaces the first `size` bytes of a file that already has the rest of the source."""
    with source.open("rb") as new:
        old.seek(0)
        while old.tell() < size and (piece := new.read(_PIECE_BYTES)):
            _write_all(old, piece)
        old.truncate(new.seek(0, os.SEEK_END))
        os.fsync(old.fileno())


def _write_all(file: BinaryIO, data: bytes) -> None:
    while data:
        data = data[file.write(data) :]


def _open_unnamed(folder: Path, mode: int) -> int | None:
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):  # not every file system has them
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None


def _temporary_name(folder: Path) -> Path:
    return folder / f"{_PREFIX}{os.getpid()}-{secrets.token_hex(6)}.tmp"


def remove_abandoned(folder: Path) -> None:
    """The temporary files of writers that were killed."""
    for path in folder.glob(f"{_PREFIX}*-*.tmp"):
        writer = path.name.removeprefix(_PREFIX).partition("-")[0]
        with suppress(OSError, ValueError, OverflowError):
            if not psutil.pid_exists(int(writer)):
                path.unlink()
