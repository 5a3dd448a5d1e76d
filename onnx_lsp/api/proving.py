"""Runs a changed model against what it was."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from onnx_lsp.api.real_runtimes import answer_of
from onnx_lsp.api.run_preparation import samples_of
from onnx_lsp.errors import DisprovedError, OnnxLspError, UnprovedError
from onnx_lsp.files.workspace.origins import node_note
from onnx_lsp.graph import traits
from onnx_lsp.graph.editing.editor import Editor, Ranges, RuntimeAnswer
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.project.host import OtherModel
from onnx_lsp.lint.project.run_results import EVERY_OUTPUT, Verdict
from onnx_lsp.passes.steps.registry import Promise
from onnx_lsp.processes import CrashError, OutOfTimeError, StoppedError
from onnx_lsp.running.blame.findings import plain_cause
from onnx_lsp.running.numbers.criteria import ThresholdError, criteria_of
from onnx_lsp.running.numbers.deviations import rtol_of
from onnx_lsp.running.quantising.bench import SampleBench
from onnx_lsp.running.runtimes.backends import choose_engine, version_limit
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.whole_runs import Load, WholeRun
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.verdicts import node_by_node
from onnx_lsp.running.verdicts.batch_rows import ROWS, by_rows, row_of
from onnx_lsp.running.verdicts.evidence import Evidence, dead_outputs, regions_in_words
from onnx_lsp.running.verdicts.outcomes import Run
from onnx_lsp.running.verdicts.recipes import prove_by_recipe
from onnx_lsp.running.verdicts.runs import Runner
from onnx_lsp.running.verdicts.trials import MisfitError, Sample, Trials
from onnx_lsp.targets.catalog import Target
from onnx_lsp.text.syntax.spelling import counted

CLOSE_DECIBELS = 40.0  # an error of 1%
INT8_DECIBELS = 30.0  # an error of 3%
_LEAST_SHARE = 0.01
_SAME_NODES = "leaves the same nodes on the same operands"


class _Closeness(NamedTuple):
    verdicts: list[Verdict]  # node by node
    run: Run | None  # of default sessions, if those agree
    runner: Runner

    @property
    def missed(self) -> Verdict | None:
        verdict = self.run.verdict if self.run else self.verdicts[-1]
        return verdict if verdict and verdict.rejected else None


class Prover:
    def __init__(
        self, snapshot: Snapshot, samples: Sequence[Any], worker: WorkerClient, targets: Callable[[], list[Target]]
    ) -> None:
        """`snapshot` is of any version of the model, and gives the settings. `targets` reads those that are set."""
        self._targets, self._benches = targets, dict[Model, SampleBench]()
        self._snapshot, self._given, self._worker = snapshot, samples, worker
        self._last: tuple[Model, _Closeness] | None = None

    @cached_property
    def _samples(self) -> list[Sample]:
        return samples_of(self._given)

    def prove(self, promise: Promise, before: Model, edit: Editor) -> str:
        """Says in words what was shown of the editor's model. Raises DisprovedError or UnprovedError."""
        if (after := edit.model).tree.kind != "model":
            raise UnprovedError("only a graph runs")
        is_as_floats = edit.has_narrowed and not edit.may_approximate
        samples, changed = (
            self._samples,
            self._snapshot_of(after, **({"rtol": rtol_of(["float"])} if is_as_floats else {})),
        )
        try:
            for old, new in edit.side_changes:
                _same_results(
                    self._snapshot_of(new, dims={}), old, samples[:1] if promise == "unseen" else (), self._worker
                )
            if promise == "unseen":
                return self.bench(before).proof(after)
            if edit.recipe:
                return prove_by_recipe(changed, edit.recipe, samples, self._worker)
            if promise is None:
                _require_loading(changed, before, self._worker)
                return ""
            if promise == "close":
                return self._close_results(before, after)
            return (_same_rows if promise == "rows" else _same_results)(changed, before, samples, self._worker)
        except OnnxLspError as error:
            self._raise_unless_unrunnable(error)
            raise UnprovedError(str(error)) from None

    def bench(self, model: Model) -> SampleBench:
        if model not in self._benches:
            snapshot_of = partial(self._with_thresholds, decibels=INT8_DECIBELS)
            self._benches[model] = SampleBench(model, snapshot_of, self._samples, self._targets(), self._worker)
        return self._benches[model]

    def answer_of(self, target: str, model: Model, *, finds_nodes: bool) -> RuntimeAnswer | None:
        return answer_of(target, self._snapshot_of(model), self._worker, self._samples, finds_nodes=finds_nodes)

    def ranges(self, model: Model) -> Ranges | None:
        samples = self._samples
        try:
            return node_by_node.ranges(self._snapshot_of(model), self._worker, samples)
        except OnnxLspError as error:
            self._raise_unless_unrunnable(error)
            return None

    def suspects(self, before: Model, after: Model) -> Mapping[str, float] | None:
        try:
            found = self._closeness(before, after)
            missed = found.missed
            if found.run and found.run.failure and not found.run.is_unsupported:  # an optimiser fails on some nodes
                spans = found.run.failure.span, *(each.span for each in found.run.failure.related)
                places = filter(None, (selected_nodes(after.tree, span) for span in spans))
                nodes = (node for place in places for node in after.nodes_of(*place))
                return {name: 1.0 for node in nodes for name in node.syntax.outputs}
            if found.run and missed and not missed.accused:  # it rounds otherwise, and its errors add up worse
                exact, sample = self._snapshot_of(after, rtol=0.0, atol=0.0), Sample("", found.run.feeds.values)
                *_, missed = node_by_node.node_by_node(exact, _as_reference(before), self._worker, [sample])
        except node_by_node.NodeFailsError as error:  # the runtime lacks a kernel
            return dict.fromkeys(error.results, 1.0)
        except OnnxLspError as error:
            self._raise_unless_unrunnable(error)
            return None
        if missed is None:
            return None
        suspects = (each.suspect for each in missed.accused)
        return {each.reference_value: each.share for each in suspects if each.share >= _LEAST_SHARE}

    def _raise_unless_unrunnable(self, error: OnnxLspError) -> None:
        if isinstance(error, StoppedError | DisprovedError | UnprovedError | ThresholdError):
            raise error
        if self._given and isinstance(error, MisfitError):
            raise error

    def _snapshot_of(self, model: Model, **settings: Any) -> Snapshot:
        configuration = replace(self._snapshot.configuration, settings=replace(self._snapshot.settings, **settings))
        return replace(
            self._snapshot, source=model.source, inference=model.inference, findings=[], configuration=configuration
        )

    def _with_thresholds(self, model: Model, decibels: float = CLOSE_DECIBELS) -> Snapshot:
        settings = self._snapshot.settings
        is_set = any(EVERY_OUTPUT in table for table in (settings.max_error, settings.min_cosine, settings.min_snr))
        min_snr = settings.min_snr if is_set else {EVERY_OUTPUT: decibels, **settings.min_snr}
        return self._snapshot_of(model, rtol=None, atol=None, min_snr=min_snr)

    def _closeness(self, before: Model, after: Model) -> _Closeness:
        if self._last is None or self._last[0] is not after:
            changed = self._with_thresholds(after)
            verdicts = node_by_node.node_by_node(changed, _as_reference(before), self._worker, self._samples)
            runner = _runner(changed, before, self._worker)
            run = runner.run_whole(self._samples, 0) if verdicts[-1].agrees else None
            if run and (runner.whole_run.shown.fails or runner.whole_run.reference_failure):
                runner.explain(run)
            self._last = after, _Closeness(verdicts, run, runner)
        return self._last[1]

    def _close_results(self, before: Model, after: Model) -> str:
        found = self._closeness(before, after)
        if missed := found.missed:
            worst = next((each.suspect for each in missed.accused), None)
            cause = f"; `{worst.reference_node or worst.reference_value}` adds the most" if worst else ""
            blamed = [worst.reference_value] if worst else []
            what = f"`{missed.rejected[0]}` is {missed.errors[missed.rejected[0]]}"
            raise DisprovedError(f"the result is too far off: {what}{cause}; a lower --min-snr accepts more").at(blamed)
        assert found.run
        _require_agreement(after, found.run)
        _require_evidence(after, found.runner, found.run)
        last = min(found.verdicts, key=lambda each: min((e.snr_db or 0.0 for e in each.errors.values()), default=0.0))
        return f"gives close results on {counted(len(found.verdicts), 'sample')}, rounded as on a GPU: {last.summary}"


