"""A TensorProto's values in its three encodings: typed fields, raw bytes and external data."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from numpy.typing import NDArray

from onnx_lsp.text.spec import elements, tensors, wire
from onnx_lsp.text.spec.weights import External, Weights, WeightsError, available
from onnx_lsp.text.syntax import literals
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES, ELEMENT_TYPES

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


def numbers_of_raw(raw: bytes, element: str, count: int) -> NDArray[Any]:
    """The numbers of a literal that has the same bits."""
    if tensors.bits_of(element) == 6:
        return elements.unpacked(raw, 6, count)
    return np.frombuffer(raw, _raw_type(element))


def typed_numbers(tensor: onnx.TensorProto) -> NDArray[Any]:
    element = element_of(tensor)
    storage, field = literals.storage_of(element), typed_field(element)
    if storage.kind == "f":  # Python's floats would change a signalling NaN
        number = tensor.DESCRIPTOR.fields_by_name[field].number
        return np.frombuffer(wire.payload_of(tensor.SerializeToString(), number), _raw_type(element))
    return np.array(getattr(tensor, field), storage)


def raw_of_numbers(numbers: NDArray[Any], element: str, count: int) -> bytes | None:
    """None if the numbers do not fit the type."""
    raw = numbers.astype(_raw_type(element))
    if len(numbers) != tensors.literal_count(element, count) or (raw.dtype.kind != "f" and (raw != numbers).any()):
        return None
    if tensors.bits_of(element) != 6:
        return raw.tobytes()
    return None if (raw >> 6).any() else elements.packed(raw, 6)


def raw_of(tensor: onnx.TensorProto) -> bytes | None:
    """The raw data of an inline tensor of numbers, whichever way it is encoded."""
    element = element_of(tensor)
    if tensor.data_location == onnx.TensorProto.EXTERNAL or tensors.bits_of(element) is None:
        return None
    if tensor.HasField("raw_data"):
        return tensor.raw_data
    return raw_of_numbers(typed_numbers(tensor), element, math.prod(tensor.dims))


def array_of(tensor: onnx.TensorProto) -> NDArray[Any]:
    """The values of an inline tensor."""
    element, dims = element_of(tensor), tuple(tensor.dims)
    if element == "string":
        return onnx.numpy_helper.to_array(tensor)
    if tensor.HasField("raw_data"):
        return elements.array_of_raw(tensor.raw_data, element, dims)
    return elements.array_of_numbers(typed_numbers(tensor), element, dims)


def tensor_of(array: NDArray[Any], name: str = "") -> onnx.TensorProto:
    if (element := elements.element_of(array)) == "string":
        return onnx.numpy_helper.from_array(array, name)
    raw = elements.raw_of_array(array)
    return onnx.TensorProto(name=name or None, data_type=ELEMENT_TYPES[element], dims=array.shape, raw_data=raw)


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
    if isinstance(message, onnx.GraphProto):  # most of its nodes have no attribute, and need no closer look
        attributes = [each for node in message.node if node.attribute for each in node.attribute]
        for inner in (*attributes, *message.initializer, *message.sparse_initializer):
            yield from tensors_in(inner)
        return
    for field, value in message.ListFields():
        if holds_tensors(field):
            for inner in value if wire.is_repeated(field) else (value,):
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
        values, indices = map(array_of, parts)
        shape = tuple(sparse.dims)
        dense = np.full(shape, "", object) if values.dtype == object else np.zeros(shape, values.dtype)
        np.put(dense, indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape), values)
        return tensor_of(dense)
    except (ValueError, TypeError, IndexError, KeyError):
        return None
