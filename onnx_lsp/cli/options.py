"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import click

from onnx_lsp.api.bindings import sizes_in, thresholds_in


def _thresholds(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    return thresholds_in(given)


def pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if lacking := next((word for word in given if "=" not in word), None):
        raise click.BadParameter(f"`{lacking}` is not KEY=VALUE")
    return dict(word.split("=", 1) for word in given)


def threshold_options(command: Callable[..., None]) -> Callable[..., None]:
    for flag, text in (
        ("--min-snr", "Accept outputs whose signal-to-noise ratio is at least this many decibels."),
        ("--min-cosine", "Accept outputs whose cosine with the reference's is at least this."),
        ("--max-error", "Accept outputs that are off by no more than this."),
    ):
        command = click.option(flag, multiple=True, metavar="[OUTPUT=]NUMBER", callback=_thresholds, help=text)(command)
    return command


def html_option(text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def checked(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in (".html", ".htm"):
            raise click.UsageError("The name after --html must end in .html.")
        return path

    return click.option("--html", type=click.Path(path_type=Path, dir_okay=False), callback=checked, help=text)


dim_option = click.option(
    "--dim",
    "dims",
    multiple=True,
    metavar="NAME=SIZE",
    callback=lambda _, __, given: sizes_in(given),
    help="Give a dimension a size. INPUT:AXIS names one by its place. Repeatable.",
)
runtimes_option = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="RUNTIME",
    callback=lambda _, __, given: [name.strip() for word in given for name in word.split(",")] or None,
    help="onnxruntime, onnxruntime-cuda, onnxruntime-web (or one build: -wasm, -jsep, -webgpu), openvino, opencv, "
    "tract or tensorrt; onnxruntime==1.22 names a release. Repeatable.",
)
runtime_option = click.option(
    "--runtime",
    type=click.Choice(["onnxruntime", "reference", "openvino", "opencv", "tract"]),
    help="By default onnxruntime, if installed. The last three are held against onnxruntime.",
)
operator_library_option = click.option(
    "--operator-library",
    "operator_libraries",
    multiple=True,
    metavar="FILE",
    callback=lambda _, __, given: list(given) or None,
    help="A library of custom operators for onnxruntime. Repeatable.",
)
force_option = click.option(
    "--force", is_flag=True, help="Go on although the model has errors, or its data file does not match its SHA-1."
)
trust_option = click.option(
    "--trust", is_flag=True, help="Let settings files and directives name files outside the project, and Python to run."
)

target_option = click.option(
    "-o",
    "--output-file",
    "target",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False, allow_dash=True),
    help="The file to write; its suffix picks the format. `-` prints the text.",
)