def _as_reference(model: Model) -> OtherModel:
    return OtherModel(Path("before this step"), model.source, model.inference)


def _runner(changed: Snapshot, before: Model, worker: WorkerClient) -> Runner:
    return Runner(changed, worker, None, _as_reference(before), ignore_interface=True)


def _same_results(changed: Snapshot, before: Model, samples: Sequence[Sample], worker: WorkerClient) -> str:
    runner = _runner(changed, before, worker)
    run, whole_run = runner.run_whole(samples, 0, breaks_names=True), runner.whole_run
    if old := whole_run.reference_failure:
        _require_loading(changed, before, worker)
        if samples and _load_failure(changed, before, worker) is None:
            raise UnprovedError(f"the model fails on the sample before this step: {plain_cause(old.failure or '')}")
        evidence = _require_evidence(changed.model, runner, run)
        shown = f"gives the same results in {regions_in_words(evidence.regions)}" if evidence.regions else _SAME_NODES
        return f"{shown}; the whole model does not run here: {plain_cause(old.failure or '')}"
    if whole_run.shown.fails:
        runner.explain(run)
        if run.verdict and run.verdict.rejected and (shown := _only_rounding(runner, changed, before, run, worker)):
            return shown
        _require_agreement(changed.model, run)
    return _agreement_in_words(run, whole_run, _require_evidence(changed.model, runner, run))


