"""What the view says of an operator and of a node's attributes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from onnx_lsp.files.reading.attributes import is_default
from onnx_lsp.graph import traits
from onnx_lsp.ide.callees import Signature, describe_parameter, prose, signature_of, value_text
from onnx_lsp.ide.markup import Markup
from onnx_lsp.ide.tensor_summary import SHOWN_VALUES
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.costs import does_multiply_adds
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Parameter
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import shortened
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES
from onnx_lsp.text.syntax.tree import Attribute, Tensor

Json = dict[str, Any]
PLAIN = Markup(markdown=False)
_TEXT_LENGTH = 200
_ATTRIBUTE_LENGTH = 2_000
_STRING_OR_GAP = re.compile(r'("(?:[^"\\]|\\.)*+"?)|(?:\s|#[^\n]*)+', re.DOTALL)


def short(text: str) -> str:
    return shortened(text, _TEXT_LENGTH)


def identity_of(site: Site) -> str:
    """Returns a name for the main graph or a function that outlasts most edits."""
    return f"function:{site.graph.callee}" if site.is_function else "main"


class Call(NamedTuple):
    """Nodes that have the same operator and attributes share these fields."""

    title: str
    rows: list[Json]  # for the box, without the attributes at their defaults
    attributes: list[tuple[str, str]]  # for the panel


def call_of(view: View, site: Site, index: int, operators: dict[str, Json], *, has_weights: bool) -> Call:
    """Describes a node's operation, and adds its operator to a table by title."""
    operation, snapshot = site.graph.nodes[index].operation, view.snapshot
    title = short(str(operation.callee)) if operation.callee.name else "?"
    signature = signature_of(snapshot, site, operation.callee)
    if signature and title not in operators:
        operators[title] = _operator(signature)
    attributes, rows = list(_attribute_texts(view, site, index, signature, has_weights=has_weights)), list[Json]()
    if function := snapshot.model.functions.get(operation.callee):
        place = {"position": view.position(function.name_span.start), "graph": identity_of(function)}
        rows.append({"text": short(f"function {function.graph.name}"), "opens": True, **place})
    opsets = schemas.opsets_of(site.root.graph.header) or {}
    for attribute, (name, text) in zip(operation.attributes, attributes, strict=True):
        if attribute.body:
            rows.append({"text": short(name), "opens": True})
        elif not is_default(operation.callee, attribute, opsets):
            rows.append({"text": short(f"{name} = {text}")})
    return Call(title, rows, attributes)


def _attribute_texts(
    view: View, site: Site, index: int, signature: Signature | None, *, has_weights: bool
) -> Iterator[tuple[str, str]]:
    for position, attribute in enumerate(site.graph.nodes[index].operation.attributes):
        first, last = attribute.value_span.shifted(site.attribute_start(index, position))
        if attribute.body:
            text = f"graph {attribute.body.name}"
        elif not has_weights and (count := _count_of(attribute)) > SHOWN_VALUES:
            text = f"{count:,} values"
        elif signature and attribute.kind == "int" and attribute.values and not attribute.reference:
            text = _value_text(signature, attribute.name, attribute.values[0])
        else:
            written = view.snapshot.text[first : min(last, first + _ATTRIBUTE_LENGTH)]
            text = _STRING_OR_GAP.sub(lambda found: found[1] or " ", written) + "…" * (len(written) < last - first)
        yield attribute.name, text


def _count_of(attribute: Attribute) -> int:
    """Counts the elements of its tensors too. The operators of `ai.onnx.ml` keep all their weights in attributes."""
    return sum(
        math.prod(size for size in each.type.dims or () if isinstance(size, int)) if isinstance(each, Tensor) else 1
        for each in attribute.values
    )


def _value_text(signature: Signature, name: str, value: Any) -> str:
    is_element = isinstance(value, int) and value in ELEMENT_NAMES and signature.takes_element_type(name)
    return ELEMENT_NAMES[value] if is_element else value_text(value)


def _family_of(operator: str) -> str:
    """Returns the kind of work that an operator does, which gives its boxes a colour."""
    families = {
        "product": does_multiply_adds(operator),
        "statistic": operator in traits.POOLS | traits.REDUCTIONS | traits.SOFTMAXES
        or operator.endswith("Normalization"),
        "function": operator in traits.UNARY - traits.CASTS - traits.MOVE_ELEMENTS,
    }
    return next((family for family, fits in families.items() if fits), "")


def _operator(signature: Signature) -> Json:
    def role(parameter: Parameter) -> Json:
        about = describe_parameter(parameter, PLAIN)
        return {"name": parameter.name, "about": about, "isVariadic": parameter.variadic}

    header = signature.function.header if signature.function else None
    return {
        "about": prose(signature.schema.doc, PLAIN)
        if signature.schema
        else header.text("doc_string")
        if header
        else "",
        "family": _family_of(signature.callee.name) if signature.schema else "",
        "since": signature.schema.since if signature.schema else None,
        "inputs": list(map(role, signature.inputs)),
        "outputs": list(map(role, signature.outputs)),
        "attributes": [
            {
                "name": each.name,
                "about": " ".join(each.description.split()),
                "default": None if each.default is None else _value_text(signature, each.name, each.default),
            }
            for each in signature.attributes.values()
        ],
    }
