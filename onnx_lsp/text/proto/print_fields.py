"""Names, strings and types as text, and the account of which fields of a message the text has said."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import onnx
from google.protobuf.message import Message

from onnx_lsp.text.proto import patches
from onnx_lsp.text.proto.patches import Patch, Shrink
from onnx_lsp.text.spec import wire
from onnx_lsp.text.syntax import tokens

# Editors change carriage returns, and onnx.parser stops at a NUL. A name also stays on one line.
_UNSAFE_IN_STRING = re.compile(r"[\r\0]")
_UNSAFE_IN_NAME = re.compile(r"[\r\0\n]")


def quoted(text: str) -> str:
    """The backslash keeps a model's own strings from being read as directives."""
    return tokens.quote(text).replace("onnx-lsp:", "onnx-lsp\\:")


def spelled(name: str) -> str:
    return name if tokens.is_identifier(name) and name not in tokens.TYPE_WORDS else quoted(name)


def stand_in(text: str | bytes, *, is_name: bool) -> str:
    """The text itself, if it can be written."""
    decoded = text if isinstance(text, str) else text.decode(errors="backslashreplace")
    if decoded.isprintable():
        return decoded
    return (_UNSAFE_IN_NAME if is_name else _UNSAFE_IN_STRING).sub(lambda found: f"\\x{ord(found[0]):02x}", decoded)


class Fields:
    """Taking a field says that the text holds it. `rest` is the patch for all that it does not."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.left: dict[str, Any] = {field.name: value for field, value in message.ListFields()}
        self.patch: Patch = {}

    def take(self, name: str, default: Any = ()) -> Any:
        """For a field that onnx.parser leaves unset unless it is written."""
        return self.left.pop(name, default)

    def always(self, name: str, default: Any) -> Any:
        """For a field that onnx.parser sets in any case."""
        if name not in self.left:
            self.patch[name] = None
        return self.left.pop(name, default)

    def text(self, name: str, *, is_name: bool = True) -> str:
        real = self.always(name, "")
        shown = stand_in(real, is_name=is_name)
        if shown != real and shown != (encoded := patches.encode_text(real)):
            self.patch[name] = patches.replacing(shown, encoded)
        return shown

    def texts(self, name: str, *, is_name: bool = True) -> list[str]:
        reals = list(self.take(name))
        shown = [stand_in(real, is_name=is_name) for real in reals]
        if shown != reals:
            pairs = enumerate(zip(shown, map(patches.encode_text, reals), strict=True))
            self.nest(name, {f"[{i}]": patches.replacing(text, real) for i, (text, real) in pairs if text != real})
        return shown

    def nest(self, name: str, patch: Patch) -> None:
        if patch:
            self.patch[name] = patch

    def each(self, name: str, printed: Iterable[tuple[str, Patch]]) -> list[str]:
        """The texts of a list's elements. Their patches go by position."""
        printed = list(printed)
        self.nest(name, {f"[{index}]": patch for index, (_, patch) in enumerate(printed) if patch})
        return [text for text, _ in printed]

    def rest(self, shrink: Shrink | None = None) -> Patch:
        for name in self.left:
            field = self.message.DESCRIPTOR.fields_by_name[name]
            value = patches.encode_field(self.message, field, shrink)
            is_whole = field.message_type and not wire.is_repeated(field)
            self.patch[name] = patches.replacing(None, value) if is_whole else value
        return self.patch | patches.unknown_of(self.message)


def print_entry(entry: onnx.StringStringEntryProto) -> tuple[str, Patch]:
    fields = Fields(entry)
    return f"{quoted(fields.text('key'))} : {quoted(fields.text('value', is_name=False))}", fields.rest()


def print_opset(opset: onnx.OperatorSetIdProto) -> tuple[str, Patch]:
    fields = Fields(opset)
    return f"{quoted(fields.text('domain'))} : {fields.always('version', 0)}", fields.rest()


def print_type(type_: onnx.TypeProto) -> tuple[str, Patch]:
    """No text for a type of no kind."""
    fields, kind = Fields(type_), type_.WhichOneof("value")
    if kind is None:
        return "", {}
    inner = Fields(fields.take(kind))
    match kind:
        case "tensor_type":
            text = _element(inner, "elem_type") + _shape(inner)
        case "sparse_tensor_type":
            text = f"sparse_tensor({_element(inner, 'elem_type')}{_shape(inner)})"
        case "sequence_type":
            text = f"seq({type_field(inner, 'elem_type')})"
        case "optional_type":
            text = f"optional({type_field(inner, 'elem_type')})"
        case "map_type":
            text = f"map({_element(inner, 'key_type')}, {type_field(inner, 'value_type')})"
        case _:
            domain = f"{quoted(inner.text('domain'))}, " if "domain" in inner.left else ""
            text = f"opaque({domain}{quoted(inner.text('name')) if 'name' in inner.left else ''})"
    fields.nest(kind, inner.rest())
    return text, fields.rest()


_types: dict[bytes, tuple[str, Patch]] = {}


def type_field(fields: Fields, name: str) -> str:
    if name not in fields.left:
        return ""
    key = fields.left[name].SerializeToString()
    if len(_types) > 4096:
        _types.clear()
    text, patch = _types[key] = _types.get(key) or print_type(fields.left[name])
    if text:
        fields.take(name)
        fields.nest(name, patch)
    return text


def _element(fields: Fields, name: str) -> str:
    number = fields.left.get(name)
    return tokens.ELEMENT_NAMES[fields.take(name)] if number and number in tokens.ELEMENT_NAMES else "undefined"


def _shape(owner: Fields) -> str:
    if "shape" not in owner.left:
        return "[]"
    fields = Fields(owner.take("shape"))
    dims = fields.each("dim", map(_print_dim, fields.take("dim")))
    owner.nest("shape", fields.rest())
    return f"[{','.join(dims)}]" if dims else ""


def _print_dim(dim: onnx.TensorShapeProto.Dimension) -> tuple[str, Patch]:
    fields = Fields(dim)
    text = spelled(fields.text("dim_param")) if "dim_param" in fields.left else str(fields.take("dim_value", "?"))
    return text, fields.rest()
