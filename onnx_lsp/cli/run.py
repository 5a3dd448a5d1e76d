"""`onnx-lsp run`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnx_lsp.cli.options import dim_option, force_option
from onnx_lsp.errors import OnnxLspError

if TYPE_CHECKING:
    from onnx_lsp.processes import Monitor
    from onnx_lsp.runtime.runs import Run

_FILE = click.Path(path_type=Path)


@click.command("run")
@click.argument("model", type=click.Path(path_type=Path, allow_dash=True))
@click.option("--sample", type=_FILE, help="The inputs: .json, .npz or .npy. Without it, seeded ones are made.")
@dim_option
@click.option("--reference", type=_FILE, help="A model file, or FILE.py:FUNCTION, to compare the numbers with.")
@click.option("--rtol", type=float, help="The relative tolerance. By default it suits the element type.")
@click.option("--atol", type=float, help="The absolute tolerance.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of a made-up sample.")
@click.option(
    "--runtime", type=click.Choice(["onnxruntime", "reference"]), help="By default onnxruntime, if installed."
)
@click.option("--timeout", type=float, metavar="SECONDS", help="The time limit; 0 for none.  [default: 300]")
@click.option("--values", "all_values", is_flag=True, help="List every value, not only the outputs.")
@click.option("--save-sample", type=_FILE, help="Write the sample that was used, as .json or .npz.")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@force_option
def command(
    model: Path,
    seed: int,
    runtime: str | None,
    all_values: bool,
    save_sample: Path | None,
    format_: str,
    force: bool,
    **settings: Any,
) -> None:
    """Run a model. With a reference, find where the numbers part.

    Exits with 1 if they differ, and with 2 if the model fails.
    """
    from dataclasses import asdict

    from onnx_lsp.api import running
    from onnx_lsp.cli import excerpts, files, reports

    document = files.read(model, force=force)
    if save_sample and save_sample.exists():
        raise OnnxLspError(f"cannot write {save_sample}: it exists")
    with monitored() as monitor:
        run, snapshot, diagnostics = running.run_document(
            document, settings, "the command line", monitor, force=force, seed=seed, runtime=runtime
        )
    if save_sample:
        running.save_sample(run.feeds.values, save_sample)
    for diagnostic in diagnostics:
        reports.echo(excerpts.render(diagnostic), err=bool(run.failure) or format_ == "json")
    if run.failure:
        if all(diagnostic.code != "run-failure" for diagnostic in diagnostics):
            raise running.failure_of(run, diagnostics)
        raise SystemExit(2)
    report = running.report_of(run, snapshot, document)
    if format_ == "json":
        values = {"values": {name: asdict(summary) for name, summary in run.values.items()}} if all_values else {}
        click.echo(json.dumps(report | values, indent=1))
    else:
        click.echo(_table(run, list(run.values if all_values else report["outputs"])))
        click.echo(excerpts.printable(running.verdict(run, snapshot)), err=True)
    raise SystemExit(int(run.difference is not None))


def _table(run: Run, names: list[str]) -> str:
    from onnx_lsp.cli.excerpts import printable

    rows = [(printable(name), run.values[name].type_text, run.values[name].numbers_text) for name in names]
    first, second = (min(max((len(row[column]) for row in rows), default=0), 64) for column in (0, 1))
    return "\n".join(f"{name:<{first}}  {type_:<{second}}  {numbers}".rstrip() for name, type_, numbers in rows)


@contextmanager
def monitored() -> Iterator[Monitor]:
    """On a terminal, a bar that says what is being done."""
    from onnx_lsp.processes import Monitor

    if not sys.stderr.isatty():
        yield Monitor()
        return
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Preparing", total=None)
        yield Monitor(lambda text, done: bar.update(task, description=text, completed=done, total=done and 100))
