"""What is known of a whole model, in a few words each, with the command that follows from it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.actions.compare import COMPARE
from onnx_lsp.ide.actions.steps import EDIT
from onnx_lsp.ide.comparison import reference_verdict
from onnx_lsp.ide.view import View
from onnx_lsp.lint.project.run_results import LastRun, Verdict
from onnx_lsp.targets.problems import REFUSALS, UNKNOWN_SUPPORT
from onnx_lsp.text.syntax.spelling import counted, first_few

CHOOSE_TARGETS = "onnx-lsp.chooseTargets"
SET_THRESHOLD = "onnx-lsp.setThreshold"
SHOW_FINDING = "onnx-lsp.showFinding"
REDUCE = "onnx-lsp.reduce"
_COMPARE_NUMBERS = "onnx-lsp.compareNumbers"
_RUNTIME_FAULTS = ("run-failure", "optimiser-difference")


class Line(NamedTuple):
    """One verdict. It is neither good nor bad if `is_good` is None."""

    title: str
    is_good: bool | None
    command: str
    argument: dict[str, Any] = {}  # noqa: RUF012

    def as_command(self, view: View) -> lsp.Command:
        return lsp.Command(self.title, self.command, arguments=[{"uri": view.uri, **self.argument}])


def verdicts(view: View) -> list[Line]:
    """Returns those of the last run, of the reference and of the targets, in this order."""
    run = view.snapshot.memory.last_run
    of_the_run: Iterable[Line] = (
        () if run is None else _of_numbers(run, run.verdict) if run.verdict else [_of_a_run(run)]
    )
    has_failed = run is not None and any(finding.code in _RUNTIME_FAULTS for finding in run.findings)
    of_the_run = [*of_the_run, *[Line("Cut it down for a bug report", None, REDUCE)] * has_failed]
    is_due = not (run and run.verdict) and _compares_numbers(view)
    due = [Line("The numbers are not compared yet", None, _COMPARE_NUMBERS)] if is_due else []
    return [*of_the_run, *due, *_of_structure(view), *_of_targets(view)]


def _compares_numbers(view: View) -> bool:
    """A command that asked for the structure does not switch that off."""
    layers = tuple(layer for layer in view.snapshot.configuration.layers_with("compare") if not layer.wins)
    return bool(view.snapshot.settings.reference and layers) and layers[0].values["compare"] == "numbers"


def _finding(title: str, codes: Collection[str], *, is_good: bool | None = False) -> Line:
    return Line(title, is_good, SHOW_FINDING, {"codes": sorted(codes)})


def _of_a_run(run: LastRun) -> Line:
    codes = {finding.code for finding in run.findings}
    if "run-failure" in codes:
        return _finding("The run failed", ["run-failure"])
    title = f"Ran on {counted(run.samples, 'sample')}"
    if codes:
        return _finding(f"{title}, with {counted(len(run.findings), 'finding')}", codes)
    return Line(title, True, "onnx-lsp.run")


def _of_numbers(run: LastRun, verdict: Verdict) -> Iterator[Line]:
    inexact = [error for error in verdict.errors.values() if error.max_error and error.snr_db is not None]
    snr = f", at {min(inexact, key=lambda error: error.snr_db or 0).snr_text}" if inexact else ""
    if verdict.agrees:
        yield Line(f"The numbers agree{snr}", True, _COMPARE_NUMBERS)
    else:
        snr = snr if verdict.rejected else ""  # the difference is one that no sample shows
        yield _finding(f"The numbers differ{snr}", {finding.code for finding in run.findings})
    if run.fitting_snr is not None:
        title = f"{'Require' if verdict.agrees else 'Accept'} {run.fitting_snr} dB"
        yield Line(title, None, SET_THRESHOLD, {"min-snr": run.fitting_snr})


def _of_structure(view: View) -> Iterator[Line]:
    settings = view.snapshot.settings
    if settings.reference and settings.compare == "structure":
        try:
            verdict = reference_verdict(view)
            yield Line(verdict.message, verdict.isomorphic, COMPARE)
        except OnnxLspError:  # a diagnostic says why
            yield Line(f"Not compared with {settings.reference.name}", None, COMPARE)


def _of_targets(view: View) -> Iterator[Line]:
    from onnx_lsp.api.target_summaries import target_summaries
    from onnx_lsp.running.runtimes.backends import is_installed
    from onnx_lsp.running.runtimes.other_runtimes import OTHER_RUNTIMES

    snapshot = view.snapshot
    try:
        summaries = target_summaries(snapshot) if snapshot.settings.target and snapshot.tree.main else []
    except OnnxLspError:
        yield _finding("A target's file cannot be read", ["bad-setting"])
        return
    for target in summaries:
        name = f"{target.name} {target.release}".rstrip()
        if target.verdict == "supported":
            yield Line(f"Supported by {name}{', by its documents' * target.is_documented_only}", True, CHOOSE_TARGETS)
        elif target.refused:
            yield _finding(f"{name} refuses {first_few(target.refused).replace('`', '')}", REFUSALS)
            yield Line(f"Rewrite it for {target.name}", None, EDIT, {"step": "target", "value": target.spelt})
        else:
            yield _finding(f"Cannot tell for {name}", [UNKNOWN_SUPPORT] if target.unknown else [], is_good=None)
        if target.spelt in OTHER_RUNTIMES and is_installed(target.spelt):
            yield Line(f"Run it on {target.name}", None, "onnx-lsp.run", {"runtime": target.spelt})
