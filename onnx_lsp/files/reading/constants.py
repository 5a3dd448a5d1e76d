"""Constants as operands: small ones by their values, weights by their types."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from onnx_lsp.files.reading.names import spelled, tail_of
from onnx_lsp.graph import traits
from onnx_lsp.text.spec import tensor_faults, tensors
from onnx_lsp.text.spec.weights import Weights, available
from onnx_lsp.text.syntax.tree import Node, Tensor

_LISTED = 8  # elements
_PLAIN_TYPES = ("float", "int64", "bool")
_EXTREMES = {2**63 - 1: "int64_max", -(2**63): "int64_min", 1 - 2**63: "-int64_max"}
# Names that an exporter makes up, and numbers anew in each export.
_MADE_UP = re.compile(r"onnx::|_output_[0-9]|\A(?:val_|_v_|t|const_?|v)?[0-9]*\Z")
Digest = Callable[[Tensor], str]  # may be empty
NamedDigest = Callable[[str, Tensor], str]  # given the name of an initializer, too


def digest_of(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:8]


def digest_of_values(tensor: Tensor, weights: Weights | None) -> str:
    """Raises WeightsError."""
    if tensor.data is None:
        return digest_of(available(weights).pieces(tensors.usable_external(tensor)))
    return digest_of([tensor.data.encode(errors="replace")])


def is_plain_constant(node: Node) -> bool:
    attributes = node.operation.attributes
    is_whole = len(node.outputs) == len(attributes) == 1 and not node.inputs and not node.operation.has_references
    return node.operation.callee == traits.CONSTANT and is_whole and attributes[0].name.startswith("value")


def is_small(tensor: Tensor) -> bool:
    is_numeric = tensor.data is not None and tensor.type.element != "string" and tensor_faults.is_readable(tensor)
    return is_numeric and math.prod(tensors.dims_of(tensor)) <= _LISTED


def tensor_text(tensor: Tensor, name: str, digest: Digest) -> str:
    """`0`, `[0, -1]`, `float16(1.5)`, or `float[384,384] weight`."""
    element, dims = tensor.type.element, tensor.type.dims or ()
    type_ = f"{element}[{','.join(map(str, dims))}]" if dims else element
    if not is_small(tensor):
        return " ".join(filter(None, (type_, name, (mark := digest(tensor)) and f"@{mark}")))
    values = ", ".join(map(_number, tensors.tensor_to_array(tensor, None).ravel()))
    if len(dims) > 1:
        return f"{type_}({values})"
    values = f"[{values}]" if dims else values
    return values if element in _PLAIN_TYPES else f"{element}({values})"


def short_name(name: str) -> str:
    """Returns the short name of a weight that stands in its block."""
    word = re.split(r"[./](?![0-9]+\Z)", name)[-1]
    return "" if _MADE_UP.search(name) or not word else spelled(tail_of(word))


def _number(value: Any) -> str:
    return _EXTREMES.get(int(value), str(value)) if value.dtype.kind == "i" else str(value).lower()
