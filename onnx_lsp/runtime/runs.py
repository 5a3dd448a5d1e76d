"""Runs an analysed model, with its reference if it has one: the entry to this package."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx_lsp import processes
from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.findings.finding import Finding
from onnx_lsp.model.order import nodes_in_order
from onnx_lsp.processes import CrashError, Monitor, OutOfTimeError, StoppedError
from onnx_lsp.project.host import OtherModel
from onnx_lsp.project.run_results import Summary, is_module
from onnx_lsp.runtime import findings
from onnx_lsp.runtime.divergence import Pairs, Parting
from onnx_lsp.runtime.feeding import Feeds, Input, feed, inputs_of
from onnx_lsp.runtime.jobs import Failure, Job, Measured, Stage
from onnx_lsp.runtime.programs import main_graph, program_of
from onnx_lsp.runtime.pytorch import exports
from onnx_lsp.runtime.pytorch.signature import sample_for
from onnx_lsp.runtime.seeding import seeded
from onnx_lsp.runtime.statistics import Gap, Tolerance
from onnx_lsp.shapes.declared import contradicts
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.syntax.tree import Graph

RUNTIMES = ("onnxruntime", "reference")
_SHOWN_MISFITS = 5
_SEEDED = "a seeded sample"


@dataclass
class Run:
    runtime: str
    sample: str  # in words
    feeds: Feeds
    values: Mapping[str, Summary] = field(default_factory=dict)
    outputs: Sequence[Any] = ()
    findings: list[Finding] = field(default_factory=list)
    failure: Finding | None = None
    difference: Parting | None = None
    compared: int | None = None  # how many values had a counterpart; None with no reference


def choose_runtime(name: str | None) -> str:
    is_installed = importlib.util.find_spec("onnxruntime") is not None
    if name not in (None, *RUNTIMES):
        raise OnnxLspError(f"there is no runtime `{name}`; choose `onnxruntime` or `reference`")
    if name == "onnxruntime" and not is_installed:
        raise OnnxLspError("onnxruntime is not installed; `pip install onnxruntime` adds it")
    return name or ("onnxruntime" if is_installed else "reference")


def run_model(
    snapshot: Snapshot,
    monitor: Monitor,
    *,
    sample: Any = None,
    seed: int = 0,
    runtime: str | None = None,
    keep_outputs: bool = False,
) -> Run:
    """A PyTorch reference must have been exported. With no sample, that module's is taken, or else a seeded one."""
    settings, graph = snapshot.settings, main_graph(snapshot.tree, "the model")
    inputs, runtime = inputs_of(graph, settings.dims), choose_runtime(runtime)
    reference = snapshot.host.model(settings.reference, graph) if settings.reference else None
    export = exports.cached(settings.reference, graph) if is_module(settings.reference) else None
    module_feeds = None
    if export:
        arguments = sample_for(export.signature, export.arguments(), inputs)
        module_feeds = _fitted(feed(arguments, inputs_of(graph, {})), "the module's sample does not fit the model")
    if sample is not None:
        run = Run(runtime, "the sample", _fitted(feed(sample, inputs), "the sample does not fit the model"))
    elif (
        module_feeds
        and module_feeds.dims.items() >= {n: s for n, s in settings.dims.items() if n in module_feeds.dims}.items()
    ):
        run = Run(runtime, "the module's sample", module_feeds)
    else:
        assert snapshot.inference.main
        run = Run(runtime, _SEEDED, seeded(inputs, snapshot.inference.main, seed))

    job = Job(runtime, program_of(snapshot.inference, run.feeds), Tolerance(settings.rtol, settings.atol), keep_outputs)
    pairs = _add_reference(job, snapshot, reference, export, monitor) if reference else None
    if export and run.feeds is module_feeds:
        job.expected = export.results()
    measured = _measure(job, snapshot, reference, run, monitor)
    run.values, run.outputs = measured.values, measured.outputs
    assert snapshot.context.main
    run.findings += findings.non_finite_findings(snapshot.context.main, measured.values, run.sample)
    if reference and pairs and not run.failure:
        _judge(run, snapshot, reference, pairs, measured)
    if export and module_feeds and not run.failure and not run.difference:
        if run.feeds is not module_feeds:
            job = Job(runtime, program_of(snapshot.inference, module_feeds), job.tolerance, expected=export.results())
            measured = _measure(job, snapshot, None, run, monitor)
        _judge_by_module(run, snapshot, export, measured.module_gaps)
    return run


def _fitted(feeds: Feeds, complaint: str) -> Feeds:
    if messages := [misfit.message for misfit in feeds.misfits]:
        more = len(messages) - _SHOWN_MISFITS
        raise OnnxLspError(
            f"{complaint}: {'; '.join(messages[:_SHOWN_MISFITS])}" + (f"; and {more} more" if more > 0 else "")
        )
    return feeds


def _add_reference(
    job: Job, snapshot: Snapshot, reference: OtherModel, export: exports.Export | None, monitor: Monitor
) -> Pairs:
    def checkpoint() -> None:
        if monitor.is_cancelled():
            raise StoppedError("it was cancelled")

    ours, theirs = main_graph(snapshot.tree, "the model"), main_graph(reference.inference.tree, "the reference")
    our_inputs, their_inputs = inputs_of(ours, {}), inputs_of(theirs, {})
    given = job.model.feeds
    if export:
        sample, align = export.feeds(given, our_inputs, their_inputs), True
    else:
        sample, align = _for_reference(given, our_inputs, their_inputs)
    feeds = _fitted(feed(sample, their_inputs), "the sample does not fit the reference")
    monitor.report("Pairing the values", None)
    pairs = Pairs(snapshot.tree, reference.inference.tree, checkpoint, align=align)
    wanted = [*(name for names in pairs.candidates.values() for name in names), *(o.name for o in theirs.outputs)]
    job.reference, job.pairs = program_of(reference.inference, feeds, nodes_in_order(theirs, wanted)), pairs.candidates
    return pairs


