"""Protobuf fields as JSON, and patches that add them to a message without undoing edits to the text.

This is the payload of a `carry` comment, a stored format: docs/formats.md specifies it.
"""

from __future__ import annotations

import base64
import math
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import onnx
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from onnx_lsp.text.spec import wire

Patch: TypeAlias = dict[str, Any]
Shrink: TypeAlias = Callable[[onnx.TensorProto], onnx.TensorProto]  # moves large values to external data

_FLOATS = {FieldDescriptor.TYPE_FLOAT: ("<f", wire.FIXED32), FieldDescriptor.TYPE_DOUBLE: ("<d", wire.FIXED64)}
_TEXTS = (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES)


def replacing(shown: Any, real: Any) -> Patch:
    """A value that has a stand-in in the text. It counts only while the stand-in is unchanged."""
    return {"$shown": shown, "$real": real}


def encode_text(text: str | bytes) -> Any:
    try:
        return text if isinstance(text, str) else text.decode()
    except UnicodeDecodeError:
        return _encode_bytes(text)  # type: ignore[arg-type]


def _encode_bytes(data: bytes) -> Patch:
    return {"$base64": base64.b64encode(data).decode()}


def encode_bits(little_endian: bytes) -> Patch:
    return {"$bits": little_endian[::-1].hex()}


def encode_message(message: Message, shrink: Shrink | None = None) -> Patch:
    if type(message) is onnx.StringStringEntryProto:  # exporters put several on every node
        key, value = message.key, message.value
        if key and value and type(key) is type(value) is str and not len(UnknownFieldSet(message)):
            return {"key": key, "value": value}
    if shrink and isinstance(message, onnx.TensorProto):
        message = shrink(message)
    return {field.name: encode_field(message, field, shrink) for field, _ in message.ListFields()} | unknown_of(message)


def encode_field(message: Message, field: Any, shrink: Shrink | None = None) -> Any:
    """None for a field that is not set."""
    if not wire.is_repeated(field) and not message.HasField(field.name):
        return None
    values = list(getattr(message, field.name)) if wire.is_repeated(field) else [getattr(message, field.name)]
    if field.message_type:
        values = [encode_message(value, shrink) for value in values]
    elif field.type in _TEXTS:
        values = list(map(_encode_bytes if field.name == "raw_data" else encode_text, values))
    elif field.type in _FLOATS and not all(map(math.isfinite, values)):
        data = wire.payload_of(message.SerializeToString(), field.number)
        width = len(data) // len(values)
        values = [
            v if math.isfinite(v) else encode_bits(data[i * width : (i + 1) * width]) for i, v in enumerate(values)
        ]
    return values if wire.is_repeated(field) else values[0]


def unknown_of(message: Message) -> Patch:
    """The fields that this version of onnx does not know."""
    if not len(UnknownFieldSet(message)):
        return {}
    data, known = message.SerializeToString(), type(message)()
    known.MergeFromString(data)
    for field, _ in known.ListFields():
        known.ClearField(field.name)
    return {"$unknown": base64.b64encode(known.SerializeToString()).decode()}


def apply(message: Message, patch: Patch) -> None:
    """Raises ValueError, TypeError, or another error of protobuf's, if the patch is malformed."""
    for name, value in patch.items():
        if name == "$unknown":
            message.MergeFromString(base64.b64decode(value, validate=True))
            continue
        field = _field(message, name)
        if isinstance(value, dict) and "$real" in value:
            if encode_field(message, field) == value["$shown"]:
                _set(message, field, value["$real"])
        elif isinstance(value, dict) and wire.is_repeated(field):
            _apply_to_elements(message, field, value)
        elif isinstance(value, dict) and field.message_type:
            if message.HasField(name):
                apply(getattr(message, name), value)
        elif not encode_field(message, field):
            _set(message, field, value)


def select(elements: Any, selector: str) -> int | None:
    """The element that `[2]`, or a name, stands for."""
    if selector.startswith("["):
        index = int(selector[1:-1])
        return index if 0 <= index < len(elements) else None
    return next((index for index, element in enumerate(elements) if element.name == selector), None)


def _apply_to_elements(message: Message, field: Any, patches: Patch) -> None:
    elements = getattr(message, field.name) if field.message_type else encode_field(message, field)
    for selector, patch in patches.items():
        if (index := select(elements, selector)) is None:
            continue
        if field.message_type:
            apply(elements[index], patch)
        elif elements[index] == patch["$shown"]:
            elements[index] = patch["$real"]
    if not field.message_type:
        _set(message, field, elements)


def _field(message: Message, name: str) -> Any:
    field = message.DESCRIPTOR.fields_by_name.get(name)
    if field is None:
        raise ValueError(f"onnx {onnx.__version__} knows no field `{name}` in a {message.DESCRIPTOR.name}")
    return field


def decode_into(message: Message, encoded: Patch) -> None:
    """The inverse of `encode_message`."""
    message.SetInParent()
    for name, value in encoded.items():
        if name == "$unknown":
            apply(message, {name: value})
        else:
            _set(message, _field(message, name), value)


def _set(message: Message, field: Any, value: Any) -> None:
    message.ClearField(field.name)
    if value is None:
        return
    if wire.is_repeated(field) != isinstance(value, list):
        raise ValueError(f"`{field.name}` {'needs' if wire.is_repeated(field) else 'cannot be'} a list")
    values = value if wire.is_repeated(field) else [value]
    if field.name == "metadata_props" and is_plain_metadata(values):
        for each in values:
            message.metadata_props.add(**each)  # type: ignore[attr-defined]
    elif field.message_type:
        for each in values:
            decode_into(
                getattr(message, field.name).add() if wire.is_repeated(field) else getattr(message, field.name), each
            )
    else:
        message.MergeFromString(b"".join(_on_the_wire(field, each) for each in values))


def is_plain_metadata(values: Any) -> bool:
    return type(values) is list and all(
        type(each) is dict and len(each) == 2 and type(each.get("key")) is type(each.get("value")) is str
        for each in values
    )


def _on_the_wire(field: Any, value: Any) -> bytes:
    if field.type in _TEXTS:
        data = value.encode() if isinstance(value, str) else base64.b64decode(value["$base64"], validate=True)
        return wire.sized(field.number, data)
    if field.type in _FLOATS:
        layout, kind = _FLOATS[field.type]
        data = bytes.fromhex(value["$bits"])[::-1] if isinstance(value, dict) else struct.pack(layout, value)
        if len(data) != struct.calcsize(layout):
            raise ValueError(f"`{field.name}` needs {2 * struct.calcsize(layout)} hexadecimal digits")
        return wire.tag(field.number, kind) + data
    return wire.tag(field.number, wire.VARINT) + wire.varint(value)
