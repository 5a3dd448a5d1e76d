"""Whether a small difference is mere rounding, found by rounding the reference in other ways.

The outputs alone cannot tell that: 1e-8 may be a value, or all that is left when two values near 1 cancel.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node

from onnx_lsp.runtime.gaps import Gap, Scale
from onnx_lsp.runtime.jobs import Whole
from onnx_lsp.runtime.sessions import session_of, with_detours
from onnx_lsp.spec.elements import element_of

_JITTER = {"float": 2.4e-7, "double": 4.4e-16}  # two units in the last place
_LARGEST = {
    "float": 1e-3,
    "double": 1e-9,
}  # no rounding is larger than this, times a value's usual size if that is over 1
_RUNS = 8
_MARGIN = 24  # a long sum rounds many times, and is jittered once


def may_be_rounding(gap: Gap, wanted: Any) -> bool:
    if not isinstance(wanted, np.ndarray) or gap.max_error is None or element_of(wanted) not in _LARGEST:
        return False
    return gap.max_error <= _LARGEST[element_of(wanted)] * max(1.0, Scale.of(wanted).typical)


class Jittered:
    """A model in which each float is off in its last bits, anew in each run."""

    def __init__(self, whole: Whole, elements: Mapping[str, str]) -> None:
        self._random, seeds = np.random.default_rng(0), count(1)

        def detour(name: str, own: str) -> Iterator[onnx.NodeProto]:
            most, seed = _JITTER[elements[name]], float(next(seeds))
            yield make_node("RandomUniformLike", [own], [f"{name}@draw"], low=-most, high=most, seed=seed)
            yield make_node("Mul", [own, f"{name}@draw"], [f"{name}@jitter"])
            yield make_node("Add", [own, f"{name}@jitter"], [name])

        floats = {name: element for name, element in elements.items() if element in _JITTER}
        self._run = session_of(whole, with_detours(whole, floats, detour))

    def spreads(self, feeds: Mapping[str, Any], wanted: Sequence[Any], outputs: Sequence[int]) -> dict[int, Any]:
        """For some outputs, how far each element strays. Raises whatever the runtime does."""
        spreads = {index: np.zeros_like(wanted[index]) for index in outputs}
        for _ in range(_RUNS):
            results = self._run({name: self._jittered(value) for name, value in feeds.items()})
            for index, spread in spreads.items():
                np.fmax(spread, np.abs(results[index] - wanted[index]), out=spread)
        return spreads

    def _jittered(self, value: Any) -> Any:
        most = _JITTER.get(element_of(value)) if isinstance(value, np.ndarray) else None
        return (
            np.asarray(value + value * self._random.uniform(-most, most, value.shape), value.dtype) if most else value
        )


def is_rounding(value: Any, wanted: Any, gap: Gap, spread: Any) -> bool:
    allowed = (gap.tolerance.atol or 0.0) + (gap.tolerance.rtol or 0.0) * np.abs(wanted) + _MARGIN * spread
    return not (np.abs(value - wanted) > allowed).any()