def _for_reference(
    given: Mapping[str, Any], ours: Sequence[Input], theirs: Sequence[Input]
) -> tuple[dict[str, Any], bool]:
    """Inputs pair by position, and by name only where that cannot be meant. Also says if it was by position."""
    needed = [[each for each in side if not each.has_default] for side in (ours, theirs)]
    by_name = {each.name: given[each.name] for each in theirs if each.name in given}
    has_namesakes = all(each.name in given for each in needed[1])
    if len(needed[0]) != len(needed[1]):
        if not has_namesakes:
            raise OnnxLspError(f"the reference takes {len(needed[1])} inputs, and the model {len(needed[0])}")
        return by_name, False
    pairs = list(zip(*needed, strict=True))
    if has_namesakes and any(a.name != b.name and contradicts(a.fact, b.fact) for a, b in pairs):
        return by_name, False
    return by_name | {b.name: given[a.name] for a, b in pairs}, True


def _measure(job: Job, snapshot: Snapshot, reference: OtherModel | None, run: Run, monitor: Monitor) -> Measured:
    """A failure of the model goes to `run`. One of the reference is raised."""
    measured = _survive(job, snapshot.settings.timeout, monitor)
    if (failure := measured.failure) and failure.in_reference:
        assert reference
        finding = findings.failure_finding(reference.inference.tree, failure, job.runtime, {})
        line = reference.source.line_of(finding.span.start) + 1
        raise OnnxLspError(f"the reference does not run: {reference.path}:{line}: {finding.message}")
    if failure:
        run.failure = findings.failure_finding(snapshot.tree, failure, job.runtime, measured.values)
        if run.sample == _SEEDED and not findings.is_about_loading(failure):
            sizes = ", ".join(f"{name} = {size}" for name, size in run.feeds.dims.items())
            note = f"; the sample was made up{f' with {sizes}' if sizes else ''}, and `dims` or `sample` gives another"
            run.failure = replace(run.failure, cause=run.failure.message + note)
        run.findings.append(run.failure)
    return measured


def _survive(job: Job, seconds: float, monitor: Monitor) -> Measured:
    """After a crash among several nodes, they are run again one by one."""
    stages: list[Stage] = []
    total = len(job.model.order)

    def on_stage(stage: Stage) -> None:
        stages[:] = [stage]
        if not stage.in_reference:
            monitor.report(f"Node {stage.nodes[0] + 1:,} of {total:,}", 100 * stage.nodes[0] // total)

    while True:
        stages.clear()
        try:
            measured: Measured = processes.call("onnx_lsp.runtime.worker", job, seconds, monitor, on_stage)
        except (CrashError, OutOfTimeError) as error:
            if not stages:
                raise OnnxLspError(f"the run did not start: {error}") from None
            in_reference, nodes = stages[0]
            if isinstance(error, CrashError) and len(nodes) > 1:
                (job.reference if job.reference and in_reference else job.model).alone.update(nodes)
                continue
            among = f", at this node or one of the {len(nodes) - 1} that follow" if len(nodes) > 1 else ""
            return Measured(failure=Failure(in_reference, nodes[0], f"{error}{among}"))
        return measured


def _judge(run: Run, snapshot: Snapshot, reference: OtherModel, pairs: Pairs, measured: Measured) -> None:
    ours, theirs = main_graph(snapshot.tree, "the model"), main_graph(reference.inference.tree, "the reference")
    run.compared = len(measured.gaps.keys() | ours.outputs.by_name.keys())
    if len(ours.outputs) != len(theirs.outputs):
        _miscounted(run, snapshot, ours, [output.name for output in theirs.outputs])
        return
    run.difference = pairs.first_difference(measured)
    if parting := run.difference or pairs.first_inner_difference(measured):
        is_inner = run.difference is None
        run.findings.append(findings.difference_finding(snapshot.context, reference, parting, is_inner=is_inner))


def _miscounted(run: Run, snapshot: Snapshot, graph: Graph, theirs: list[str]) -> None:
    assert snapshot.context.main
    ours = [output.name for output in graph.outputs]
    run.difference = Parting([*ours[len(theirs) :], ""][0], [*theirs[len(ours) :], ""][0], Gap(max_error=None))
    message = f"the model has {counted(len(ours), 'output')}, and the reference {len(theirs)}"
    span = findings.value_span(snapshot.context.main, run.difference.value) if len(ours) > len(theirs) else None
    run.findings.append(Finding("numeric-difference", span or snapshot.context.file_span, message))


def _judge_by_module(run: Run, snapshot: Snapshot, export: exports.Export, gaps: list[Gap]) -> None:
    """The model agrees with the export, but that may itself be unlike the module."""
    site = snapshot.context.main
    assert site
    for output, other, gap in zip(site.graph.outputs, export.signature.outputs, gaps, strict=False):
        if gap.differs:
            run.difference = Parting(output.name, other, gap)
            message = findings.describe(output.name, f"the module's own `{other}`", gap)
            message += "; so does a fresh export, so the exporter does not capture the module"
            run.findings.append(Finding("numeric-difference", findings.value_span(site, output.name), message))
            return
