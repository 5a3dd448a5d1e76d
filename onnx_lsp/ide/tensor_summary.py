"""A tensor's size and values in a few words. Of a large one, only the start is read."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.ide.markup import Markup
from onnx_lsp.text.spec import tensor_faults, tensors
from onnx_lsp.text.spec.elements import array_of_raw
from onnx_lsp.text.spec.weights import Weights, WeightsError, available
from onnx_lsp.text.syntax import literals, tokens
from onnx_lsp.text.syntax.spelling import counted, shortened
from onnx_lsp.text.syntax.tree import Tensor

SHOWN_VALUES = 16
_READ_ELEMENTS = 1 << 14
_READ_CHARACTERS = 32 * _READ_ELEMENTS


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
    """Paragraphs with the first values, and statistics."""
    if not tensor_faults.is_readable(tensor):
        return
    if external := tensors.external_of(tensor):
        yield f"Stored in {markup.code(external.location)} at offset {external.offset:,}"
    total = math.prod(tensors.dims_of(tensor))
    if tensor.type.element == "string":
        found = tokens.tokenize((tensor.data or "")[:_READ_CHARACTERS])
        strings = [shortened(token.text, 40) for token in found if token.kind == "string"]
        yield f"Values: {markup.code(listed(strings[:SHOWN_VALUES], total))}"
        return
    try:
        values = _first_values(tensor, total, weights)
    except WeightsError as error:
        yield f"The values are not read: {markup.text(str(error).replace('`', ''))}"
        return
    yield f"Values: {markup.code(listed([_number(value) for value in values[:SHOWN_VALUES].tolist()], total))}"
    if len(values) > 1 and values.dtype.kind != "c":
        yield _statistics(values) + (f" (of the first {len(values):,} values)" if len(values) < total else "")


def listed(shown: list[str], total: int) -> str:
    return "{" + ", ".join([*shown, *(["…"] if len(shown) < total else [])]) + "}"


def _first_values(tensor: Tensor, total: int, weights: Weights | None) -> NDArray[Any]:
    element, count = tensor.type.element, _READ_ELEMENTS
    if total <= count:
        return tensors.tensor_to_array(tensor, weights).ravel()
    if tensor.data is None:
        pieces = available(weights).pieces(tensors.usable_external(tensor), tensors.byte_size(element, count) or 1)
        return array_of_raw(next(pieces), element, (count,))
    numbers = literals.without_comments(tensor.data[:_READ_CHARACTERS]).split(
        ",", tensors.literal_count(element, count)
    )
    count = (len(numbers) - 1) // tensors.literal_count(element, 8) * 8
    data = ",".join(numbers[: tensors.literal_count(element, count)])
    return tensors.tensor_to_array(replace(tensor, type=replace(tensor.type, dims=(count,)), data=data), None)


def _number(value: Any) -> str:
    return str(int(value)) if isinstance(value, int) else f"{value:.6g}"


def _statistics(values: NDArray[Any]) -> str:
    with np.errstate(all="ignore"):
        wide = values.astype(np.float64)
        is_finite = np.isfinite(wide)
        finite, parts = wide[is_finite], []
        if len(finite):
            exact = values if values.dtype.kind in "iu" else finite
            parts = [f"min {_number(exact.min().item())}", f"max {_number(exact.max().item())}"]
            parts += [f"mean {finite.mean():.4g}", f"std {finite.std():.4g}"]
    counts = (("zero", wide == 0), ("NaN", np.isnan(wide)), ("infinite", np.isinf(wide)))
    return ", ".join([*parts, *(f"{int(found.sum()):,} {word}" for word, found in counts if found.any())])
