"""Tells whether files changed since they were read."""

from __future__ import annotations

import os
from pathlib import Path

Stamp = tuple[int, int, int, int] | None  # None for a file that is not there


def stamp_of(path: Path) -> Stamp:
    try:
        return stamp_of_status(path.stat())
    except (OSError, ValueError):
        return None


def stamp_of_status(status: os.stat_result) -> Stamp:
    """`cp -p` keeps the time of modification, so the time of change counts too. Windows has none."""
    return status.st_mtime_ns, status.st_size, status.st_ino, status.st_ctime_ns if os.name == "posix" else 0


class Stamps:
    def __init__(self) -> None:
        self._seen: dict[Path, Stamp] = {}

    def note(self, path: Path) -> Stamp:
        """Call this before reading the file."""
        self._seen[path] = stamp_of(path)
        return self._seen[path]

    def copy(self) -> Stamps:
        """The same record, to go on from separately."""
        other = Stamps()
        other._seen = dict(self._seen)
        return other

    def renew(self) -> None:
        """Take every file as it is now."""
        for path in list(self._seen):
            self.note(path)

    def __contains__(self, path: Path) -> bool:
        return path in self._seen

    @property
    def changed(self) -> bool:
        return any(stamp_of(path) != stamp for path, stamp in list(self._seen.items()))
