"""Runs a model on a batch, and its reference on each row of that alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

import numpy as np
import onnx

from onnx_lsp.errors import UnprovedError
from onnx_lsp.running.numbers.criteria import Criteria
from onnx_lsp.running.regions.terms import draws
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.tasks import Whole
from onnx_lsp.running.runtimes.whole_runs import Case, RunWhole
from onnx_lsp.running.verdicts.trials import Trial

ROWS = 3  # in a seeded batch, and the most that are compared of a given one
_FIXED_DRAWS = {"RandomNormal": {"mean": 0.5, "scale": 1e-30}, "RandomUniform": {"low": 0.5, "high": 0.5}}


def row_of(feeds: Mapping[str, Any], axes: Mapping[str, int], row: int) -> dict[str, Any]:
    return {name: np.take(value, [row], axes[name]) if name in axes else value for name, value in feeds.items()}


def by_rows(
    model: Runnable, reference: Runnable, axes: Mapping[str, int], trials: Sequence[Trial], criteria: Criteria
) -> RunWhole:
    """`axes` has the inputs that take a batch."""
    names = [each.name for each in model.graph.outputs]
    cases, pairs = [case for trial in trials for case in _cases(trial, axes)], {at: at for at in range(len(names))}
    criteria = replace(criteria, rtols=dict(zip(names, reference.output_tolerances(), strict=True)))
    return RunWhole(
        _steady(model.whole), names, cases, criteria, _steady(reference.whole), reference.rounded_values(), pairs
    )


def _steady(whole: Whole) -> Whole:
    """Returns the model with a fixed number for each random one, since a batch draws others than a row does."""
    model = onnx.ModelProto.FromString(whole.model)
    pending = [*model.graph.node, *(node for each in model.functions for node in each.node)] if whole.draws else []
    while pending:
        node = pending.pop()
        pending += (inner for attribute in node.attribute for inner in attribute.g.node)
        if fixed := _FIXED_DRAWS.get(node.op_type.removesuffix("Like")):
            kept = [attribute for attribute in node.attribute if attribute.name not in fixed]
            del node.attribute[:]
            node.attribute.extend([*kept, *starmap(onnx.helper.make_attribute, fixed.items())])
        elif draws(node) and not any(attribute.HasField("g") for attribute in node.attribute):
            raise UnprovedError(f"{node.op_type} draws other numbers for a batch than for one row")
    return replace(whole, model=model.SerializeToString(), draws=False)


def _cases(trial: Trial, axes: Mapping[str, int]) -> Iterator[Case]:
    feeds, (first, axis) = trial.feeds.values, next(iter(axes.items()))
    if feeds[first].shape[axis] == 1:
        feeds = {name: np.repeat(value, 2, axes[name]) if name in axes else value for name, value in feeds.items()}
    rows = feeds[first].shape[axis]
    for row in range(rows)[-ROWS:]:
        yield Case(
            feeds,
            row_of(feeds, axes, row),
            is_extra=trial.kind == "extra",
            is_made_up=trial.kind != "given",
            row=(row, rows),
        )
