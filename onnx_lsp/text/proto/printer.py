"""Protobuf as readable text, one node and one initializer a line. `restoring.restored` gives the protobuf back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.unknown_fields import UnknownFieldSet

from onnx_lsp.text.proto import patches, print_tensors
from onnx_lsp.text.proto.carried import comment
from onnx_lsp.text.proto.patches import Patch
from onnx_lsp.text.proto.print_fields import Fields, print_entry, print_opset, quoted, spelled, stand_in, type_field
from onnx_lsp.text.proto.print_tensors import Keep
from onnx_lsp.text.spec import wire
from onnx_lsp.text.syntax.parse_attributes import is_misread_as_body_name
from onnx_lsp.text.syntax.tokens import is_identifier

Printable = onnx.ModelProto | onnx.GraphProto | onnx.FunctionProto
_INDENT = "  "
_WIDTH = 120
_LONGEST_FORM = 1024  # bytes
_OP_TYPE_TAG = wire.sized_head(onnx.NodeProto.OP_TYPE_FIELD_NUMBER, 0)[:1]
VALUE_FIELDS = {
    "float": "f",
    "int": "i",
    "string": "s",
    "tensor": "t",
    "graph": "g",
    "type_proto": "tp",
    **{kind: kind for kind in ("floats", "ints", "strings", "sparse_tensor")},
    **{kind: kind for kind in ("tensors", "graphs", "sparse_tensors", "type_protos")},
}
_KINDS = {number: name.lower() for name, number in onnx.AttributeProto.AttributeType.items() if number}


class Printed(NamedTuple):
    text: str
    caveats: list[str]  # where onnx.parser, which skips comments, reads another computation


class _Line(NamedTuple):
    code: str
    comment: str = ""


def print_proto(proto: Printable, keep: Keep) -> Printed:
    printer = _Printer(keep)
    if isinstance(proto, onnx.ModelProto):
        fields = Fields(proto)
        keys = ("ir_version", "opset_import", "producer_name", "producer_version", "domain", "model_version")
        header = _header(fields, (*keys, "doc_string", "metadata_props"))
        parts = [printer.graph(fields.take("graph", proto.graph)), *map(printer.function, fields.take("functions"))]
        patch = fields.rest(printer.shrink)
    else:
        header, patch = "", {}
        parts = [printer.graph(proto) if isinstance(proto, onnx.GraphProto) else printer.function(proto)]
    if unset := [field for field, is_unset in printer.unset.items() if is_unset]:
        patch["$unset"] = sorted(unset)
    first = (header + comment("model", patch)).lstrip()
    return Printed(first + ("\n" if first else "") + "\n\n".join(parts) + "\n", printer.caveats)


def _header(fields: Fields, keys: Sequence[str]) -> str:
    entries = []
    for key in keys:
        if key == "opset_import":
            entries.append(f"{key}: [{', '.join(fields.each(key, map(print_opset, fields.take(key))))}]")
        elif key not in fields.left:
            continue
        elif key == "metadata_props":
            entries.append(f"{key}: [{', '.join(fields.each(key, map(print_entry, fields.take(key))))}]")
        elif key in ("ir_version", "model_version"):
            entries.append(f"{key}: {fields.take(key)}")
        else:
            entries.append(f"{key}: {quoted(fields.text(key, is_name=key != 'doc_string'))}")
    return _block("<", [_Line(entry) for entry in entries], ">", "")


def _block(opener: str, lines: Sequence[_Line], closer: str, indent: str) -> str:
    last = len(lines) - 1
    rows = (f"{indent}{_INDENT}{code}{',' if index < last else ''}{note}\n" for index, (code, note) in enumerate(lines))
    return f"{opener}\n{''.join(rows)}{indent}{closer}" if lines else opener + closer


def _signature(head: str, inputs: Sequence[_Line], outputs: Sequence[_Line], indent: str) -> str:
    one_line = f"{head} ({', '.join(code for code, _ in inputs)}) => ({', '.join(code for code, _ in outputs)})"
    if len(indent + one_line) < _WIDTH and not any(note for _, note in (*inputs, *outputs)):
        return one_line
    return f"{head} {_block('(', inputs, ')', indent)} => {_block('(', outputs, ')', indent)}"


class _Printer:
    def __init__(self, keep: Keep) -> None:
        self._keep = keep
        self.caveats: list[str] = []
        self._forms: dict[bytes, tuple[str, Patch]] = {}
        self._spelled = cache(spelled)
        # Whether this model leaves a field unset when it is empty. Its first such field decides.
        self.unset: dict[str, bool] = {}

    def shrink(self, tensor: onnx.TensorProto) -> onnx.TensorProto:
        return print_tensors.shrunk(tensor, self._keep)

    def _usually_unset(self, fields: Fields, name: str) -> str:
        """A field that onnx.parser sets to "", and most exporters do not."""
        if fields.left.get(name):
            return fields.text(name)
        is_unset = fields.take(name, None) is None
        if self.unset.setdefault(f"{fields.message.DESCRIPTOR.name}.{name}", is_unset) != is_unset:
            fields.patch[name] = None if is_unset else ""
        return ""

    def graph(self, graph: onnx.GraphProto, indent: str = "", *, is_body: bool = False) -> str:
        fields = Fields(graph)
        real = patches.encode_text(graph.name) if "name" in fields.left else None
        name = spelled(fields.text("name"))
        if is_body and is_misread_as_body_name(name):
            name = "_".join(("body", *re.findall(r"[A-Za-z0-9]+", name)))
            fields.patch["name"] = patches.replacing(name, real)
        inputs, outputs = ([*map(_value, fields.take(role))] for role in ("input", "output"))
        values = [
            *map(self._initializer, fields.take("initializer")),
            *map(self._sparse_initializer, fields.take("sparse_initializer")),
        ]
        return _signature(name, inputs, outputs, indent) + self._contents(fields, values, indent)

    def function(self, function: onnx.FunctionProto) -> str:
        fields = Fields(function)
        header = _header(fields, ("domain", "overload", "opset_import", "doc_string"))
        head = spelled(fields.text("name"))
        attributes = list(map(spelled, fields.texts("attribute")))
        attributes += self._attributes(fields, "attribute_proto", "", f"function `{head}`")
        inputs, outputs = ([_Line(spelled(name)) for name in fields.texts(role)] for role in ("input", "output"))
        head += f" <{', '.join(attributes)}>" if attributes else ""
        return f"{header}\n{_signature(head, inputs, outputs, '')}{self._contents(fields, [], '')}"

    def _contents(self, fields: Fields, values: list[_Line], indent: str) -> str:
        values += map(_value, fields.take("value_info"))
        nodes = "".join([self._node(node, indent + _INDENT) for node in fields.take("node")])
        declared = f" {_block('<', values, '>', indent)}" if values else ""
        return f"{declared} {{{comment('graph', fields.rest(self.shrink))}\n{nodes}{indent}}}"

    def _initializer(self, tensor: onnx.TensorProto) -> _Line:
        type_, values, fields = print_tensors.print_tensor(tensor, self._keep)
        name = spelled(fields.text("name"))
        patch = fields.rest()
        self._note_strings(patch, "string_data", f"`{name}`")
        return _Line(f"{type_} {name} = {values}", comment("tensor", patch))

    def _sparse_initializer(self, sparse: onnx.SparseTensorProto) -> _Line:
        shown = stand_in(sparse.values.name, is_name=True)
        name = spelled(shown)
        type_, values = self._dense(sparse, f"`{name}`")
        patch = {"$sparse": patches.encode_message(sparse, self.shrink)}
        if shown != sparse.values.name:
            patch["name"] = patches.replacing(shown, patches.encode_text(sparse.values.name))
        return _Line(f"{type_} {name} = {values}", comment("tensor", patch))

    def _dense(self, sparse: onnx.SparseTensorProto, where: str) -> tuple[str, str]:
        type_, values, is_exact = print_tensors.print_sparse(sparse)
        if not is_exact:
            self.caveats.append(f"the values of the sparse tensor {where}")
        return type_, values

    def _note_strings(self, patch: Patch, field: str, where: str) -> None:
        if isinstance(patch.get(field), dict):
            self.caveats.append(f"the exact bytes of a string in {where}")

    def _node(self, node: onnx.NodeProto, indent: str) -> str:
        """Most nodes differ from an earlier one only in their names and metadata, and take its printing."""
        label, outputs, inputs = node.name, node.output[:], node.input[:]
        form, metadata = _form_of(node, [*inputs, *outputs, label] if label else inputs + outputs)
        if known := self._forms.get(form):
            (callee, patch), has_label = known, bool(label)
            patch = patch | {"metadata_props": metadata} if metadata else patch
        else:
            fields, caveats = Fields(node), len(self.caveats)
            has_label = "name" in fields.left
            label, outputs, inputs = (
                fields.text("name") if has_label else "",
                fields.texts("output"),
                fields.texts("input"),
            )
            callee, patch = (
                self._callee(node, fields, indent, ", ".join(map(spelled, outputs))),
                fields.rest(self.shrink),
            )
            if form and caveats == len(self.caveats) and "\n" not in callee and "location" not in f"{callee}{patch}":
                self._forms[form] = (
                    callee,
                    {key: value for key, value in patch.items() if key != "metadata_props" or not metadata},
                )
        spell = self._spelled
        results = ", ".join(map(spell, outputs))
        code = f"{results}{' ' if results else ''}= {callee} ({', '.join(map(spell, inputs))})"
        return f"{indent}{f'[{spelled(label)}] ' if has_label else ''}{code}{comment('node', patch)}\n"

    def _callee(self, node: onnx.NodeProto, fields: Fields, indent: str, outputs: str) -> str:
        """Prints the operator with its attributes."""
        callee = _word(fields.text("op_type"))
        if domain := self._usually_unset(fields, "domain"):
            callee = f"{domain if all(map(is_identifier, domain.split('.'))) else quoted(domain)}.{callee}"
        if fields.left.get("overload"):
            callee += f":{_word(fields.text('overload'))}"
        if "attribute" in fields.left:
            where = f"the {callee} node of `{outputs}`"
            has_body = any(attribute.HasField("g") for attribute in node.attribute)
            attributes = self._attributes(fields, "attribute", indent + _INDENT, where)
            if has_body:
                callee += " " + _block("<", list(map(_Line, attributes)), ">", indent)
            elif attributes:
                callee += f" <{', '.join(attributes)}>"
        return callee

    def _attributes(self, owner: Fields, role: str, indent: str, where: str) -> list[str]:
        attributes: Iterable[onnx.AttributeProto] = owner.take(role)
        is_constant = getattr(owner.message, "op_type", "") == "Constant"
        texts, by_selector, seen = [], {}, set()
        for index, attribute in enumerate(attributes):
            name, text, patch = self._attribute(attribute, indent, where, is_constant)
            texts.append(text)
            if patch:
                by_selector[f"[{index}]" if name in seen or name.startswith(("[", "$")) else name] = patch
            seen.add(name)
        owner.nest(role, by_selector)
        return texts

    def _attribute(
        self, attribute: onnx.AttributeProto, indent: str, owner: str, is_constant: bool
    ) -> tuple[str, str, Patch]:
        """Its name as written, its text and its patch."""
        fields = Fields(attribute)
        name, kind = fields.text("name"), _KINDS.get(fields.left.get("type", 0), "")
        where = f"`{name}` of {owner}"
        if "ref_attr_name" in fields.left:
            annotation = f": {_KINDS[fields.take('type')]}" if kind else ""
            return name, f"{_word(name)}{annotation} = @{_word(fields.text('ref_attr_name'))}", fields.rest(self.shrink)
        real_type = fields.take("type", None)
        kind = kind or next((kind for kind, field in VALUE_FIELDS.items() if field in fields.left), "ints")
        if kind == "sparse_tensor" and kind in fields.left:
            name = "value" if is_constant and name == "sparse_value" else name
            type_, values = self._dense(attribute.sparse_tensor, where)
            whole = patches.encode_message(attribute, self.shrink)
            return name, f"{_word(name)} = {type_} {'= ' if values.startswith('[') else ''}{values}", {"$sparse": whole}
        value = self._attribute_value(fields, kind, indent, where)
        if not value:
            if VALUE_FIELDS[kind] in fields.left:
                self.caveats.append(f"the value of {where}")
            kind, value = kind.removesuffix("s") + "s", "[]"
        if real_type != (shown_type := onnx.AttributeProto.AttributeType.Value(kind.upper())):
            fields.patch["type"] = patches.replacing(shown_type, real_type)
        return name, f"{_word(name)}{f': {kind}' if value == '[]' else ''} = {value}", fields.rest(self.shrink)

    def _attribute_value(self, fields: Fields, kind: str, indent: str, where: str) -> str:
        """Empty if the syntax has no way to say it."""
        field = VALUE_FIELDS[kind]
        match kind:
            case "int":
                return str(fields.always(field, 0))
            case "ints":
                return f"[{', '.join(map(str, fields.take(field)))}]"
            case "float" | "floats":
                return _floats(fields, field)
            case "string" | "strings":
                if kind == "string":
                    text = quoted(fields.text(field, is_name=False))
                else:
                    text = f"[{', '.join(map(quoted, fields.texts(field, is_name=False)))}]"
                self._note_strings(fields.patch, field, where)
                return text
            case "type_proto":
                return type_field(fields, field)
            case "graph" if field in fields.left:
                return self.graph(fields.take(field), indent, is_body=True)
            case "tensor" if field in fields.left:
                tensor = fields.take(field)
                type_, values, inner = print_tensors.print_tensor(tensor, self._keep)
                # onnx.parser reads no quoted name here, so any other name is carried.
                is_plain = not tensor.name or (isinstance(tensor.name, str) and is_identifier(tensor.name))
                name = self._usually_unset(inner, "name") if is_plain else ""
                fields.nest(field, patch := inner.rest())
                self._note_strings(patch, "string_data", where)
                return " ".join(
                    filter(None, (type_, name, "=" if bool(name) or values.startswith("[") else "", values))
                )
        return ""


def _form_of(node: onnx.NodeProto, names: list[str]) -> tuple[bytes, list[Patch]]:
    """Its bytes without its names and its metadata, and that metadata. No bytes if it is large or at all unusual."""
    try:
        joined = "".join(names)
    except TypeError:  # one is no UTF-8
        return b"", []
    if not (joined.isascii() and joined.isprintable()):
        return b"", []
    data = node.SerializeToString()
    # Fields are serialised by number: first the names, each after a byte for its tag and one or two for its length.
    start, end = len(joined) + 2 * len(names), len(data)
    if len(joined) >= 128:
        start += sum((length.bit_length() - 1) // 7 for length in map(len, names) if length)
    metadata = []
    if entries := node.metadata_props:
        if len(UnknownFieldSet(node)) or node.device_configurations:
            return b"", []
        metadata = list(map(patches.encode_message, entries))
        end -= sum(size + 2 + max(size.bit_length() - 1, 0) // 7 for size in map(methodcaller("ByteSize"), entries))
    is_usual = end - start <= _LONGEST_FORM and data[start : start + 1] == _OP_TYPE_TAG
    return data[start:end] if is_usual else b"", metadata


def _word(name: str) -> str:
    """A name in a place where no type can stand."""
    return name if is_identifier(name) else quoted(name)


def _floats(fields: Fields, field: str) -> str:
    number = fields.message.DESCRIPTOR.fields_by_name[field].number
    data = wire.payload_of(fields.message.SerializeToString(), number)
    texts, nans = print_tensors.print_numbers(np.frombuffer(data, "<f4"))
    if field == "floats":
        fields.take(field)
        fields.nest(field, nans)
        return f"[{', '.join(texts)}]"
    fields.always(field, 0)
    fields.nest(field, nans.get("[0]", {}))
    return texts[0] if texts else "0.0"


def _value(value: onnx.ValueInfoProto) -> _Line:
    fields = Fields(value)
    code = f"{type_field(fields, 'type')} {spelled(fields.text('name'))}".lstrip()
    return _Line(code, comment("value", fields.rest()))
