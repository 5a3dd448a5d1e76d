"""Attributes on one line, and which of them go without saying."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_lsp.files.reading.constants import Digest, digest_of, tensor_text
from onnx_lsp.files.reading.names import spelled
from onnx_lsp.graph import traits
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.spelling import printable
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES
from onnx_lsp.text.syntax.tree import Attribute, Callee, Operation, Tensor

_LONGEST = 100


def shortened(text: str, length: int = _LONGEST) -> str:
    """On one line. A digest stands for what is cut off, so that a diff still shows a change there."""
    if len(text) > length:
        text = f"{text[: length - 12]}… @{digest_of([text.encode(errors='replace')])}"
    return printable(text)


def attribute_text(operation: Operation, position: int, start: int, text: str, digest: Digest) -> str:
    """`start` is where the attribute stands in `text`. A body has no such form."""
    attribute = operation.attributes[position]
    first = None if attribute.is_list else next(iter(attribute.values), None)
    if isinstance(first, Tensor):
        value = tensor_text(first, "", digest)
    elif (
        (operation.callee.name, attribute.name) == ("Cast", "to") and isinstance(first, int) and first in ELEMENT_NAMES
    ):
        value = ELEMENT_NAMES[first]
    else:
        value = "" if attribute.body else shortened(attribute.value_span.shifted(start).of(text))
    return f"{spelled(attribute.name)} = {value}"


def is_default(callee: Callee, attribute: Attribute, opsets: Mapping[str, int]) -> bool:
    """An `axis` stays, since its default depends on the operator and on the opset."""
    if str(callee) in traits.WINDOWED and attribute.name in traits.WINDOW_DEFAULTS:
        return set(attribute.values) == {traits.WINDOW_DEFAULTS[attribute.name]}
    schema = schemas.find(callee.domain, callee.name, opsets.get(callee.domain))
    known = schema.attributes.get(attribute.name) if schema and attribute.name != "axis" else None
    return bool(known and known.kind == attribute.kind and attribute.values == (known.default,))
