"""A TensorProto's values in its three encodings: typed fields, raw bytes and external data."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from numpy.typing import NDArray

from onnx_lsp.spec import tensors, wire
from onnx_lsp.spec.weights import External, Weights, WeightsError, available
from onnx_lsp.syntax import literals
from onnx_lsp.syntax.tokens import ELEMENT_NAMES

INLINE_ELEMENTS = 128  # a tensor with more is printed as external data
CARRIED_ELEMENTS = 1024  # the same for a tensor inside a `carry` comment
# Stands where the values of a sparse tensor would, if it is too large to write out. They are in its `carry` comment.
SPARSE_ENTRY = ("sparse", "carried")
_DENSE_ELEMENTS = 1024
_SIGNED = ("int8", "int16", "int32")
_HOLDERS = ("Model", "Graph", "Function", "Node", "Attribute", "TrainingInfo", "SparseTensor", "Tensor")
_HOLDER_NAMES = frozenset(f"{holder}Proto" for holder in _HOLDERS)


def element_of(tensor: onnx.TensorProto) -> str:
    return ELEMENT_NAMES.get(tensor.data_type, "undefined")


def typed_field(element: str) -> str:
    """The field that takes the values of a literal."""
    return "string_data" if element == "string" else tensors.FIELDS[literals.storage_of(element).str[1:]]


def _raw_type(element: str) -> np.dtype[Any]:
    """How raw data holds each number of a literal."""
    storage = literals.storage_of(element)
    if storage.kind == "f":
        return storage.newbyteorder("<")
    signed = element in (*_SIGNED, "int64")
    return np.dtype(f"<{'i' if signed else 'u'}{max(1, (tensors.bits_of(element) or 8) // 8)}")


def numbers_of_raw(raw: bytes, element: str, elements: int) -> NDArray[Any]:
    """The numbers of a literal that has the same bits."""
    if tensors.bits_of(element) == 6:
        bits = np.unpackbits(np.frombuffer(raw, np.uint8), count=6 * elements, bitorder="little")
        return np.packbits(bits.reshape(-1, 6), axis=1, bitorder="little").ravel()
    return np.frombuffer(raw, _raw_type(element))


def typed_numbers(tensor: onnx.TensorProto) -> NDArray[Any]:
    element = element_of(tensor)
    storage, field = literals.storage_of(element), typed_field(element)
    if storage.kind == "f":  # Python's floats would change a signalling NaN
        number = tensor.DESCRIPTOR.fields_by_name[field].number
        return np.frombuffer(wire.payload_of(tensor.SerializeToString(), number), _raw_type(element))
    return np.array(getattr(tensor, field), storage)


def raw_of_numbers(numbers: NDArray[Any], element: str, elements: int) -> bytes | None:
    """None if the numbers do not fit the type."""
    raw = numbers.astype(_raw_type(element))
    if len(numbers) != tensors.literal_count(element, elements) or (raw.dtype.kind != "f" and (raw != numbers).any()):
        return None
    if tensors.bits_of(element) != 6:
        return raw.tobytes()
    bits = np.unpackbits(raw.reshape(-1, 1), axis=1, bitorder="little")
    return None if bits[:, 6:].any() else np.packbits(bits[:, :6], bitorder="little").tobytes()


def raw_of(tensor: onnx.TensorProto) -> bytes | None:
    """The raw data of an inline tensor of numbers, whichever way it is encoded."""
    element = element_of(tensor)
    if tensor.data_location == onnx.TensorProto.EXTERNAL or tensors.bits_of(element) is None:
        return None
    if tensor.HasField("raw_data"):
        return tensor.raw_data
    return raw_of_numbers(typed_numbers(tensor), element, math.prod(tensor.dims))


def extent_of(tensor: onnx.TensorProto) -> External | None:
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return None
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return tensors.extent(entries, element_of(tensor), tuple(tensor.dims))


def entries_of(external: External) -> dict[str, str]:
    entries = {"location": external.location, "offset": str(external.offset), "length": str(external.length)}
    return entries | {"checksum": external.checksum} if external.checksum else entries


def set_external(tensor: onnx.TensorProto, external: External) -> None:
    del tensor.external_data[:]
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries_of(external).items():
        tensor.external_data.add(key=key, value=value)


def clear_external(tensor: onnx.TensorProto) -> None:
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def load(tensor: onnx.TensorProto, weights: Weights | None) -> onnx.TensorProto:
    """Reads its external data, if it has any, into it."""
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        if (external := extent_of(tensor)) is None:
            raise WeightsError(f"`{tensor.name}` does not say where its external data is")
        tensor.raw_data = available(weights).read(external)
        clear_external(tensor)
    return tensor


def holds_tensors(field: Any) -> bool:
    return field.message_type is not None and field.message_type.name in _HOLDER_NAMES


def tensors_in(message: Message) -> Iterator[onnx.TensorProto]:
    """Every tensor in a message, at any depth."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if holds_tensors(field):
            for inner in value if field.is_repeated else (value,):
                yield from tensors_in(inner)


def dense_of(sparse: onnx.SparseTensorProto) -> onnx.TensorProto | None:
    """The same tensor with its zeros written out, if it is small and sound."""
    parts = (sparse.values, sparse.indices)
    if not sparse.dims or min(sparse.dims) <= 0 or math.prod(sparse.dims) > _DENSE_ELEMENTS:
        return None
    if any(
        part.data_location == onnx.TensorProto.EXTERNAL or math.prod(part.dims) > CARRIED_ELEMENTS for part in parts
    ):
        return None
    try:
        values, indices = map(onnx.numpy_helper.to_array, parts)
        shape = tuple(sparse.dims)
        dense = np.full(shape, "", object) if values.dtype == object else np.zeros(shape, values.dtype)
        np.put(dense, indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape), values)
        return onnx.numpy_helper.from_array(dense)
    except (ValueError, TypeError, IndexError, KeyError):
        return None
