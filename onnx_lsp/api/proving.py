"""Runs a changed model against what it was."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.api.run_preparation import samples_of
from onnx_lsp.errors import DisprovedError, OnnxLspError
from onnx_lsp.model.handles import Model
from onnx_lsp.processes import StoppedError
from onnx_lsp.project.host import OtherModel
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.runtime.criteria import Criteria
from onnx_lsp.runtime.gaps import Tolerance, rtol_of_the_coarsest
from onnx_lsp.runtime.programs import Runnable
from onnx_lsp.runtime.rows import ROWS, by_rows, row_of
from onnx_lsp.runtime.runs import choose_engine, run_against
from onnx_lsp.runtime.trials import MisfitError, Sample, Trials
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.transforms.registry import Promise
from onnx_lsp.workspace.origins import node_note


class _UnverifiedError(Exception):
    """Its message goes on from "is unverified"."""


def prove(
    promise: Promise, snapshot: Snapshot, before: Model, after: Model, samples: Sequence[Any], bench: Bench
) -> str:
    """Says how far it was verified, or raises DisprovedError. `snapshot` is of any version, and gives the settings."""
    if after.tree.kind != "model":
        return "is unverified, since only a graph runs"
    changed = replace(snapshot, source=after.source, inference=after.inference, findings=[])
    if snapshot.settings.rtol is None and (scope := before.inference.main):
        rtol = rtol_of_the_coarsest(fact.element for outcome in scope.outcomes for fact in outcome.outputs)
        configuration = replace(snapshot.configuration, settings=replace(snapshot.settings, rtol=rtol))
        changed = replace(changed, configuration=configuration)
    given = samples_of(samples)
    try:
        return (_same_rows if promise == "rows" else _same_results)(changed, before, given, bench)
    except (StoppedError, DisprovedError):
        raise
    except _UnverifiedError as error:
        return f"is unverified, {error}"
    except OnnxLspError as error:
        if given and isinstance(error, MisfitError):
            raise
        return f"is unverified: {error}"


def _same_results(changed: Snapshot, before: Model, samples: Sequence[Sample], bench: Bench) -> str:
    run = run_against(changed, OtherModel(Path("before this step"), before.source, before.inference), bench, samples)
    found = run.failure or next((f for f in run.findings if f.code in ("numeric-difference", "run-failure")), None)
    if found and run.is_unsupported:
        raise _UnverifiedError(f"since the result does not run here: {found.message}")
    if found:
        raise DisprovedError(f"the result is not the same: {found.message}{node_note(changed.tree, found.span.start)}")
    return f"gives the same results on {counted(len(run.trials), 'sample')}"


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
