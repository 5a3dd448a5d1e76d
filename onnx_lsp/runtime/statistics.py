"""Summaries of values, and the gaps between two. Large tensors are taken in pieces, so that no copy of them is made."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp.project.run_results import Summary
from onnx_lsp.runtime import arrays
from onnx_lsp.runtime.arrays import Array

_PIECE = 1 << 16
_TYPICAL_OF = 4096
# The relative tolerance of each type, and the least absolute one.
_TOLERANCES = {
    "double": (1e-9, 1e-12),
    "complex128": (1e-9, 1e-12),
    "float": (1e-4, 1e-6),
    "complex64": (1e-4, 1e-6),
    "float16": (1e-2, 1e-4),
    "bfloat16": (5e-2, 1e-4),
}
_SMALL_FLOATS = (0.25, 1e-2)


def _pieces(array: Array, dtype: Any = None) -> Iterator[Array]:
    flat = array.reshape(-1)
    return (
        flat[start : start + _PIECE].astype(dtype or flat.dtype, copy=False) for start in range(0, flat.size, _PIECE)
    )


def _computable(*elements: str) -> Any:
    """A type that numpy is quick with, and that holds the values of these."""
    if any(element.startswith("complex") for element in elements):
        return np.complex128
    if len(elements) == 1 and arrays.is_whole(elements[0]):
        return np.uint64 if elements[0] == "uint64" else np.int64
    return np.float64 if "double" in elements or any(map(arrays.is_whole, elements)) else np.float32


def summary_of(value: Any) -> Summary:
    if isinstance(value, list):
        kinds = {summary_of(member).type for member in value[:1]}
        tensors = [member for member in value if isinstance(member, np.ndarray)]
        return _numbers(Summary(f"seq({kinds.pop() if kinds else ''})"), tensors)
    if isinstance(value, np.ndarray):
        return _numbers(Summary(arrays.element_of(value), value.shape), [value])
    return Summary("map" if isinstance(value, dict) else "optional()")


def _numbers(summary: Summary, tensors: list[Array]) -> Summary:
    element = arrays.element_of(tensors[0]) if tensors else "string"
    if element == "string":
        return summary
    low, high, total, count, nans, infinities = math.inf, -math.inf, 0.0, 0, 0, 0
    size = sum(tensor.size for tensor in tensors)
    for tensor in tensors:
        for piece in _pieces(tensor, _computable(element)):
            piece = np.abs(piece) if piece.dtype.kind == "c" else piece
            if not (finite := np.isfinite(piece)).all():
                nans += (here := int(np.isnan(piece).sum()))
                infinities += piece.size - int(finite.sum()) - here
                piece = piece[finite]
            if piece.size:
                low, high = min(low, piece.min().item()), max(high, piece.max().item())
                scaled = piece / size if piece.itemsize == 8 else piece  # a sum of doubles could overflow
                total += float(scaled.sum(dtype=np.float64)) / (1 if piece.itemsize == 8 else size)
                count += piece.size
    if not count:
        return replace(summary, nans=nans, infinities=infinities)
    mean = min(max(total * (size / count), low), high)
    return Summary(summary.type, summary.shape, low, high, float(mean), nans, infinities)


class Tolerance(NamedTuple):
    """None takes what suits the element type."""

    rtol: float | None = None
    atol: float | None = None


@dataclass(frozen=True, slots=True)
class Gap:
    """How far a value is from its counterpart."""

    excess: float = 0.0  # the worst error, as a multiple of what is allowed there
    max_error: float | None = 0.0  # None if it is no finite number
    mismatch: tuple[str, str] | None = None  # the two types, if the values cannot be laid side by side
    outside: int = 0
    size: int = 0
    worst: tuple[tuple[int, ...], Any, Any] | None = None  # an index, and the two elements there
    tolerance: Tolerance = Tolerance()  # noqa: RUF009

    @property
    def differs(self) -> bool:
        return self.excess > 1


def gap_between(value: Any, wanted: Any, tolerance: Tolerance) -> Gap:
    if isinstance(value, dict) and isinstance(wanted, dict) and value.keys() == wanted.keys():
        return gap_between(np.array(list(value.values())), np.array([wanted[key] for key in value]), tolerance)
    if isinstance(value, list) and isinstance(wanted, list) and len(value) == len(wanted):
        gaps = (gap_between(a, b, tolerance) for a, b in zip(value, wanted, strict=True))
        return max(gaps, key=lambda gap: gap.excess, default=Gap())
    if value is None and wanted is None:
        return Gap()
    if isinstance(value, np.ndarray) and isinstance(wanted, np.ndarray) and value.shape == wanted.shape:
        elements = arrays.element_of(value), arrays.element_of(wanted)
        if elements.count("string") != 1:
            return _gap_of_tensors(value, wanted, elements, tolerance)
    return Gap(math.inf, None, (_form(value), _form(wanted)))


def _form(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return arrays.type_text(value)
    return "empty" if value is None else f"a {'map' if isinstance(value, dict) else 'sequence'} of {len(value)}"


def _gap_of_tensors(value: Array, wanted: Array, elements: tuple[str, str], given: Tolerance) -> Gap:
    is_text, is_whole = "string" in elements, all(map(arrays.is_whole, elements))
    wide = _computable(*elements)
    rtol, atol = (0.0, given.atol or 0.0) if is_whole or is_text else _for_floats(wanted, elements, given, wide)
    excess, max_error, outside, worst = 0.0, 0.0, 0, 0
    for number, (ours, theirs) in enumerate(zip(_pieces(value), _pieces(wanted), strict=True)):
        if ours.dtype == theirs.dtype and np.array_equal(ours, theirs):
            continue
        if is_text:
            error = ratio = np.where(ours == theirs, 0, np.inf)
        else:
            a, b = ours.astype(wide, copy=False), theirs.astype(wide, copy=False)
            error = np.abs(a - b)
            if is_whole and ours.dtype == theirs.dtype:  # a double cannot tell large integers apart
                error = np.maximum(error, ours != theirs)
            ratio = error / (atol + rtol * np.abs(b))
            if np.isnan(ratio).any():  # a NaN or an infinity on either side, or 0 over 0
                is_same = (error == 0) | (a == b) | (np.isnan(a) & np.isnan(b))
                error, ratio = (np.where(is_same, 0, np.where(np.isnan(x), np.inf, x)) for x in (error, ratio))
        outside, max_error = outside + int((ratio > 1).sum()), max(max_error, float(error.max()))
        if ratio.max() > excess:
            excess, worst = float(ratio.max()), number * _PIECE + int(ratio.argmax())
    if excess <= 1:
        return Gap(excess, max_error)
    index = tuple(map(int, np.unravel_index(worst, value.shape)))
    pair = (index, value.item(index), wanted.item(index))
    return Gap(
        excess, max_error if max_error < math.inf else None, None, outside, value.size, pair, Tolerance(rtol, atol)
    )


def _for_floats(wanted: Array, elements: tuple[str, str], given: Tolerance, wide: Any) -> tuple[float, float]:
    usual, floor = max(_TOLERANCES.get(element, _SMALL_FLOATS) for element in elements if not arrays.is_whole(element))
    rtol = usual if given.rtol is None else given.rtol
    if given.atol is not None:
        return rtol, given.atol
    # An element near 0 is a sum of others of the usual size, and carries their rounding. The lower median leaves out
    # the huge numbers of a mask.
    places = np.linspace(0, wanted.size - 1, min(wanted.size, _TYPICAL_OF)).astype(np.int64)
    sizes = np.abs(wanted.flat[places].astype(wide))
    sizes = np.sort(sizes[(sizes > 0) & (sizes < 1e30)])
    return rtol, floor + rtol * (float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0.0)
