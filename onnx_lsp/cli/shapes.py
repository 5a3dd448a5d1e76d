"""`onnx-lsp shapes`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnx_lsp.cli.options import dim_option, force_option, trust_option

if TYPE_CHECKING:
    from onnx_lsp.api.checking import Diagnostic
    from onnx_lsp.api.inferring import Shapes, ValueType
    from onnx_lsp.lint.analysis.snapshot import Snapshot
    from onnx_lsp.lint.project.settings import Layer

_RETYPED = ("declared-type", "declared-dimension", "missing-type", "unknown-rank")  # which the copy puts right
_NO_OBSTACLE = ("external-data", "reference-mismatch")  # errors that leave the types certain


@click.command("shapes")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True), metavar="PATH...")
@dim_option
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="Write the model with all its types declared, in the format of this file's suffix.",
)
@force_option
@trust_option
def command(
    paths: tuple[Path, ...], dims: dict[str, int], format_: str, output: Path | None, force: bool, trust: bool
) -> None:
    """Show the type of every value, and the conditions on the sizes.

    Errors and warnings go to standard error. Exits with 1 if there is an error.
    """
    from onnx_lsp.api.checking import link_out
    from onnx_lsp.cli import files, reports
    from onnx_lsp.files.workspace.host import overrides

    layers = overrides({"dims": dims, "trust": trust}, "the command line")
    found, links = files.expand(paths, layers)
    if output:
        if len(found) != 1 or links:
            raise click.UsageError("-o takes one model.")
        _write_typed(found[0], layers, output, force)
        return
    results = list(files.for_each(found, partial(_infer, layers=layers, as_json=format_ == "json"), "Inferring"))
    if format_ == "json":
        click.echo(json.dumps({str(path): report for path, (report, _) in zip(found, results, strict=True)}))
    else:
        for path, (report, _) in zip(found, results, strict=True):
            click.echo(f"{path}:\n{report}\n" if len(found) > 1 else report)
    diagnostics = [d for _, batch in results for d in batch if d.severity in ("error", "warning")]
    diagnostics += map(link_out, links)
    for diagnostic in diagnostics:
        reports.echo(reports.concise(diagnostic), err=True)
    raise SystemExit(int(any(diagnostic.severity == "error" for diagnostic in diagnostics)))


def _write_typed(path: Path, layers: tuple[Layer, ...], output: Path, force: bool) -> None:
    from dataclasses import replace

    from onnx_lsp.api.checking import diagnostics_of
    from onnx_lsp.api.editing import edit_document
    from onnx_lsp.cli import files, reports
    from onnx_lsp.cli.output_files import progress_bar, report
    from onnx_lsp.errors import OnnxLspError
    from onnx_lsp.files.workspace.host import analyze_document, require_readable
    from onnx_lsp.files.workspace.saving import format_of_target
    from onnx_lsp.graph.shapes.places import unknown_dimension
    from onnx_lsp.text.syntax.spelling import printable

    format_of_target(output)
    document = files.read(path, force=force)
    snapshot = analyze_document(document, layers)
    require_readable(snapshot, document.path)
    left = [f for f in snapshot.findings if not (f.code in _RETYPED and f.fixes)]
    diagnostics = diagnostics_of(replace(snapshot, findings=left), document)
    for diagnostic in (d for d in diagnostics if d.severity in ("error", "warning")):
        reports.echo(reports.concise(diagnostic), err=True)
    if any(diagnostic.code == "unknown-dimension" for diagnostic in diagnostics):
        raise OnnxLspError(f"{output} is not written, since a dimension is unknown")
    if not force and any(d.severity == "error" and d.code not in _NO_OBSTACLE for d in diagnostics):
        reports.echo(printable(f"{output} is not written, since the model has errors; --force writes it"), err=True)
        raise SystemExit(1)
    bound = snapshot.settings.dims.items()
    # Bound dimensions become fixed, on the inputs too, since the other types hold only at those sizes.
    sizes = {name: size for name, size in bound if not unknown_dimension(name, size, snapshot.tree.main)}
    typed = edit_document(
        document, [("dim", sizes), ("declare-types", None)], force=force, trust=snapshot.configuration.trusts_all
    )
    with progress_bar(f"Writing {output.name}") as progress:
        saved = typed.saved_as(output, progress)
    report(saved)
    raise SystemExit(int(any(diagnostic.severity == "error" for diagnostic in diagnostics)))


def _infer(path: Path, layers: tuple[Layer, ...], as_json: bool) -> tuple[Any, list[Diagnostic]]:
    from onnx_lsp.api.checking import diagnostics_of, unreadable
    from onnx_lsp.api.inferring import Shapes
    from onnx_lsp.cli import files
    from onnx_lsp.errors import OnnxLspError
    from onnx_lsp.files.workspace.documents import Document
    from onnx_lsp.files.workspace.host import analyze_document

    try:
        document = files.read(path)
        snapshot = analyze_document(document, layers)
        shapes = Shapes(snapshot, diagnostics_of(snapshot, document))
    except OnnxLspError as error:
        shapes = Shapes(snapshot := analyze_document(Document("")), [unreadable(error, path)])
    return shapes.to_json() if as_json else _text(shapes, snapshot), shapes.diagnostics


def _text(shapes: Shapes, snapshot: Snapshot) -> str:
    from onnx_lsp.api.size_conditions import size_conditions
    from onnx_lsp.graph.shapes.axis_names import AxisNames
    from onnx_lsp.text.syntax.spelling import printable

    sizes = AxisNames(snapshot.model.inference.main)

    def table(values: Mapping[str, ValueType], indent: str) -> list[str]:
        width = min(max(map(len, values), default=0), 64)
        return [printable(f"{indent}{name:<{width}}  {sizes.in_text(str(value))}") for name, value in values.items()]

    lines = table(shapes, "")
    for scope in shapes.scopes:
        lines += ["", printable(f"{scope.kind} {scope.name}, line {scope.line}:"), *table(scope.values, "  ")]
    if conditions := [condition for condition in size_conditions(snapshot) if not condition.holds]:
        lines += ["", "It runs only if:"]
        lines += (printable(line) for each in conditions for line in (f"  {each.expression}", f"    {each}"))
    return "\n".join(lines)
