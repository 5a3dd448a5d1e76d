"""The task that gives the verdict: default sessions of the untouched models, on each trial until one fails."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.lint.project.run_results import Summary
from onnx_lsp.running.numbers.criteria import Criteria
from onnx_lsp.running.numbers.deviations import GROSS_ERROR, Deviation, deviation_of
from onnx_lsp.running.numbers.summaries import summary_of
from onnx_lsp.running.runtimes.backends import cause_of, is_about_loading, runtime_of
from onnx_lsp.running.runtimes.rounding import Jittered, is_rounding, may_be_rounding
from onnx_lsp.running.runtimes.sessions import session_of
from onnx_lsp.running.runtimes.tasks import Loaded, Note, Progress, Session, Whole
from onnx_lsp.running.runtimes.value_store import ValueStore


class Case(NamedTuple):
    feeds: Mapping[str, Any]
    reference_feeds: Mapping[str, Any]
    expected: Sequence[Any] | None = None  # the outputs of a PyTorch module, which then is the reference
    is_extra: bool = False  # it is left out if it takes too long
    is_made_up: bool = False  # it is left out if the reference fails on it
    is_loud: bool = False  # only a gross difference counts
    row: tuple[int, int] | None = None  # the reference is given one row of the model's batch: which, and of how many


@dataclass
class Tried:
    trial: int
    failure: str | None = None
    summaries: list[Summary] = field(default_factory=list)
    deviations: dict[int, Deviation] = field(default_factory=dict)  # by the position of the output
    rejected: list[int] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return self.failure is not None or bool(self.rejected)


@dataclass
class WholeRun:
    tried: list[Tried] = field(default_factory=list)  # only the last can fail
    outputs: list[Any] = field(default_factory=list)  # of the shown trial
    reference_failure: Tried | None = None
    is_reference_optimised: bool = True
    taken: list[int] = field(default_factory=list)  # the trials that the reference ran on

    @property
    def shown(self) -> Tried:
        return self.tried[-1] if self.tried[-1].fails else self.tried[0]


@dataclass
class RunWhole:
    model: Whole
    names: Sequence[str]  # of the outputs
    cases: Sequence[Case]
    criteria: Criteria
    reference: Whole | None = None
    # The types of the values that rounding touches: in the reference, or in the model if that is held to a module.
    rounded: Mapping[str, str] = field(default_factory=dict)
    pairs: Mapping[int, int] = field(default_factory=dict)
    crashes: dict[Session, str] = field(default_factory=dict)  # what ended an earlier attempt

    def run(self, note: Note) -> WholeRun:
        """One model at a time, so that only one is in memory."""
        whole_run, wanted = WholeRun(), ValueStore()
        self._jittered: Jittered | None = None
        if self.reference:
            self._run_reference(self.reference, whole_run, wanted, note)
        session = session_of(self.model, optimised=True)
        for trial, case in enumerate(self.cases):
            if self.reference and trial not in wanted and not whole_run.reference_failure:
                continue
            outputs, tried = self._outputs(session, Session(False, trial), case.feeds, note), Tried(trial)
            whole_run.tried.append(tried)
            if isinstance(outputs, str):
                tried.failure, whole_run.outputs = outputs, []
                break
            if whole_run.reference_failure:
                break
            if case.row:
                outputs = [_row_of(*pair, *case.row) for pair in zip(outputs, wanted[trial], strict=True)]
            tried.summaries = list(map(summary_of, outputs))
            if self.reference or case.expected is not None:
                self._judge(tried, outputs, wanted[trial] if case.expected is None else case.expected, note)
            if len(whole_run.tried) == 1 or tried.fails:
                whole_run.outputs = outputs
            if tried.fails:
                break
        return whole_run

    def _run_reference(self, reference: Whole, whole_run: WholeRun, wanted: ValueStore, note: Note) -> None:
        """It counts as failing if it refuses a sample of the user's, or every made-up one."""
        session, first_failure = session_of(reference, optimised=True), None
        for trial, case in enumerate(self.cases):
            outputs = self._outputs(session, Session(True, trial), case.reference_feeds, note)
            if isinstance(outputs, str) and not case.is_extra and whole_run.is_reference_optimised:
                plain = session_of(reference)
                outputs = self._outputs(plain, Session(True, trial), case.reference_feeds, note)
                if not isinstance(outputs, str):
                    session, whole_run.is_reference_optimised = plain, False
            if not isinstance(outputs, str):
                wanted[trial] = outputs
                whole_run.taken.append(trial)
                continue
            first_failure = first_failure or Tried(trial, outputs)
            if not case.is_made_up or is_about_loading(outputs):
                whole_run.reference_failure = Tried(trial, outputs)
                return
        whole_run.reference_failure = None if whole_run.taken else first_failure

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

    def _judge(self, tried: Tried, outputs: list[Any], wanted: Sequence[Any], note: Note) -> None:
        criteria, case, pairs, names = self.criteria, self.cases[tried.trial], self.pairs, self.names
        # How many tensors a module gives may hang on its arguments.
        wanted = [*wanted, *[None] * (max(pairs.values(), default=0) + 1 - len(wanted))]
        deviations = {i: deviation_of(outputs[i], wanted[j], criteria.tolerance_of(names[i])) for i, j in pairs.items()}
        tried.rejected = [
            index for index, deviation in deviations.items() if not criteria.accepts(names[index], deviation)
        ]
        if case.is_loud:
            tried.rejected = [index for index in tried.rejected if deviations[index].relative > GROSS_ERROR]
        tried.deviations = deviations if tried.rejected or not case.is_loud else {}
        if not tried.rejected or criteria.tolerance.atol is not None or criteria.tolerance.rtol == 0:
            return
        doubtful = [
            index
            for index in tried.rejected
            if not criteria.missed(names[index], deviations[index])
            and may_be_rounding(deviations[index], wanted[pairs[index]])
        ]
        # A module cannot be jittered, so the model shows in its place how far rounding carries.
        subject, feeds, exact = (
            (self.reference, case.reference_feeds, wanted) if self.reference else (self.model, case.feeds, outputs)
        )
        places = {index: pairs[index] if self.reference else index for index in doubtful}
        if not doubtful or subject.draws:
            return
        note(Session(subject is self.reference, tried.trial))
        try:
            self._jittered = self._jittered or Jittered(subject, self.rounded)
            spreads = self._jittered.spreads(feeds, exact, list(places.values()))
        except Exception:  # a jittered float may have been a size
            return
        for index in doubtful:
            if is_rounding(outputs[index], wanted[pairs[index]], deviations[index], spreads[places[index]]):
                deviations[index] = replace(deviations[index], excess=0.0, outside=0)
                tried.rejected.remove(index)


