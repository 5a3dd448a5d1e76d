"""`onnx-lsp run`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnx_lsp.cli.options import (
    dim_option,
    force_option,
    operator_library_option,
    pairs,
    runtime_option,
    threshold_options,
    trust_option,
)
from onnx_lsp.errors import OnnxLspError

if TYPE_CHECKING:
    from onnx_lsp.processes import Monitor

_FILE = click.Path(path_type=Path)


@click.command("run")
@click.argument("model", type=click.Path(path_type=Path, allow_dash=True))
@click.option(
    "--sample",
    type=_FILE,
    multiple=True,
    help="The inputs: .json, .npz or .npy, or a folder of them. Repeatable. By default they are seeded.",
)
@dim_option
@click.option("--reference", type=_FILE, help="A model file, or FILE.py:FUNCTION, to compare the numbers with.")
@click.option("--rtol", type=float, help="The relative tolerance. By default it suits the element type.")
@click.option("--atol", type=float, help="The absolute tolerance.")
@threshold_options
@click.option("--ignore-interface", is_flag=True, help="Accept inputs and outputs that are missing or of another type.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of made-up samples.")
@runtime_option
@click.option("--provider", metavar="NAME", help="onnxruntime's provider for the model, such as cuda.  [default: cpu]")
@click.option(
    "--provider-option",
    "provider_options",
    multiple=True,
    metavar="KEY=VALUE",
    callback=pairs,
    help="An option of that provider. Repeatable.",
)
@click.option("--provider-library", type=_FILE, help="The library of that provider, if it is a plugin.")
@operator_library_option
@click.option("--timeout", type=float, metavar="SECONDS", help="The time limit; 0 for none.  [default: 300]")
@click.option("--values", "all_values", is_flag=True, help="List every value, not only the outputs.")
@click.option("--save-sample", type=_FILE, help="Write the sample that is reported on, as .json or .npz.")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@force_option
@trust_option
def command(
    model: Path,
    sample: tuple[Path, ...],
    all_values: bool,
    save_sample: Path | None,
    format_: str,
    **given: Any,
) -> None:
    """Run a model as it ships. With a reference, say how far its numbers are off, and which nodes are to blame.

    Exits with 1 if they differ, and with 2 if the model fails.
    """
    from onnx_lsp.running.runtimes.worker_client import WorkerClient

    options = {key: given.pop(key) for key in ("seed", "runtime", "ignore_interface", "force")}
    settings = {key.replace("_", "-"): value for key, value in given.items()}
    if save_sample and save_sample.exists():
        raise OnnxLspError(f"cannot write {save_sample}: it exists")
    with (
        monitored() as monitor,
        WorkerClient(monitor) as worker,
    ):  # the worker and this process import onnx side by side
        from onnx_lsp.api import running
        from onnx_lsp.api.run_preparation import with_folders_opened
        from onnx_lsp.cli import files, run_output

        settings["sample"] = list(map(str, with_folders_opened(sample))) or None
        document = files.read(model, force=options["force"])
        run, snapshot, diagnostics = running.run_document(document, settings, "the command line", worker, **options)
    if save_sample:
        running.save_sample(run.feeds.values, save_sample)
    if format_ == "json":
        run_output.write_json(run, snapshot, diagnostics, has_lines=document.format != "binary", all_values=all_values)
    else:
        run_output.write_text(run, snapshot, diagnostics, has_lines=document.format != "binary", all_values=all_values)
    if run.failure and all(diagnostic.code != "run-failure" for diagnostic in diagnostics):
        raise running.failure_of(run, diagnostics)
    raise SystemExit(2 if run.failure else int(run.difference is not None))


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
