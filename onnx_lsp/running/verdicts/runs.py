"""Runs an analysed model, with its reference if it has one: the entry to this package.

Default sessions of the whole models give the verdict. One trial is then run again a few nodes at a time, to see every
value and to find the place of a failure or a difference.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.shapes.places import unknown_dimension
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.project.host import OtherModel
from onnx_lsp.lint.project.run_results import Verdict, is_module
from onnx_lsp.lint.rules.run_findings import placed
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.running.blame import findings
from onnx_lsp.running.blame.narrowing import FEW_NODES, narrowed, rounding_of
from onnx_lsp.running.blame.non_finite import non_finite_findings
from onnx_lsp.running.blame.observing import Capture, Measured, Observe, measure
from onnx_lsp.running.blame.profiling import placement
from onnx_lsp.running.numbers.criteria import Criteria, criteria_of
from onnx_lsp.running.numbers.deviations import Tolerance, is_beyond
from onnx_lsp.running.pytorch import exports
from onnx_lsp.running.runtimes.backends import (
    choose_engine,
    is_about_loading,
    needs_a_custom_operator,
    runtime_in_words,
)
from onnx_lsp.running.runtimes.runnable import Runnable, main_graph
from onnx_lsp.running.runtimes.tasks import Failure
from onnx_lsp.running.runtimes.timing import Race
from onnx_lsp.running.runtimes.whole_runs import Case, RunWhole, WholeRun
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.arrays import bytes_of
from onnx_lsp.running.samples.feeding import inputs_of
from onnx_lsp.running.verdicts.evidence import Evidence, dead_outputs
from onnx_lsp.running.verdicts.judge import Judge, errors_of
from onnx_lsp.running.verdicts.outcomes import FirstDifference, Run, TrialResult, sizes_in_words
from onnx_lsp.running.verdicts.taken_branches import as_taken
from onnx_lsp.running.verdicts.trials import Sample, Trial, Trials

_RACED_BYTES = 128 << 20  # with more weights, only one model at a time is in memory
_RACE_SECONDS = 0.3


def run_model(
    snapshot: Snapshot,
    worker: WorkerClient,
    samples: Sequence[Sample] = (),
    *,
    seed: int = 0,
    runtime: str | None = None,
    ignore_interface: bool = False,
    is_timed: bool = False,
) -> Run:
    """A PyTorch reference must have been exported. Raises OnnxLspError if there is no evidence for a verdict."""
    runner = Runner(snapshot, worker, runtime, ignore_interface=ignore_interface)
    run = runner.run(samples, seed)
    if run.evidence and run.evidence.lack and not run.difference:
        raise OnnxLspError(f"there is no verdict, since {run.evidence.lack}; give real inputs with --sample")
    run.seconds = runner.seconds() if is_timed and not run.failure else {}
    return run


def values_on(
    snapshot: Snapshot, model: Runnable, worker: WorkerClient, sample: Sample, names: Iterable[str]
) -> dict[str, Any]:
    """The sample, and some values of the inlined model. Only the nodes that they need are run."""
    (trial,) = Trials(snapshot.inference, snapshot.settings.dims).of([sample], 0)
    program, worker.seconds = model.program(trial.feeds, (), names), snapshot.settings.timeout
    values = worker.in_stages(Capture(program), program)
    if isinstance(values, Failure):
        finding = findings.failure_finding(model, values, model.engine.runtime, {})
        raise OnnxLspError(f"line {snapshot.context.line(finding.span.start)}: {finding.message}")
    return trial.feeds.values | values


class Runner:
    """One run of a model, alone or against a reference."""

    def __init__(
        self,
        snapshot: Snapshot,
        worker: WorkerClient,
        runtime: str | None,
        reference: OtherModel | None = None,
        *,
        ignore_interface: bool,
    ) -> None:
        self._snapshot, self._worker = snapshot, worker
        settings, graph = snapshot.settings, main_graph(snapshot.tree, "the model")
        worker.seconds = settings.timeout
        self._engine, self._outputs = choose_engine(runtime, settings), [each.name for each in graph.outputs]
        self._model = Runnable(snapshot.source, snapshot.inference, self._engine)
        self._export = exports.cached(settings.reference, graph) if is_module(settings.reference) else None
        self._judge = None
        if reference is None and settings.reference:
            is_missing = self._export and self._export.failure  # then there is no other graph to look into
            itself = OtherModel(settings.reference, snapshot.source, snapshot.inference)
            reference = itself if is_missing else snapshot.host.model(settings.reference, graph)
        self._is_against_itself = reference is None and self._engine.is_another
        if self._is_against_itself:
            reference = OtherModel(Path("onnxruntime"), snapshot.source, snapshot.inference)
        if reference:
            criteria = criteria_of(
                settings, self._outputs, interface=settings.reports("interface-mismatch") and not ignore_interface
            )
            if self._is_against_itself and not criteria.allows_approximation and criteria.tolerance == Tolerance():
                criteria = replace(criteria, rounding=rounding_of(self._model))
            self._judge = Judge(snapshot, self._model, reference, self._export, criteria, worker)

    def run(self, samples: Sequence[Sample], seed: int) -> Run:
        """Runs the whole models, weighs the evidence if they agree, and then looks at every value."""
        run, judge = self.run_whole(samples, seed), self._judge
        shown, theirs = self.whole_run.shown, self.whole_run.reference_failure
        if self._is_against_itself and not theirs and shown.failure is None:
            self._look_inside(run, self._trials, self.whole_run, None)
            self._hold_against_onnxruntime(run)
            return run
        if judge and theirs and all(needs_a_custom_operator(each.failure or "") for each in (shown, theirs)):
            run.evidence = self.evidence()
            judge.judge_by_regions(run)
            run.notes.append(findings.plain_cause(shown.failure or ""))
            return run
        if judge and not (shown.fails or theirs):
            run.evidence = self.evidence()
            self._require_numbers(run.evidence)
        if self._engine.provider and shown.failure is None:
            run.placement = placement(self._model, run.feeds, self._worker)
        self.explain(run)
        return run

    def run_whole(self, samples: Sequence[Sample], seed: int, *, breaks_names: bool = False) -> Run:
        """Runs default sessions only. What they showed is then in `whole_run`."""
        judge, notes = self._judge, list[str]()
        trials = self._trials_of(samples, seed, notes, breaks_names=breaks_names)
        cases = [
            Case(t.feeds.values, t.reference_feeds.values, t.expected, t.kind == "extra", t.kind != "given", t.is_loud)
            for t in trials
        ]
        task = judge.whole_task(cases) if judge else RunWhole(self._model.whole, self._outputs, cases, Criteria())
        whole_run = self.whole_run = self._worker.run_whole(task)
        if len(task.cases) < len(cases):
            trials = [trial for trial in trials if trial.kind != "extra"]
            notes.append("other sizes took longer than the `timeout`, and were left out")
        results = [
            TrialResult(
                trials[t.trial].words, self._dims(trials[t.trial]), not t.fails, errors_of(self._outputs, t.deviations)
            )
            for t in whole_run.tried
        ]
        self._trials, trial = trials, trials[whole_run.shown.trial]
        run = Run(self._engine, trial.words, trial.feeds, results, whole_run.outputs, notes=notes)
        if task.reference and whole_run.taken and not whole_run.shown.fails:
            run.notes += _left_out(trials, whole_run.taken, "reference")
        for each in trials:
            run.findings += placed(self._snapshot.context, "misleading-dimension", "sample", each.feeds.misnamed)
        return run

    def _trials_of(self, samples: Sequence[Sample], seed: int, notes: list[str], *, breaks_names: bool) -> list[Trial]:
        inference, settings = self._snapshot.inference, self._snapshot.settings
        if self._export is None or settings.reference is None:
            theirs = self._judge.reference.original.inference if self._judge else None
            trials = Trials(inference, settings.dims, theirs).of(samples, seed, breaks_names=breaks_names)
            return _one_for_each_size(trials) if self._is_against_itself else trials
        trials = Trials(inference, settings.dims).for_a_module(samples, seed, self._export)
        asked, inputs = [trial for trial in trials if trial.expected is None], inputs_of(self._model.graph, {})
        calls = [self._export.arguments_for(trial.feeds.values, inputs) for trial in asked]
        answers = exports.results_on(settings.reference, calls, settings.timeout, self._worker.monitor) if calls else []
        for trial, answer in zip(asked, answers, strict=True):
            if isinstance(answer, str) and trial.kind != "extra":
                raise OnnxLspError(f"the module fails on {trial.words}: {answer}")
            trial.expected = None if isinstance(answer, str) else answer
        taken = [index for index, trial in enumerate(trials) if trial.expected is not None]
        notes += _left_out(trials, taken, "module")
        # Those that may be left out for lack of time come last.
        return sorted((trials[index] for index in taken), key=lambda trial: trial.kind == "extra")

    def seconds(self) -> dict[str, float]:
        """Times the model and a reference model on the first sample. It follows `run_whole`."""
        judge, trial = self._judge, self._trials[0]
        if not judge or self._export or self._is_against_itself or self._engine.runtime == "reference":
            return {}
        if self.whole_run.shown.failure or not self.whole_run.is_reference_optimised or 0 not in self.whole_run.taken:
            return {}
        models, samples = (
            [self._model.whole, judge.reference.whole],
            [[trial.feeds.values], [trial.reference_feeds.values]],
        )
        is_small = self._snapshot.model.weight_bytes <= _RACED_BYTES
        self._worker.monitor.report("Timing both models", None)
        try:
            parts = [slice(2)] if is_small else [slice(1), slice(1, 2)]
            times = [
                each for part in parts for each in self._worker.do(Race(models[part], samples[part], _RACE_SECONDS))
            ]
        except (CrashError, OutOfTimeError):  # the verdict stands without the times
            return {}
        return dict(zip(("model", "reference"), times, strict=True))

    def evidence(self) -> Evidence:
        """Tries each changed region alone. It follows `run_whole`."""
        assert self._judge
        return self._judge.evidence(self._trials, self.whole_run)

    def _require_numbers(self, evidence: Evidence) -> None:
        """Two models with the same nodes are a matter for `compare`; this verdict is about numbers."""
        if len(evidence.dead) == len(self._outputs) and not (evidence.regions or evidence.difference or evidence.lack):
            evidence.lack = evidence.dead_in_words

    def explain(self, run: Run) -> None:
        """Finds the node behind a failure or a difference, and gives the verdict. It follows `run_whole`."""
        judge, trials, whole_run = self._judge, self._trials, self.whole_run
        shown, trial = whole_run.shown, trials[whole_run.shown.trial]
        if shown.failure is not None:
            failure = self._failure(run, trial, shown.failure)
            run.findings.append(failure)
            run.is_unsupported = is_about_loading(shown.failure)
            if judge and not self._is_against_itself and trial.kind == "extra" and len(whole_run.tried) > 1:
                judge.hold_against(run, failure)
            else:
                run.failure = failure
        elif judge and whole_run.reference_failure:
            raise judge.failure(trials[whole_run.reference_failure.trial], whole_run.reference_failure.failure or "")
        else:
            self._look_inside(run, trials, whole_run, judge)

    def _parting_nodes(self, run: Run) -> list[int]:
        """Returns the few nodes on which a default session fails or differs. It follows `run_whole`."""
        shown = self.whole_run.shown
        errors = [shown.deviations[index].relative for index in shown.rejected]
        rounding = None if shown.failure else min(rounding_of(self._model), min(errors) / 2)
        return narrowed(self._worker, self._model, run.feeds, rounding)

    def blamed_results(self, run: Run) -> list[str]:
        """Returns a result of each of those nodes, if they are few."""
        nodes = self._parting_nodes(run)[-FEW_NODES:]
        return [self._model.place(next(filter(None, self._model.graph.nodes[at].outputs))).name for at in nodes]

    def _hold_against_onnxruntime(self, run: Run) -> None:
        """Gives the verdict on a model that another runtime has run."""
        shown, runtime = self.whole_run.shown, self._engine.runtime
        errors, title = errors_of(self._outputs, shown.deviations), runtime_in_words(runtime)
        if shown.rejected:
            name, deviation = self._outputs[shown.rejected[0]], shown.deviations[shown.rejected[0]]
            finding = findings.runtime_difference(self._model, self._parting_nodes(run), runtime, name, deviation)
            run.findings.append(finding)
            run.difference = FirstDifference(name, finding.span, name, deviation.max_error)
            summary = f"The numbers of {title} differ from onnxruntime's: `{name}` is {errors[name]}."
            run.verdict = Verdict(False, summary, errors, tuple(self._outputs[at] for at in shown.rejected))
            return
        dead = dead_outputs(self._model.graph, range(len(self._outputs)), [t.summaries for t in self.whole_run.tried])
        if len(dead) == len(self._outputs):
            run.evidence = Evidence(lack=Evidence(dead=dead).dead_in_words)
        run.verdict = Verdict(True, f"The numbers of {title} agree with onnxruntime's.", errors)
        run.notes.append("the inner values are those of onnxruntime")

    def region_difference(self, run: Run) -> Finding | None:
        """Returns the finding for a region that the run's evidence has shown to differ."""
        return run.findings[-1] if self._judge and self._judge.hold_regions_against(run, {}) else None

    def _dims(self, trial: Trial) -> dict[str, int]:
        bound, graph = self._snapshot.settings.dims.items(), self._snapshot.tree.main
        return {name: size for name, size in bound if not unknown_dimension(name, size, graph)} | trial.feeds.dims

    def _failure(self, run: Run, trial: Trial, message: str) -> Finding:
        model, runtime = as_taken(self._model, trial.feeds, self._worker), self._engine.runtime
        of_the_nodes = self._engine.for_a_reference.runtime
        measured = measure(self._worker, Observe(model.program(trial.feeds)))
        _keep(run, model, measured)
        run.findings += non_finite_findings(model, measured.values, {}, trial.words)
        if measured.failure:
            finding = findings.failure_finding(model, measured.failure, of_the_nodes, measured.values)
        else:
            finding = findings.session_failure(
                self._model, narrowed(self._worker, self._model, trial.feeds, None), runtime, message
            )
        sizes = _with_sizes(trial.feeds.dims)
        if trial.kind == "extra" and len(run.trials) > 1:
            note = f"it fails on a made-up sample{sizes}, and runs{_with_sizes(run.trials[0].dims) or ' on another'}"
        elif trial.kind == "seeded" and measured.failure and not is_about_loading(measured.failure.message):
            note = f"the sample was made up{sizes}, and `dims` or `sample` gives another"
        else:
            note = f"that was on {trial.words}" if len(run.trials) > 1 else ""
        return replace(finding, cause=f"{finding.message}; {note}") if note else finding

    def _look_inside(self, run: Run, trials: Sequence[Trial], whole_run: WholeRun, judge: Judge | None) -> None:
        trial = trials[whole_run.shown.trial]
        if judge and judge.can_look_for(trial, whole_run.shown):
            judge = judge.as_taken(trial)
            model, task = judge.model, judge.step(trial)
        else:
            model = as_taken(self._model, trial.feeds, self._worker)
            task = Observe(model.program(trial.feeds))
        measured = measure(self._worker, replace(task, whole_run=whole_run.outputs))
        _keep(run, model, measured)
        outputs = dict(zip(self._outputs, whole_run.shown.summaries, strict=True))
        run.values |= outputs
        if failure := measured.failure:
            side = judge.reference if judge and failure.in_reference else model
            cause = findings.failure_finding(side, failure, self._engine.runtime, {}).message
            whose = "the reference" if failure.in_reference else "the model"
            run.notes.append(f"not every value was seen, since {whose} runs only as a whole: {cause}")
        tainted = non_finite_findings(model, measured.values, outputs, trial.words)
        run.findings += tainted or self._overflows_elsewhere(trials, whole_run)
        if judge:
            judge.judge(run, trial, whole_run, measured)
        if self._engine.runtime == "onnxruntime" and not (tainted and "float16" in model.elements.values()):
            self._compare_sessions(
                run, trial, measured, is_to_blame=bool(judge and judge.blames_the_session(whole_run, measured))
            )

    def _overflows_elsewhere(self, trials: Sequence[Trial], whole_run: WholeRun) -> list[Finding]:
        """A default session hides them, so they are looked for in each given sample, and in the larger seeded ones."""
        others = [(trials[tried.trial], tried) for tried in whole_run.tried if tried is not whole_run.shown]
        first = bytes_of(list(trials[0].feeds.values.values()))
        chosen = (p for p in others if p[0].kind != "extra" or bytes_of(list(p[0].feeds.values.values())) > first)
        for trial, tried in chosen:
            if "float16" in self._model.elements.values() or any(
                s.nans for s in tried.summaries if trial.kind != "extra"
            ):
                model = as_taken(self._model, trial.feeds, self._worker)
                values = measure(self._worker, Observe(model.program(trial.feeds))).values
                outputs = dict(zip(self._outputs, tried.summaries, strict=True))
                words = trial.words + _with_sizes(trial.feeds.dims if trial.kind == "extra" else {})
                if found := non_finite_findings(model, values, outputs, words):
                    return found
        return []

    def _compare_sessions(self, run: Run, trial: Trial, measured: Measured, *, is_to_blame: bool) -> None:
        rounding = 0.0 if is_to_blame else rounding_of(self._model)
        pairs = zip(self._outputs, measured.session_deviations, strict=False)
        if found := next(((name, deviation) for name, deviation in pairs if is_beyond(deviation, rounding)), None):
            nodes = narrowed(self._worker, self._model, trial.feeds, rounding)
            # An error that takes many nodes to show is rounding that the model magnifies.
            if is_to_blame or found[1].max_error is None or 0 < len(nodes) <= FEW_NODES:
                run.findings.append(
                    findings.session_difference(self._model, nodes if len(nodes) <= FEW_NODES else [], *found)
                )
            else:
                run.notes.append(findings.magnified_rounding(*found))


