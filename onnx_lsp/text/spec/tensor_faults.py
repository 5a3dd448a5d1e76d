"""What is wrong with a tensor literal taken alone."""

from __future__ import annotations

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from onnx_lsp import limits
from onnx_lsp.text.spec import tensors
from onnx_lsp.text.syntax import literals
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Tensor

_RANGES = {
    **{name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in ("int8", "uint8", "int16", "uint16")},
    **dict.fromkeys(("float16", "bfloat16"), (-(1 << 15), (1 << 16) - 1)),
    **dict.fromkeys(("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "float8e8m0"), (-128, 255)),
    **dict.fromkeys(("int4", "uint4", "int2", "uint2", "float4e2m1"), (-128, 255)),
    **dict.fromkeys(("float6e2m3", "float6e3m2"), (0, 63)),
    "uint32": (0, (1 << 32) - 1),
    "bool": (0, 1),
}
# Below these bit patterns lie only subnormal numbers, which hardly anyone means.
_SMALLEST_NORMAL = {"float16": 1 << 10, "bfloat16": 1 << 7}
_HAND_WRITTEN = 1 << 16  # characters; the traps catch people, not printers
SEARCHED_FOR_NANS = ("float", "double", "float16")
_known: WeakKeyDictionary[Tensor, TensorFault | None] = WeakKeyDictionary()


class TensorFault(NamedTuple):
    code: str
    span: Span  # from the start of the tensor
    message: str
    is_not_bits: bool = False  # numbers stand where their bit patterns must

    @property
    def is_fatal(self) -> bool:
        """Whether the values cannot be read."""
        return self.code not in ("wrapped-value", "float-bits", "nan-weight")


def fault_of(tensor: Tensor) -> TensorFault | None:
    if tensor not in _known:
        _known[tensor] = _type_fault(tensor) or (_value_fault(tensor) if tensor.external is None else None)
    return _known[tensor]


def is_readable(tensor: Tensor) -> bool:
    fault = fault_of(tensor)
    return fault is None or not fault.is_fatal


def _type_fault(tensor: Tensor) -> TensorFault | None:
    whole_type = Span(0, tensor.type.length)
    if tensor.type.element == "undefined":
        return TensorFault("tensor-literal", whole_type, "a tensor with values needs an element type")
    if len(tensors.dims_of(tensor)) > limits.RANK:
        return TensorFault("limit-exceeded", whole_type, f"this has more than the limit of {limits.RANK} dimensions")
    for dim, span in zip(tensors.dims_of(tensor), tensor.type.dim_spans, strict=True):
        if dim < 0:
            return TensorFault("tensor-literal", span, "a tensor with values cannot have a negative dimension")
    if math.prod(dim or 1 for dim in tensors.dims_of(tensor)) >= 1 << 59:
        return TensorFault("tensor-literal", whole_type, "this tensor has more elements than any machine can address")
    return None


def _value_fault(tensor: Tensor) -> TensorFault | None:
    element, data, inside = tensor.type.element, tensor.data or "", tensor.data_span.start + 1
    if tensor.data is None and tensor.data_span.end - tensor.data_span.start == len("..."):
        message = "onnx.printer left these values out; `onnx-lsp convert` on the binary model writes them"
        return TensorFault("tensor-literal", tensor.data_span, message)
    given = literals.checked_count(data, element)
    if isinstance(given, literals.BadValue):
        return TensorFault("tensor-literal", given.span.shifted(inside), given.message, given.is_decimal)
    elements = math.prod(tensors.dims_of(tensor))
    needed = tensors.literal_count(element, elements)
    if given != needed:
        span = tensor.data_span if len(data) < 200 else Span(inside - 1, inside)
        return TensorFault("tensor-size", span, _size_message(tensor, elements, given, needed))
    is_searched = len(data) <= _HAND_WRITTEN if element in _RANGES else "a" in data or "A" in data
    if element in SEARCHED_FOR_NANS and is_searched and elements > 1:
        count = int(np.count_nonzero(np.isnan(tensors.tensor_to_array(tensor, None))))
        if fault := nan_fault(tensor, count, elements):
            return fault
    if element not in _RANGES or not given or len(data) > _HAND_WRITTEN:
        return None
    numbers = literals.read_numbers(data, element)
    low, high = _RANGES[element]
    if len(outside := np.flatnonzero((numbers < low) | (numbers > high))):
        span, number = literals.value_span(data, int(outside[0])).shifted(inside), int(numbers[outside[0]])
        if element.startswith("float6"):
            return TensorFault("tensor-literal", span, f"{number} does not fit in the six bits of `{element}`")
        becomes = tensors.tensor_to_array(tensor, None).flat[outside[0]] if "int" in element and high > 1 else None
        packed = tensors.literal_count(element, 8) != 8
        result = "" if becomes is None or packed else f", and becomes {becomes}"
        return TensorFault("wrapped-value", span, f"{number} does not fit in `{element}`{result}")
    if element in _SMALLEST_NORMAL and numbers.any() and (abs(numbers) < _SMALLEST_NORMAL[element]).all():
        index = int(np.flatnonzero(numbers)[0])
        value = float(tensors.tensor_to_array(tensor, None).flat[index])
        # 1e-5 to 1e-7 are common epsilons, and are subnormal in float16.
        if given > 1 or element != "float16" or int(numbers[0]) not in (17, 168, 839):
            message = f"`{element}` values are bit patterns: {numbers[index]} here means {value:.3g}"
            return TensorFault(
                "float-bits", literals.value_span(data, index).shifted(inside), message, is_not_bits=True
            )
    return None


def nan_fault(tensor: Tensor, count: int, elements: int) -> TensorFault | None:
    """A single NaN is there to fill with."""
    message = f"{count:,} of the {elements:,} values of this weight {'is' if count == 1 else 'are'} NaN"
    return TensorFault("nan-weight", Span(0, tensor.type.length), message) if count and elements > 1 else None


def _size_message(tensor: Tensor, elements: int, given: int, needed: int) -> str:
    element, dims = tensor.type.element, tensors.dims_of(tensor)
    shown = f"{element}[{','.join(map(str, dims))}]" if dims else f"a scalar {element}"
    message = f"{shown} needs {counted(needed, 'value')}, but has {given:,}"
    if needed < elements:
        return f"{message}; each number packs {8 // (tensors.bits_of(element) or 8)} elements"
    if needed > elements:
        return f"{message}; each element is a real and an imaginary part"
    if element in ("float", "double") and needed < given <= 2 * needed and "." not in (tensor.data or ""):
        return f"{message}; a decimal is written with a point, not a comma"
    return message
