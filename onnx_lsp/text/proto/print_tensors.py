"""Tensors as text: small ones as literals, large ones as external data."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from onnx_lsp.text.proto import patches
from onnx_lsp.text.proto.patches import Patch
from onnx_lsp.text.proto.print_fields import Fields, print_entry, quoted
from onnx_lsp.text.spec import tensor_data, tensors
from onnx_lsp.text.spec.weights import External

Keep = Callable[[bytes], External]  # stores the bytes of a large tensor


class Literal(NamedTuple):
    type: str
    values: str
    fields: Fields  # the name is still to be taken


def print_entries(entries: dict[str, str]) -> str:
    return f"[{', '.join(f'{quoted(key)} : {quoted(value)}' for key, value in entries.items())}]"


def print_numbers(numbers: NDArray[Any]) -> tuple[list[str], Patch]:
    """The shortest decimals that give the same bits, and a patch for each NaN that is not the usual one."""
    if numbers.dtype.kind != "f":
        return list(map(str, numbers.tolist())), {}
    usual = np.array(math.nan, numbers.dtype).tobytes()
    with np.errstate(invalid="ignore"):
        nans = {index: numbers[index : index + 1].tobytes() for index in np.flatnonzero(np.isnan(numbers))}
        texts = numbers.astype(str).tolist()
    shown = patches.encode_bits(usual)
    return texts, {f"[{i}]": patches.replacing(shown, patches.encode_bits(n)) for i, n in nans.items() if n != usual}


def print_tensor(tensor: onnx.TensorProto, keep: Keep | None) -> Literal:
    """Without `keep`, all values are written out."""
    fields, element = Fields(tensor), tensor_data.element_of(tensor)
    if element != "undefined" or not tensor.data_type:
        fields.always("data_type", 0)
    dims = list(fields.take("dims"))
    type_ = _tensor_type(element, dims)
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        fields.take("data_location")
    elif tensor.external_data:
        fields.take("data_location")
        entries = fields.each("external_data", map(print_entry, fields.take("external_data")))
        return Literal(type_, f"[{', '.join(entries)}]", fields)
    return Literal(type_, _values(tensor, fields, element, math.prod(dims), keep), fields)


def _values(tensor: onnx.TensorProto, fields: Fields, element: str, elements: int, keep: Keep | None) -> str:
    field = tensor_data.typed_field(element)
    if element == "undefined":
        return "{}"
    if element == "string":
        return f"{{{', '.join(map(quoted, fields.texts(field, is_name=False)))}}}"
    # Fields that contradict the values must come back as they are, and so keep the values in the text.
    may_move = fields.left.keys().isdisjoint(("external_data", "data_location"))
    is_large = may_move and elements > tensor_data.INLINE_ELEMENTS
    raw = fields.left.get("raw_data")
    is_whole = raw is not None and len(raw) == tensors.byte_size(element, elements)
    if raw is not None and field not in fields.left and (is_whole or may_move):
        fields.take("raw_data")
        if keep and (is_large or not is_whole):
            return print_entries(tensor_data.entries_of(keep(raw)))
        numbers = tensor_data.numbers_of_raw(raw, element, elements)
    else:
        fields.take(field)
        numbers = tensor_data.typed_numbers(tensor)
        if keep and is_large and raw is None and (packed := tensor_data.raw_of_numbers(numbers, element, elements)):
            return print_entries(tensor_data.entries_of(keep(packed)))
    texts, nans = print_numbers(numbers)
    fields.nest(field, nans)
    return f"{{{', '.join(texts)}}}"


def print_sparse(sparse: onnx.SparseTensorProto) -> tuple[str, str, bool]:
    """The type and the values of a dense stand-in, and whether those are its true values."""
    element, dense = tensor_data.element_of(sparse.values), tensor_data.dense_of(sparse)
    type_ = _tensor_type(element, list(sparse.dims))
    if dense is not None:
        if element == "string":
            fields = Fields(dense)
            texts, inexact = list(map(quoted, fields.texts("string_data", is_name=False))), fields.patch
        else:
            texts, inexact = print_numbers(tensor_data.numbers_of_raw(dense.raw_data, element, math.prod(dense.dims)))
        if not inexact:
            return type_, f"{{{', '.join(texts)}}}", True
    return type_, print_entries(dict([tensor_data.SPARSE_ENTRY])), False


def _tensor_type(element: str, dims: list[int]) -> str:
    return f"{element}[{','.join(map(str, dims))}]" if dims else element


def shrunk(tensor: onnx.TensorProto, keep: Keep) -> onnx.TensorProto:
    """A tensor for a `carry` comment, with its values as external data if they are many."""
    if (
        math.prod(tensor.dims) <= tensor_data.CARRIED_ELEMENTS
        or tensor.external_data
        or not (raw := tensor_data.raw_of(tensor))
    ):
        return tensor
    copy = onnx.TensorProto()
    copy.CopyFrom(tensor)
    copy.ClearField(
        "raw_data" if tensor.HasField("raw_data") else tensor_data.typed_field(tensor_data.element_of(copy))
    )
    tensor_data.set_external(copy, keep(raw))
    return copy
