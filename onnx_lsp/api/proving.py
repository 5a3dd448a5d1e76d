"""Runs a changed model against what it was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.api.run_preparation import samples_of
from onnx_lsp.errors import DisprovedError, OnnxLspError
from onnx_lsp.model.handles import Model
from onnx_lsp.model.selection import selected_nodes
from onnx_lsp.processes import StoppedError
from onnx_lsp.project.host import OtherModel
from onnx_lsp.project.run_results import EVERY_OUTPUT, Verdict
from onnx_lsp.runtime import stepwise
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.runtime.criteria import Criteria, ThresholdError
from onnx_lsp.runtime.gaps import Tolerance, rtol_of_the_coarsest
from onnx_lsp.runtime.outcomes import Run
from onnx_lsp.runtime.programs import Runnable
from onnx_lsp.runtime.rows import ROWS, by_rows, row_of
from onnx_lsp.runtime.runs import choose_engine, run_against
from onnx_lsp.runtime.trials import MisfitError, Sample, Trials
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.transforms.registry import Promise
from onnx_lsp.workspace.origins import node_note

_CLOSE_DECIBELS = 40.0  # an error of 1%
_LEAST_SHARE = 0.01
_QUANTISERS = ("DynamicQuantizeLinear", "QuantizeLinear")


class _UnverifiedError(Exception):
    """Its message goes on from "is unverified"."""


class _Closeness(NamedTuple):
    verdicts: list[Verdict]  # node by node
    run: Run | None  # of default sessions, if those agree

    @property
    def missed(self) -> Verdict | None:
        verdict = self.run.verdict if self.run else self.verdicts[-1]
        return verdict if verdict and verdict.rejected else None


class Prover:
    def __init__(self, snapshot: Snapshot, samples: Sequence[Any], bench: Bench) -> None:
        """`snapshot` is of any version of the model, and gives the settings."""
        self._snapshot, self._given, self._bench = snapshot, samples, bench
        self._last: tuple[Model, _Closeness] | None = None

    @cached_property
    def _samples(self) -> list[Sample]:
        return samples_of(self._given)

    def prove(self, promise: Promise, before: Model, after: Model) -> str:
        """Says how far it was verified, or raises DisprovedError."""
        if after.tree.kind != "model":
            return "is unverified, since only a graph runs"
        samples, rtol = self._samples, self._snapshot.settings.rtol
        try:
            if promise == "close":
                return self._close_results(before, after)
            if rtol is None and (scope := before.inference.main):
                rtol = rtol_of_the_coarsest(fact.element for outcome in scope.outcomes for fact in outcome.outputs)
            check = _same_rows if promise == "rows" else _same_results
            return check(self._snapshot_of(after, rtol=rtol), before, samples, self._bench)
        except _UnverifiedError as error:
            return f"is unverified, {error}"
        except OnnxLspError as error:
            self._raise_unless_unrunnable(error)
            return f"is unverified: {error}"

    def magnitudes(self, model: Model) -> Mapping[str, float] | None:
        samples = self._samples
        try:
            return stepwise.magnitudes(self._snapshot_of(model), self._bench, samples)
        except OnnxLspError as error:
            self._raise_unless_unrunnable(error)
            return None

    def suspects(self, before: Model, after: Model) -> Sequence[str]:
        try:
            found = self._closeness(before, after)
            missed = found.missed
            if found.run and found.run.failure and not found.run.is_unsupported:  # an optimiser fails on some nodes
                spans = found.run.failure.span, *(each.span for each in found.run.failure.related)
                places = filter(None, (selected_nodes(after.tree, span) for span in spans))
                return [name for place in places for node in after.nodes_of(*place) for name in node.syntax.outputs]
            if found.run and missed and not missed.accused:  # it rounds otherwise, and its errors add up worse
                exact, sample = self._snapshot_of(after, rtol=0.0, atol=0.0), Sample("", found.run.feeds.values)
                (missed,) = stepwise.node_by_node(exact, _as_reference(before), self._bench, [sample])
        except stepwise.NodeFailsError as error:  # the runtime lacks a kernel
            return error.results
        except OnnxLspError as error:
            self._raise_unless_unrunnable(error)
            return []
        suspects = (each.suspect for each in missed.accused) if missed else ()
        return [suspect.reference_value for suspect in suspects if suspect.share >= _LEAST_SHARE]

    def _raise_unless_unrunnable(self, error: OnnxLspError) -> None:
        if isinstance(error, StoppedError | DisprovedError | ThresholdError):
            raise error
        if self._given and isinstance(error, MisfitError):
            raise error

    def _snapshot_of(self, model: Model, **settings: Any) -> Snapshot:
        configuration = replace(self._snapshot.configuration, settings=replace(self._snapshot.settings, **settings))
        return replace(
            self._snapshot, source=model.source, inference=model.inference, findings=[], configuration=configuration
        )

    def _with_thresholds(self, model: Model) -> Snapshot:
        settings = self._snapshot.settings
        is_set = any(EVERY_OUTPUT in table for table in (settings.max_error, settings.min_cosine, settings.min_snr))
        min_snr = settings.min_snr if is_set else {EVERY_OUTPUT: _CLOSE_DECIBELS, **settings.min_snr}
        return self._snapshot_of(model, rtol=None, atol=None, min_snr=min_snr)

    def _closeness(self, before: Model, after: Model) -> _Closeness:
        if self._last is None or self._last[0] is not after:
            task = self._with_thresholds(after), _as_reference(before), self._bench, self._samples
            verdicts = stepwise.node_by_node(*task)
            self._last = after, _Closeness(verdicts, run_against(*task) if verdicts[-1].agrees else None)
        return self._last[1]

    def _close_results(self, before: Model, after: Model) -> str:
        found = self._closeness(before, after)
        if missed := found.missed:
            worst = next((each.suspect for each in missed.accused), None)
            cause = f"; `{worst.reference_node or worst.reference_value}` adds the most" if worst else ""
            what = f"`{missed.rejected[0]}` is {missed.errors[missed.rejected[0]]}"
            raise DisprovedError(f"the result is too far off: {what}{cause}; a lower --min-snr accepts more")
        assert found.run
        _require_agreement(after, found.run)
        last = min(found.verdicts, key=lambda each: min((e.snr_db or 0.0 for e in each.errors.values()), default=0.0))
        return f"gives close results on {counted(len(found.verdicts), 'sample')}, rounded as on a GPU: {last.summary}"


def _as_reference(model: Model) -> OtherModel:
    return OtherModel(Path("before this step"), model.source, model.inference)


def _same_results(changed: Snapshot, before: Model, samples: Sequence[Sample], bench: Bench) -> str:
    run = run_against(changed, _as_reference(before), bench, samples)
    if (
        (verdict := run.verdict)
        and verdict.rejected
        and _magnifies_rounding(changed, before, run, bench)
        and stepwise.adds_only_rounding(changed, _as_reference(before), bench, samples)
    ):
        name = verdict.rejected[0]
        return f"changes no node by more than rounding; the model magnifies that, so `{name}` is {verdict.errors[name]}"
    _require_agreement(changed.model, run)
    return f"gives the same results on {counted(len(run.trials), 'sample')}"


def _magnifies_rounding(changed: Snapshot, before: Model, run: Run, bench: Bench) -> bool:
    """Then default sessions prove nothing. In a quantised model, a float's last bit can change a code."""
    old = replace(changed, source=before.source, inference=before.inference)
    return any(before.nodes(*_QUANTISERS)) or stepwise.sessions_differ(old, bench, Sample("", run.feeds.values))


