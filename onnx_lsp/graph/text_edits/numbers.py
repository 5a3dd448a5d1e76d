"""Numbers as a tensor literal holds them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.text.proto.print_tensors import Keep, print_tensor
from onnx_lsp.text.spec.elements import dtype_of, element_of, raw_of_array
from onnx_lsp.text.spec.halves import Halved
from onnx_lsp.text.spec.tensor_data import INLINE_ELEMENTS, set_external, tensor_of
from onnx_lsp.text.spec.weights import External
from onnx_lsp.text.syntax.text import Edit, Span
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES, spell, tokenize

Store = Callable[[bytes | Halved], External]  # takes a large new weight, and says where it now lies
# Each value of these is written as one whole number, its bits.
AS_BITS = frozenset(("float16", "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"))


def number_text(number: float, element: str) -> str:
    if element in AS_BITS:
        with np.errstate(over="ignore"):
            stored = np.array(number, np.float64).astype(dtype_of(element))
        if math.isfinite(number) and not math.isfinite(float(stored)):
            raise OnnxLspError(f"{number:g} is too large for `{element}`")
        return str(stored.view(f"u{stored.itemsize}"))
    if element in ("float", "double"):
        return str(np.float32(number) if element == "float" else float(number))
    if not float(number).is_integer():
        raise OnnxLspError(f"{number:g} is no value of `{element}`")
    return str(int(number))


def literal_text(element: str, numbers: Any) -> str:
    """Returns the literal of one number or, for a tuple, of a vector."""
    sizes, listed = (f"[{len(numbers)}]", numbers) if isinstance(numbers, tuple) else ("", (numbers,))
    return f"{element}{sizes} {{{', '.join(number_text(each, element) for each in listed)}}}"


def as_bits(data: str, start: int, element: str) -> Iterator[Edit]:
    """Reads each value of a literal as a number, and writes its bits."""
    for token in tokenize(data):
        if token.kind != "comment" and token.text != ",":
            try:
                number = float(token.text)
            except ValueError:
                raise OnnxLspError(f"`{token.text[:30]}` is no number") from None
            yield Edit(Span(token.start, token.end).shifted(start), number_text(number, element))


def values_text(array: NDArray[Any]) -> str:
    return print_tensor(tensor_of(array), None).values


def tensor_text(array: NDArray[Any], name: str = "", keep: Keep | None = None) -> str:
    """An initializer or, without a name, the value of an attribute."""
    if keep and array.size > INLINE_ELEMENTS and (element := element_of(array)) != "string":
        # Its bytes go straight to the store, since a proto would hold two more copies of them.
        stored = onnx.TensorProto(data_type=ELEMENT_TYPES[element], dims=array.shape)
        set_external(stored, keep(raw_of_array(array)))
    else:
        stored = tensor_of(array)
    literal = print_tensor(stored, keep)
    return f"{literal.type}{f' {spell(name)} =' if name else ''} {literal.values}"
