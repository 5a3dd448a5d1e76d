"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Iterable

import click


def sizes_in(given: Iterable[str]) -> dict[str, int]:
    dims = {}
    for binding in given:
        name, _, size = binding.rpartition("=")
        if not name.strip() or not (size.strip().isascii() and size.strip().isdigit() and len(size) < 19):
            raise click.BadParameter(f"{binding!r} is not NAME=SIZE, such as batch=2")
        dims[name.strip()] = int(size)
    return dims


dim_option = click.option(
    "--dim",
    "dims",
    multiple=True,
    metavar="NAME=SIZE",
    callback=lambda _, __, given: sizes_in(given),
    help="Give a dimension a size. Repeatable.",
)
force_option = click.option(
    "--force", is_flag=True, help="Go on although the model has errors, or its data file does not match its SHA-1."
)
