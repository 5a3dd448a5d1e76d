"""What a node calls, described alike whether it is an operator or a function."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from onnx_lsp.graph.shapes import attribute_values
from onnx_lsp.graph.shapes.declared import DimNames, dimension_names, fact_of_type
from onnx_lsp.ide.markup import Markup
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import AttributeSchema, Parameter, Schema
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import shortened
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES, quote, spell
from onnx_lsp.text.syntax.tree import Attribute, Callee, Declaration, Graph

_RELATIVE_LINK = re.compile(r"\]\((?:\.\./)*(?:docs/)?(\w+\.md)")
_ONNX_DOCS = "https://github.com/onnx/onnx/blob/main/docs"


@dataclass(frozen=True, eq=False)
class Signature:
    callee: Callee
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    attributes: dict[str, AttributeSchema]
    schema: Schema | None = None
    function: Graph | None = None

    def input(self, position: int) -> Parameter | None:
        return self.schema.input(position) if self.schema else next(iter(self.inputs[position:]), None)

    def choices(self, attribute: str) -> tuple[str, ...]:
        return attribute_values.choices(self.schema, attribute) if self.schema else ()

    def takes_element_type(self, attribute: str) -> bool:
        return bool(self.schema and attribute_values.is_element_type(self.schema, attribute))

    def pieces(self) -> Iterator[tuple[str, Parameter | AttributeSchema | None]]:
        """How a call is written, piece by piece, each with what it stands for."""
        yield f"{', '.join(map(parameter_text, self.outputs))} = {self.callee} ", None
        for position, attribute in enumerate(self.attributes.values()):
            yield ", " if position else "<", None
            yield attribute_text(attribute), attribute
        yield "> (" if self.attributes else "(", None
        for position, parameter in enumerate(self.inputs):
            yield ", " if position else "", None
            yield parameter_text(parameter), parameter
        yield ")", None

    def __str__(self) -> str:
        return "".join(text for text, _ in self.pieces())


def signature_of(snapshot: Snapshot, site: Site | None, callee: Callee) -> Signature | None:
    """At the opset of the site's header. An operator that this opset lacks is described as it is at another."""
    opsets = schemas.opsets_of(site.root.graph.header) if site else None
    schema = schemas.find(callee.domain, callee.name, (opsets or {}).get(callee.domain))
    function = snapshot.inference.functions.by_callee.get(callee)
    if function and not (schema and callee.domain in schemas.STANDARD_DOMAINS):
        return function_signature(function)
    schema = schema or next(reversed(schemas.history(callee.domain, callee.name)), None)
    return operator_signature(schema) if schema else None


@lru_cache(maxsize=1024)
def operator_signature(schema: Schema) -> Signature:
    return Signature(Callee(schema.domain, schema.name), schema.inputs, schema.outputs, schema.attributes, schema)


def function_signature(function: Graph) -> Signature:
    names = DimNames(dimension_names(function.inputs.items))

    def parameter(declaration: Declaration) -> Parameter:
        fact = fact_of_type(declaration.type, names)
        types = frozenset(filter(None, [fact.schema_type]))
        return Parameter(declaration.name, "", str(fact) if fact.kind else "", types, False, False, False)

    attributes = {a.name: AttributeSchema(a.name, "", a.kind, False, _default_of(a)) for a in function.attributes}
    inputs, outputs = tuple(map(parameter, function.inputs)), tuple(map(parameter, function.outputs))
    return Signature(function.callee, inputs, outputs, attributes, function=function)


def _default_of(attribute: Attribute) -> Any:
    return attribute.values if attribute.is_list else next(iter(attribute.values), None)


def parameter_text(parameter: Parameter) -> str:
    return spell(parameter.name) + ("?" if parameter.optional else "") + ("…" if parameter.variadic else "")


def attribute_text(attribute: AttributeSchema) -> str:
    if attribute.default is not None:
        return f"{spell(attribute.name)} = {shortened(value_text(attribute.default), 40)}"
    return (
        spell(attribute.name)
        + ("?" if not attribute.required else "")
        + (f": {attribute.kind}" if attribute.kind else "")
    )


def value_text(value: Any) -> str:
    """An attribute's value as the text format writes it; `…` for a tensor, a type or a graph."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, float):
        text = f"{value:.7g}"
        return f"{text}.0" if text.lstrip("-").isdigit() else text
    return quote(value) if isinstance(value, str) else str(value) if isinstance(value, int) else "…"


def prose(text: str, markup: Markup) -> str:
    """A schema's documentation, which is Markdown with links into onnx's own docs."""
    text = inspect.cleandoc(text)
    return _RELATIVE_LINK.sub(rf"]({_ONNX_DOCS}/\1", text) if markup.markdown else text


def describe_parameter(parameter: Parameter, markup: Markup) -> str:
    return " ".join(prose(parameter.description, markup).split())


def describe_attribute(signature: Signature, attribute: AttributeSchema, markup: Markup) -> str:
    sentences = [" ".join(prose(attribute.description, markup).split()).rstrip(".")]
    if choices := signature.choices(attribute.name):
        sentences.append("One of " + ", ".join(markup.code(quote(choice)) for choice in choices))
    if attribute.required:
        sentences.append("Required")
    elif attribute.default is not None:
        element = ELEMENT_NAMES.get(attribute.default) if signature.takes_element_type(attribute.name) else None
        default = markup.code(shortened(value_text(attribute.default), 80))
        sentences.append(f"Default: {default}" + (f" ({element})" if element else ""))
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def documentation(signature: Signature, markup: Markup) -> Iterator[str]:
    """Paragraphs on the callee, without its signature."""
    schema, parameters = signature.schema, (*signature.inputs, *signature.outputs)
    if signature.function and signature.function.header:
        yield markup.text(signature.function.header.text("doc_string"))
    if schema:
        yield prose(schema.doc, markup)

    def item(name: str, type_: str, description: str) -> str:
        return (
            markup.code(name)
            + (f" ({markup.code(type_)})" if type_ else "")
            + (f": {description}" if description else "")
        )

    for title, listed in (("Operands", signature.inputs), ("Results", signature.outputs)):
        if any(parameter.constraint for parameter in listed):
            items = (item(parameter_text(p), p.constraint, describe_parameter(p, markup)) for p in listed)
            yield markup.listing(title, items)
    if schema:
        described = ((a, describe_attribute(signature, a, markup)) for a in signature.attributes.values())
        yield markup.listing("Attributes", (item(a.name, a.kind, description) for a, description in described))
        variables = {p.constraint: p.types for p in parameters if "(" not in p.constraint}
        yield markup.listing("Types", (item(name, "", _types_text(types)) for name, types in variables.items()))
        if not schema.runtime_only and "." not in schema.domain.removeprefix("ai.onnx."):
            page = f"onnx_{schema.domain.replace('.', '')}_{schema.name}"
            yield markup.link("Specification", f"https://onnx.ai/onnx/operators/{page}.html")


def _types_text(types: frozenset[str]) -> str:
    return ", ".join(
        sorted((re.sub(r"\btensor\((\w+)\)", r"\1", type_) for type_ in types), key=lambda text: ("(" in text, text))
    )