def _agreement_in_words(run: Run, whole_run: WholeRun, evidence: Evidence) -> str:
    names = [name for name in run.trials[0].errors if name not in evidence.dead]
    regions = regions_in_words(evidence.regions)
    if not names:
        shown = f"gives the same results in {regions}" if evidence.regions else _SAME_NODES
        return f"{shown}; {evidence.dead_in_words}" if evidence.dead else shown
    where = f"on {counted(evidence.samples, 'sample')}" + (f", and in {regions}" if evidence.regions else "")
    if evidence.is_approximate or any(
        deviation.differs for tried in whole_run.tried for deviation in tried.deviations.values()
    ):
        errors = ((name, trial.errors[name]) for trial in run.trials for name in names)
        name, error = min(errors, key=lambda each: -math.inf if each[1].snr_db is None else each[1].snr_db)
        return f"gives close results {where}: `{name}` is {error}"
    return f"gives the same results {where}"


def _require_evidence(changed: Model, runner: Runner, run: Run) -> Evidence:
    evidence = run.evidence = runner.evidence()
    if found := runner.region_difference(run):
        raise _disproved("is not the same", changed, found)
    if evidence.lack:
        raise UnprovedError(evidence.lack).at(evidence.untried)
    return evidence


def _load_failure(snapshot: Snapshot, model: Model, worker: WorkerClient) -> str | None:
    whole = Runnable(model.source, model.inference, choose_engine(None, snapshot.settings)).whole
    try:
        return worker.do(Load(whole))
    except (CrashError, OutOfTimeError) as error:
        return str(error)


def _require_loading(changed: Snapshot, before: Model, worker: WorkerClient) -> None:
    """The result must load if the model did. If neither does, it must not need a later runtime than the model did."""
    if new := _load_failure(changed, changed.model, worker):
        old = _load_failure(changed, before, worker)
        if old is None or (version_limit(new) and not version_limit(old)):
            cause = f"the installed onnxruntime {limit}" if (limit := version_limit(new)) else plain_cause(new)
            raise DisprovedError(f"the result does not load: {cause}")


