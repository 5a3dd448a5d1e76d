"""The folder within which a settings file or a directive may name files."""

from __future__ import annotations

import errno
import os
from pathlib import Path

_REPOSITORIES = (".git", ".hg", ".jj", ".svn")
_SETTINGS_FILES = ("onnx-lsp.toml", "pyproject.toml")


def project_of(folder: Path, opened: Path | None) -> Path:
    """Finds the nearest repository around a folder, or else the nearest folder with a settings file, or else itself.

    What lies in the folder can only make its project smaller. The search never reaches the home folder, which may be a
    repository too. A settings file does not count above `opened`, where the user works.
    """
    home = real_path(os.path.expanduser("~"))  # noqa: PTH111
    places, top = [folder := real_path(folder)], opened and real_path(opened)
    while not home.is_relative_to(outer := places[-1].parent) and outer != outer.parent:
        places.append(outer)
    in_reach = places[: places.index(top) + 1] if top and top in places else places
    marked = (
        place
        for marks, searched in ((_REPOSITORIES, places), (_SETTINGS_FILES, in_reach))
        for place in searched
        if any(os.path.lexists(place / mark) for mark in marks)
    )
    return next(marked, folder)


def is_inside(path: Path, project: Path) -> bool:
    """Follows all links. The file's folder must be inside too, since a model's weights are read from there."""
    if path.drive.startswith("\\\\") and path.drive != project.drive:
        return False  # Windows would send the user's credentials to that host just to look at the path
    try:
        return all(followed(each).is_relative_to(project) for each in (path.parent, path))
    except (OSError, ValueError):
        return False


def followed(path: Path) -> Path:
    """Gives a path with no link in it. Raises OSError if that cannot be had."""
    real = real_path(path)
    if real_path(real) != real:  # `realpath` gives up at a loop, so `loop/../link` comes back as `link`
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    return real


def real_path(path: Path | str) -> Path:
    """Follows links as far as they lead. `Path.resolve` would raise RuntimeError at a loop."""
    return Path(os.path.realpath(path))
