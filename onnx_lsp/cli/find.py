"""`onnx-lsp find`."""

from __future__ import annotations

import json
from pathlib import Path

import click

_TOLERANCE = click.FloatRange(min=0)


@click.command("find")
@click.argument("pattern")
@click.argument("model", type=click.Path(path_type=Path, allow_dash=True))
@click.option("--ignore-weights", is_flag=True, help="The pattern's weights match any of the same type.")
@click.option("--rtol", type=_TOLERANCE, default=0.0, help="The relative tolerance for numbers.")
@click.option("--atol", type=_TOLERANCE, default=0.0, help="The absolute tolerance for numbers.")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(pattern: str, model: Path, ignore_weights: bool, rtol: float, atol: float, format_: str) -> None:
    """Show every place where a sub-graph occurs.

    PATTERN is a file, or nodes such as 't = MatMul (x, w) y = Add (t, b)'. Its inputs and undefined names stand for any
    value, and <...> for any attributes. Exits with 1 if it does not occur.
    """
    from onnx_lsp.api.comparing import find_in_document, why_not_found
    from onnx_lsp.cli import files
    from onnx_lsp.cli.output_files import progress_bar
    from onnx_lsp.files.workspace.documents import as_document
    from onnx_lsp.passes.comparison.options import Options
    from onnx_lsp.text.syntax.spelling import printable

    with progress_bar("Searching"):
        wanted = files.read(files.STANDARD_INPUT) if pattern == "-" else as_document(pattern)
        search = wanted, files.read(model), Options(False, ignore_weights, rtol, atol)
        matches = find_in_document(*search)
        cause = "" if matches else why_not_found(*search)
    if format_ == "json":
        click.echo(json.dumps([{"lines": match.lines, "values": match.values} for match in matches]))
    else:
        for match in matches:
            for line, excerpt in sorted({(at.line, at.excerpt.strip()) for at in match.locations}):
                click.echo(printable(f"{model}:{line}: {excerpt}"))
            click.echo()
        how = "; the lines are those of the model as ONNX text" if any(None in match.lines for match in matches) else ""
        click.echo(
            f"{len(matches) or 'No':{',' if matches else ''}} occurrence{'s' if len(matches) != 1 else ''}{how}",
            err=True,
        )
    if cause:
        click.echo(printable(f"note: {cause}"), err=True)
    raise SystemExit(int(not matches))
