"""Turns a graph into a routine."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from typing import Any

from numpy.typing import NDArray

from onnx_lsp.editing.comments import comments_in
from onnx_lsp.editing.listings import items_of
from onnx_lsp.editing.numbers import tensor_text
from onnx_lsp.model.handles import Model, NodeHandle, Value, opsets_at, value_of
from onnx_lsp.spec import traits
from onnx_lsp.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Attribute, Tensor, TypeExpr
from onnx_lsp.transforms.decompiling.program import OMITTED, Op, Routine, Wire
from onnx_lsp.transforms.decompiling.words import is_chosen

_LITERAL = 8  # elements
_CONSTANTS_OF_ANY_TYPE = 9  # the opset
_LITERAL_TYPES = ("bool", "double", "float", "float16", "int32", "int64")
_SETTINGS = frozenset(
    ("alpha", "dilations", "epsilon", "group", "hidden_size", "kernel_shape", "output_padding", "pads", "strides")
)


class Reader:
    """For graphs that may share functions."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._literals: dict[tuple[str, str], Wire] = {}
        self.wires: dict[Site, dict[str, Wire]] = {}

    def read(self, site: Site) -> Routine:
        hierarchy, wires, ops = self._model.hierarchy(site), {"": OMITTED}, list[Op]()
        self.wires[site], listing = wires, items_of(self._model.source, site, "nodes")

        def wire(name: str) -> Wire:
            if name not in wires:
                value = self._model.value(site, name)
                wires[name] = self._literal(value) or Wire(name, "weight" if value.is_constant else "given")
            return wires[name]

        for node in self._model.nodes_of(site):
            syntax, is_constant = node.syntax, node.callee == traits.CONSTANT
            carries = any(c.changes_the_model for c in listing.beside(node.at) if c.kind == "item-carry")
            if is_constant and not carries and (literal := self._literal(node.output)):
                wires[syntax.outputs[0]] = literal
                continue
            reads = list(map(wire, syntax.reads))
            wires |= {name: Wire(name, "weight" if is_constant else "result") for name in syntax.outputs if name}
            block = hierarchy.root if is_constant else hierarchy.block_of[node.at]
            settings = {a.name: _plain(a) for a in syntax.operation.attributes if _is_setting(a)}
            form = node if carries or is_constant else _form(node, settings, {})
            is_auxiliary = hierarchy.wiring.is_auxiliary[node.at]
            ops.append(
                Op(node, form, settings, reads, [wires[n] for n in syntax.outputs], block, is_auxiliary, node.at)
            )
        inputs, outputs = ([wire(each.name) for each in site.declarations(role)] for role in ("inputs", "outputs"))
        return Routine(site, hierarchy.root, inputs, outputs).fill(ops)

    def _literal(self, value: Value) -> Wire | None:
        """A small constant that is no weight."""
        if not value.is_constant or value.is_graph_input or value.is_graph_output:
            return None
        fact, is_weight = value.type, value.initializer is not None and "." in value.name and "/" not in value.name
        sizes = [size for size in fact.shape or () if isinstance(size, int)]
        if is_weight or fact.element not in _LITERAL_TYPES or math.prod(sizes) > _LITERAL or _is_external(value):
            return None
        array = value.constant
        if array is None or (value.initializer and not _may_be_a_node(value, array)):
            return None
        key = tensor_text(array), value.name if is_chosen(value.name) else ""
        return self._literals.setdefault(key, Wire(key[1], "literal", key[0]))


def _may_be_a_node(initializer: Value, array: NDArray[Any]) -> bool:
    if array.dtype.kind != "f":
        return opsets_at(initializer.site)[""] >= _CONSTANTS_OF_ANY_TYPE
    return array.size <= 1 or all(use.node.operator in ("Resize", "Upsample") for use in initializer.uses)


def _is_external(value: Value) -> bool:
    made, node = value.initializer, value.producer
    tensor = made.site.graph.values[made.item].tensor if made else node and node.attribute("value")
    return isinstance(tensor, Tensor) and tensor.external is not None


def _is_setting(attribute: Attribute) -> bool:
    """Settings are compared with `==`, which takes -0.0 for 0.0."""
    is_plain = attribute.kind in ("int", "ints", "float") and repr(attribute.values) not in ("()", "(-0.0,)")
    return attribute.name in _SETTINGS and is_plain


def _plain(attribute: Attribute) -> Any:
    value = value_of(attribute)
    return float(value) if attribute.kind == "float" else value


def _form(node: NodeHandle, settings: dict[str, Any], numbers: dict[str, int]) -> Hashable:
    """`numbers` stand for the names in bodies, which differ from layer to layer."""
    syntax, attributes = node.syntax, list[Hashable]()
    for position, attribute in enumerate(syntax.operation.attributes):
        if attribute.body:
            value: Hashable = tuple(_body_form(node.model, node.site.body(node.at, position), numbers))
        elif attribute.name in settings:
            value = None
        elif attribute.kind.startswith(("int", "float", "string")):
            value = repr(attribute.values)
        else:
            value = attribute.value_span.shifted(node.site.attribute_start(node.at, position)).of(
                node.model.source.text
            )
        attributes.append((attribute.name, attribute.kind, value))
    captures = tuple(numbers.get(name) for name in syntax.reads[len(syntax.inputs) :])
    return (
        node.callee,
        frozenset(attributes),
        tuple(map(bool, syntax.inputs)),
        tuple(map(bool, syntax.outputs)),
        captures,
    )


def _body_form(model: Model, body: Site, numbers: dict[str, int]) -> Iterator[Hashable]:
    def number(name: str) -> int:
        return numbers.setdefault(name, len(numbers))

    comments = comments_in(model.source.text, Span(body.origin, body.origin + body.graph.length))
    yield from (each.text for each in comments if each.changes_the_model)
    for role in DECLARATION_ROLES:
        for each in body.declarations(role):
            yield role, number(each.name), _type_form(each.type), each.tensor and (each.tensor.data or each.tensor)
    for node in model.nodes_of(body):
        yield tuple(map(number, (*node.syntax.reads, *node.syntax.outputs)))
        yield _form(node, {}, numbers)


def _type_form(type_: TypeExpr | None) -> Hashable:
    sizes = type_ and type_.dims and tuple(size if isinstance(size, int) else None for size in type_.dims)
    return type_ and (type_.kind, type_.element, sizes, _type_form(type_.inner))
