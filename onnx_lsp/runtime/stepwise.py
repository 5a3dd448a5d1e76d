"""Runs that go node by node: how large values get, and how far outputs are off when each node rounds its result."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.project.host import OtherModel
from onnx_lsp.project.run_results import Verdict
from onnx_lsp.runtime import findings
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.runtime.criteria import Criteria, criteria_of
from onnx_lsp.runtime.jobs import Failure
from onnx_lsp.runtime.judging import Judge
from onnx_lsp.runtime.programs import Runnable
from onnx_lsp.runtime.runs import choose_engine
from onnx_lsp.runtime.shipping import Case, Ship
from onnx_lsp.runtime.stepping import Step, measure
from onnx_lsp.runtime.trials import Sample, Trial, Trials


class NodeFailsError(OnnxLspError):
    def __init__(self, model: Runnable, failure: Failure) -> None:
        super().__init__(findings.failure_finding(model, failure, model.engine.runtime, {}).message)
        self.results = model.graph.nodes[failure.node].outputs


def magnitudes(snapshot: Snapshot, bench: Bench, samples: Sequence[Sample]) -> dict[str, float]:
    """The largest finite one of each float in the main graph. Raises OnnxLspError if the model does not run."""
    model, found = _runnable(snapshot, bench), dict[str, float]()
    for trial in _trials(snapshot, samples):
        measured = measure(bench, Step(model.program(trial.feeds)))
        if measured.failure and trial.kind != "extra":
            raise NodeFailsError(model, measured.failure)
        for name, summary in measured.values.items():
            if summary.type == "float" and summary.min is not None and summary.max is not None:
                found[name] = max(found.get(name, 0.0), -summary.min, summary.max)
    return found


def node_by_node(snapshot: Snapshot, reference: OtherModel, bench: Bench, samples: Sequence[Sample]) -> list[Verdict]:
    """For each trial, until one fails. A default session on a CPU computes float16 in float, and hides the error."""
    model, verdicts = _runnable(snapshot, bench), []
    judge = _judge(snapshot, model, reference, bench)
    for trial in _trials(snapshot, samples):
        found = judge.node_by_node(trial)
        if isinstance(found, Verdict):
            verdicts.append(found)
            if not found.agrees:
                break
        elif trial.kind != "extra":
            raise NodeFailsError(judge.reference if found.in_reference else model, found)
    return verdicts


def adds_only_rounding(snapshot: Snapshot, reference: OtherModel, bench: Bench, samples: Sequence[Sample]) -> bool:
    judge = _judge(snapshot, _runnable(snapshot, bench), reference, bench)
    found = ((trial, judge.adds_only_rounding(trial)) for trial in _trials(snapshot, samples))
    return all(
        each.in_reference and trial.kind == "extra" if isinstance(each, Failure) else each for trial, each in found
    )


def sessions_differ(snapshot: Snapshot, bench: Bench, sample: Sample) -> bool:
    """Whether a default session gives other finite outputs than the nodes do one by one."""
    model, (trial,) = _runnable(snapshot, bench), _trials(snapshot, [sample])
    cases = [Case(trial.feeds.values, {})]
    shipped = bench.ship(Ship(model.whole, list(model.graph.outputs.by_name), cases, Criteria()))
    measured = measure(bench, Step(model.program(trial.feeds), shipped=shipped.outputs))
    return any(gap.differs and gap.max_error for gap in measured.session_gaps)


def _judge(snapshot: Snapshot, model: Runnable, reference: OtherModel, bench: Bench) -> Judge:
    criteria = criteria_of(snapshot.settings, list(model.graph.outputs.by_name), interface=False)
    return Judge(snapshot, model, reference, None, criteria, bench)


def _runnable(snapshot: Snapshot, bench: Bench) -> Runnable:
    bench.seconds = snapshot.settings.timeout
    return Runnable(snapshot.source, snapshot.inference, choose_engine(None, snapshot.settings.provider))


def _trials(snapshot: Snapshot, samples: Sequence[Sample]) -> list[Trial]:
    scope = snapshot.inference.main
    assert scope
    return Trials(scope, snapshot.settings.dims, scope, None).of(samples, 0)