def _only_rounding(runner: Runner, changed: Snapshot, before: Model, run: Run, worker: WorkerClient) -> str:
    """Says in words why outputs that differ prove nothing, if that is so and each changed region agrees."""
    assert run.verdict
    graph, rejected = changed.model.top_level[0].graph, run.verdict.rejected
    dead = dead_outputs(graph, range(len(graph.outputs)), [each.summaries for each in runner.whole_run.tried])
    is_dead, old = set(rejected) <= set(dead), replace(changed, source=before.source, inference=before.inference)
    # In a quantised model, a float's last bit can change a code.
    is_quantised = any(before.nodes(*(name for name in traits.QUANTISERS if "Dequantize" not in name)))
    if not (is_dead or is_quantised or node_by_node.sessions_differ(old, worker, Sample("", run.feeds.values))):
        return ""
    evidence = runner.evidence()
    if evidence.difference or evidence.lack or evidence.is_approximate:
        return ""
    shown = f"gives the same results in {regions_in_words(evidence.regions)}"
    if is_dead:
        return f"{shown}; {Evidence(dead=dead).dead_in_words}"
    return f"{shown}; the model magnifies their rounding, so `{rejected[0]}` is {run.verdict.errors[rejected[0]]}"


def _require_agreement(changed: Model, run: Run) -> None:
    found = run.failure or next((f for f in run.findings if f.code in ("numeric-difference", "run-failure")), None)
    if found:
        raise _disproved("does not load" if run.is_unsupported else "is not the same", changed, found)


def _disproved(what: str, changed: Model, found: Finding) -> DisprovedError:
    error = DisprovedError(f"the result {what}: {found.message}{node_note(changed.tree, found.span.start)}")
    place = selected_nodes(changed.tree, found.span)
    return error.at(changed.nodes_of(*place)[0].syntax.outputs if place else ())


def _same_rows(changed: Snapshot, before: Model, samples: Sequence[Sample], worker: WorkerClient) -> str:
    """One row first, where a difference can be traced to its node, and then batches."""
    scope, settings = changed.inference.main, changed.settings
    assert scope
    axes, bound = dict[str, int](), dict(settings.dims)
    for old, new in zip(before.top_level[0].graph.inputs, scope.graph.inputs, strict=True):
        sizes = zip(old.type.dims or (), new.type.dims or (), strict=True) if old.type and new.type else ()
        for axis, (was, now) in enumerate(sizes):
            if was != now:
                axes[new.name], bound[str(now)] = axis, ROWS
    trials = Trials(changed.inference, settings.dims).of(samples, 0) if samples else []
    _same_results(changed, before, [Sample(t.words, row_of(t.feeds.values, axes, 0)) for t in trials], worker)
    engine = choose_engine(None, settings).for_a_reference
    model, reference = (Runnable(each.source, each.inference, engine) for each in (changed, before))
    trials = trials or Trials(changed.inference, bound, changed.inference).of([], 0)
    task = by_rows(
        model, reference, axes, trials, criteria_of(settings, list(scope.graph.outputs.by_name), interface=False)
    )
    whole_run = worker.run_whole(task)
    if whole_run.reference_failure or not whole_run.tried:
        raise UnprovedError("the model fails on the rows of a batch, each alone")
    if (last := whole_run.tried[-1]).failure:
        raise DisprovedError(f"the result fails on a batch: {last.failure}")
    if last.rejected:
        name = task.names[last.rejected[0]]
        producer = changed.model.value(changed.model.top_level[0], name).producer
        note = node_note(changed.tree, producer.span.start) if producer else ""
        raise DisprovedError(f"in a batch, a row of `{name}` is not what it is alone{note}")
    if dead := dead_outputs(scope.graph, range(len(task.names)), [each.summaries for each in whole_run.tried]):
        raise UnprovedError(Evidence(dead=dead).dead_in_words)
    return f"gives each row what it gave alone, on {counted(len(whole_run.tried), 'row')} in batches"
