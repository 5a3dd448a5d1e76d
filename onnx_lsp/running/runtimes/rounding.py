"""Whether a small difference is mere rounding, found by rounding the reference in other ways.

The outputs alone cannot tell that: 1e-8 may be a value, or all that is left when two values near 1 cancel.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node

from onnx_lsp.running.numbers.deviations import Deviation, Scale
from onnx_lsp.running.runtimes.sessions import session_of, with_detours
from onnx_lsp.running.runtimes.tasks import Whole
from onnx_lsp.text.spec.elements import element_of
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_JITTER = {"float": 2.4e-7, "double": 4.4e-16}  # two units in the last place
# A region has few nodes, so its jitter must stand for all the rounding inside a long sum.
_STRONG_JITTER = {"float": 4e-6, "double": 1e-14, "float16": 1e-3}
_LARGEST = {
    "float": 1e-3,
    "double": 1e-9,
}  # no rounding is larger than this, times a value's usual size if that is over 1
_RUNS = 8
_MARGIN = 24  # a long sum rounds many times, and is jittered once


def may_be_rounding(deviation: Deviation, wanted: Any) -> bool:
    if not isinstance(wanted, np.ndarray) or deviation.max_error is None or element_of(wanted) not in _LARGEST:
        return False
    return deviation.max_error <= _LARGEST[element_of(wanted)] * max(1.0, Scale.of(wanted).typical)


def jittering(name: str, own: str, element: str, seed: int, *, is_strong: bool = False) -> list[onnx.NodeProto]:
    """Returns the nodes that make a value from `own` with a small random error. A type with no jitter gets none."""
    if not (most := (_STRONG_JITTER if is_strong else _JITTER).get(element)):
        return []
    floats = onnx.TensorProto.FLOAT
    start = float(np.random.default_rng(seed).integers(1 << 24))  # small seeds would all begin with a small number
    return [
        make_node("RandomUniformLike", [own], [f"{name}@draw"], dtype=floats, low=-most, high=most, seed=start),
        make_node("Cast", [f"{name}@draw"], [f"{name}@share"], to=ELEMENT_TYPES[element]),
        make_node("Mul", [own, f"{name}@share"], [f"{name}@jitter"]),
        make_node("Add", [own, f"{name}@jitter"], [name]),
    ]


def jittered(value: Any, random: np.random.Generator, *, is_strong: bool = False) -> Any:
    """Returns a value with a small random error, or as it is if its type has no jitter."""
    most = (_STRONG_JITTER if is_strong else _JITTER).get(element_of(value)) if isinstance(value, np.ndarray) else None
    return np.asarray(value * (1 + random.uniform(-most, most, value.shape)), value.dtype) if most else value


def round_halves(graph: onnx.GraphProto, halves: Container[str]) -> None:
    """Makes the nodes of a graph and of its bodies really round these float16 results, as a GPU does.

    onnxruntime's CPU provider hands on the float behind a float16, unless a float16 kernel lies between.
    """
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                round_halves(attribute.g, halves)
        for position, name in enumerate(node.output):
            if name.removesuffix("@own") in halves:
                node.output[position] = f"{name}@wide"
                graph.node.insert(index + 1, make_node("Identity", [f"{name}@wide"], [name]))


class Jittered:
    """A model in which each float is off in its last bits, anew in each run."""

    def __init__(self, whole: Whole, elements: Mapping[str, str]) -> None:
        self._random, seeds = np.random.default_rng(0), count()
        floats = {name: element for name, element in elements.items() if element in _JITTER}
        model = with_detours(whole, floats, lambda name, own: jittering(name, own, floats[name], next(seeds)))
        self._run = session_of(whole, model)

    def spreads(self, feeds: Mapping[str, Any], exact: Sequence[Any], outputs: Sequence[int]) -> dict[int, Any]:
        """For some outputs, how far each element strays. Raises whatever the runtime does."""
        spreads = {index: np.zeros_like(exact[index]) for index in outputs}
        for _ in range(_RUNS):
            results = self._run({name: jittered(value, self._random) for name, value in feeds.items()})
            for index, spread in spreads.items():
                np.fmax(spread, np.abs(results[index] - exact[index]), out=spread)
        return spreads


def is_rounding(value: Any, wanted: Any, deviation: Deviation, spread: Any) -> bool:
    allowed = (deviation.tolerance.atol or 0.0) + (deviation.tolerance.rtol or 0.0) * np.abs(wanted) + _MARGIN * spread
    return not (np.abs(value - wanted) > allowed).any()
