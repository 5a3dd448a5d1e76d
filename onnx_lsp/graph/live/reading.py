"""Makes a live graph of a text. It takes what is there: names may be undefined, defined twice or read too early."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_lsp.graph.live.graph import OMITTED, Graph, Node, Value
from onnx_lsp.graph.model.handles import Model, ir_version
from onnx_lsp.text.syntax.sites import Site


def read_graph(model: Model, site: Site, bound: Mapping[str, Value] | None = None) -> Graph:
    """Reads the main graph or a function. A name that is `bound` means that value, which may be of another graph."""
    graph = Graph(model, site)
    _fill(graph, {"": OMITTED, **(bound or {})})
    for name in model.carried_uses.trained & graph.by_first_name.keys() if site == model.main else ():
        trained = graph.value(name)
        trained.is_fixed = False
        trained.assume(trained.fact.without_contents)
    return graph


def _fill(graph: Graph, bound: Mapping[str, Value]) -> None:
    site, names = graph.site, graph.by_first_name
    names.update(bound)
    _read_parameters(graph, bound)
    last = graph.end
    for at, syntax in enumerate(site.graph.nodes):
        node = Node(graph, syntax.operation, syntax.label, at)
        node.previous, last.next, last = last, node, node
        node.inputs = tuple([names[name] if name in names else _outer(graph, name) for name in syntax.inputs])
        for value in node.inputs:
            value.readers[node] = None
        for position in syntax.operation.bodies:
            node.bodies += (body := Graph(graph.model, site.body(at, position), node),)
            _fill(body, {"": OMITTED})
        node.outputs = tuple([_defined(graph, name, node) if name else OMITTED for name in syntax.outputs])
        graph.as_read.append(node)
    last.next, graph.end.previous = graph.end, last
    OMITTED.readers.clear()
    graph.outputs = [_named(graph, each.name) for each in site.graph.outputs]
    graph.declared += (("values", at, _named(graph, each.name)) for at, each in enumerate(site.graph.values))
    for value in (*graph.outputs, *(_named(graph, name) for name in graph.model.pinned_names(site))):
        value.is_pinned = value is not OMITTED


def _read_parameters(graph: Graph, bound: Mapping[str, Value]) -> None:
    syntax, names = graph.site.graph, graph.by_first_name
    # From IR version 4 on, a caller may override an initializer that is an input too.
    inputs_are_fixed = (ir_version(graph.site) or 4) < 4
    for at, each in enumerate(syntax.inputs):
        graph.inputs.append(names.setdefault(each.name, Value(each.name, graph, "input", is_read=True)))
        graph.declared.append(("inputs", at, graph.inputs[-1]))
    for each in (*syntax.inputs, *syntax.values):
        if each.tensor and each.name not in bound:
            value = names.setdefault(each.name, Value(each.name, graph, "initializer", is_read=True))
            value.literal, value.is_fixed = each.tensor, value.role == "initializer" or inputs_are_fixed
            graph.initializers[value] = None


def _named(graph: Graph, name: str) -> Value:
    return graph.by_first_name[name] if name in graph.by_first_name else _outer(graph, name)


def _outer(graph: Graph, name: str) -> Value:
    """Returns what a name means that the graph has not defined so far. It may yet do so further down."""
    outer = graph.outer
    if outer and (name not in graph.site.graph.producers or outer.site.definition(name, graph.site.holder[0])):
        return _named(outer, name)
    return graph.by_first_name.setdefault(name, Value(name, graph, "free", is_read=True))


def _defined(graph: Graph, name: str, node: Node) -> Value:
    value = graph.by_first_name.get(name)
    if value is None or value.role != "free":
        value = graph.by_first_name[name] = Value(name, graph, is_read=True)
    value.role, value.producer = "result", node
    return value
