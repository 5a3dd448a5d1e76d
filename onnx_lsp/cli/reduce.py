"""`onnx-lsp reduce`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from onnx_lsp.cli.options import dim_option, operator_library_option, runtime_option, threshold_options, trust_option

_FILE = click.Path(path_type=Path)


@click.command("reduce")
@click.argument("model", type=click.Path(path_type=Path, allow_dash=True))
@click.option(
    "--sample", "samples", type=_FILE, multiple=True, help="The inputs that it fails on. By default they are seeded."
)
@dim_option
@click.option("--reference", type=_FILE, help="Keep a difference from this model.")
@threshold_options
@runtime_option
@click.option("--provider", metavar="NAME", help="onnxruntime's provider for the model, such as cuda.")
@operator_library_option
@click.option(
    "--fails", metavar="COMMAND", help="Keep the failure of this command. {} is the model, {sample} its sample."
)
@click.option(
    "--timeout", type=float, metavar="SECONDS", help="The time limit of each test; 0 for none.  [default: 300]"
)
@click.option(
    "-o",
    "--output-file",
    "target",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="The file to write; its suffix picks the format.",
)
@trust_option
def command(
    model: Path, samples: tuple[Path, ...], runtime: str | None, fails: str | None, target: Path, **given: Any
) -> None:
    """Cut a failing model down to one that fits in a bug report.

    It writes the smallest model that fails in the same way, and its sample. Ctrl-C writes the smallest so far. Exits
    with 2 if the model does not fail.
    """
    from onnx_lsp.api.reducing import reduce_document, require_other_file
    from onnx_lsp.cli import files
    from onnx_lsp.cli.output_files import report
    from onnx_lsp.cli.run import monitored

    require_other_file(target, model, given["reference"])
    settings = {key.replace("_", "-"): value for key, value in given.items()}
    with monitored() as monitor:
        paths = [each.absolute() for each in samples]
        reduced = reduce_document(
            files.read(model), settings, "the command line", monitor, paths, runtime=runtime, fails=fails
        )
    saved, notes = reduced.saved_as(target)
    report(saved, [*reduced.notes, *notes])
