"""A tensor's size and values in a few words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.files.workspace.weights import INLINE_LOCATION
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.ide.markup import Markup
from onnx_lsp.text.spec import tensor_faults, tensors
from onnx_lsp.text.spec.elements import array_of_raw
from onnx_lsp.text.spec.weights import Weights, WeightsError, available
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.spelling import counted, shortened
from onnx_lsp.text.syntax.tree import Tensor

SHOWN_VALUES = 16
_PIECE = 1 << 17  # elements


def size_text(fact: Fact, markup: Markup) -> str:
    if fact.kind != "tensor" or fact.shape is None or not dim_text.is_nameable(count := dims.product(fact.shape)):
        return ""
    bits = tensors.bits_of(fact.element)
    if isinstance(count, int):
        size = tensors.byte_size(fact.element, count)
        return counted(count, "element") + ("" if size is None else f", {bytes_text(size)}")
    if bits is None or bits % 8:
        return f"{markup.code(dim_text.show(count))} elements"
    return f"{markup.code(dim_text.show(dims.product((count, bits // 8))))} bytes"


def bytes_text(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 5)
    return f"{size / 1024**power:,.1f} {' KMGTP'[power]}iB" if power > 0 and size < 1 << 80 else counted(size, "byte")


def describe_values(tensor: Tensor, weights: Weights | None, markup: Markup) -> Iterator[str]:
    """Yields paragraphs with the first values, and with the statistics of all."""
    if not tensor_faults.is_readable(tensor):
        return
    if (external := tensors.external_of(tensor)) and external.location != INLINE_LOCATION:
        yield f"Stored in {markup.code(external.location)} at offset {external.offset:,}"
    total = math.prod(tensors.dims_of(tensor))
    if tensor.type.element == "string":
        yield f"Values: {markup.code(listed(strings_in(tensor)[:SHOWN_VALUES], total))}"
        return
    statistics, first = Statistics(), list[str]()
    try:
        for piece in pieces_of(tensor, weights):
            statistics.add(piece)
            first += map(number_text, piece[: SHOWN_VALUES - len(first)].tolist())
    except WeightsError as error:
        yield f"The values are not read: {markup.text(str(error).replace('`', ''))}"
        return
    yield f"Values: {markup.code(listed(first, total))}"
    if total > 1:
        yield str(statistics)


def listed(shown: list[str], total: int) -> str:
    return "{" + ", ".join([*shown, *(["…"] if len(shown) < total else [])]) + "}"


def strings_in(tensor: Tensor) -> list[str]:
    return [shortened(token.text, 40) for token in tokens.tokenize(tensor.data or "") if token.kind == "string"]


def pieces_of(tensor: Tensor, weights: Weights | None) -> Iterator[NDArray[Any]]:
    """Yields all elements in order, without holding a file's in memory at once. Raises WeightsError."""
    element, left = tensor.type.element, math.prod(tensors.dims_of(tensor))
    if tensor.data is not None:
        yield tensors.tensor_to_array(tensor, weights).ravel()
        return
    for raw in available(weights).pieces(tensors.usable_external(tensor), tensors.byte_size(element, _PIECE) or 1):
        yield array_of_raw(raw, element, (min(left, _PIECE),))
        left -= _PIECE


def number_text(value: Any) -> str:
    return str(int(value)) if isinstance(value, int) else f"{value:.6g}"


class Statistics:
    """The range, the mean and the deviation are of the finite elements. Complex numbers have none."""

    def __init__(self) -> None:
        self.low, self.high = math.inf, -math.inf
        self._count, self._mean, self._squares, self._special = 0, 0.0, 0.0, Counter[str]()

    def add(self, values: NDArray[Any]) -> None:
        if values.dtype.kind == "c":
            return
        with np.errstate(all="ignore"):
            wide = values.astype(np.float64)
            finite = wide if (is_finite := np.isfinite(wide)).all() else wide[is_finite]
            nans = int(np.isnan(wide).sum()) if len(finite) < len(wide) else 0
            self._special.update(zero=int((finite == 0).sum()), NaN=nans, infinite=len(wide) - len(finite) - nans)
            if len(finite):
                exact = values if values.dtype.kind in "iu" else finite
                self.low, self.high = min(self.low, exact.min().item()), max(self.high, exact.max().item())
                # The spread of two samples is the spread of each, and that between their means.
                shift, share = finite.mean() - self._mean, len(finite) / (self._count + len(finite))
                self._squares += finite.var() * len(finite) + (
                    shift * shift * self._count * share if self._count else 0
                )
                self._count, self._mean = self._count + len(finite), self._mean + shift * share

    def __str__(self) -> str:
        parts = [f"{count:,} {word}" for word, count in self._special.items() if count]
        if self._count:
            spread = f"mean {self._mean:.4g}, std {math.sqrt(self._squares / self._count):.4g}"
            parts.insert(0, f"min {number_text(self.low)}, max {number_text(self.high)}, {spread}")
        return ", ".join(parts)