def _one_for_each_size(trials: Sequence[Trial]) -> list[Trial]:
    """Leaves out the samples that only probe for a difference between two models, such as negative indices."""
    sizes = [trial.feeds.sizes for trial in trials]
    return [each for at, each in enumerate(trials) if each.kind != "extra" or each.feeds.sizes not in sizes[:at]]


def _keep(run: Run, model: Runnable, measured: Measured) -> None:
    main = model.original.top_level[0]
    own = {*main.graph.producers, *main.graph.inputs.by_name, *main.graph.values.by_name}
    run.values = {name: summary for name, summary in measured.values.items() if name in own}
    if model.inference is not model.original.inference:
        places = [(model.place(name), summary) for name, summary in measured.values.items()]
        counts = Counter(place.span for place, _ in places)
        inner = ((place, summary) for place, summary in places if place.origin and place.origin.node.site != main)
        run.inner = {place.span.start: summary for place, summary in inner if counts[place.span] == 1}


def _left_out(trials: Sequence[Trial], taken: Collection[int], what: str) -> list[str]:
    """Returns a note for each set of sizes at which the reference or the module ran on no trial."""
    sizes = {index: _with_sizes(trial.feeds.dims) for index, trial in enumerate(trials) if not trial.is_unusual}
    covered = {sizes.get(index) for index in taken}
    lacking = (words for words in dict.fromkeys(sizes.values()) if words and words not in covered)
    return [f"nothing is compared{words}, where the {what} fails" for words in lacking]


def _with_sizes(dims: Mapping[str, int]) -> str:
    return f" with {sizes_in_words(dims)}" if dims else ""
