"""The report formats of `check`."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Sequence

import click

from onnx_lsp.api.checking import Diagnostic
from onnx_lsp.cli import ci_reports
from onnx_lsp.cli.excerpts import COLOURS, render
from onnx_lsp.lint.findings.finding import SEVERITIES
from onnx_lsp.text.syntax.spelling import counted, printable


def echo(text: str, *, err: bool = False) -> None:
    """Colour is for terminals, unless NO_COLOR or FORCE_COLOR says otherwise."""
    click.echo(
        text, err=err, color=False if os.environ.get("NO_COLOR") else bool(os.environ.get("FORCE_COLOR")) or None
    )


def write(diagnostics: Sequence[Diagnostic], format_: str, file_count: int) -> None:
    if format_ == "json":
        click.echo(json.dumps([_record(diagnostic) for diagnostic in diagnostics], indent=1))
        return
    if format_ == "sarif":
        click.echo(json.dumps(ci_reports.sarif(diagnostics), indent=1))
        return
    show = {"concise": concise, "github": ci_reports.github}.get(format_, render)
    for diagnostic in diagnostics:
        echo(show(diagnostic))
    echo(_summary(diagnostics, file_count), err=True)


def concise(diagnostic: Diagnostic) -> str:
    place = f"{printable(diagnostic.location.path or '-')}:{diagnostic.line}:{diagnostic.column}"
    kind = click.style(f"{diagnostic.severity}[{diagnostic.code}]", fg=COLOURS[diagnostic.severity], bold=True)
    return f"{place}: {kind}: {printable(diagnostic.message)}"


def _record(diagnostic: Diagnostic) -> dict[str, object]:
    location = diagnostic.location
    return {
        "path": location.path or "-",
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "line": location.line,
        "column": location.column,
        "end_line": location.end_line,
        "end_column": location.end_column,
    }


def _summary(diagnostics: Sequence[Diagnostic], file_count: int) -> str:
    counts = Counter(diagnostic.severity for diagnostic in diagnostics)
    found = ", ".join(counted(counts[severity], severity) for severity in SEVERITIES if counts[severity])
    return f"{found or 'No findings'} in {counted(file_count, 'file')}"