@dataclass
class Results:
    """The task that returns, for each sample, the outputs of a default session or why it fails."""

    model: Whole
    samples: Sequence[Mapping[str, Any]]
    is_plain: bool = False  # it takes a session with no optimisations instead

    def run(self, note: Note) -> list[list[Any] | str]:
        note(Progress(""))
        session, results = session_of(self.model, optimised=not self.is_plain), list[list[Any] | str]()
        for feeds in self.samples:
            try:
                results.append(session(feeds))
            except OnnxLspError:
                raise
            except Exception as error:
                results.append(cause_of(error))
        return results


@dataclass
class Load:
    """The task that returns why a default session of a model cannot be made, if so."""

    model: Whole

    def run(self, note: Note) -> str | None:
        note(Progress("Loading the model"))
        try:
            proto = onnx.ModelProto.FromString(self.model.model)
            runtime_of(self.model.engine).load(proto, self.model.weights, optimised=True)
        except OnnxLspError:
            raise
        except Exception as error:
            return cause_of(error)
        return None


def _row_of(whole: Any, alone: Any, row: int, rows: int) -> Any:
    """Along the axis that is longer than it is for one row. A result that all rows share has none."""
    for axis, sizes in enumerate(zip(getattr(whole, "shape", ()), getattr(alone, "shape", ()), strict=False)):
        if sizes[0] == rows * sizes[1] > 0:
            return np.split(whole, rows, axis)[row]
    return whole
