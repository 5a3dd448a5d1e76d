"""How far a value is from its counterpart, and whether that is more than rounding. docs/numbers.md has the rules."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp.running.numbers.summaries import PIECE, computable, pieces
from onnx_lsp.running.samples import arrays
from onnx_lsp.running.samples.arrays import Array
from onnx_lsp.text.spec.elements import element_of

# The relative tolerance of each type, and the least step that it can be trusted to make.
_TOLERANCES = {
    "double": (1e-9, 2.3e-308),
    "complex128": (1e-9, 2.3e-308),
    "float": (1e-4, 1.2e-38),
    "complex64": (1e-4, 1.2e-38),
    "float16": (1e-2, 1.2e-7),
    "bfloat16": (5e-2, 1.2e-38),
}
_SMALL_FLOATS = (0.25, 2e-3)
INNER_ROUNDING = 1e-5  # what is left where inner values cancel is not measured, so an error up to this is let pass
GROSS_ERROR = 0.1  # on operands far from real ones, only a larger relative error is surely no approximation
_SAMPLED = 4096
_LEAST_MASK, _LEAST_POSITIVE_MASK = 1e3, 1e8
_SPREAD = 8  # how much more an element near 0 may be off than any that is within the relative tolerance
_LEAST_LOST = 4


class Tolerance(NamedTuple):
    """None takes what suits the element type."""

    rtol: float | None = None
    atol: float | None = None


class Energy(NamedTuple):
    """Sums of squares, without the elements of a mask."""

    signal: float = 0.0
    own: float = 0.0
    noise: float = 0.0


@dataclass(frozen=True, slots=True)
class Deviation:
    excess: float = 0.0  # the worst error, as a multiple of what is allowed there
    max_error: float | None = 0.0  # None if it is no finite number
    energy: Energy = Energy()  # noqa: RUF009
    size: int = 0
    mismatch: tuple[str, str] | None = None  # the two types, if the values cannot be laid side by side
    outside: int = 0
    worst: tuple[tuple[int, ...], Any, Any] | None = None  # an index, and the two elements there
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    is_exact: bool = False  # its type knows no rounding

    @property
    def differs(self) -> bool:
        return self.excess > 1

    @property
    def relative(self) -> float:
        """The norm of the error over that of the counterpart."""
        signal, _, noise = self.energy
        if self.max_error is None or (noise and not signal):
            return math.inf
        return math.sqrt(noise / signal) if noise else 0.0

    @property
    def snr_db(self) -> float | None:
        if self.max_error is None:
            return None
        return -20 * math.log10(self.relative) if self.relative else math.inf

    @property
    def cosine(self) -> float | None:
        signal, own, noise = self.energy
        if self.max_error is None or (noise and not (signal and own)):
            return None
        return max(-1.0, min(1.0, (signal + own - noise) / (2 * math.sqrt(signal) * math.sqrt(own)))) if noise else 1.0


def deviation_of(value: Any, wanted: Any, tolerance: Tolerance) -> Deviation:
    if isinstance(value, dict) and isinstance(wanted, dict) and value.keys() == wanted.keys():
        return deviation_of(_numbers_of(value, value), _numbers_of(wanted, value), tolerance)
    if isinstance(value, list) and isinstance(wanted, list) and len(value) == len(wanted):
        deviations = [deviation_of(a, b, tolerance) for a, b in zip(value, wanted, strict=True)]
        errors = [deviation.max_error for deviation in deviations if deviation.max_error is not None]
        return replace(
            max(deviations, key=lambda deviation: deviation.excess, default=Deviation()),
            max_error=max(errors, default=0.0) if len(errors) == len(deviations) else None,
            energy=Energy(*map(sum, zip(*(deviation.energy for deviation in deviations), strict=True))),
        )
    if value is None and wanted is None:
        return Deviation()
    if isinstance(value, np.ndarray) and isinstance(wanted, np.ndarray) and value.shape == wanted.shape:
        elements = element_of(value), element_of(wanted)
        if elements.count("string") == 2:
            return _gap_of_texts(value, wanted)
        if "string" not in elements:
            return _gap_of_numbers(value, wanted, elements, tolerance)
    return Deviation(math.inf, None, mismatch=(_form(value), _form(wanted)))


def _numbers_of(map_: dict[Any, Any], keys: Iterable[Any]) -> Array:
    """onnxruntime gives the floats of a map as Python's, which are doubles."""
    numbers = np.array([map_[key] for key in keys])
    return (
        narrow
        if numbers.dtype == np.float64 and np.array_equal(narrow := numbers.astype(np.float32), numbers)
        else numbers
    )


