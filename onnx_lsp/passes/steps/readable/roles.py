"""What the decompiler knows of each node and value of a live graph, beyond what the graph says."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.model.blocks.hierarchy import Block
from onnx_lsp.graph.model.handles import Model, NodeHandle, value_of
from onnx_lsp.graph.text_edits.comments import comments_in
from onnx_lsp.graph.text_edits.listings import items_of
from onnx_lsp.graph.text_edits.numbers import tensor_text
from onnx_lsp.passes.steps.readable.words import is_chosen
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Attribute, Operation, TypeExpr

_LITERAL = 8  # elements
_CONSTANTS_OF_ANY_TYPE = 9  # the opset
_LITERAL_TYPES = ("bool", "double", "float", "float16", "int32", "int64")
_SETTINGS = frozenset(
    ("alpha", "dilations", "epsilon", "group", "hidden_size", "kernel_shape", "output_padding", "pads", "strides")
)


@dataclass(eq=False, slots=True)
class Role:
    """The part that a node plays."""

    form: Hashable  # all that must be equal for one node to stand for another
    settings: dict[str, Any]  # the attributes that may differ, and then become those of the function
    block: Block
    is_auxiliary: bool = False
    function: Function | None = None  # that it calls, if that is a new one


@dataclass(eq=False)
class Function:
    """A new function, or a graph that new functions are taken from."""

    graph: Graph
    block: Block
    count: int  # of its nodes
    blocks: list[Block] = field(default_factory=list)  # that a function stands for; none for a graph
    attributes: list[str] = field(default_factory=list)
    calls: list[Node] = field(default_factory=list)


class Roles:
    """These are the roles of the values in some graphs that may share functions, and in those functions."""

    def __init__(self) -> None:
        self.of: dict[Node, Role] = {}
        self.functions: dict[Graph, Function] = {}
        self.weights: set[Value] = set()
        self.literals: dict[Value, str] = {}  # with their texts; each function that reads one writes it out
        self.passed: dict[Value, Value] = {}  # for a function's input, what its first call passes
        self._shared: dict[tuple[str, str], Value] = {}
        self._forms: dict[Hashable, tuple[Hashable, dict[str, Any]]] = {}

    def operator(self, node: Node) -> str:
        """Returns the operator's own name, or nothing for the call of a new function."""
        return "" if self.of[node].function else node.callee.name

    def read(self, graph: Graph) -> Function:
        """Finds the roles in a graph, and takes its small constants out."""
        hierarchy, listing = graph.model.hierarchy(graph.site), items_of(graph.model.source, graph.site, "nodes")
        may_carry = "onnx-lsp: carry" in graph.model.source.text
        for node in graph:
            comments = listing.beside(node.at) if may_carry else ()
            carries = any(each.changes_the_model for each in comments if each.kind == "item-carry")
            if carries or node.operator == "Constant":
                block = hierarchy.root if node.operator == "Constant" else hierarchy.block_of[node.at]
                self.of[node] = Role(node, {}, block, hierarchy.wiring.is_auxiliary[node.at])
                self.weights.update(node.results if carries and node.operator == "Constant" else ())
            else:
                self.of[node] = Role(
                    *self._form(node), hierarchy.block_of[node.at], hierarchy.wiring.is_auxiliary[node.at]
                )
        constants = [value for node in graph for value in node.outputs if node.operator == "Constant"]
        for value in dict.fromkeys((*(each for node in graph for each in node.reads if each.is_constant), *constants)):
            if value not in self.literals and (value in self.weights or not self._take_as_a_literal(value, graph)):
                self.weights.add(value)
        self.functions[graph] = Function(graph, hierarchy.root, sum(1 for _ in graph))
        return self.functions[graph]

    def _form(self, node: Node) -> tuple[Hashable, dict[str, Any]]:
        key = node.operation, tuple(map(bool, node.inputs)), tuple(map(bool, node.outputs))
        if key not in self._forms:
            settings = _settings_of(node.operation)
            self._forms[key] = _form(node.origin, settings, {}), settings
        return self._forms[key]

    def _take_as_a_literal(self, value: Value, graph: Graph) -> bool:
        """Makes the graph read a stand-in for a small constant that is no weight."""
        if value.role == "input" or value.is_pinned or value.is_external or value.type.element not in _LITERAL_TYPES:
            return False
        is_weight = value.literal is not None and "." in value.name and "/" not in value.name
        if is_weight or math.prod(size for size in value.type.shape or () if isinstance(size, int)) > _LITERAL:
            return False
        if (array := value.constant) is None or (value.literal and not _may_be_a_node(value, array)):
            return False
        key = tensor_text(array), value.name if is_chosen(value.name) else ""
        literal = self._shared.setdefault(key, Value(key[1], graph, "free"))
        self.literals[literal] = key[0]
        for reader in list(value.readers):
            while reader.graph is not graph and reader.graph.holder:
                reader = reader.graph.holder
            if reader.graph is graph:
                reader.replace_reads({value: literal})
        graph.prune([value])
        return True


def _may_be_a_node(initializer: Value, array: NDArray[Any]) -> bool:
    if array.dtype.kind != "f":
        return initializer.graph.opset >= _CONSTANTS_OF_ANY_TYPE
    return array.size <= 1 or all(node.operator in ("Resize", "Upsample") for node in initializer.readers)


def _settings_of(operation: Operation) -> dict[str, Any]:
    chosen = (each for each in operation.attributes if _is_setting(each))
    return {each.name: float(value_of(each)) if each.kind == "float" else value_of(each) for each in chosen}


def _is_setting(attribute: Attribute) -> bool:
    """Settings are compared with `==`, which takes -0.0 for 0.0."""
    is_plain = attribute.kind in ("int", "ints", "float") and repr(attribute.values) not in ("()", "(-0.0,)")
    return attribute.name in _SETTINGS and is_plain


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
