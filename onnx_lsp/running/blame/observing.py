"""The task that looks at every value: of a model, and of its reference in step with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp.lint.project.run_results import Summary
from onnx_lsp.running.numbers.deviations import Deviation, Tolerance, deviation_of
from onnx_lsp.running.numbers.summaries import summary_of
from onnx_lsp.running.runtimes.partial_runs import NodeError, PartialRun
from onnx_lsp.running.runtimes.tasks import Failure, Note, Program
from onnx_lsp.running.runtimes.value_store import ValueStore
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples import arrays
from onnx_lsp.text.spec.elements import element_of


class Coding(NamedTuple):
    """The constants that turn a quantised value into floats."""

    scale: str
    zero_point: str


def in_float_form(partial_run: PartialRun, codings: Mapping[str, Coding], name: str, value: Any) -> Any:
    coding = codings.get(name)
    if coding is None or (scale := partial_run.value(coding.scale)) is None or scale.size != 1:
        return value
    zero = partial_run.value(coding.zero_point)
    return np.asarray((value.astype(np.float32) - (0 if zero is None else float(zero.flat[0]))) * float(scale.flat[0]))


def decoded(partial_run: PartialRun, codings: Mapping[str, Coding]) -> Iterator[tuple[str, Any]]:
    return ((name, in_float_form(partial_run, codings, name, value)) for name, value in partial_run.values())


class OnDemand:
    """Another model's values, computed when they are asked for. Those that come early wait."""

    def __init__(self, coming: Iterator[tuple[str, Any]], wanted: Iterable[str]) -> None:
        self._coming, self._asks, self._waiting = coming, Counter(wanted), ValueStore()

    def take(self, name: str) -> Any:
        """Once for each time that it is among the wanted."""
        self._asks[name] -= 1
        while name not in self._waiting:
            other, value = next(self._coming)
            if other == name and not self._asks[name]:
                return value
            if self._asks[other]:
                self._waiting[other] = value
        value = self._waiting[name]
        if not self._asks[name]:
            self._waiting.discard(name)
        return value


@dataclass
class Measured:
    values: dict[str, Summary] = field(default_factory=dict)
    deviations: dict[str, dict[str, Deviation]] = field(default_factory=dict)  # as `Step.pairs`
    reference_elements: dict[str, str] = field(default_factory=dict)
    output_deviations: dict[int, Deviation] = field(default_factory=dict)  # as `Step.outputs`
    session_deviations: list[Deviation] = field(default_factory=list)  # of each output of the default session
    failure: Failure | None = None


@dataclass
class Observe:
    model: Program
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    whole_run: Sequence[Any] = ()  # the outputs of the default session
    reference: Program | None = None
    pairs: Mapping[str, list[str]] = field(default_factory=dict)  # for a result, those that may be its counterpart
    outputs: Mapping[int, int] = field(default_factory=dict)
    codings: Mapping[str, Coding] = field(default_factory=dict)
    reference_codings: Mapping[str, Coding] = field(default_factory=dict)

    def run(self, note: Note) -> Measured:
        model = PartialRun(self.model, note)
        reference = PartialRun(self.reference, note, is_reference=True) if self.reference else None
        measured = Measured({name: summary_of(value) for name, value in self.model.feeds.items()})
        for program in filter(None, (self.model, self.reference)):
            program.feeds.clear()  # so that an input, too, is dropped after its last use
        try:
            self._measure(model, reference, measured)
        except NodeError as error:
            measured.failure = error.failure
        _summarise_weights_behind_nans(model, measured)
        return measured

    def _measure(self, model: PartialRun, reference: PartialRun | None, measured: Measured) -> None:
        coming = decoded(reference, self.reference_codings) if reference else iter(())
        counterparts = OnDemand(coming, (name for names in self.pairs.values() for name in names))
        for name, value in model.values():
            measured.values[name] = summary_of(value)
            for other in self.pairs.get(name, ()):
                ours, theirs = in_float_form(model, self.codings, name, value), counterparts.take(other)
                if not _are_codes(ours, theirs):
                    measured.deviations.setdefault(name, {})[other] = deviation_of(ours, theirs, self.tolerance)
                if isinstance(theirs, np.ndarray):
                    measured.reference_elements[other] = element_of(theirs)
                del ours, theirs
            del value
        outputs = list(map(model.value, model.outputs))
        measured.session_deviations = [
            deviation_of(a, b, Tolerance()) for a, b in zip(self.whole_run, outputs, strict=False)
        ]
        if reference:
            for _ in coming:
                pass
            for index, partner in self.outputs.items():
                wanted = reference.value(reference.outputs[partner])
                measured.output_deviations[index] = deviation_of(outputs[index], wanted, self.tolerance)


def measure(worker: WorkerClient, task: Observe) -> Measured:
    """A crash is a failure like any other."""
    measured = worker.in_stages(task, task.model, task.reference)
    return Measured(failure=measured) if isinstance(measured, Failure) else measured


def _are_codes(ours: Any, theirs: Any) -> bool:
    """Integers on one side only, with no scale to read them by."""
    if not (isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)):
        return False
    return arrays.is_whole(element_of(ours)) != arrays.is_whole(element_of(theirs))


def _summarise_weights_behind_nans(model: PartialRun, measured: Measured) -> None:
    """The weights that a NaN or an infinity may have come from."""
    for name, reads in model.operands():
        summary = measured.values.get(name)
        if summary and (summary.nans or summary.infinities):
            weights = [read for read in reads if model.is_weight(read) and read not in measured.values]
            measured.values |= {read: summary_of(model.value(read)) for read in weights}
            if summary.nans:
                return


@dataclass
class Capture:
    """The task that gives a program's kept values."""

    model: Program

    def run(self, note: Note) -> dict[str, Any] | Failure:
        partial_run = PartialRun(self.model, note)
        try:
            partial_run.finish()
        except NodeError as error:
            return error.failure
        return {name: partial_run.value(name) for name in self.model.kept}
