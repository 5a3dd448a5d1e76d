"""The model files in a folder, without those that .gitignore or the `exclude` setting leave out."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from onnx_lsp.files.workspace.config import file_layers
from onnx_lsp.files.workspace.formats.kinds import TEXT_SUFFIXES, format_of_name
from onnx_lsp.files.workspace.stamps import Stamps
from onnx_lsp.lint.project.settings import Configuration, Layer

_SURE_SUFFIXES = (*TEXT_SUFFIXES, ".onnx", ".onnxjson")
_NEVER_ENTERED = frozenset((".git", ".hg", ".svn", "node_modules", "__pycache__"))
_MARKS_OF_AN_ENVIRONMENT = frozenset(("pyvenv.cfg", "conda-meta"))
_SETTINGS_FILES = frozenset(("onnx-lsp.toml", "pyproject.toml"))
_MODEL_FIELDS = (re.compile(rb'\bir_?[vV]ersion"?\s*:'), re.compile(rb'\bgraph"?\s*:?\s*[{<]'))
_SAMPLE = 1 << 16


class _Rules(NamedTuple):
    folder: Path
    spec: GitIgnoreSpec

    def verdict(self, path: Path, is_folder: bool) -> bool | None:
        """Whether the path is left out; None if no pattern speaks of it."""
        if path == self.folder or not path.is_relative_to(self.folder):
            return None
        return self.spec.check_file(path.relative_to(self.folder).as_posix() + ("/" if is_folder else "")).include


def is_model_file(path: Path) -> bool:
    """Other programs use `.json` and `.pbtxt` too, so such a file must show a model's fields near one of its ends."""
    if path.suffix.lower() in _SURE_SUFFIXES:
        return True
    if format_of_name(path) not in ("json", "textproto") or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            sample = file.read(_SAMPLE)
            file.seek(max(len(sample), file.seek(0, os.SEEK_END) - _SAMPLE))
            sample += file.read()
    except OSError:
        return False
    return all(field.search(sample) for field in _MODEL_FIELDS)


def walk(root: Path, layers: tuple[Layer, ...] = (), wanted: Callable[[Path], bool] = is_model_file) -> Iterator[Path]:
    """In a stable order. Links to folders are not followed. A folder that cannot be listed is given as a file is."""
    top = _absolute(root)
    # A folder that is asked for by name is walked, even if it is itself left out.
    ignores = [rules for rules in _ignores_above(top) if not rules.verdict(top, True)]
    pending = [(root, top, ignores, _excludes(top, layers, beneath=top))]
    while pending:
        shown, folder, ignores, excludes = pending.pop()
        try:
            with os.scandir(shown) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield shown
            continue
        names = {entry.name for entry in entries}
        if folder != top and names & _MARKS_OF_AN_ENVIRONMENT:
            continue
        ignores = _ignores_in(folder) if ".git" in names else [*ignores, *_read(folder, ".gitignore")]
        excludes = _excludes(folder, layers, beneath=top) if names & _SETTINGS_FILES else excludes
        inner = []
        for entry in entries:
            path, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
            if is_folder:
                if entry.name not in _NEVER_ENTERED and not _is_left_out(path, True, ignores, excludes):
                    inner.append((shown / entry.name, path, ignores, excludes))
            elif wanted(path) and not _is_left_out(path, False, ignores, excludes) and _is_file_or_broken(path):
                yield shown / entry.name
        pending += reversed(inner)


def is_excluded(path: Path, layers: tuple[Layer, ...] = ()) -> bool:
    """Whether the `exclude` setting covers a file or folder."""
    path = _absolute(path)
    return _is_left_out(path, os.path.isdir(path), _excludes(path.parent, layers))  # noqa: PTH112


def _absolute(path: Path) -> Path:
    """Without `..`, and with links as they are, since patterns speak of names."""
    return Path(os.path.normpath(path.absolute()))


def _is_file_or_broken(path: Path) -> bool:
    """A pipe would block the reader. A broken link is reported."""
    return os.path.isfile(path) or not os.path.exists(path)  # noqa: PTH110, PTH113


def _is_left_out(path: Path, is_folder: bool, *kinds: list[_Rules]) -> bool:
    """Says whether the path is left out. For each kind of rules, the last that speak of it decide."""
    return any(next((v for r in reversed(k) if (v := r.verdict(path, is_folder)) is not None), False) for k in kinds)


def _excludes(folder: Path, layers: tuple[Layer, ...], beneath: Path | None = None) -> list[_Rules]:
    """Patterns from the command line add to those of the settings file."""
    found = []
    for group in (file_layers(folder, Stamps()), layers):
        if patterns := Configuration.of(group).settings.exclude:
            found.append(_Rules(patterns[0].folder or folder, _spec(tuple(pattern.text for pattern in patterns))))
    return [rules for rules in found if not (beneath and rules.verdict(beneath, True))]


def _ignores_above(folder: Path) -> list[_Rules]:
    """Those of the enclosing folders, as far up as the root of the repository."""
    root = next((parent for parent in folder.parents if os.path.exists(parent / ".git")), None)  # noqa: PTH110
    between = [parent for parent in reversed(folder.parents) if root and root in parent.parents]
    return [*(_ignores_in(root) if root else ()), *(rules for each in between for rules in _read(each, ".gitignore"))]


def _ignores_in(repository: Path) -> list[_Rules]:
    return [*_read(repository, ".git/info/exclude"), *_read(repository, ".gitignore")]


def _read(folder: Path, name: str) -> Iterable[_Rules]:
    try:
        lines = (folder / name).read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
    except OSError:
        return ()
    return (_Rules(folder, _spec(tuple(lines))),)


@lru_cache(maxsize=256)
def _spec(lines: tuple[str, ...]) -> GitIgnoreSpec:
    spec = GitIgnoreSpec.from_lines(())
    for line in lines:
        with suppress(ValueError, re.error):  # git passes over a malformed pattern too
            spec += GitIgnoreSpec.from_lines((line,))
    return spec
