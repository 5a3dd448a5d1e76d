"""Progress while a command writes a model, and the account of it afterwards."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from onnx_lsp.syntax.spelling import printable
from onnx_lsp.workspace.copying import Progress
from onnx_lsp.workspace.saving import Saved, warnings_of


@contextmanager
def progress_bar(description: str) -> Iterator[Progress | None]:
    """On a terminal, a bar that pulses until the first bytes of weights are reported."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def report(saved: Saved | None, notes: Sequence[str] = (), warnings: Sequence[str] = ()) -> None:
    """What there is to say of a model that was written, on standard error."""
    notes = [*notes, *(f"the large weights are in {path}" for path in (saved.files[1:] if saved else ()))]
    notes += [f"the values of its inputs are in {saved.sample}"] if saved and saved.sample else []
    for kind, messages in (("note", notes), ("warning", [*warnings, *(warnings_of(saved, warnings) if saved else ())])):
        for message in messages:
            click.echo(printable(f"{kind}: {message}"), err=True)
