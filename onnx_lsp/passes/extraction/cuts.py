"""Which nodes, inputs, outputs and initializers make up a part of a model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.handles import Model, NodeHandle, ValueHandle, ir_version
from onnx_lsp.graph.model.selection import describe_node
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import listed
from onnx_lsp.text.syntax.tree import Node


@dataclass(frozen=True)
class Cut:
    """`site` is the graph of its outputs. Its nodes may also come from the graphs around that."""

    site: Site
    inputs: list[ValueHandle]
    outputs: list[ValueHandle]
    nodes: list[NodeHandle]  # in the order of the text
    initializers: list[ValueHandle]
    named: int = 0  # how many of the inputs, from the first, the user asked for


def cut_between(site: Site, inputs: Sequence[ValueHandle], outputs: Sequence[ValueHandle]) -> Cut:
    """All that the outputs need, back to the inputs or else to the start of the model."""
    nodes, ends = _upstream(outputs, set(inputs))
    needed = sorted((value for value in ends if not value.initializer), key=_text_order)
    initializers = sorted((value for value in ends if value.initializer), key=_text_order)
    return Cut(site, [*inputs, *needed], list(outputs), _in_order(nodes), initializers, len(inputs))


def cut_of_nodes(selected: Sequence[NodeHandle]) -> Cut:
    """These nodes of one graph, in order, and a copy of every constant that they read."""
    require_convex(selected)
    site, free = selected[0].site, free_values(selected)
    constants = _constants(site, selected[-1].at + 1)
    inputs = [value for value in free if not value.initializer and value.name not in constants]
    nodes, ends = _upstream(free, set(inputs))
    outputs = exposed_values(selected)
    outputs = [value for value in outputs if value.name not in constants] or outputs
    return Cut(site, inputs, outputs, _in_order({*nodes, *selected}), sorted(ends, key=_text_order))


def with_carried_needs(model: Model, cut: Cut) -> Cut:
    """Adds what `carry` comments name for the cut's values and bodies, such as their scales and zero points."""
    while model.carried_uses.needs:
        nodes = set(cut.nodes)
        held = {*cut.inputs, *cut.initializers, *(value for node in nodes for value in node.outputs)}
        named = (
            model.value(site, name)
            for site, owner, names in model.carried_uses.needs
            if model.value(site, owner) in held or _is_body_of(site, model, nodes)
            for name in names
        )
        wanted = (value for value in named if value.definition and not _is_body_of(value.site, model, nodes))
        more, ends = _upstream(wanted, held)
        if not more and not ends:
            break
        inputs = [*cut.inputs, *sorted((value for value in ends if not value.initializer), key=_text_order)]
        initializers = sorted((*cut.initializers, *(value for value in ends if value.initializer)), key=_text_order)
        cut = replace(cut, inputs=inputs, nodes=_in_order(nodes | more), initializers=initializers)
    return cut


def _is_body_of(site: Site, model: Model, nodes: Collection[NodeHandle]) -> bool:
    """Tells whether a graph lies in one of the nodes, at any depth."""
    outer = site.parent
    return outer is not None and (NodeHandle(model, outer, site.holder[0]) in nodes or _is_body_of(outer, model, nodes))


def free_values(selected: Sequence[NodeHandle]) -> list[ValueHandle]:
    """What the nodes read and do not compute, in the order of first use."""
    inside = set(selected)
    return list({value: None for place in selected for value in place.reads if value.producer not in inside})


def exposed_values(selected: Sequence[NodeHandle]) -> list[ValueHandle]:
    """The results that the rest of the graph reads, and those of nodes that nothing reads."""
    inside, readers = {node.at for node in selected}, selected[0].site.graph.chunks.readers
    return [
        value
        for node in selected
        for value in node.outputs
        if value.is_pinned
        or not inside.issuperset(readers(value.name))
        or not any(readers(other.name) or other.is_pinned for other in node.outputs)
    ]


def nodes_in_between(site: Site, indexes: Collection[int]) -> list[int]:
    """The other nodes on a path from one of these to another. A convex selection has none."""
    inside, nodes = set(indexes), site.graph.nodes.items
    fed: set[str] = set()
    downstream = []
    for index in range(min(inside), max(inside) + 1):
        if index in inside or not fed.isdisjoint(nodes[index].reads):
            fed.update(filter(None, nodes[index].outputs))
            downstream.append(index)
    needed: set[str] = set()
    between = []
    for index in reversed(downstream):
        if index in inside or not needed.isdisjoint(nodes[index].outputs):
            needed.update(filter(None, nodes[index].reads))
            between += [] if index in inside else [index]
    return between[::-1]


def require_convex(selected: Sequence[NodeHandle]) -> None:
    model, site, _ = selected[0]
    if between := model.nodes_of(site, nodes_in_between(site, [node.at for node in selected])):
        nodes = listed([describe_node(node) for node in between])
        raise OnnxLspError(
            f"the selection is not convex: values leave it and come back through {nodes}; "
            f"select {'that node' if len(between) == 1 else 'those nodes'} too"
        )


def _upstream(values: Iterable[ValueHandle], stops: set[ValueHandle]) -> tuple[set[NodeHandle], list[ValueHandle]]:
    """The nodes that compute the values, and what else than `stops` those start from."""
    nodes: set[NodeHandle] = set()
    ends, seen, pending = [], set(stops), list(values)
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if (place := value.producer) is None:
            ends.append(value)
        elif place not in nodes:
            nodes.add(place)
            pending += place.reads
    return nodes, ends


def _in_order(nodes: Iterable[NodeHandle]) -> list[NodeHandle]:
    return sorted(nodes, key=lambda place: place.span.start)


def _text_order(value: ValueHandle) -> tuple[int, str]:
    return value.definition.span.start if value.definition else -1, value.name


def _constants(site: Site, before: int) -> set[str]:
    """The names that mean the same on every run: initializers, and what standard operators make of those alone."""
    graph = site.graph
    constants = _constants(site.parent, site.holder[0]) if site.parent else {""}
    constants -= graph.inputs.by_name.keys()
    initializers = {given.name for given in chain(graph.inputs, graph.values) if given.tensor}
    # From IR version 4 on, a caller may override an initializer that is an input too.
    constants |= initializers if (ir_version(site) or 4) < 4 else initializers - graph.inputs.by_name.keys()
    for node in islice(graph.nodes, before):
        if constants.issuperset(node.inputs) and _is_pure(node):
            constants.update(node.outputs)
    return constants


def _is_pure(node: Node) -> bool:
    callee = node.operation.callee
    return traits.is_standard(callee) and not traits.draws(str(callee), node.inputs) and not node.operation.bodies
