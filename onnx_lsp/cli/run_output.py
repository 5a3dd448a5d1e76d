"""What `onnx-lsp run` prints."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

import click

from onnx_lsp.api import run_reports
from onnx_lsp.api.checking import Diagnostic
from onnx_lsp.cli.excerpts import render
from onnx_lsp.cli.reports import echo
from onnx_lsp.cli.tables import table
from onnx_lsp.lint.analysis.error_growth import BlockError
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.run_results import Suspect, Verdict, number, percent
from onnx_lsp.running.verdicts.outcomes import Run
from onnx_lsp.text.syntax.spelling import printable

_BAR = 20


def write_json(
    run: Run, snapshot: Snapshot, diagnostics: list[Diagnostic], *, has_lines: bool, all_values: bool
) -> None:
    for diagnostic in diagnostics:
        echo(render(diagnostic), err=True)
    if not run.failure or len(run.trials) > 1:
        values = {"values": {name: asdict(summary) for name, summary in run.values.items()}} if all_values else {}
        click.echo(json.dumps(run_reports.report_of(run, snapshot, has_lines=has_lines) | values, indent=1))


def write_text(
    run: Run, snapshot: Snapshot, diagnostics: list[Diagnostic], *, has_lines: bool, all_values: bool
) -> None:
    if verdict := run.verdict:
        echo(click.style(printable(verdict.summary), fg="green" if verdict.agrees else "red", bold=True) + "\n")
        suspects = run_reports.suspects_of(run, has_lines=has_lines)
        for text in filter(
            None, (_errors(verdict), _suspects(suspects), _growth(run_reports.blocks_of(run, snapshot)))
        ):
            echo(f"{text}\n")
    for diagnostic in diagnostics:
        echo(render(diagnostic), err=bool(run.failure))
    if run.failure:
        return
    assert snapshot.tree.main
    names = run.values if all_values else snapshot.tree.main.outputs.by_name if run.outputs else ()
    if rows := [(name, run.values[name].type_text, run.values[name].numbers_text) for name in names]:
        echo(table(rows))
    for remark in run_reports.remarks(run):
        echo(printable(f"note: {remark}"), err=True)
    echo(printable(run_reports.circumstances(run)), err=True)


def _errors(verdict: Verdict) -> str:
    if len(verdict.errors) < 2:  # the summary has it
        return ""
    rows = [
        (
            name,
            "none" if error.max_error is None else number(error.max_error, 3),
            error.cosine_text,
            error.snr_text,
            "too far off" if name in verdict.rejected else "",
        )
        for name, error in verdict.errors.items()
    ]
    return table(rows, ("output", "max error", "cosine", "SNR", ""), right=(1, 3))


def _suspects(suspects: Sequence[Suspect]) -> str:
    rows = [
        (
            suspect.share_text,
            suspect.effect_text,
            suspect.operator,
            suspect.reference_node or suspect.reference_value,
            _place(suspect),
        )
        for suspect in suspects
    ]
    return (
        table(rows, ("share", "error at the outputs", "suspect", "in the reference", ""), right=(0, 1)) if rows else ""
    )


def _growth(blocks: Sequence[BlockError]) -> str:
    most = max((block.error for block in blocks if block.error < math.inf), default=0)
    rows = [
        (
            block.name,
            percent(block.error) if block.error < math.inf else "not finite",
            ("█" * round(_BAR * min(block.error / most, 1))).ljust(_BAR),
            percent(block.share) if block.share else "",
        )
        for block in (blocks if most else ())
    ]
    return table(rows, ("after the block", "error", "", "its suspects' share"), right=(1, 3)) if rows[1:] else ""


def _place(suspect: Suspect) -> str:
    line = f"line {suspect.line}" if suspect.line else ""
    return f"{line} in the call for {suspect.call}".strip() if suspect.call else line
