"""`onnx-lsp shapes`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnx_lsp.cli.options import dim_option

if TYPE_CHECKING:
    from onnx_lsp.rules.settings import Layer
    from onnx_lsp.workspace.diagnostics import Diagnostic
    from onnx_lsp.workspace.shape_report import Shapes, ValueType


@click.command("shapes")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True), metavar="PATH...")
@dim_option
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(paths: tuple[Path, ...], dims: dict[str, int], format_: str) -> None:
    """Show the type of every value, and the conditions on the sizes.

    Errors and warnings go to standard error. Exits with 1 if there is an error.
    """
    from onnx_lsp.cli import files, reports
    from onnx_lsp.workspace.host import overrides

    layers = overrides({"dims": dims}, "the command line")
    found = files.expand(paths)
    results = list(files.for_each(found, partial(_infer, layers=layers, as_json=format_ == "json"), "Inferring"))
    if format_ == "json":
        click.echo(json.dumps({str(path): report for path, (report, _) in zip(found, results, strict=True)}))
    else:
        for path, (report, _) in zip(found, results, strict=True):
            click.echo(f"{path}:\n{report}\n" if len(found) > 1 else report)
    diagnostics = [d for _, batch in results for d in batch if d.severity in ("error", "warning")]
    for diagnostic in diagnostics:
        reports.echo(reports.concise(diagnostic), err=True)
    raise SystemExit(int(any(diagnostic.severity == "error" for diagnostic in diagnostics)))


def _infer(path: Path, layers: tuple[Layer, ...], as_json: bool) -> tuple[Any, list[Diagnostic]]:
    from onnx_lsp.cli import files
    from onnx_lsp.errors import OnnxLspError
    from onnx_lsp.workspace.diagnostics import diagnostics_of, unreadable
    from onnx_lsp.workspace.documents import Document
    from onnx_lsp.workspace.host import analyze_document
    from onnx_lsp.workspace.shape_report import Shapes

    try:
        document = files.read(path)
        snapshot = analyze_document(document, layers)
        shapes = Shapes(snapshot, diagnostics_of(snapshot, document))
    except OnnxLspError as error:
        shapes = Shapes(analyze_document(Document("")), [unreadable(error, path)])
    return shapes.to_json() if as_json else _text(shapes), shapes.diagnostics


def _text(shapes: Shapes) -> str:
    from onnx_lsp.cli.excerpts import printable

    def table(values: Mapping[str, ValueType], indent: str) -> list[str]:
        width = min(max(map(len, values), default=0), 64)
        return [printable(f"{indent}{name:<{width}}  {value}") for name, value in values.items()]

    lines = table(shapes, "")
    for scope in shapes.scopes:
        lines += ["", printable(f"{scope.kind} {scope.name}, line {scope.line}:"), *table(scope.values, "  ")]
    if conditions := shapes.conditions:
        lines += ["", "It runs only if:", *(printable(f"  {condition}") for condition in conditions)]
    return "\n".join(lines)
