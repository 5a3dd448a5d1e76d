"""Takes the nodes of another graph in: those of a function at its call, or those of another model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.live.reading import read_graph
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.text_edits.pieces import Written
from onnx_lsp.text.syntax.sites import Site

Arguments = Mapping[str, Written]  # what each `@name` stands for in one call


def take_in(
    builder: Builder,
    model: Model,
    site: Site,
    bound: Mapping[str, Value],
    arguments: Arguments | None = None,
    name_for: Callable[[Value], str] | None = None,
) -> Graph:
    """Copies a graph's nodes, with their comments, to the builder's place. `bound` gives its inputs and free names.

    Returns the emptied copy, whose `value` and `outputs` lead to what the nodes now compute.
    """
    root, constants = builder.graph.root, {}
    for name in (each.name for each in site.graph.values if each.tensor and each.name not in bound):
        if (array := model.value(site, name).constant) is not None:
            constants[name] = builder.constant(array, name)
    pinned = {value for value in bound.values() if value.is_pinned}
    copy = read_graph(model, site, {**constants, **bound})
    for value in (*copy.outputs, *bound.values()):
        value.is_pinned = value in pinned
    for node in copy:
        for value in (*node.results, *values_in_bodies(node)):
            value.name = name_for(value) if name_for else root.names.fresh(value.name)
        node.label = node.label and root.labels.fresh(node.label)
        detach(node, arguments)
        builder.add(node)
        for value in node.results:
            value.first_name = None
            value.assume(None)
    return copy


def values_in_bodies(node: Node) -> Iterable[Value]:
    """Returns the values that the node's bodies define."""
    graphs = [graph for body in node.bodies for graph in body.graphs()]
    parameters = (value for graph in graphs for value in (*graph.inputs, *graph.initializers))
    return dict.fromkeys((*parameters, *(value for graph in graphs for inner in graph for value in inner.results)))


def detach(node: Node, arguments: Arguments | None) -> None:
    """Makes a node mean the same outside its function as in the call with these arguments. None changes nothing."""
    if arguments is None:
        return
    for attribute in node.operation.attributes if node.operation.has_references else ():
        if attribute.reference is None:
            continue
        if (argument := arguments.get(attribute.reference)) is None:
            del node.attributes[attribute.name]  # as the call leaves it out
        else:
            annotation = argument.annotation or (attribute.annotation if argument.reference is not None else "")
            node.attributes[attribute.name] = argument._replace(annotation=annotation)
    for body in node.bodies:
        body.hides_size_names = True
        for inner in body:
            detach(inner, arguments)


def arguments_of(call: NodeHandle | None, function: Site, text: str, outer: Arguments | None = None) -> Arguments:
    """Returns a call's attributes over the function's defaults. `outer` resolves those that the caller passes on."""
    spans = zip(function.graph.attributes, function.graph.attribute_spans, strict=True)
    given = [(each, function.origin + span.start) for each, span in spans if each.value_span.end]
    found = {each.name: Written.of(each, start, text) for each, start in given}
    for position, each in enumerate(call.syntax.operation.attributes) if call else ():
        assert call
        if each.reference is None or outer is None:
            found[each.name] = Written.of(each, call.site.attribute_start(call.at, position), text)
        elif each.reference in outer:
            found[each.name] = outer[each.reference]
    return found
