"""`onnx-lsp compare`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_lsp.cli.options import force_option, html_option

if TYPE_CHECKING:
    from onnx_lsp.api.comparing import Comparison

_SHOWN = 100
_MODEL = click.Path(path_type=Path, allow_dash=True)


@click.command("compare")
@click.argument("model", type=_MODEL)
@click.argument("reference", type=_MODEL)
@click.option("--strict-names/--no-strict-names", default=None, help="Names must be equal too.")
@click.option("--ignore-weights/--no-ignore-weights", default=None, help="Compare only the types of weights.")
@click.option("--inline-functions/--no-inline-functions", default=None, help="A call stands for its function's nodes.")
@click.option("--rtol", type=float, help="The relative tolerance for numbers.")
@click.option("--atol", type=float, help="The absolute tolerance for numbers.")
@click.option("--format", "format_", type=click.Choice(["full", "concise", "json"]), default="full", show_default=True)
@html_option("Write both models as one picture too, on a web page.")
@force_option
def command(
    model: Path,
    reference: Path,
    strict_names: bool | None,
    ignore_weights: bool | None,
    inline_functions: bool | None,
    rtol: float | None,
    atol: float | None,
    format_: str,
    html: Path | None,
    force: bool,
) -> None:
    """Tell whether two models are equal up to names and node order, and where not.

    Exits with 1 if they differ, and with 2 if weights that would decide it cannot be read.
    """
    from onnx_lsp.api.comparing import Aligned
    from onnx_lsp.cli import files
    from onnx_lsp.cli.output_files import progress_bar
    from onnx_lsp.errors import OnnxLspError
    from onnx_lsp.lint.project.run_results import is_module
    from onnx_lsp.passes.comparison.wording import UNDECIDED

    document, file = files.read(model, force=force), reference
    if is_module(reference):
        from onnx_lsp.api.run_preparation import exported_for
        from onnx_lsp.cli.run import monitored

        with monitored() as monitor:
            file = exported_for(document, reference, monitor)
    settings = {"strict-names": strict_names, "ignore-weights": ignore_weights, "rtol": rtol, "atol": atol}
    settings["inline-functions"] = inline_functions
    with progress_bar("Comparing"):
        aligned = Aligned(document, files.read(file, force=force), settings, "the command line")
        comparison = aligned.comparison()
        if html:
            from onnx_lsp.files.workspace.safe_writes import write_text
            from onnx_lsp.ide.graph_view.changes import page_of_changes

            write_text(html, page_of_changes(aligned.outcome, model.name, reference.name))
    if format_ == "json":
        click.echo(json.dumps(comparison.to_json()))
    elif comparison.isomorphic is not None:
        _write(comparison, reference, format_)
    if comparison.isomorphic is None:
        if not comparison.not_compared:
            raise OnnxLspError(UNDECIDED)
        cause = "; ".join(comparison.not_compared)
        raise OnnxLspError(f"no verdict: the structure is equal, but {cause}. --ignore-weights compares the rest")
    raise SystemExit(int(not comparison))


def _write(comparison: Comparison, reference: Path, format_: str) -> None:
    from onnx_lsp.api.checking import Diagnostic
    from onnx_lsp.cli.excerpts import render
    from onnx_lsp.cli.reports import echo
    from onnx_lsp.passes.comparison.wording import verdict
    from onnx_lsp.text.syntax.spelling import printable

    differences = comparison.differences
    if format_ == "concise":
        for difference in differences:
            echo(printable(str(difference)))
    else:
        for d in differences[:_SHOWN]:
            echo(render(Diagnostic("reference-mismatch", "error", d.message, d.location, (d.reference,), d.kind)))
        if len(differences) > _SHOWN:
            echo(f"The first {_SHOWN} are shown; `--format concise` lists them all.")
    for note in comparison.notes:
        echo(printable(f"note: {note}"), err=True)
    echo(
        printable(
            verdict(
                comparison.isomorphic, len(differences), str(reference), comparison.not_compared, comparison.interface
            )
        )
    )
