"""One verdict on a model for each target."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from onnx_lsp.files.workspace.weights import INLINE_LOCATION
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.processes import Monitor
from onnx_lsp.targets.catalog import USUAL_RUNTIMES, Target, runtimes_among
from onnx_lsp.targets.checking import judge
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.problems import GPU_GAPS, REFUSALS, UNKNOWN_SUPPORT, WEIGHTS_AS_INPUTS
from onnx_lsp.targets.sorting import Sorted
from onnx_lsp.targets.web_builds import builds_of
from onnx_lsp.text.proto.externals import externals_in
from onnx_lsp.text.syntax.spelling import counted, first_few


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
    notes: list[str]  # on what runs, but slowly or only with care
    spelt: str = ""  # as `--target` takes it
    real_run: str = ""  # what the installed runtime made of the model, if it was asked; that then decides the verdict


def target_summaries(snapshot: Snapshot) -> list[TargetInfo]:
    model, targets = snapshot.model, runtimes_among(snapshot.settings.target or USUAL_RUNTIMES, snapshot.host.target_in)
    nodes = Sorted(model)
    has_errors = nodes.has_faulty_nodes or any(finding.severity == "error" for finding in snapshot.findings)
    return [_summary(model, nodes, target, has_errors=has_errors) for target in targets]


def _gpu_notes(model: Model, nodes: Sorted, target: Target, placed_problems: list[PlacedProblem]) -> Iterator[str]:
    builds = builds_of(target)
    counts = [
        len({node for each in found if each.problem.code in GPU_GAPS.values() for node in each.nodes})
        for found in [judge(model, nodes, build) for build in builds] or [placed_problems]
    ]
    if len(set(counts)) > 1:
        by_build = (f"{counted(n, 'node')} in `{build.module}`" for n, build in zip(counts, builds, strict=True) if n)
        yield f"{builds[0].gpu} lacks {' and '.join(by_build)}"
    elif counts[0]:
        yield f"{(builds or [target])[0].gpu} lacks {counted(counts[0], 'node')}"


def _data_file_notes(model: Model, target: Target) -> Iterator[str]:
    """A browser has no folder in which to look for them."""
    locations = {external.location for external, _ in externals_in(model.tree)} if target.module else set()
    if files := sorted(locations - {INLINE_LOCATION}):
        yield f"the page must pass {first_few(files)} as `externalData`"


def _summary(model: Model, nodes: Sorted, target: Target, *, has_errors: bool) -> TargetInfo:
    placed_problems = judge(model, nodes, target)

    def subjects(*codes: str) -> list[str]:
        return list(dict.fromkeys(each.subject for each in placed_problems if each.problem.code in codes))

    refused, notes = subjects(*REFUSALS), subjects(WEIGHTS_AS_INPUTS)
    unknown = [subject for subject in subjects(UNKNOWN_SUPPORT) if subject not in refused]
    notes += [*_gpu_notes(model, nodes, target, placed_problems), *_data_file_notes(model, target)]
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
