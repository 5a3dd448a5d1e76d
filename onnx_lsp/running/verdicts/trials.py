"""The samples that a model is tried on, and the same for its reference."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.interface import pairs_of
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import Dim, Symbol, lone_atom
from onnx_lsp.graph.shapes.inference import Inference
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.running.pytorch.exports import Export
from onnx_lsp.running.pytorch.signature import sample_for
from onnx_lsp.running.samples import arrays
from onnx_lsp.running.samples.bounds import crossings, sizes_that_part
from onnx_lsp.running.samples.feeding import Feeds, Input, feed, inputs_of, is_mask
from onnx_lsp.running.samples.plans import SamplePlan, Switches, scope_at
from onnx_lsp.running.samples.seeding import seeded, sizes_for
from onnx_lsp.text.spec.elements import dtype_of

_SHOWN_MISFITS = 5
_SEEDED, _LOUD = "a seeded sample", "a seeded sample of large values"
_LOUDNESS = 30


class MisfitError(OnnxLspError):
    """A sample does not fit the inputs."""


class Sample(NamedTuple):
    words: str
    value: Any


@dataclass
class Trial:
    words: str
    feeds: Feeds
    kind: Literal["given", "seeded", "extra"] = "given"  # an extra one is seeded too, and may be left out
    reference_feeds: Feeds = field(default_factory=Feeds)
    expected: Sequence[Any] | None = None  # the outputs of a PyTorch module
    is_loud: bool = False  # its floats are so large that only a gross difference counts
    is_unusual: bool = False  # it breaks the names of dimensions, so nothing says that the model should take it


class Trials:
    def __init__(self, model: Inference, bound: Mapping[str, int], reference: Inference | None = None) -> None:
        assert model.main
        self._model, self._bound, self._reference, graph = model, bound, reference, model.main.graph
        self._inputs = inputs_of(graph, {})
        theirs = reference.main.graph if reference and reference.main else None
        self._their_inputs = inputs_of(theirs, {}) if theirs else ()
        places = pairs_of(graph, theirs, "input") if theirs else {}
        self._pairs = [(self._inputs[ours], self._their_inputs[other]) for ours, other in places.items()]

    def of(self, samples: Sequence[Sample], seed: int, *, breaks_names: bool = False) -> list[Trial]:
        """With no sample, seeded ones are made. With `breaks_names`, one gives axes of one name different sizes."""
        trials = self._given(samples) or list(self._seeded(seed, breaks_names=breaks_names))
        theirs = self._reference.main if self._reference else None
        if theirs and self._model.main:
            with suppress(OnnxLspError):
                plan, sizes = SamplePlan(self._model, self._bound, seed), trials[0].feeds.sizes
                # No verdict could be given on a changed branch that no sample takes.
                more = list(plan.with_other_switches([each.feeds for each in trials])) if samples else []
                trials += (Trial(_SEEDED, feeds, "extra") for feeds in more)
                if lengths := [*sizes_that_part(self._model.main, theirs), *crossings(self._model.main, theirs, sizes)]:
                    longer = plan.beyond(plan.first(self._demands, None if samples else sizes), lengths, self._demands)
                    trials += (Trial(_SEEDED, feeds, "extra") for feeds in longer)
        return list(self._with_the_references(trials, seed))

    def for_a_module(self, samples: Sequence[Sample], seed: int, export: Export) -> list[Trial]:
        """Returns the samples or else seeded ones, and the module's own. Its export has no say in their sizes."""
        sample = sample_for(export.signature, export.arguments(), self._inputs)
        feeds = _fitted(feed(sample, self._inputs), "the module's sample does not fit the model")
        own = Trial("the module's sample", feeds, expected=export.results())
        if samples:
            return [*self._given(samples), own]
        plan = SamplePlan(self._model, self._bound, seed)
        is_as_bound = all(self._bound.get(name, size) == size for name, size in feeds.dims.items())
        trials = [own]
        with suppress(OnnxLspError) if is_as_bound else nullcontext():
            first = plan.first(preferred=feeds.sizes)
            trials.insert(is_as_bound, Trial(_SEEDED, first, "extra" if is_as_bound else "seeded"))
            # The model's own conditions would hide a size that it has frozen, but the module may need them too.
            others = plan.others(first, lambda switches: [(), *plan.own_conditions(switches)])
            trials += (Trial(_SEEDED, each, "extra") for each in others)
            if loud := {name: v * _LOUDNESS for name, v in first.values.items() if _is_plain_float(name, v)}:
                trials.append(Trial(_LOUD, Feeds(first.values | loud, first.sizes), "extra", is_loud=True))
        return trials

    def _given(self, samples: Sequence[Sample]) -> list[Trial]:
        return [
            Trial(words, _fitted(feed(sample, self._inputs, self._bound), f"{words} does not fit the model"))
            for words, sample in samples
        ]

    def _seeded(self, seed: int, *, breaks_names: bool) -> Iterator[Trial]:
        plan, demands = SamplePlan(self._model, self._bound, seed), self._demands if self._reference else None
        yield Trial(_SEEDED, first := plan.first(demands), "seeded")
        yield from (Trial(_SEEDED, feeds, "extra") for feeds in plan.others(first, demands))
        optional = [mine.name for mine, other in self._pairs if mine.has_default and other.has_default]
        if feeds := plan.overriding(first, optional):
            yield Trial(f"{_SEEDED} that overrides defaults", feeds, "extra")
        if breaks_names and (feeds := plan.with_names_apart(first)):
            yield Trial(f"{_SEEDED} whose axes of one name differ", feeds, "extra", is_unusual=True)

    def _demands(self, switches: Switches) -> list[list[Condition]]:
        """Returns the reference's conditions, since the model's own would hide a size that it has frozen."""
        assert self._reference and self._model.main
        bound = {given.name: given.fact for given in inputs_of(self._model.main.graph, self._bound)}
        ours: dict[Symbol, Dim] = {}
        conditions = []
        for mine, other in self._pairs:
            for size, their_size in zip(bound[mine.name].shape or (), other.fact.shape or (), strict=False):
                if isinstance(atom := lone_atom(their_size), Symbol):
                    conditions.append(Condition("equal", size, ours.setdefault(atom, size)))
                elif isinstance(their_size, int):
                    conditions.append(Condition("equal", size, their_size))
        theirs = {other.name: switches[mine.name] for mine, other in self._pairs if mine.name in switches}
        needed = scope_at(self._reference, theirs).conditions
        conditions += (condition.substitute(ours.get) for condition in needed if condition.symbols <= ours.keys())
        return [[condition for condition in conditions if condition.verdict() is None]]

    def _with_the_references(self, trials: list[Trial], seed: int) -> Iterator[Trial]:
        for trial in trials:
            try:
                if self._reference and self._reference.main:
                    trial.reference_feeds = self._for_reference(trial, self._reference.main, seed)
            except OnnxLspError:
                if trial.kind != "extra":
                    raise
            else:
                yield trial

    def _for_reference(self, trial: Trial, reference: Scope, seed: int) -> Feeds:
        given, complaint = trial.feeds.values, "the sample does not fit the reference"
        sample = {other.name: _like(other, given[mine.name]) for mine, other in self._pairs if mine.name in given}
        fed: tuple[Input, ...] = tuple(each for each in self._their_inputs if each.name in sample or each.has_default)
        feeds = _fitted(feed(sample, fed), complaint)
        if lacking := tuple(each for each in self._their_inputs if each not in fed):  # the verdict says that they lack
            sizes = sizes_for(self._their_inputs, reference.conditions, feeds.sizes) | feeds.sizes
            feeds.values |= seeded(lacking, reference, seed, sizes).values
        return feeds


def _is_plain_float(name: str, value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype in (np.float32, np.float64) and not is_mask(name)


def _like(wanted: Input, value: Any) -> Any:
    """Floats for an integer input. The verdict says that the types differ."""
    is_cut = isinstance(value, np.ndarray) and value.dtype.kind == "f" and arrays.is_whole(wanted.fact.element)
    return value.astype(dtype_of(wanted.fact.element)) if is_cut and wanted.fact.element else value


def _fitted(feeds: Feeds, complaint: str) -> Feeds:
    if messages := [misfit.message for misfit in feeds.misfits]:
        more = len(messages) - _SHOWN_MISFITS
        rest = f"; and {more} more" if more > 0 else ""
        raise MisfitError(f"{complaint}: {'; '.join(messages[:_SHOWN_MISFITS])}{rest}")
    return feeds
