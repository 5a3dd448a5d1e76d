"""Progress while a command writes a model, and the account of it afterwards."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from onnx_lsp.files.workspace.copying import Progress
from onnx_lsp.files.workspace.saving import Saved, warnings_of
from onnx_lsp.text.proto.externals import externals_in
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.spelling import first_few, printable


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


def print_model(text: str) -> None:
    """Prints a model's text, and says which files must lie beside it."""
    click.echo(text.encode(errors="replace"), nl=False)
    if '"location"' in text and (files := sorted({external.location for external, _ in externals_in(parse(text))})):
        report(None, [f"this text reads its large weights from {first_few(files)}, in the folder where it is kept"])


def report(saved: Saved | None, notes: Sequence[str] = (), warnings: Sequence[str] = ()) -> None:
    """What there is to say of a model that was written, on standard error."""
    notes = [*notes, *(f"the large weights are in {path}" for path in (saved.files[1:] if saved else ()))]
    notes += [f"the values of its inputs are in {saved.sample}"] if saved and saved.sample else []
    for kind, messages in (("note", notes), ("warning", [*warnings, *(warnings_of(saved, warnings) if saved else ())])):
        for message in messages:
            click.echo(printable(f"{kind}: {message}"), err=True)
