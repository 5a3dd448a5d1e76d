"""The task that gives the verdict: default sessions of the untouched models, on each trial until one fails."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.project.run_results import Summary
from onnx_lsp.runtime.criteria import Criteria
from onnx_lsp.runtime.gaps import Gap, gap_between
from onnx_lsp.runtime.jobs import Note, Session, Whole
from onnx_lsp.runtime.rounding import Jittered, is_rounding, may_be_rounding
from onnx_lsp.runtime.runtimes import Loaded, cause_of
from onnx_lsp.runtime.sessions import session_of
from onnx_lsp.runtime.shelf import Shelf
from onnx_lsp.runtime.statistics import summary_of


class Case(NamedTuple):
    feeds: Mapping[str, Any]
    reference_feeds: Mapping[str, Any]
    expected: Sequence[Any] = ()  # the outputs of a PyTorch module
    is_extra: bool = False  # it is left out if the reference fails on it
    row: tuple[int, int] | None = None  # the reference is given one row of the model's batch: which, and of how many


@dataclass
class Tried:
    trial: int
    failure: str | None = None
    summaries: list[Summary] = field(default_factory=list)
    gaps: dict[int, Gap] = field(default_factory=dict)  # by the position of the output
    rejected: list[int] = field(default_factory=list)
    is_against_module: bool = False  # the gaps are to the module's own outputs, since those of its export agree

    @property
    def fails(self) -> bool:
        return self.failure is not None or bool(self.rejected)


@dataclass
class Shipped:
    tried: list[Tried] = field(default_factory=list)  # only the last can fail
    outputs: list[Any] = field(default_factory=list)  # of the shown trial
    reference_failure: Tried | None = None
    is_reference_optimised: bool = True

    @property
    def shown(self) -> Tried:
        return self.tried[-1] if self.tried[-1].fails else self.tried[0]


@dataclass
class Ship:
    model: Whole
    names: Sequence[str]  # of the outputs
    cases: Sequence[Case]
    criteria: Criteria
    reference: Whole | None = None
    reference_elements: Mapping[str, str] = field(default_factory=dict)  # of the values that rounding touches
    pairs: Mapping[int, int] = field(default_factory=dict)
    crashes: dict[Session, str] = field(default_factory=dict)  # what ended an earlier attempt

    def run(self, note: Note) -> Shipped:
        """One model at a time, so that only one is in memory."""
        shipped, wanted = Shipped(), Shelf()
        self._jittered: Jittered | None = None
        if self.reference:
            self._run_reference(self.reference, shipped, wanted, note)
        session = session_of(self.model, optimised=True)
        for trial, case in enumerate(self.cases):
            if self.reference and case.is_extra and trial not in wanted:
                continue
            outputs, tried = self._outputs(session, Session(False, trial), case.feeds, note), Tried(trial)
            shipped.tried.append(tried)
            if isinstance(outputs, str):
                tried.failure, shipped.outputs = outputs, []
                break
            if shipped.reference_failure:
                break
            if case.row:
                outputs = [_row_of(*pair, *case.row) for pair in zip(outputs, wanted[trial], strict=True)]
            tried.summaries = list(map(summary_of, outputs))
            if self.reference:
                self._judge(tried, outputs, wanted[trial], self.pairs, note)
            if case.expected and not tried.fails:
                by_position = {index: index for index in range(min(len(outputs), len(case.expected)))}
                against_module = replace(tried, is_against_module=True)
                self._judge(against_module, outputs, case.expected, by_position, note)
                tried = shipped.tried[-1] = against_module if against_module.fails else tried
            if trial == 0 or tried.fails:
                shipped.outputs = outputs
            if tried.fails:
                break
        return shipped

    def _run_reference(self, reference: Whole, shipped: Shipped, wanted: Shelf, note: Note) -> None:
        session = session_of(reference, optimised=True)
        for trial, case in enumerate(self.cases):
            outputs = self._outputs(session, Session(True, trial), case.reference_feeds, note)
            if isinstance(outputs, str) and not case.is_extra and shipped.is_reference_optimised:
                session, shipped.is_reference_optimised = session_of(reference), False
                outputs = self._outputs(session, Session(True, trial), case.reference_feeds, note)
            if not isinstance(outputs, str):
                wanted[trial] = outputs
            elif not case.is_extra:
                shipped.reference_failure = Tried(trial, outputs)
                return

    def _outputs(self, session: Loaded, which: Session, feeds: Mapping[str, Any], note: Note) -> list[Any] | str:
        if which in self.crashes:
            return self.crashes[which]
        note(which)
        try:
            return session(feeds)
        except OnnxLspError:
            raise
        except Exception as error:
            return cause_of(error)

    def _judge(
        self, tried: Tried, outputs: list[Any], wanted: Sequence[Any], pairs: Mapping[int, int], note: Note
    ) -> None:
        criteria = self.criteria
        gaps = tried.gaps = {i: gap_between(outputs[i], wanted[j], criteria.tolerance) for i, j in pairs.items()}
        tried.rejected = [index for index, gap in gaps.items() if not criteria.accepts(self.names[index], gap)]
        if not tried.rejected or criteria.tolerance.atol is not None or criteria.tolerance.rtol == 0:
            return
        doubtful = [
            index
            for index in tried.rejected
            if not criteria.missed(self.names[index], gaps[index])
            and may_be_rounding(gaps[index], wanted[pairs[index]])
        ]
        if not doubtful or self.reference is None or self.reference.draws:
            return
        note(Session(True, tried.trial))
        try:
            self._jittered = self._jittered or Jittered(self.reference, self.reference_elements)
            spreads = self._jittered.spreads(
                self.cases[tried.trial].reference_feeds, wanted, [pairs[i] for i in doubtful]
            )
        except Exception:  # a jittered float may have been a size
            return
        for index in doubtful:
            if is_rounding(outputs[index], wanted[pairs[index]], gaps[index], spreads[pairs[index]]):
                gaps[index] = replace(gaps[index], excess=0.0, outside=0)
                tried.rejected.remove(index)


def _row_of(whole: Any, alone: Any, row: int, rows: int) -> Any:
    """Along the axis that is longer than it is for one row. A result that all rows share has none."""
    for axis, sizes in enumerate(zip(getattr(whole, "shape", ()), getattr(alone, "shape", ()), strict=False)):
        if sizes[0] == rows * sizes[1] > 0:
            return np.split(whole, rows, axis)[row]
    return whole
