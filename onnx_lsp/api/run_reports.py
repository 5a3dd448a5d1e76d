"""A run in words, in tables and as JSON."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from onnx_lsp.lint.analysis.error_growth import BlockError, error_growth
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.run_results import OutputError, Summary, Suspect
from onnx_lsp.running.blame.profiling import placement_in_words
from onnx_lsp.running.runtimes.backends import runtime_in_words
from onnx_lsp.running.verdicts.evidence import regions_in_words
from onnx_lsp.running.verdicts.outcomes import Run, sizes_in_words
from onnx_lsp.text.syntax.spelling import counted, duration


@dataclass(frozen=True)
class NumericDifference:
    """`max_error` is None where it is no number: the shapes differ, or only one side has a NaN or an infinity."""

    value: str
    line: int | None  # None in a binary model
    reference_value: str
    max_error: float | None


def first_difference(run: Run, snapshot: Snapshot, *, has_lines: bool) -> NumericDifference | None:
    if run.difference is None:
        return None
    value, span, other, max_error = run.difference
    return NumericDifference(value, snapshot.context.line(span.start) if has_lines else None, other, max_error)


def suspects_of(run: Run, *, has_lines: bool) -> list[Suspect]:
    accused = run.verdict.accused if run.verdict else ()
    return [each.suspect if has_lines else replace(each.suspect, line=None) for each in accused]


def blocks_of(run: Run, snapshot: Snapshot) -> list[BlockError]:
    """Empty if no value is off."""
    main, verdict = snapshot.model.main, run.verdict
    if main is None or verdict is None or not any(error.max_error != 0 for error in verdict.errors.values()):
        return []
    shares: dict[int, float] = defaultdict(float)
    for suspect, own, calls in verdict.accused:
        shares[main.graph.nodes.index_before((*calls, own)[0].start - main.origin)] += suspect.share
    return error_growth(snapshot.model.hierarchy(main), verdict.drift, shares)


def dims_of(run: Run) -> Mapping[str, int]:
    return run.trials[0 if run.trials[-1].passed else -1].dims


def report_of(run: Run, snapshot: Snapshot, *, has_lines: bool = True) -> dict[str, Any]:
    """The JSON of `onnx-lsp run`."""
    assert snapshot.tree.main
    difference, outputs = first_difference(run, snapshot, has_lines=has_lines), snapshot.tree.main.outputs
    return {
        "outputs": {output.name: _figures(run.values[output.name]) for output in (outputs if run.outputs else ())},
        "first_difference": asdict(difference) if difference else None,
        "runtime": run.engine.runtime,
        "dims": dict(dims_of(run)),
        "errors": _errors(run.verdict.errors if run.verdict else {}),
        "suspects": list(map(_finite, suspects_of(run, has_lines=has_lines))),
        "blocks": list(map(_finite, blocks_of(run, snapshot))),
        "interface": list(map(asdict, run.interface)),
        "trials": [trial._asdict() | {"errors": _errors(trial.errors)} for trial in run.trials],
        "notes": run.notes,
        "regions": run.evidence.regions if run.evidence else 0,
        "dead_outputs": list(run.evidence.dead if run.evidence else ()),
        "seconds": dict(run.seconds),
        "providers": dict(run.placement),
    }


def _errors(errors: Mapping[str, OutputError]) -> dict[str, Any]:
    return {name: _finite(error) for name, error in errors.items()}


def _finite(record: OutputError | Suspect | BlockError) -> dict[str, Any]:
    """JSON has no infinity."""
    return {key: None if value in (math.inf, -math.inf) else value for key, value in asdict(record).items()}


def circumstances(run: Run) -> str:
    """A sentence on what was run."""
    sizes, others = sizes_in_words(dims_of(run)), len(run.trials) - 1
    provider = f" ({placement_in_words(run.placement) or run.engine.provider})" if run.engine.provider else ""
    text = f"Ran on {runtime_in_words(run.engine.runtime)}{provider} with {run.sample}{f' ({sizes})' if sizes else ''}"
    if others:
        text += f", and with {others:,} more" if run.trials[-1].passed else f", after {others:,} that passed"
    text += f"; {counted(run.compared, 'value')} compared" if run.compared else ""
    text += f"; {regions_in_words(run.evidence.regions)}." if run.evidence and run.evidence.regions else "."
    if run.seconds:
        ours, theirs = (duration(run.seconds[side]) for side in ("model", "reference"))
        if run.engine == run.engine.for_a_reference:
            return f"{text} On one thread, a run takes {ours}, and the reference's {theirs}."
        return f"{text} A run takes {ours}, and the reference's {theirs} on one thread of onnxruntime's CPU."
    return text


def remarks(run: Run) -> list[str]:
    """What is no finding, but must be said."""
    said = {finding.message for finding in run.findings}
    return [*(change.message for change in run.interface if change.message not in said), *run.notes]


def _figures(summary: Summary) -> dict[str, Any]:
    return {key: value for key, value in asdict(summary).items() if key != "elements"}


def headline(run: Run) -> str:
    """The verdict and the chief suspect, for a message. Empty with no reference."""
    if run.verdict is None or not run.verdict.accused:
        return run.verdict.summary if run.verdict else ""
    suspect = run.verdict.accused[0].suspect
    chief = f"`{suspect.value}` on line {suspect.line} adds the most error, {suspect.share_text}."
    return f"{run.verdict.summary} {chief}"
