"""Progress while a command writes a model."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from onnx_lsp.workspace.copying import Progress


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