def _form(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return arrays.type_text(value)
    return "empty" if value is None else f"a {'map' if isinstance(value, dict) else 'sequence'} of {len(value)}"


def _gap_of_texts(value: Array, wanted: Array) -> Deviation:
    others = np.flatnonzero(value != wanted)
    if not others.size:
        return Deviation(size=value.size, is_exact=True)
    worst = _pair_at(value, wanted, int(others[0]))
    return Deviation(math.inf, None, size=value.size, outside=others.size, worst=worst, is_exact=True)


def _pair_at(value: Array, wanted: Array, place: int) -> tuple[tuple[int, ...], Any, Any]:
    index = tuple(map(int, np.unravel_index(place, value.shape)))
    return index, value.item(index), wanted.item(index)


class Scale(NamedTuple):
    typical: float  # the median magnitude, without zeros and masks
    mask: float  # what is at least this large is a mask
    unit: float  # keeps the squares of doubles in range

    @classmethod
    def of(cls, wanted: Array) -> Scale:
        places = (
            np.random.default_rng(0).integers(wanted.size, size=_SAMPLED) if wanted.size > _SAMPLED else slice(None)
        )
        values = wanted.reshape(-1)[places].astype(computable(element_of(wanted), "double"))
        values, mask = values[(values != 0) & np.isfinite(values)], math.inf
        while values.size and (top := float(np.abs(values).max())) >= _LEAST_MASK:
            large = values[is_large := np.abs(values) > top / 100]
            # A mask is one fill value, or a sum of two. Coordinates are large too, but positive and of any size.
            is_fill = (np.abs(large) > 0.98 * top) | (np.abs(np.abs(large) / top - 0.5) < 0.01)
            if not is_fill.all() or (top < _LEAST_POSITIVE_MASK and (large.real > 0).any()):
                break
            values, mask = values[~is_large], top / 4
        sizes = np.sort(np.abs(values))
        typical = float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0.0
        size = typical or (mask if mask < math.inf else 1.0)
        return cls(typical, mask, 1.0 if 1e-100 < size < 1e100 else size)


def _errors(value: Array, wanted: Array, wide: Any) -> Iterator[tuple[Array, Array, Array]]:
    """In pieces: the magnitudes on both sides, and the errors. A NaN or an infinity has the magnitude 0."""
    for ours, theirs in zip(pieces(value), pieces(wanted), strict=True):
        a, b = ours.astype(wide, copy=False), theirs.astype(wide, copy=False)
        own, size, error = np.abs(a), np.abs(b), np.abs(a - b)
        if ours.dtype.kind in "iu" and theirs.dtype.kind in "iu":  # a double cannot tell large integers apart
            low, high = np.minimum(ours, theirs), np.maximum(ours, theirs)
            is_exact = low.dtype.kind != "f"
            error = (high.astype(np.uint64) - low.astype(np.uint64)).astype(wide) if is_exact else error
        if not np.isfinite(error).all():
            is_same = (a == b) | (np.isnan(a) & np.isnan(b))
            error = np.where(is_same, 0, np.where(np.isnan(error), np.inf, error))
            own, size = (np.where(np.isfinite(each), each, 0) for each in (own, size))
        yield own, size, error


def rtol_of(elements: Iterable[str]) -> float | None:
    """Returns the relative tolerance of results that went through these types, or None if none of them rounds."""
    return max((_TOLERANCES[each][0] for each in elements if each in _TOLERANCES), default=None)


def _energy(parts: tuple[Array, ...], unit: float) -> Array:
    return np.array([np.square(part if unit == 1 else part / unit, dtype=np.float64).sum() for part in parts])


def _gap_of_numbers(value: Array, wanted: Array, elements: tuple[str, str], given: Tolerance) -> Deviation:
    inexact = [_TOLERANCES.get(element, _SMALL_FLOATS) for element in elements if not arrays.is_whole(element)]
    usual, step = max(inexact, default=(0.0, 0.0))
    rtol = usual if given.rtol is None or not inexact else given.rtol
    wide, scale = computable(*elements), Scale.of(wanted)
    if not inexact:
        scale = scale._replace(mask=math.inf)
    max_error, rounding, is_within, plain, masked = 0.0, 0.0, True, np.zeros(3), np.zeros(3)
    for own, size, error in _errors(value, wanted, wide):
        within = error <= rtol * size
        max_error, is_within = max(max_error, float(error.max())), is_within and bool(within.all())
        if scale.mask < math.inf:
            is_mask = (size >= scale.mask) & (own >= _LEAST_MASK) & (error <= size)
            masked += _energy((size[is_mask], own[is_mask], error[is_mask]), scale.unit)
            own, size, error, within = own[~is_mask], size[~is_mask], error[~is_mask], within[~is_mask]
        plain += _energy((size, own, error), scale.unit)
        rounding = max(rounding, float(np.where(within, error, 0).max(initial=0)))
    energy = Energy(*(plain if plain.any() else masked).tolist())
    deviation = Deviation(0.0, max_error if max_error < math.inf else None, energy, value.size, is_exact=not inexact)
    if is_within:
        return deviation
    if given.atol is not None or not inexact:
        return _judged(deviation, value, wanted, wide, Tolerance(rtol, given.atol or 0.0))
    # An element near 0 is often a sum of others of the usual size. It may carry as much rounding as they show.
    deviation = _judged(
        deviation, value, wanted, wide, Tolerance(rtol, step + min(rtol * scale.typical, _SPREAD * rounding))
    )
    if not deviation.differs and (lost := _lost(value, wanted, wide, rtol, step)) is not None:
        worst = _pair_at(value, wanted, int(np.where(lost, np.abs(wanted.astype(wide)), 0).argmax()))
        return replace(
            deviation, excess=math.inf, outside=int(lost.sum()), worst=worst, tolerance=Tolerance(rtol, step)
        )
    return deviation


def _judged(deviation: Deviation, value: Array, wanted: Array, wide: Any, tolerance: Tolerance) -> Deviation:
    excess, outside, worst = 0.0, 0, 0
    for number, (_, size, error) in enumerate(_errors(value, wanted, wide)):
        allowed = (tolerance.atol or 0.0) + (tolerance.rtol or 0.0) * size
        with np.errstate(divide="ignore"):
            ratio = np.divide(error, allowed, out=np.zeros_like(error), where=error > 0)
        outside += int(np.count_nonzero(ratio > 1))
        if (highest := float(ratio.max())) > excess:
            excess, worst = highest, number * PIECE + int(ratio.argmax())
    return replace(deviation, excess=excess, outside=outside, worst=_pair_at(value, wanted, worst), tolerance=tolerance)


def _lost(value: Array, wanted: Array, wide: Any, rtol: float, step: float) -> Array | None:
    """Small elements that are off by half their size, if chance cannot explain how many they are or where they lie."""
    flags = [
        (size > step, error >= np.maximum(size / 2, step), own == 0)
        for own, size, error in _errors(value, wanted, wide)
    ]
    counted, lost, is_zero = (np.concatenate(parts).reshape(value.shape) for parts in zip(*flags, strict=True))
    lost = lost & counted
    if not (count := int(lost.sum())):
        return None
    if count >= max(0.1, 10 * rtol) * counted.sum() and (count >= _LEAST_LOST or is_zero[lost].all()):
        return np.asarray(lost)
    for axis in range(value.ndim if count >= _LEAST_LOST else 0):
        others = tuple(other for other in range(value.ndim) if other != axis)
        here, of = lost.sum(others, keepdims=True), counted.sum(others, keepdims=True)
        if (slices := (here >= _LEAST_LOST) & (2 * here > of)).any():
            return np.asarray(lost & slices)
    return None


def relative_error(value: Any, wanted: Any) -> float:
    """Returns what `Deviation.relative` would, but quickly for the plain case. Any change to zeros gives 1."""
    is_plain = all(isinstance(each, np.ndarray) and each.dtype == np.float32 for each in (value, wanted))
    if (
        is_plain
        and value.shape == wanted.shape
        and value.size
        and -_LEAST_MASK < wanted.min() <= wanted.max() < _LEAST_MASK
    ):
        pairs = zip(pieces(value), pieces(wanted), strict=True)
        signal, noise = sum((_energy((theirs, ours - theirs), 1.0) for ours, theirs in pairs), np.zeros(2))
        if signal and math.isfinite(noise):
            return math.sqrt(noise / signal)
    deviation = deviation_of(value, wanted, Tolerance())
    return 1.0 if deviation.max_error and not deviation.energy.signal else deviation.relative


def is_beyond(deviation: Deviation, rounding: float) -> bool:
    """Says whether it is more than a relative error of `rounding`, and more than noise around 0."""
    return (
        deviation.differs
        and deviation.relative > rounding
        and (deviation.max_error is None or deviation.max_error > INNER_ROUNDING)
    )
