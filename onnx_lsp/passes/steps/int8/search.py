"""Chooses a level for each layer. It tries each alone, ranks them by what they save for the error that they add, and
takes as many as real runs allow."""

from __future__ import annotations

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.passes.steps.int8.bench import Bench, Lot
from onnx_lsp.passes.steps.int8.converting import Choice, Level
from onnx_lsp.passes.steps.int8.layers import Layer

_WORTH_OF_BYTES = 0.5  # a share of the size counts this much beside the same share of the time
_LEAST_GROUPS = 8
_LATE_TRIES = 10
_LEAST_LATE_GAIN = 0.005


class _Upgrade(NamedTuple):
    price: float  # the error for a unit of gain
    error: float  # as a share of what is allowed
    gain: float
    layers: Sequence[Layer]
    level: Level


class Search:
    def __init__(
        self, layers: Sequence[Layer], converted: Callable[[Choice], Model], bench: Bench, seconds: float
    ) -> None:
        """`seconds` is the time of one run of the whole model."""
        self._layers, self.converted, self._bench, self._seconds = layers, converted, bench, seconds
        self._errors: dict[tuple[frozenset[object], Lot], list[float]] = {}

    def errors(self, choice: Choice, lot: Lot) -> list[float]:
        key = frozenset(choice.items()), lot
        if key not in self._errors:
            self._errors[key] = self._bench.errors(self.converted(choice), lot) if choice else [0.0]
        return self._errors[key]

    def best(self, allowed: float, computing: Collection[Layer]) -> Choice:
        """Returns a choice whose error is at most this share of the threshold on each sample that the search sees."""

        def choice_of(upgrades: Sequence[_Upgrade]) -> Choice:
            computed = {layer for each in upgrades if each.level == "computed" for layer in each.layers}
            layers = (layer for each in upgrades for layer in each.layers)
            return {layer: "computed" if layer in computed and layer in computing else "stored" for layer in layers}

        def error_of(choice: Choice) -> float:
            self._bench.report(f"Trying {len(choice):,} of {len(self._layers):,} layers in int8")
            return max(self.errors(choice, "seen"))

        most: Choice = {each: "computed" if each in computing else "stored" for each in self._layers}
        if error_of(most) <= allowed:
            return most
        ranked = [each for each in self._upgrades if each.level == "stored" or any(e in computing for e in each.layers)]
        count = bisect_left(
            range(1, len(ranked)), True, key=lambda count: error_of(choice_of(ranked[:count])) > allowed
        )
        taken, tries = ranked[:count], 0
        # One that was too much need not keep out those after it.
        for upgrade in ranked[count + 1 :]:
            is_promising = upgrade.gain >= _LEAST_LATE_GAIN and tries < _LATE_TRIES
            if is_promising and upgrade.error <= allowed - error_of(choice_of(taken)):
                tries += 1
                taken += [upgrade] if error_of(choice_of([*taken, upgrade])) <= allowed else []
        return choice_of(taken)

    @cached_property
    def _upgrades(self) -> list[_Upgrade]:
        all_bytes, upgrades, groups = sum(each.saved_bytes for each in self._layers), [], self._groups()
        for number, layers in enumerate(groups):
            self._bench.report("Trying each layer alone", 100 * number // len(groups))
            error = self._error_alone(layers, "stored")
            gain = _WORTH_OF_BYTES * sum(each.saved_bytes for each in layers) / all_bytes
            upgrades.append(_Upgrade(error / gain, error, gain, layers, "stored"))
            if speed := sum(each.saved_seconds for each in layers) / self._seconds:
                both = self._error_alone(layers, "computed")
                price = max((both - error) / speed, both / (gain + speed))  # to compute in int8 is to store in it too
                upgrades.append(_Upgrade(price, both - error, speed, layers, "computed"))
        return sorted(upgrades, key=lambda each: each.price)

    def _error_alone(self, layers: Sequence[Layer], level: Level) -> float:
        return fmean(self.errors(dict.fromkeys(layers, level), "few"))

    def _groups(self) -> list[Sequence[Layer]]:
        """Neighbours are tried together if there is no time to try each."""
        layers, start = self._layers, time.monotonic()
        self._error_alone(layers[:1], "stored")
        needed = (time.monotonic() - start) * (len(layers) + sum(bool(each.quantised) for each in layers))
        size = min(math.ceil(needed / limits.INT8_SECONDS), math.ceil(len(layers) / _LEAST_GROUPS)) or 1
        return [layers[first : first + size] for first in range(0, len(layers), size)]
