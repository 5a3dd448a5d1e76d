"""Signature help: the operator's or function's call, with the operand or attribute at the cursor marked."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.graph.shapes.signature import listed
from onnx_lsp.ide import callees
from onnx_lsp.ide.callees import Signature
from onnx_lsp.ide.cursor import Cursor, cursor_at
from onnx_lsp.ide.markup import Markup
from onnx_lsp.ide.view import View
from onnx_lsp.text.spec.schemas import AttributeSchema, Parameter
from onnx_lsp.text.syntax.text import Source

_INFORMATION = "text_document.signature_help.signature_information"


def signature_help(view: View, position: lsp.Position) -> lsp.SignatureHelp | None:
    cursor = cursor_at(view.snapshot, view.offset(position))
    callee = None if cursor.in_comment else cursor.slot.callee
    if callee is None or (signature := callees.signature_of(view.snapshot, cursor.site, callee)) is None:
        return None
    markup = Markup.of(view.client, f"{_INFORMATION}.documentation_format")
    takes_offsets = view.client.capability(f"{_INFORMATION}.parameter_information.label_offset_support")
    label, parameters, active, wanted = "", list[lsp.ParameterInformation](), None, _active(cursor, signature)
    for text, part in signature.pieces():
        if part:
            active = len(parameters) if part is wanted else active
            ends = _width(view, label), _width(view, label + text)
            documentation = markup.documentation(_describe(signature, part, markup))
            parameters.append(lsp.ParameterInformation(ends if takes_offsets else text, documentation))
        label += text
    summary = next(callees.documentation(signature, markup), "").partition("\n\n")[0]
    # With no index a client marks the first parameter; with one past the end it marks none.
    active = len(parameters) if active is None else active
    # Left out of the signature, lsprotocol would write it as null, which only LSP 3.18 allows.
    information = lsp.SignatureInformation(label, markup.documentation([summary]), parameters, active)
    return lsp.SignatureHelp([information], 0, active)


def _width(view: View, text: str) -> int:
    return Source(text.replace("\n", " ").replace("\r", " ")).position(len(text), view.client.encoding)[1]


def _active(cursor: Cursor, signature: Signature) -> Parameter | AttributeSchema | None:
    slot = cursor.slot
    if slot.in_operands:
        return signature.input(len(slot.earlier))
    if slot.kind != "attribute":
        return signature.attributes.get(slot.name)
    left = [a for a in signature.attributes.values() if a.name.startswith(cursor.prefix) and a.name not in slot.earlier]
    likely = [attribute for attribute in left if cursor.prefix or attribute.required or len(left) == 1]
    return min(likely, key=lambda attribute: (attribute.name != cursor.prefix, not attribute.required), default=None)


def _describe(signature: Signature, part: Parameter | AttributeSchema, markup: Markup) -> list[str]:
    if isinstance(part, AttributeSchema):
        return [callees.describe_attribute(signature, part, markup)]
    types = listed(part.types) if signature.schema else markup.code(part.constraint)
    return [callees.describe_parameter(part, markup), f"Takes {types}." if types else ""]
