"""Leaves of a sample as numpy arrays."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnx_lsp import limits
from onnx_lsp.text.spec.elements import dtype_of, element_of
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

Array = NDArray[Any]


class LeafError(Exception):
    """Its message completes "`path` …"."""


def is_whole(element: str) -> bool:
    return element == "bool" or element.removeprefix("u").startswith("int")


def type_text(array: Array) -> str:
    return element_of(array) + (f"[{','.join(map(str, array.shape))}]" if array.shape else "")


def is_plain(value: Any) -> bool:
    """Whether it is a number or a string, or lists of them, to judge by the first."""
    for _ in range(limits.RANK):
        if not (isinstance(value, list) and value):
            break
        value = value[0]
    return isinstance(value, int | float | str)


def to_array(leaf: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(leaf, torch.Tensor):
        leaf = leaf.detach().cpu()
        name = str(leaf.dtype).removeprefix("torch.").replace("_", "")
        if name.startswith(("bfloat", "float8")) and name in ELEMENT_TYPES:  # torch has no numpy type for these
            return np.asarray(leaf.float().numpy().astype(dtype_of(name)))
    try:
        array = np.asarray(leaf)
    except (ValueError, OverflowError):
        raise LeafError("has rows of different lengths") from None
    if array.dtype == object and not all(isinstance(item, str) for item in array.flat):
        raise LeafError("holds something other than numbers" if array.ndim else f"is a {type(leaf).__name__}")
    return array


def converted(array: Array, element: str) -> Array:
    """Floats may be rounded to a smaller type. Nothing else may change."""
    found = element_of(array)
    if found not in ELEMENT_TYPES or (array.size and (found == "string") != (element == "string")):
        raise LeafError(f"is {type_text(array)}")
    if element == "string":
        return array.astype(str).astype(object)
    if array.dtype == dtype_of(element):
        return array
    if found.startswith("complex") and not element.startswith("complex"):
        raise LeafError(f"is {type_text(array)}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype_of(element))
        if is_whole(element):
            lost = result.astype(array.dtype) != array
            lost |= (result.astype(np.float64) < 0) != (array.astype(np.float64) < 0)
        else:
            lost = np.isfinite(array) & ~np.isfinite(result)
    if lost.any():
        raise LeafError(f"holds {array[lost].flat[0]}")
    return result


def bytes_of(value: Any) -> int:
    return sum(map(bytes_of, value)) if isinstance(value, list | tuple) else getattr(value, "nbytes", 0)
