"""`onnx-lsp info`."""

from __future__ import annotations

import json
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_lsp.cli.options import dim_option, force_option, html_option, runtimes_option, trust_option

if TYPE_CHECKING:
    from onnx_lsp.api.informing import Info, Survey

_WIDTH = 110
_OPERATORS = 50


@click.command("info")
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True), metavar="MODEL")
@click.option("--depth", type=click.IntRange(0), help="List all blocks down to this level.  [default: the largest]")
@dim_option
@runtimes_option
@click.option("--profile", is_flag=True, help="Run the model, and add the time that each block takes.")
@click.option("--sample", type=click.Path(path_type=Path), help="The inputs for --profile. By default they are seeded.")
@html_option("Write the graph as one web page too.")
@click.option(
    "--weights", is_flag=True, help="Read the weights, and put the range and a histogram of each in the page."
)
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@force_option
@trust_option
def command(
    path: Path,
    depth: int | None,
    dims: dict[str, int],
    targets: list[str] | None,
    profile: bool,
    sample: Path | None,
    html: Path | None,
    weights: bool,
    format_: str,
    force: bool,
    trust: bool,
) -> None:
    """Tell what a model is: its interface, its blocks, its costs and where it runs."""
    from onnx_lsp.api.informing import Survey
    from onnx_lsp.cli import files
    from onnx_lsp.cli.collector import without_collections

    if sample and not profile:
        raise click.UsageError("--sample is for --profile.")
    if weights and not html:
        raise click.UsageError("--weights is for --html.")
    click.get_current_context().with_resource(without_collections())
    survey = Survey(files.read(path, force=force), dims, "the command line", targets, trust=trust)
    if profile:
        from onnx_lsp.cli.run import monitored

        with monitored() as monitor:
            survey.profile(sample and sample.absolute(), monitor, force=force, how_to_force="--force")
    info = survey.info(depth)
    if html:
        from onnx_lsp.files.workspace.safe_writes import write_text
        from onnx_lsp.ide.graph_view.page import page_of_survey

        write_text(html, page_of_survey(survey, info, with_weights=weights))
    if format_ == "text":
        _write(survey, info, depth)
        return
    report = asdict(info)
    for role in ("inputs", "outputs"):
        report[role] = {name: {"type": each["type"], "shape": each["shape"]} for name, each in report[role].items()}
    click.echo(json.dumps(report, indent=1))


def _write(survey: Survey, info: Info, depth: int | None) -> None:
    from onnx_lsp.api.info_text import block_table, facts, operator_counts
    from onnx_lsp.cli.reports import echo
    from onnx_lsp.cli.tables import table
    from onnx_lsp.text.syntax.spelling import printable

    lines = facts(survey, info)
    width = max(len(heading) for heading, _ in lines)
    for heading, line in lines:
        echo(f"{click.style(heading.ljust(width), dim=True)}  {printable(line)}")
    if rows := block_table(survey, depth):
        echo("\n" + table(rows[1:], rows[0], right=range(1, len(rows[0]) - 1)))
    if info.operators:
        echo(
            "\n"
            + textwrap.fill(
                printable(operator_counts(info, _OPERATORS)).replace(" ", "\0").replace(",\0", ", "), _WIDTH
            ).replace("\0", " ")
        )
