"""Runs that go node by node: how large values get, and how far outputs are off when each node rounds its result."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_lsp.errors import OnnxLspError, UnprovedError
from onnx_lsp.graph.editing.editor import Range, Ranges
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.host import OtherModel
from onnx_lsp.lint.project.run_results import Summary, Verdict
from onnx_lsp.running.blame import findings
from onnx_lsp.running.blame.observing import Observe, measure
from onnx_lsp.running.numbers.criteria import Criteria, criteria_of
from onnx_lsp.running.runtimes.backends import choose_engine
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.tasks import Failure
from onnx_lsp.running.runtimes.whole_runs import Case, RunWhole
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.verdicts.evidence import Evidence, dead_outputs
from onnx_lsp.running.verdicts.judge import Judge
from onnx_lsp.running.verdicts.taken_branches import as_taken
from onnx_lsp.running.verdicts.trials import Sample, Trial, Trials


class NodeFailsError(OnnxLspError):
    def __init__(self, model: Runnable, failure: Failure) -> None:
        super().__init__(findings.failure_finding(model, failure, model.engine.runtime, {}).message)
        self.results = model.origin(failure.node).node.syntax.outputs


def ranges(snapshot: Snapshot, worker: WorkerClient, samples: Sequence[Sample], *, only_these: bool = False) -> Ranges:
    """Returns the finite range of each tensor in the main graph, and in the branches that are taken.

    Unless it is to take `only_these`, it adds made-up samples for the branches that the given ones do not take.
    Two branches may use one name, so a value is known by where its graph starts and by its name.
    Raises OnnxLspError if the model does not run, or if its outputs show nothing to go by.
    """
    whole, found, runs = _runnable(snapshot, worker), dict[tuple[int, str], Range](), list[list[Summary]]()
    outputs = [each.name for each in whole.graph.outputs]
    for trial in (each for each in _trials(snapshot, samples) if each.kind == "given" or not only_these):
        model = as_taken(whole, trial.feeds, worker)
        measured = measure(worker, Observe(model.program(trial.feeds)))
        if measured.failure and trial.kind != "extra":
            raise NodeFailsError(model, measured.failure)
        for name, summary in measured.values.items():
            if summary.shape is not None and summary.min is not None and summary.max is not None:
                own = _graph_and_name(model, name)
                known = found.get(own, Range(summary.type, summary.shape, summary.min, summary.max))
                found[own] = known._replace(low=min(known.low, summary.min), high=max(known.high, summary.max))
        runs += [[measured.values[name] for name in outputs]] if measured.values.keys() >= set(outputs) else []
    if runs and len(dead := dead_outputs(whole.graph, range(len(outputs)), runs)) == len(outputs):
        raise UnprovedError(Evidence(dead=dead).dead_in_words)
    return found


def _graph_and_name(model: Runnable, name: str) -> tuple[int, str]:
    main = model.original.top_level[0]
    if name in main.graph.producers or not (place := model.place(name)).origin:
        return main.origin, name
    return place.origin.node.site.origin, place.name


def node_by_node(
    snapshot: Snapshot, reference: OtherModel, worker: WorkerClient, samples: Sequence[Sample]
) -> list[Verdict]:
    """For each trial, until one fails. A default session on a CPU computes float16 in float, and hides the error."""
    model, verdicts = _runnable(snapshot, worker), []
    of_the_whole = _judge(snapshot, model, reference, worker)
    for trial in _trials(snapshot, samples):
        judge = of_the_whole.as_taken(trial)
        found = judge.node_by_node(trial)
        if isinstance(found, Verdict):
            verdicts.append(found)
            if not found.agrees:
                break
        elif trial.kind != "extra" or not (found.in_reference or _fails(judge.reference, trial, worker)):
            raise NodeFailsError(judge.reference if found.in_reference else judge.model, found)
    return verdicts


def _fails(reference: Runnable, trial: Trial, worker: WorkerClient) -> bool:
    return measure(worker, Observe(reference.program(trial.reference_feeds))).failure is not None


def sessions_differ(snapshot: Snapshot, worker: WorkerClient, sample: Sample) -> bool:
    """Whether a default session gives other finite outputs than the nodes do one by one."""
    model, (trial, *_) = _runnable(snapshot, worker), _trials(snapshot, [sample])
    cases = [Case(trial.feeds.values, {})]
    whole_run = worker.run_whole(RunWhole(model.whole, list(model.graph.outputs.by_name), cases, Criteria()))
    measured = measure(worker, Observe(model.program(trial.feeds), whole_run=whole_run.outputs))
    return any(deviation.differs and deviation.max_error for deviation in measured.session_deviations)


def _judge(snapshot: Snapshot, model: Runnable, reference: OtherModel, worker: WorkerClient) -> Judge:
    criteria = criteria_of(snapshot.settings, list(model.graph.outputs.by_name), interface=False)
    return Judge(snapshot, model, reference, None, criteria, worker)


def _runnable(snapshot: Snapshot, worker: WorkerClient) -> Runnable:
    worker.seconds = snapshot.settings.timeout
    return Runnable(snapshot.source, snapshot.inference, choose_engine(None, snapshot.settings))


def _trials(snapshot: Snapshot, samples: Sequence[Sample]) -> list[Trial]:
    return Trials(snapshot.inference, snapshot.settings.dims, snapshot.inference).of(samples, 0)
