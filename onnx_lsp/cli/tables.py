"""Rows of text in columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import click

from onnx_lsp.text.syntax.spelling import printable

_WIDEST = 64  # a longer cell pushes only its own row


def table(rows: Sequence[Sequence[str]], header: Sequence[str] = (), right: Collection[int] = ()) -> str:
    """`right` has the columns that hold numbers."""
    cells = [list(map(printable, row)) for row in (*([header] if header else ()), *rows)]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]
    return "\n".join([click.style(lines[0], dim=True), *lines[1:]] if header else lines)
