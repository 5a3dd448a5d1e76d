"""The error that each node adds to what it inherits.

The reference runs once more, but reads the model's values wherever the two have a value in common: an anchor. What
then still parts the two at an anchor was added since the anchors before it.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp import limits
from onnx_lsp.running.blame.observing import Coding, OnDemand, decoded
from onnx_lsp.running.numbers.deviations import Deviation, Tolerance, deviation_of
from onnx_lsp.running.numbers.summaries import pieces
from onnx_lsp.running.runtimes.partial_runs import NodeError, PartialRun
from onnx_lsp.running.runtimes.tasks import Note, Program
from onnx_lsp.running.runtimes.value_store import ValueStore
from onnx_lsp.running.samples import arrays
from onnx_lsp.running.samples.arrays import Array, bytes_of
from onnx_lsp.text.spec.elements import dtype_of

_PASSES = 4
_ALWAYS_KEPT = 16  # the largest errors, however little room is left
_NOISE = 1e-4  # a relative error up to this may be any rounding


class Anchor(NamedTuple):
    """For a value of the reference."""

    value: str  # the model's
    element: str  # the reference's
    relative: float  # the whole error there


class Push(NamedTuple):
    """An added error, ready to be put on the reference's own value: added to it or, where `forced`, in its place."""

    amount: Array
    forced: Array | None


class Added(NamedTuple):
    deviation: Deviation
    rank: int
    is_forced: bool


@dataclass
class AddedErrors:
    """By the reference's names, in its order."""

    found: dict[str, Added] = field(default_factory=dict)
    pushes: ValueStore = field(default_factory=ValueStore)
    is_whole: bool = True  # there was room for every push
    _stored_bytes: int = 0
    _largest: list[float] = field(default_factory=list)

    def record(self, name: str, value: Array, expected: Any, element: str, tolerance: Tolerance) -> None:
        if _are_equal(value, expected) or (deviation := deviation_of(value, expected, tolerance)).max_error == 0:
            return
        push = None if deviation.mismatch else _push(value, expected, element)
        self.found[name] = Added(deviation, value.ndim, push is not None and push.forced is not None)
        self._largest = heapq.nlargest(_ALWAYS_KEPT, [*self._largest, deviation.relative])
        if push and (self._stored_bytes < limits.ADDED_ERROR_BYTES or deviation.relative > self._largest[-1]):
            self.pushes[name] = push
            self._stored_bytes += bytes_of(push)
        elif push:
            self.is_whole = False


@dataclass
class Anchored:
    """Two models, and the values that they have in common."""

    model: Program
    reference: Program
    anchors: Mapping[str, Anchor]
    codings: Mapping[str, Coding]
    tolerance: Tolerance


def added_errors(pair: Anchored, note: Note) -> AddedErrors | None:
    """None if the reference cannot run on the model's values."""
    errors, anchors = None, pair.anchors
    for _ in range(_PASSES):
        shadow = PartialRun(pair.reference, note, is_reference=True)
        try:
            errors = _one_pass(PartialRun(pair.model, note), shadow, anchors, pair.codings, pair.tolerance)
        except NodeError:  # sizes and indices of the one may make no sense in the other
            false = {name for name, anchor in anchors.items() if anchor.relative and arrays.is_whole(anchor.element)}
        else:
            false = _false_anchors(errors, anchors, dict(shadow.operands()))
        if not false:
            break
        anchors = {name: anchor for name, anchor in anchors.items() if name not in false}
    return errors


def _one_pass(
    model: PartialRun,
    shadow: PartialRun,
    anchors: Mapping[str, Anchor],
    codings: Mapping[str, Coding],
    tolerance: Tolerance,
) -> AddedErrors:
    ours = OnDemand(decoded(model, codings), (anchor.value for anchor in anchors.values()))
    taken: dict[str, Array] = {}

    def take(name: str) -> Array:
        if name not in taken:
            taken[name] = ours.take(anchors[name].value)
        return taken[name]

    def stand_in(name: str) -> Array:
        return take(name).astype(dtype_of(anchors[name].element), copy=False)

    errors = AddedErrors()
    for name, expected in shadow.values({name: partial(stand_in, name) for name in anchors}):
        if name in anchors:
            errors.record(name, take(name), expected, anchors[name].element, tolerance)
            del taken[name]
        del expected
    return errors


def _are_equal(value: Array, expected: Any) -> bool:
    is_alike = isinstance(expected, np.ndarray) and (value.dtype, value.shape) == (expected.dtype, expected.shape)
    return is_alike and all(map(np.array_equal, pieces(value), pieces(expected)))


def carrier_of(element: str) -> str:
    """The type in which an error is put on a value."""
    return "double" if element == "double" or arrays.is_whole(element) else "float"


def _push(value: Array, expected: Array, element: str) -> Push:
    carrier = dtype_of(carrier_of(element))
    amount, forced = np.empty(value.shape, carrier), np.empty(value.shape, bool)
    for ours, theirs, amounts, flags in zip(
        pieces(value, carrier), pieces(expected, carrier), pieces(amount), pieces(forced), strict=True
    ):
        is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        error = np.where(is_same, 0, ours - theirs)
        # A sum cannot turn -3.4e38 into -65504, nor anything into a label.
        is_huge = ~np.isfinite(error) | (np.abs(error) > 1e4 * (np.abs(ours) + 1))
        flags[:] = ~is_same if arrays.is_whole(element) else is_huge
        amounts[:] = np.where(flags, ours, error)
    return Push(amount, forced if forced.any() else None)


def _false_anchors(
    errors: AddedErrors, anchors: Mapping[str, Anchor], operands: Mapping[str, Iterable[str]]
) -> set[str]:
    """Where a node seems to undo an error, the anchors before it were not meant to be equal: a factor has moved."""
    false: set[str] = set()
    for name, (deviation, _, _) in errors.found.items():
        whole = anchors[name].relative
        if deviation.relative <= max(
            _NOISE, whole * (1.5 if deviation.size >= 64 else 4)
        ):  # few errors may cancel by chance
            continue
        pending, seen = list(operands[name]), set()
        while pending:
            if (read := pending.pop()) in seen or read in false:
                continue
            seen.add(read)
            if read in anchors and anchors[read].relative <= max(_NOISE, 1.5 * whole):
                continue
            false.update([read] if read in anchors else ())
            pending += operands.get(read, ())
    return false
