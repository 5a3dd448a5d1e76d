"""Element types as numpy types, and their bytes. onnx's own helpers know other types in each of its versions."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

SMALL_BITS = {"int4": 4, "uint4": 4, "float4e2m1": 4, "int2": 2, "uint2": 2, "float6e2m3": 6, "float6e3m2": 6}
_OF_NUMPY = {
    "float": np.float32,
    "string": object,
    **{name: name for name in ("bool", "float16", "double", "complex64", "complex128")},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_OF_ML_DTYPES = {
    "bfloat16": ml_dtypes.bfloat16,
    "float8e4m3fn": ml_dtypes.float8_e4m3fn,
    "float8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "float8e5m2": ml_dtypes.float8_e5m2,
    "float8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "float8e8m0": ml_dtypes.float8_e8m0fnu,
    "float6e2m3": ml_dtypes.float6_e2m3fn,
    "float6e3m2": ml_dtypes.float6_e3m2fn,
    "float4e2m1": ml_dtypes.float4_e2m1fn,
    "int4": ml_dtypes.int4,
    "uint4": ml_dtypes.uint4,
    "int2": ml_dtypes.int2,
    "uint2": ml_dtypes.uint2,
}
NOT_IN_NUMPY = frozenset(_OF_ML_DTYPES)
_DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(kind) for name, kind in (_OF_NUMPY | _OF_ML_DTYPES).items()}
_ELEMENTS = {dtype: name for name, dtype in _DTYPES.items()}


def dtype_of(element: str) -> np.dtype[Any]:
    return _DTYPES[element]


def element_of(array: NDArray[Any]) -> str:
    """numpy's name for a type that ONNX does not have."""
    if array.dtype.kind in "OUST":
        return "string"
    return _ELEMENTS.get(array.dtype.newbyteorder("="), str(array.dtype))


def unpacked(raw: bytes, bits: int, count: int) -> NDArray[np.uint8]:
    """A byte for each of the elements, which lie side by side from the lowest bit on."""
    groups = _groups(np.frombuffer(raw, np.uint8), math.lcm(bits, 8) // 8)
    codes = np.empty((len(groups), math.lcm(bits, 8) // bits), np.uint8)
    for index in range(codes.shape[1]):
        byte, shift = divmod(index * bits, 8)
        codes[:, index] = groups[:, byte] >> shift
        if shift + bits > 8:
            codes[:, index] |= groups[:, byte + 1] << 8 - shift
    codes &= (1 << bits) - 1
    return codes.ravel()[:count]


def packed(codes: NDArray[np.uint8], bits: int) -> bytes:
    """The inverse of `unpacked`."""
    groups = _groups(codes.ravel() & (1 << bits) - 1, math.lcm(bits, 8) // bits)
    raw = np.zeros((len(groups), math.lcm(bits, 8) // 8), np.uint8)
    for index in range(groups.shape[1]):
        byte, shift = divmod(index * bits, 8)
        raw[:, byte] |= groups[:, index] << shift
        if shift + bits > 8:
            raw[:, byte + 1] |= groups[:, index] >> 8 - shift
    return raw.ravel()[: (codes.size * bits + 7) // 8].tobytes()


def _groups(items: NDArray[Any], size: int) -> NDArray[np.uint8]:
    return (np.pad(items, (0, -len(items) % size)) if len(items) % size else items).reshape(-1, size)


def array_of_raw(raw: bytes, element: str, dims: tuple[int, ...]) -> NDArray[Any]:
    if bits := SMALL_BITS.get(element):
        return unpacked(raw, bits, math.prod(dims)).view(dtype_of(element)).reshape(dims)
    return np.frombuffer(raw, dtype_of(element)).reshape(dims)


def raw_of_array(array: NDArray[Any]) -> bytes:
    element = element_of(array)
    if bits := SMALL_BITS.get(element):
        return packed(array.view(np.uint8), bits)
    return array.astype(dtype_of(element), copy=False).tobytes()


def array_of_numbers(numbers: NDArray[Any], element: str, dims: tuple[int, ...]) -> NDArray[Any]:
    """From the numbers of a literal or a typed field, which hold the bits of a type that protobuf does not have."""
    dtype, bits = dtype_of(element), SMALL_BITS.get(element)
    if bits == 6:
        return (numbers.astype(np.uint8) & 0x3F).view(dtype).reshape(dims)
    if bits:
        return array_of_raw(numbers.astype(np.uint8).tobytes(), element, dims)
    stored = numbers if numbers.dtype.kind == "f" else numbers.astype(f"u{dtype.itemsize}", copy=False)
    return stored.view(dtype).reshape(dims)
