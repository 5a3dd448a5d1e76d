"""One verdict on a model for each target."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.processes import Monitor
from onnx_lsp.targets.catalog import RUNTIMES, Target, runtimes_among
from onnx_lsp.targets.checking import judge
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.problems import REFUSALS, UNKNOWN_SUPPORT, WEBGPU_GAP, WEIGHTS_AS_INPUTS
from onnx_lsp.targets.sorting import Sorted
from onnx_lsp.text.syntax.spelling import counted


@dataclass(frozen=True)
class TargetInfo:
    """`refused` and `unknown` name operators, versions and parts of the interface."""

    name: str
    release: str
    source: str  # of the data
    is_documented_only: bool  # the runtime itself was not asked
    verdict: Literal["supported", "refused", "unknown"]
    refused: list[str]
    unknown: list[str]
    notes: list[str]  # on what runs, but more slowly than it could
    spelt: str = ""  # as `--target` takes it
    real_run: str = ""  # what the installed runtime made of the model, if it was asked; that then decides the verdict


def target_summaries(snapshot: Snapshot) -> list[TargetInfo]:
    model, targets = snapshot.model, runtimes_among(snapshot.settings.target or RUNTIMES, snapshot.host.target_in)
    nodes = Sorted(model)
    has_errors = nodes.has_faulty_nodes or any(finding.severity == "error" for finding in snapshot.findings)
    return [_summary(target, judge(model, nodes, target), has_errors=has_errors) for target in targets]


def _summary(target: Target, placed_problems: list[PlacedProblem], *, has_errors: bool) -> TargetInfo:
    def subjects(*codes: str) -> list[str]:
        return list(dict.fromkeys(each.subject for each in placed_problems if each.problem.code in codes))

    refused, notes = subjects(*REFUSALS), subjects(WEIGHTS_AS_INPUTS)
    unknown = [subject for subject in subjects(UNKNOWN_SUPPORT) if subject not in refused]
    if off_gpu := {node for each in placed_problems if each.problem.code == WEBGPU_GAP for node in each.nodes}:
        notes.append(f"WebGPU lacks {counted(len(off_gpu), 'node')}")
    return TargetInfo(
        target.name,
        target.release,
        target.source,
        target.is_documented_only,
        "refused" if refused else "unknown" if unknown or has_errors else "supported",
        refused,
        unknown,
        notes,
        target.spelt,
    )


def with_real_runs(summaries: list[TargetInfo], snapshot: Snapshot, monitor: Monitor) -> list[TargetInfo]:
    """Runs the model on each of OpenVINO, OpenCV and tract that is among the targets and is installed."""
    from onnx_lsp.api.real_runtimes import answer_of, can_be_asked
    from onnx_lsp.api.run_preparation import first_error, samples_of
    from onnx_lsp.running.runtimes.worker_client import WorkerClient

    def decided(summary: TargetInfo) -> TargetInfo:
        if summary.spelt == "onnxruntime" or not can_be_asked(summary.spelt) or first_error(snapshot, for_a_run=True):
            return summary
        with WorkerClient(monitor) as worker:
            answer = answer_of(summary.spelt, snapshot, worker, samples_of(snapshot.settings.sample), finds_nodes=False)
        if answer is None:
            return summary
        if answer.fault:
            return replace(summary, verdict="refused", real_run=f"{answer.runtime} {answer.fault}")
        real_run = f"{answer.runtime} runs it here, {answer.agreement}"
        return replace(summary, verdict="supported", refused=[], unknown=[], real_run=real_run)

    return list(map(decided, summaries))
