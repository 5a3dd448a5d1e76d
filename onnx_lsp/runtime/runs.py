"""Runs an analysed model, with its reference if it has one: the entry to this package.

Default sessions of the whole models give the verdict. One trial is then run again a few nodes at a time, to see every
value and to find the place of a failure or a difference.
"""

from __future__ import annotations

import importlib.util
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.findings.finding import Finding
from onnx_lsp.project.host import OtherModel
from onnx_lsp.project.run_results import is_module
from onnx_lsp.rules.run_findings import placed
from onnx_lsp.runtime import findings
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.runtime.criteria import Criteria, criteria_of
from onnx_lsp.runtime.jobs import Engine, Failure
from onnx_lsp.runtime.judging import Judge, errors_of
from onnx_lsp.runtime.narrowing import FEW_NODES, is_beyond, narrowed, rounding_of
from onnx_lsp.runtime.non_finite import non_finite_findings
from onnx_lsp.runtime.outcomes import Run, TrialResult, sizes_in_words
from onnx_lsp.runtime.programs import Runnable, main_graph
from onnx_lsp.runtime.pytorch import exports
from onnx_lsp.runtime.shelf import bytes_of
from onnx_lsp.runtime.shipping import Case, Ship, Shipped
from onnx_lsp.runtime.stepping import Capture, Measured, Step, measure
from onnx_lsp.runtime.trials import Sample, Trial, Trials

RUNTIMES = ("onnxruntime", "reference")


def choose_engine(runtime: str | None, provider: str = "") -> Engine:
    is_installed = importlib.util.find_spec("onnxruntime") is not None
    if runtime not in (None, *RUNTIMES):
        raise OnnxLspError(f"there is no runtime `{runtime}`; choose `onnxruntime` or `reference`")
    if runtime == "reference" and provider:
        raise OnnxLspError("onnx's reference evaluator has no providers")
    if (runtime == "onnxruntime" or provider) and not is_installed:
        raise OnnxLspError(
            "onnxruntime is not installed; `pip install onnxruntime` adds it, or `onnxruntime-gpu` for CUDA"
        )
    return Engine(runtime or ("onnxruntime" if is_installed else "reference"), provider or None)


def run_model(
    snapshot: Snapshot,
    bench: Bench,
    samples: Sequence[Sample] = (),
    *,
    seed: int = 0,
    runtime: str | None = None,
    ignore_interface: bool = False,
) -> Run:
    """A PyTorch reference must have been exported."""
    return _Runner(snapshot, bench, runtime, ignore_interface=ignore_interface).run(samples, seed)


def run_against(snapshot: Snapshot, reference: OtherModel, bench: Bench, samples: Sequence[Sample]) -> Run:
    """As `run_model`, but it looks no further once the outputs agree. Raises OnnxLspError if the reference fails."""
    return _Runner(snapshot, bench, None, reference, ignore_interface=True).run(samples, 0, outputs_suffice=True)


def values_on(
    snapshot: Snapshot, model: Runnable, bench: Bench, sample: Sample, names: Iterable[str]
) -> dict[str, Any]:
    """The sample, and some values of the inlined model. Only the nodes that they need are run."""
    assert snapshot.inference.main
    (trial,) = Trials(snapshot.inference.main, snapshot.settings.dims, None, None).of([sample], 0)
    program, bench.seconds = model.program(trial.feeds, (), names), snapshot.settings.timeout
    values = bench.in_stages(Capture(program), program)
    if isinstance(values, Failure):
        finding = findings.failure_finding(model, values, model.engine.runtime, {})
        raise OnnxLspError(f"line {snapshot.context.line(finding.span.start)}: {finding.message}")
    return trial.feeds.values | values


