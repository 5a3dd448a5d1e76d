"""Tensor literals as protobuf and as arrays, and their external data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, cast

import onnx
from numpy.typing import NDArray

from onnx_lsp.text.spec.elements import SMALL_BITS, array_of_numbers, array_of_raw, dtype_of
from onnx_lsp.text.spec.weights import External, Weights, WeightsError, available
from onnx_lsp.text.syntax import literals
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.text.syntax.tree import Tensor

EXTERNAL_KEYS = ("location", "offset", "length", "checksum", "basepath")
FIELDS = {"f4": "float_data", "f8": "double_data", "u8": "uint64_data", "i8": "int64_data", "i4": "int32_data"}


def dims_of(tensor: Tensor) -> tuple[int, ...]:
    return cast("tuple[int, ...]", tensor.type.dims)


def bits_of(element: str) -> int | None:
    """The size of one element; None for strings and unknown types."""
    if element in ("", "string", "undefined"):
        return None
    return SMALL_BITS.get(element) or 8 * dtype_of(element).itemsize


def byte_size(element: str, elements: int) -> int | None:
    bits = bits_of(element)
    return None if bits is None else (elements * bits + 7) // 8


def literal_count(element: str, elements: int) -> int:
    """How many numbers the text needs: two for a complex element, one for a byte of packed ones."""
    if element.startswith("complex"):
        return 2 * elements
    bits = SMALL_BITS.get(element)
    return (elements * bits + 7) // 8 if bits in (2, 4) else elements


def entries_in(tensor: Tensor) -> dict[str, str]:
    return {pair.key: str(pair.value) for pair in tensor.external or ()}


def is_known_key(key: str) -> bool:
    """onnxruntime writes `prepacked_0` and so on for copies in a layout of its own."""
    return key in EXTERNAL_KEYS or key.startswith("prepacked")


def extent(entries: Mapping[str, str], element: str, dims: tuple[int, ...]) -> External | None:
    """The bytes that external data entries name, even if they are too few or too many for the type.

    None if that is not clear: an unknown key may be a misspelt `offset`.
    """
    offset = entries.get("offset", "0")
    # onnxruntime reads a length of 0 as none.
    length = entries.get("length", "").lstrip("0") or str(byte_size(element, math.prod(dims)))
    if entries.get("location") and is_byte_count(offset) and is_byte_count(length) and all(map(is_known_key, entries)):
        return External(entries["location"], int(offset), int(length), entries.get("checksum", ""))
    return None


def external_of(tensor: Tensor) -> External | None:
    """Where an external tensor's bytes are. None if it is inline, or its entries do not fit its type."""
    element, dims = tensor.type.element, dims_of(tensor)
    external = extent(entries_in(tensor), element, dims) if tensor.external else None
    return external if external and external.length == byte_size(element, math.prod(dims)) else None


def usable_external(tensor: Tensor) -> External:
    if (external := external_of(tensor)) is None:
        raise WeightsError("the entries of its external data are faulty")
    return external


def is_byte_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20


def tensor_to_proto(tensor: Tensor) -> onnx.TensorProto:
    """What onnx.parser makes of a well-formed literal."""
    element = tensor.type.element
    proto = onnx.TensorProto(name=tensor.name, data_type=ELEMENT_TYPES[element], dims=dims_of(tensor))
    if tensor.external is not None:
        proto.data_location = onnx.TensorProto.EXTERNAL
        for pair in tensor.external:
            proto.external_data.add(key=pair.key, value=str(pair.value))
    elif element == "string":
        proto.string_data.extend(text.encode(errors="replace") for text in literals.read_strings(tensor.data or ""))
    else:
        numbers = literals.read_numbers(tensor.data or "", element)
        getattr(proto, FIELDS[numbers.dtype.str[1:]]).extend(numbers.tolist())
    return proto


def tensor_to_array(tensor: Tensor, weights: Weights | None) -> NDArray[Any]:
    """The values of a literal that `tensor_faults` finds readable. Raises WeightsError for external data."""
    element = tensor.type.element
    if tensor.external is None:
        if element == "string":
            return onnx.numpy_helper.to_array(tensor_to_proto(tensor))
        return array_of_numbers(literals.read_numbers(tensor.data or "", element), element, dims_of(tensor))
    return array_of_raw(available(weights).read(usable_external(tensor)), element, dims_of(tensor))
