"""Summaries of values. Large tensors are taken in pieces, so that no copy of them is made."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_lsp.lint.project.run_results import Summary
from onnx_lsp.running.samples import arrays
from onnx_lsp.running.samples.arrays import Array
from onnx_lsp.text.spec.elements import element_of

PIECE = 1 << 16
_LISTED = 8


def pieces(array: Array, dtype: Any = None) -> Iterator[Array]:
    flat = array.reshape(-1)
    return (flat[start : start + PIECE].astype(dtype or flat.dtype, copy=False) for start in range(0, flat.size, PIECE))


def computable(*elements: str) -> Any:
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
        is_small = value.size <= _LISTED and value.dtype.kind not in "OUSc"
        elements = tuple(value.astype(computable(element_of(value))).ravel().tolist()) if is_small else ()
        return replace(_numbers(Summary(element_of(value), value.shape), [value]), elements=elements)
    return Summary("map" if isinstance(value, dict) else "optional()")


def _numbers(summary: Summary, tensors: list[Array]) -> Summary:
    element = element_of(tensors[0]) if tensors else "string"
    if element == "string":
        return summary
    low, high, total, count, nans, infinities = math.inf, -math.inf, 0.0, 0, 0, 0
    size = sum(tensor.size for tensor in tensors)
    for tensor in tensors:
        for piece in pieces(tensor, computable(element)):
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
