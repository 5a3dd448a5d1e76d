"""Offers of operators and functions, of their attributes, and of attributes' values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from onnx_lsp.ide import callees
from onnx_lsp.ide.callees import Signature
from onnx_lsp.ide.completion import declarations
from onnx_lsp.ide.completion.offer import Blank, Kind, Offer, Template
from onnx_lsp.ide.cursor import Cursor
from onnx_lsp.ide.markup import Markup
from onnx_lsp.ide.view import View
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import AttributeSchema
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.tokens import quote, spell
from onnx_lsp.text.syntax.tree import Callee

_CALL_FOLLOWS = re.compile(r"\w*[ \t]*[(<]")
_VALUE_FOLLOWS = re.compile(r"\w*[ \t]*[:=]")
_REST_OF_LIST = re.compile(r"[^>\n]{0,2000}")
_LATER_ATTRIBUTE = re.compile(r",\s*(\w+)\s*[:=]")
_BLANKS: dict[str, Template] = {
    "string": ('"', Blank(), '"'),
    "strings": ('["', Blank(), '"]'),
    "ints": ("[", Blank(), "]"),
    "floats": ("[", Blank(), "]"),
    "tensor": (Blank("float[1]"), " {", Blank("0"), "}"),
}


def callees_in_reach(view: View, cursor: Cursor) -> Iterator[Offer]:
    """Local functions, the operators of the imported opsets or of the domain that is typed, and domains."""
    root = cursor.site.root.graph if cursor.site else None
    opsets: dict[str, int | None] = {**(schemas.opsets_of(root.header if root else None) or {"": None})}
    typed_domain = cursor.typed.rpartition(".")[0]
    if typed_domain:
        opsets = {d: version for d, version in opsets.items() if d.startswith(typed_domain)} | {
            typed_domain: opsets.get(typed_domain)
        }
    functions = [f for f in view.snapshot.inference.functions.by_callee.values() if f is not root and f.name]
    offers = [_call(callees.function_signature(f)) for f in functions if f.callee.domain.startswith(typed_domain)]
    offers += [offer for domain, version in opsets.items() for offer in _operators(domain, version)]
    bare = _CALL_FOLLOWS.match(view.snapshot.text, cursor.offset)
    for offer in offers:
        shaped = offer._replace(template=()) if bare else offer
        yield shaped._replace(filter_text="") if typed_domain else shaped
    known = dict.fromkeys((*opsets, *(function.callee.domain for function in functions)))
    yield from (Offer(d, Kind.Module) for d in known if d and d != typed_domain and d.startswith(typed_domain))


@lru_cache(maxsize=32)
def _operators(domain: str, version: int | None) -> list[Offer]:
    found = (schemas.find(domain, name, version) for name in schemas.operator_names(domain))
    return [_call(callees.operator_signature(schema)) for schema in found if schema and not schema.deprecated]


def _call(signature: Signature) -> Offer:
    callee, schema = signature.callee, signature.schema
    required = [a for a in signature.attributes.values() if a.required]
    if callee == Callee("", "Constant"):  # it needs one of its attributes, which a schema cannot say
        required = [signature.attributes["value"]]
    required.sort(key=lambda attribute: attribute.name != "then_branch")
    template: list[str | Blank] = [f"{callee} "]
    for position, attribute in enumerate(required):
        template += [", " if position else "<", *_assignment(attribute)]
    template.append("> (" if required else "(")
    needed = signature.inputs[: schema.input_counts.start] if schema else signature.inputs
    for position, parameter in enumerate(needed):
        template += [", " if position else "", Blank(spell(parameter.name))]
    template.append(")")
    data = [schema.domain, schema.name, schema.since] if schema else None
    return Offer(str(callee), Kind.Function, tuple(template), str(signature), "", callee.name, str(callee), data=data)


def _assignment(attribute: AttributeSchema) -> Template:
    name = spell(attribute.name)
    if attribute.kind == "graph":
        return f"{name} = {name} (", Blank(), ") => (", Blank(), ") {\n\t", Blank(), "\n}"
    if isinstance(attribute.default, int | float):
        return f"{name} = ", Blank(callees.value_text(attribute.default))
    return f"{name} = ", *_BLANKS.get(attribute.kind, (Blank(),))


def _signature(view: View, cursor: Cursor) -> Signature | None:
    return callees.signature_of(view.snapshot, cursor.site, cursor.slot.callee) if cursor.slot.callee else None


def attributes(view: View, cursor: Cursor) -> Iterator[Offer]:
    """Those that the node does not have yet, the required ones first."""
    if (signature := _signature(view, cursor)) is None:
        return
    text, markup = view.snapshot.text, Markup.of(view.client, declarations.DOCUMENTATION_FORMAT)
    given = {
        *cursor.slot.earlier,
        *_LATER_ATTRIBUTE.findall(_REST_OF_LIST.findall(text, cursor.offset, cursor.offset + 2000)[0]),
    }
    bare = _VALUE_FOLLOWS.match(text, cursor.offset)
    for attribute in sorted(signature.attributes.values(), key=lambda attribute: not attribute.required):
        if attribute.name not in given:
            name, description = spell(attribute.name), callees.describe_attribute(signature, attribute, markup)
            template = (name,) if bare else _assignment(attribute)
            detail = attribute.kind + (", required" if attribute.required else "")
            yield Offer(
                attribute.name, Kind.Property, template, detail, description, plain=name if bare else f"{name} = "
            )


def attribute_kinds(view: View, cursor: Cursor) -> Iterator[Offer]:
    signature = _signature(view, cursor)
    known = signature.attributes.get(cursor.slot.name) if signature else None
    yield from (Offer(kind, Kind.Class) for kind in ([known.kind] if known and known.kind else tokens.ATTRIBUTE_KINDS))


def attribute_values(view: View, cursor: Cursor) -> Iterator[Offer]:
    signature = _signature(view, cursor)
    if signature is None or (known := signature.attributes.get(cursor.slot.name)) is None:
        return
    if choices := signature.choices(known.name):
        for choice in choices:
            filter_text = "" if cursor.typed.startswith('"') else choice
            yield Offer(
                quote(choice), Kind.Value, (), "default" if choice == known.default else "", filter_text=filter_text
            )
    elif signature.takes_element_type(known.name):
        gives = signature.outputs[0].types if known.name in ("to", "dtype") else ()
        for name, number in tokens.ELEMENT_TYPES.items():
            if number and (not gives or any(f"({name})" in type_ for type_ in gives)):
                filter_text = str(number) if cursor.typed.isdigit() else ""
                yield Offer(name, Kind.Value, (str(number),), str(number), filter_text=filter_text)
    elif known.kind in ("tensor", "type_proto"):
        yield from declarations.types(view, cursor)
    elif isinstance(known.default, int | float | str) and not cursor.typed:
        yield Offer(callees.value_text(known.default), Kind.Value, detail="default")


def references(view: View, cursor: Cursor) -> Iterator[Offer]:
    """The enclosing function's attributes, those of the right kind first."""
    signature = _signature(view, cursor)
    known = signature.attributes.get(cursor.slot.name) if signature else None
    own = cursor.site.root.graph.attributes if cursor.site else ()
    for attribute in sorted(own, key=lambda a: bool(known and a.kind not in ("", known.kind))):
        yield Offer(attribute.name, Kind.Property, (spell(attribute.name),), attribute.kind)
