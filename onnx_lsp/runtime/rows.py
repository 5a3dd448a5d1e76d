"""Runs a model on a batch, and its reference on each row of that alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onnx_lsp.runtime.criteria import Criteria
from onnx_lsp.runtime.programs import Runnable
from onnx_lsp.runtime.shipping import Case, Ship
from onnx_lsp.runtime.trials import Trial

ROWS = 3  # in a seeded batch, and the most that are compared of a given one


def row_of(feeds: Mapping[str, Any], axes: Mapping[str, int], row: int) -> dict[str, Any]:
    return {name: np.take(value, [row], axes[name]) if name in axes else value for name, value in feeds.items()}


def by_rows(
    model: Runnable, reference: Runnable, axes: Mapping[str, int], trials: Sequence[Trial], criteria: Criteria
) -> Ship:
    """`axes` has the inputs that take a batch."""
    names = [each.name for each in model.graph.outputs]
    cases, pairs = [case for trial in trials for case in _cases(trial, axes)], {at: at for at in range(len(names))}
    return Ship(model.whole, names, cases, criteria, reference.whole, reference.rounded_values(), pairs)


def _cases(trial: Trial, axes: Mapping[str, int]) -> Iterator[Case]:
    feeds, (first, axis) = trial.feeds.values, next(iter(axes.items()))
    if feeds[first].shape[axis] == 1:
        feeds = {name: np.repeat(value, 2, axes[name]) if name in axes else value for name, value in feeds.items()}
    rows = feeds[first].shape[axis]
    for row in range(rows)[-ROWS:]:
        yield Case(feeds, row_of(feeds, axes, row), is_extra=trial.kind != "given", row=(row, rows))
