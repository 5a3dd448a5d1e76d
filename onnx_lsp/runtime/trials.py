"""The samples that a model is tried on, and the same for its reference."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.interface import pairs_of
from onnx_lsp.runtime import arrays
from onnx_lsp.runtime.feeding import Feeds, Input, feed, inputs_of
from onnx_lsp.runtime.pytorch.exports import Export
from onnx_lsp.runtime.pytorch.signature import sample_for
from onnx_lsp.runtime.seeding import seeded, sizes_for
from onnx_lsp.runtime.shelf import bytes_of
from onnx_lsp.shapes.conditions import Condition
from onnx_lsp.shapes.expressions import Dim, Symbol, lone_atom
from onnx_lsp.shapes.scope import Scope
from onnx_lsp.spec.elements import dtype_of

_SHOWN_MISFITS = 5
_DOZENS = 37
_AMPLE_BYTES = 1 << 20  # a second draw of a sample this large shows nothing new
_LEAST_DRAWS = 3  # against a reference, also where no size is free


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
    expected: Sequence[Any] = ()  # the outputs of a PyTorch module


class Trials:
    def __init__(self, model: Scope, bound: Mapping[str, int], reference: Scope | None, export: Export | None) -> None:
        self._model, self._bound, self._reference, self._export = model, bound, reference, export
        self._inputs = inputs_of(model.graph, {})
        self._their_inputs = inputs_of(reference.graph, {}) if reference else ()
        places = pairs_of(model.graph, reference.graph, "input") if reference else {}
        self._pairs = [(self._inputs[ours], self._their_inputs[theirs]) for ours, theirs in places.items()]

    def of(self, samples: Sequence[Sample], seed: int) -> list[Trial]:
        """With no sample, a PyTorch module's is taken, or else seeded ones."""
        trials = [
            Trial(words, _fitted(feed(sample, self._inputs, self._bound), f"{words} does not fit the model"))
            for words, sample in samples
        ]
        modules = self._of_the_module()
        if not trials and not (modules and all(self._bound.get(n, s) == s for n, s in modules[0].feeds.dims.items())):
            trials = list(self._seeded(seed))
        return list(self._with_the_references([*trials, *modules], seed))

    def _of_the_module(self) -> list[Trial]:
        if self._export is None:
            return []
        sample = sample_for(self._export.signature, self._export.arguments(), self._inputs)
        feeds = _fitted(feed(sample, self._inputs), "the module's sample does not fit the model")
        return [Trial("the module's sample", feeds, expected=self._export.results())]

    def _seeded(self, seed: int) -> Iterator[Trial]:
        """A few of each dimension, and then each at 1 and at dozens while the others stay. Flags take turns."""
        inputs = inputs_of(self._model.graph, self._bound)
        first = seeded(inputs, self._model, seed, self._first_sizes(inputs))
        yield Trial("a seeded sample", first, "seeded")
        symbols, seen, conditions = list(first.sizes), [first.sizes], self._conditions()
        groups = [symbols[start :: limits.EXTRA_DIMENSIONS] for start in range(limits.EXTRA_DIMENSIONS)]
        for changes in (dict.fromkeys(group, size) for size in (1, _DOZENS) for group in groups if group):
            with suppress(OnnxLspError):
                if (sizes := sizes_for(inputs, conditions, first.sizes | changes)) not in seen:
                    seen.append(sizes)
        if self._reference and 0 < bytes_of(list(first.values.values())) < _AMPLE_BYTES:
            seen += [first.sizes] * (_LEAST_DRAWS - len(seen))
        flags = {
            name: v for name, v in first.values.items() if isinstance(v, np.ndarray) and v.dtype == bool and v.size == 1
        }
        for number, sizes in enumerate(seen[1:], 1):
            with suppress(OnnxLspError):
                feeds = seeded(inputs, self._model, (seed, number), sizes, pads=True, limit=limits.EXTRA_SAMPLE_BYTES)
                feeds.values |= {name: np.asarray(flag ^ (number % 2 == 1)) for name, flag in flags.items()}
                yield Trial("a seeded sample", feeds, "extra")

    def _first_sizes(self, inputs: tuple[Input, ...]) -> dict[Symbol, int]:
        with suppress(OnnxLspError):
            return sizes_for(inputs, [*self._model.conditions, *self._conditions()])
        return sizes_for(inputs, self._model.conditions)

    def _conditions(self) -> list[Condition]:
        """The reference's, since the model's own would hide a size that it has frozen."""
        if self._reference is None:
            return list(self._model.conditions)
        bound = {given.name: given.fact for given in inputs_of(self._model.graph, self._bound)}
        ours: dict[Symbol, Dim] = {}
        conditions = []
        for mine, other in self._pairs:
            for size, their_size in zip(bound[mine.name].shape or (), other.fact.shape or (), strict=False):
                if isinstance(atom := lone_atom(their_size), Symbol):
                    conditions.append(Condition("equal", size, ours.setdefault(atom, size)))
                elif isinstance(their_size, int):
                    conditions.append(Condition("equal", size, their_size))
        conditions += (c.substitute(ours.get) for c in self._reference.conditions if c.symbols <= ours.keys())
        return [condition for condition in conditions if condition.verdict() is None]

    def _with_the_references(self, trials: list[Trial], seed: int) -> Iterator[Trial]:
        for trial in trials:
            try:
                if self._reference:
                    trial.reference_feeds = self._for_reference(trial, self._reference, seed)
            except OnnxLspError:
                if trial.kind != "extra":
                    raise
            else:
                yield trial

    def _for_reference(self, trial: Trial, reference: Scope, seed: int) -> Feeds:
        given, complaint = trial.feeds.values, "the sample does not fit the reference"
        if self._export:
            return _fitted(
                feed(self._export.feeds(given, self._inputs, self._their_inputs), self._their_inputs), complaint
            )
        sample = {other.name: _like(other, given[mine.name]) for mine, other in self._pairs if mine.name in given}
        fed: tuple[Input, ...] = tuple(each for each in self._their_inputs if each.name in sample or each.has_default)
        feeds = _fitted(feed(sample, fed), complaint)
        if lacking := tuple(each for each in self._their_inputs if each not in fed):  # the verdict says that they lack
            sizes = sizes_for(self._their_inputs, reference.conditions, feeds.sizes) | feeds.sizes
            feeds.values |= seeded(lacking, reference, seed, sizes).values
        return feeds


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
