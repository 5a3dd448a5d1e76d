"""Makes one function of several copies of some nodes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from onnx_lsp.graph.live.graph import OMITTED, Graph, Node, Value
from onnx_lsp.graph.model.blocks.hierarchy import Block
from onnx_lsp.graph.model.names import Names
from onnx_lsp.graph.text_edits.pieces import Written
from onnx_lsp.passes.steps.local_functions import Copy, call_in_place_of
from onnx_lsp.passes.steps.readable.roles import Function, Role, Roles
from onnx_lsp.text.syntax.tree import Callee

_KINDS = {int: "int", float: "float", tuple: "ints"}
_UNNAMED = Callee("local", "Function")  # a function is named once all are found


class Part(NamedTuple):
    """The nodes of one block that lie in one graph or function."""

    home: Function
    block: Block
    nodes: list[Node]  # position by position, those of all copies are partners


def exposed(nodes: Collection[Node]) -> set[Value]:
    """Returns the results of some nodes that something else needs."""
    inside = {inner for node in nodes for body in node.bodies for inner in body.nodes()}.union(nodes)
    results = (value for node in nodes for value in node.results)
    return {value for value in results if value.is_pinned or not inside.issuperset(value.readers)}


def in_order(nodes: Collection[Node]) -> list[Node]:
    """Returns nodes of one graph as they stand there."""
    ordered, rest = sorted(nodes, key=lambda node: node.place), set(nodes)
    node, place = ordered[0], ordered[0].place
    while node.previous.place == place and node.previous is not node.graph.end:
        node = node.previous
    ordered.clear()
    while len(ordered) < len(rest):
        ordered += [node] if node in rest else []
        node = node.next
    return ordered


def make_function(roles: Roles, parts: Sequence[Part]) -> Function | None:
    """The nodes of the first part become its body. What differs among the parts is passed in."""
    first, columns = parts[0], list(zip(*(part.nodes for part in parts), strict=True))
    needed = set[Value]().union(*(exposed(part.nodes) for part in parts))
    produced = (values for column in columns for values in zip(*(node.outputs for node in column), strict=True))
    if not (outputs := [values for values in produced if not needed.isdisjoint(values)]):
        return None
    graph = Graph(first.home.graph.model, first.home.graph.site)
    function = roles.functions[graph] = Function(graph, first.block, len(first.nodes))
    inner, inputs = (
        {OMITTED, *(value for node in first.nodes for value in node.outputs)},
        dict[tuple[Value, ...], Value](),
    )
    attributes, names = dict[tuple[Any, ...], Written](), Names()

    def read(values: tuple[Value, ...]) -> Value:
        if (value := values[0]) in inner or (value in roles.literals and len(set(values)) == 1):
            return value
        if values not in inputs:
            roles.passed[inputs.setdefault(values, Value(value.name, graph, "input"))] = value
            roles.weights.update([inputs[values]] if value in roles.weights else ())
        return inputs[values]

    def setting(name: str, values: tuple[Any, ...]) -> Any:
        if len(set(values)) == 1 and not isinstance(values[0], Written):
            return values[0]
        if (name, *values) not in attributes:
            kind = values[0].annotation if isinstance(values[0], Written) else _KINDS[type(values[0])]
            attributes[name, *values] = Written.referring_to(names.fresh(name), kind)
        return attributes[name, *values]

    reads = [[read(values) for values in zip(*(node.reads for node in column), strict=True)] for column in columns]
    every = [[roles.of[node].settings for node in column] for column in columns]
    settings = [{name: setting(name, tuple(each[name] for each in column)) for name in column[0]} for column in every]
    inputs = dict(sorted(inputs.items(), key=lambda pair: pair[1] in roles.weights))
    for node, values, own in zip(first.nodes, reads, settings, strict=True):
        roles.of[node].settings = own
        node.attributes.update({name: value for name, value in own.items() if isinstance(value, Written)})
        captures = dict(zip(node.captures, values[len(node.inputs) :], strict=True)) if node.bodies else {}
        node.replace_reads(captures)
        node.set_inputs(values[: len(node.inputs)], are_equal=True)
    for number, (home, block, nodes) in enumerate(parts):
        passed = {str(written.reference): key[1 + number] for key, written in attributes.items()}
        copy = Copy(in_order(nodes), *([values[number] for values in lists] for lists in (inputs, outputs)))
        if call := call_in_place_of(copy, _UNNAMED, passed, None if number else graph):
            roles.of[call] = Role(function, passed, block, function=function)
            home.count -= len(nodes) - 1
            function.calls.append(call)
            function.blocks.append(block)
    graph.inputs, function.attributes = list(inputs.values()), [str(each.reference) for each in attributes.values()]
    return function