def _require_agreement(changed: Model, run: Run) -> None:
    found = run.failure or next((f for f in run.findings if f.code in ("numeric-difference", "run-failure")), None)
    if found and run.is_unsupported:
        raise _UnverifiedError(f"since the result does not run here: {found.message}")
    if found:
        raise DisprovedError(f"the result is not the same: {found.message}{node_note(changed.tree, found.span.start)}")


def _same_rows(changed: Snapshot, before: Model, samples: Sequence[Sample], bench: Bench) -> str:
    """One row first, where a difference can be traced to its node, and then batches."""
    scope, settings = changed.inference.main, changed.settings
    assert scope
    axes, bound = dict[str, int](), dict(settings.dims)
    for old, new in zip(before.top_level[0].graph.inputs, scope.graph.inputs, strict=True):
        sizes = zip(old.type.dims or (), new.type.dims or (), strict=True) if old.type and new.type else ()
        for axis, (was, now) in enumerate(sizes):
            if was != now:
                axes[new.name], bound[str(now)] = axis, ROWS
    trials = Trials(scope, settings.dims, None, None).of(samples, 0) if samples else []
    _same_results(changed, before, [Sample(t.words, row_of(t.feeds.values, axes, 0)) for t in trials], bench)
    model, reference = (Runnable(each.source, each.inference, choose_engine(None)) for each in (changed, before))
    if model.seeds:
        return "gives the same results on one row; a batch is unverified, since the model draws random numbers"
    trials = trials or Trials(scope, bound, scope, None).of([], 0)
    task = by_rows(model, reference, axes, trials, Criteria(Tolerance(settings.rtol, settings.atol)))
    shipped = bench.ship(task)
    if shipped.reference_failure or not shipped.tried:
        return "gives the same results on one row; a batch is unverified, since the model fails on its rows alone"
    if (last := shipped.tried[-1]).failure:
        raise DisprovedError(f"the result fails on a batch: {last.failure}")
    if last.rejected:
        name = task.names[last.rejected[0]]
        producer = changed.model.value(changed.model.top_level[0], name).producer
        note = node_note(changed.tree, producer.span.start) if producer else ""
        raise DisprovedError(f"in a batch, a row of `{name}` is not what it is alone{note}")
    return f"gives each row what it gave alone, on {counted(len(shipped.tried), 'row')} in batches"
