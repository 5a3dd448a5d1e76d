"""`*`, `~` and variables in paths, which Windows' shells leave to the program.

click would expand every word, and so also the patterns of `--exclude` and the names of nodes.
"""

from __future__ import annotations

import os
from glob import glob
from pathlib import Path

import click

SHELL_EXPANDS = os.name != "nt"


def with_expanded_paths(command: click.Command) -> click.Command:
    for parameter in command.params:
        if isinstance(parameter.type, click.Path):
            parameter.callback = parameter.callback or _expanded
    return command


def _expanded(_: click.Context, __: click.Parameter, given: Path | tuple[Path, ...] | None) -> object:
    if SHELL_EXPANDS or given is None:
        return given
    if isinstance(given, tuple):
        return tuple(match for path in given for match in _matches(path, "*?["))
    first, *more = _matches(given, "*?")  # it may be a new file, and its name may have brackets
    if more:
        raise click.BadParameter(f"{given} matches {1 + len(more)} files")
    return first


def _matches(path: Path, wildcards: str) -> list[Path]:
    if os.path.lexists(path):
        return [path]
    word = os.path.expandvars(os.path.expanduser(path))  # noqa: PTH111
    found = sorted(glob(word, recursive=True)) if any(mark in word for mark in wildcards) else []  # noqa: PTH207
    return list(map(Path, found or [word]))
