"""Carries out a choice: new element types, new numbers, and a Cast wherever the two types meet."""

from __future__ import annotations

from onnx import TensorProto

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Node, Use, Value
from onnx_lsp.graph.shapes.facts import tensor
from onnx_lsp.graph.text_edits.numbers import Store, values_text
from onnx_lsp.graph.text_edits.pieces import Written
from onnx_lsp.passes.steps.float16.choosing import Choice, takes_any_type
from onnx_lsp.passes.steps.float16.floats import Floats, Stored
from onnx_lsp.text.proto.print_tensors import print_entries
from onnx_lsp.text.spec import halves, tensor_data
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES, spell
from onnx_lsp.text.syntax.tree import Tensor


def convert(floats: Floats, choice: Choice, store: Store | None) -> dict[str, Node]:
    """Makes the choice. Returns the node of each result by its name, which for a pinned value is a new one."""
    # A value in its other type, by the graph in which it is converted and by whether that type is float16.
    converted: dict[tuple[Graph, Value, bool], Value] = {}
    for value, stored in floats.stored.items():
        if value in choice.values or value in choice.fills:
            _store(value, stored, choice, store)
    for node in floats.nodes:
        for at, value in floats.operands[node].items():
            is_half, is_held_as_half = (node, at) in choice.uses, value in choice.values and not value.is_pinned
            if is_half != is_held_as_half and (is_half or not takes_any_type(Use(node, at))):
                place = _outside_loops(node, value) if value in floats.stored else node
                node.set_operand(at, _converted(value, place, is_half, converted))
        for value in filter(choice.values.__contains__, floats.results[node]):
            if node.operator == "Cast":
                node.attributes["to"] = TensorProto.FLOAT16
            if value.is_pinned:
                half = converted[node.graph, value, True] = node.graph.new_value(f"{value}_float16")
                node.replace_result(value, half)
                node.graph.hand_over(value, Builder.after(node).Cast(half, to=TensorProto.FLOAT))
            else:
                value.retype("float16")
    return {value.name: node for node in floats.nodes for value in node.results}


def _outside_loops(reader: Node, weight: Value) -> Node:
    """Returns the outermost loop between a weight and its reader, or else that reader, so that one Cast will do."""
    place = reader
    while reader.graph is not weight.graph and reader.graph.holder:
        reader = reader.graph.holder
        place = place if reader.operator == "If" else reader
    return place


def _converted(value: Value, reader: Node, is_half: bool, known: dict[tuple[Graph, Value, bool], Value]) -> Value:
    """A body uses the Cast of a graph around it, if that stands before it."""
    graph: Graph | None = reader.graph
    while graph and (graph, value, is_half) not in known:
        graph = graph.outer
    if graph is None:
        graph, element = reader.graph, "float16" if is_half else "float"
        known[graph, value, is_half] = Builder.before(reader).Cast(
            value, name=f"{value}_{element}", to=ELEMENT_TYPES[element]
        )
    return known[graph, value, is_half]


def _store(value: Value, stored: Stored, choice: Choice, store: Store | None) -> None:
    is_half, fill = value in choice.values, choice.fills.get(value, halves.LARGEST)
    if stored.external:
        assert store
        numbers = print_entries(tensor_data.entries_of(store(halves.Halved(stored.external, fill))))
    else:
        assert stored.array is not None
        numbers = values_text(halves.halved(stored.array, fill) if is_half else halves.clamped(stored.array, fill))
    element = "float16" if is_half else "float"
    if node := value.producer:
        type_ = tensor(stored.sizes, element=element).declaration()
        name = next((each.name for each in node.attributes.values() if isinstance(each, Tensor)), "")
        node.attributes.clear()
        node.attributes["value"] = Written(
            f"{type_} {name and spell(name) + ' '}{'= ' * bool(name or stored.external)}{numbers}"
        )
    else:
        value.retype(element, numbers)