class _Runner:
    def __init__(
        self,
        snapshot: Snapshot,
        bench: Bench,
        runtime: str | None,
        reference: OtherModel | None = None,
        *,
        ignore_interface: bool,
    ) -> None:
        self._snapshot, self._bench = snapshot, bench
        settings, graph = snapshot.settings, main_graph(snapshot.tree, "the model")
        bench.seconds = settings.timeout
        self._engine, self._outputs = choose_engine(runtime, settings.provider), [each.name for each in graph.outputs]
        self._model = Runnable(snapshot.source, snapshot.inference, self._engine)
        self._export = exports.cached(settings.reference, graph) if is_module(settings.reference) else None
        self._judge = None
        if reference := reference or (snapshot.host.model(settings.reference, graph) if settings.reference else None):
            criteria = criteria_of(
                settings, self._outputs, interface=settings.reports("interface-mismatch") and not ignore_interface
            )
            self._judge = Judge(snapshot, self._model, reference, self._export, criteria, bench)

    def run(self, samples: Sequence[Sample], seed: int, *, outputs_suffice: bool = False) -> Run:
        snapshot, judge = self._snapshot, self._judge
        assert snapshot.inference.main
        their_scope = judge.reference.original.inference.main if judge else None
        trials = Trials(snapshot.inference.main, snapshot.settings.dims, their_scope, self._export).of(samples, seed)
        cases = [Case(t.feeds.values, t.reference_feeds.values, t.expected, t.kind == "extra") for t in trials]
        task = judge.ship(cases) if judge else Ship(self._model.whole, self._outputs, cases, Criteria())
        shipped = self._bench.ship(task)
        trials = trials if len(task.cases) == len(cases) else [trial for trial in trials if trial.kind != "extra"]
        shown, trial = shipped.shown, trials[shipped.shown.trial]
        results = [
            TrialResult(
                trials[t.trial].words, self._dims(trials[t.trial]), not t.fails, errors_of(self._outputs, t.gaps)
            )
            for t in shipped.tried
        ]
        run = Run(self._engine, trial.words, trial.feeds, results, shipped.outputs)
        if len(task.cases) < len(cases):
            run.notes.append("other sizes took longer than the `timeout`, and were left out")
        if skipped := [each for each in trials if each.kind == "extra"] if judge and not shown.fails else ():
            tried = [trials[each.trial] for each in shipped.tried]
            sizes = (_with_sizes(each.feeds.dims) for each in skipped if all(each is not other for other in tried))
            run.notes += (
                f"nothing is compared{words}, where the reference fails" for words in dict.fromkeys(sizes) if words
            )
        for each in trials:
            run.findings += placed(snapshot.context, "misleading-dimension", "sample", each.feeds.misnamed)
        if outputs_suffice and not (shown.fails or shipped.reference_failure):
            return run
        if shown.failure is not None and not (outputs_suffice and shipped.reference_failure):
            failure = self._failure(run, trial, shown.failure)
            run.findings.append(failure)
            run.is_unsupported = findings.is_about_loading(shown.failure)
            if judge and trial.kind == "extra":
                judge.hold_against(run, failure)
            else:
                run.failure = failure
            return run
        if judge and shipped.reference_failure:
            raise judge.failure(trials[shipped.reference_failure.trial], shipped.reference_failure.failure or "")
        self._look_inside(run, trials, shipped)
        return run

    def _dims(self, trial: Trial) -> dict[str, int]:
        on_inputs = self._snapshot.inference.evaluator.names.on_inputs
        return {
            name: size for name, size in self._snapshot.settings.dims.items() if name in on_inputs
        } | trial.feeds.dims

    def _failure(self, run: Run, trial: Trial, message: str) -> Finding:
        model, runtime = self._model, self._engine.runtime
        measured = measure(self._bench, Step(model.program(trial.feeds)))
        self._keep(run, measured)
        run.findings += non_finite_findings(model, measured.values, {}, trial.words)
        if measured.failure:
            finding = findings.failure_finding(model, measured.failure, runtime, measured.values)
        else:
            finding = findings.session_failure(model, narrowed(self._bench, model, trial.feeds, None), runtime, message)
        sizes = _with_sizes(trial.feeds.dims)
        if trial.kind == "extra":
            note = f"it fails on a made-up sample{sizes}, and runs{_with_sizes(run.trials[0].dims) or ' on another'}"
        elif trial.kind == "seeded" and measured.failure and not findings.is_about_loading(measured.failure.message):
            note = f"the sample was made up{sizes}, and `dims` or `sample` gives another"
        else:
            note = f"that was on {trial.words}" if len(run.trials) > 1 else ""
        return replace(finding, cause=f"{finding.message}; {note}") if note else finding

    def _look_inside(self, run: Run, trials: Sequence[Trial], shipped: Shipped) -> None:
        model, judge, trial = self._model, self._judge, trials[shipped.shown.trial]
        task = judge.step(trial) if judge else Step(model.program(trial.feeds))
        measured = measure(self._bench, replace(task, shipped=shipped.outputs))
        self._keep(run, measured)
        outputs = dict(zip(self._outputs, shipped.shown.summaries, strict=True))
        run.values |= outputs
        if failure := measured.failure:
            side = judge.reference if judge and failure.in_reference else model
            cause = findings.failure_finding(side, failure, self._engine.runtime, {}).message
            whose = "the reference" if failure.in_reference else "the model"
            run.notes.append(f"not every value was seen, since {whose} runs only as a whole: {cause}")
        tainted = non_finite_findings(model, measured.values, outputs, trial.words)
        run.findings += tainted or self._overflows_elsewhere(trials, shipped)
        if judge:
            judge.judge(run, trial, shipped, measured)
        if self._engine.runtime == "onnxruntime" and not (tainted and "float16" in model.elements.values()):
            self._compare_sessions(
                run, trial, measured, is_to_blame=bool(judge and judge.blames_the_session(shipped, measured))
            )

    def _keep(self, run: Run, measured: Measured) -> None:
        model, main = self._model, self._model.original.top_level[0].graph
        own = {*main.producers, *main.inputs.by_name, *main.values.by_name}
        run.values = {name: summary for name, summary in measured.values.items() if name in own}
        if model.original.functions:
            places = [(model.place(name), summary) for name, summary in measured.values.items()]
            counts = Counter(place.span for place, _ in places)
            run.inner = {
                p.span.start: summary for p, summary in places if p.origin and p.origin.calls and counts[p.span] == 1
            }

    def _overflows_elsewhere(self, trials: Sequence[Trial], shipped: Shipped) -> list[Finding]:
        """A default session hides them, so they are looked for in each given sample, and in the larger seeded ones."""
        others = [(trials[tried.trial], tried) for tried in shipped.tried if tried is not shipped.shown]
        first = bytes_of(list(trials[0].feeds.values.values()))
        chosen = (p for p in others if p[0].kind != "extra" or bytes_of(list(p[0].feeds.values.values())) > first)
        for trial, tried in chosen:
            if "float16" in self._model.elements.values() or any(
                s.nans for s in tried.summaries if trial.kind != "extra"
            ):
                values = measure(self._bench, Step(self._model.program(trial.feeds))).values
                outputs = dict(zip(self._outputs, tried.summaries, strict=True))
                words = trial.words + _with_sizes(trial.feeds.dims if trial.kind == "extra" else {})
                if found := non_finite_findings(self._model, values, outputs, words):
                    return found
        return []

    def _compare_sessions(self, run: Run, trial: Trial, measured: Measured, *, is_to_blame: bool) -> None:
        rounding = 0.0 if is_to_blame else rounding_of(self._model)
        pairs = zip(self._outputs, measured.session_gaps, strict=False)
        if found := next(((name, gap) for name, gap in pairs if is_beyond(gap, rounding)), None):
            nodes = narrowed(self._bench, self._model, trial.feeds, rounding)
            # An error that takes many nodes to show is rounding that the model magnifies.
            if is_to_blame or found[1].max_error is None or 0 < len(nodes) <= FEW_NODES:
                run.findings.append(
                    findings.session_difference(self._model, nodes if len(nodes) <= FEW_NODES else [], *found)
                )
            else:
                run.notes.append(findings.magnified_rounding(*found))


def _with_sizes(dims: Mapping[str, int]) -> str:
    return f" with {sizes_in_words(dims)}" if dims else ""
