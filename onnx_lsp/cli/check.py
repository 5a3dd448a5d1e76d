"""`onnx-lsp check`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_lsp.cli.options import dim_option

if TYPE_CHECKING:
    from onnx_lsp.rules.settings import Layer
    from onnx_lsp.workspace.diagnostics import Diagnostic


@click.command("check")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True), metavar="PATH...")
@click.option("--reference", type=click.Path(path_type=Path), help="Also report differences from this model.")
@dim_option
@click.option("--format", "format_", type=click.Choice(["full", "concise", "json"]), default="full", show_default=True)
def command(paths: tuple[Path, ...], reference: Path | None, dims: dict[str, int], format_: str) -> None:
    """Report the faults in files, folders, or standard input (-).

    Exits with 1 if there is an error.
    """
    from onnx_lsp.cli import files, reports
    from onnx_lsp.workspace.host import overrides

    layers = overrides({"reference": reference, "dims": dims}, "the command line")
    found = files.expand(paths)
    diagnostics = [d for batch in files.for_each(found, partial(_check, layers=layers), "Checking") for d in batch]
    reports.write(diagnostics, format_, len(found))
    raise SystemExit(int(any(diagnostic.severity == "error" for diagnostic in diagnostics)))


def _check(path: Path, layers: tuple[Layer, ...]) -> list[Diagnostic]:
    from onnx_lsp.cli import files
    from onnx_lsp.errors import OnnxLspError
    from onnx_lsp.workspace.diagnostics import check_document, unreadable

    try:
        document = files.read(path)
    except OnnxLspError as error:
        return [unreadable(str(error).removeprefix(f"{path}: "), path)]
    return check_document(document, layers)
