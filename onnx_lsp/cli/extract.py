"""`onnx-lsp extract`."""

from __future__ import annotations

import os
import re
from pathlib import Path

import click

from onnx_lsp.cli.options import dim_option, force_option, target_option, trust_option
from onnx_lsp.errors import OnnxLspError

_LISTS = ("--inputs", "--outputs", "--nodes", "--lines")
_LINES = re.compile(r"([0-9]{1,12})(?:-([0-9]{1,12}))?")


class _Command(click.Command):
    """Lets an option take several words, as in `--inputs a b`, which click does not."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for word in args:
            if spread[-1:] == [option]:
                spread.append(word)
            elif word.startswith("-"):
                option = word if word in _LISTS else None
                spread.append(word)
            else:
                spread += [option, word] if option else [word]
        return super().parse_args(ctx, spread)


def _read_lines(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[range]:
    stretches = []
    for word in given:
        match = _LINES.fullmatch(word)
        if not match or not 0 < int(match[1]) <= int(match[2] or match[1]):
            raise click.BadParameter(f"{word!r} is not a line or a range of lines, such as 12-30")
        stretches.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return stretches


@click.command("extract", cls=_Command, options_metavar="")
@click.argument("model", type=click.Path(path_type=Path, allow_dash=True), metavar="MODEL [OPTIONS]")
@click.option("--inputs", multiple=True, metavar="VALUE...", help="Where the cut starts. Default: the model's inputs.")
@click.option("--outputs", multiple=True, metavar="VALUE...", help="Where the cut ends. Default: the model's outputs.")
@click.option("--nodes", multiple=True, metavar="NAME...", help="Take these nodes, by label, result, block or glob.")
@click.option(
    "--lines", multiple=True, metavar="FROM-TO...", callback=_read_lines, help="Take the nodes on these lines."
)
@click.option("--scope", metavar="NAME", help="The body or function to look in, where names are ambiguous.")
@click.option("--sample", type=click.Path(path_type=Path), help="Run the model on this, and save what the cut is fed.")
@dim_option
@target_option
@force_option
@trust_option
def command(
    model: Path,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    nodes: tuple[str, ...],
    lines: list[range],
    scope: str | None,
    sample: Path | None,
    dims: dict[str, int],
    target: Path,
    force: bool,
    trust: bool,
) -> None:
    """Cut a standalone model out of MODEL, with the weights that it needs.

    What was added, and what is missing, is reported on standard error.
    """
    from onnx_lsp.api.extracting import extract_document, with_sample
    from onnx_lsp.cli import files
    from onnx_lsp.cli.output_files import print_model, report
    from onnx_lsp.cli.run import monitored

    if sample and target == Path("-"):
        raise OnnxLspError("--sample saves a file beside the part, so -o must name a file")
    if sample and os.path.realpath(sample) == os.path.realpath(target):
        raise OnnxLspError(f"cannot write {target}: it is the sample")
    part = extract_document(files.read(model, force=force), inputs, outputs, nodes, lines, scope, dims, trust=trust)
    if sample:
        with monitored() as monitor:
            part = with_sample(part, sample, monitor)
    if target == Path("-"):
        print_model(part.text)
    report(None if target == Path("-") else part.saved_as(target), part.notes, part.problems)
