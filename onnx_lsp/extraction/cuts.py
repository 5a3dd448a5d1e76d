"""Which nodes, inputs, outputs and initializers make up a part of a model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from onnx_lsp.spec import schemas
from onnx_lsp.syntax.sites import Definition, Site
from onnx_lsp.syntax.tree import Node

_RANDOM = frozenset(
    ("Bernoulli", "Dropout", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
)


class Place(NamedTuple):
    """A node where it stands."""

    site: Site
    at: int

    @property
    def node(self) -> Node:
        return self.site.graph.nodes[self.at]

    @property
    def start(self) -> int:
        return self.site.node_start(self.at)

    def reads(self) -> Iterator[Value]:
        return (value_at(self.site, name, self.at) for name in self.node.reads if name)

    def results(self) -> Iterator[Value]:
        named = ((position, name) for position, name in enumerate(self.node.outputs) if name)
        return (Value(name, Definition(self.site, "nodes", self.at, position)) for position, name in named)


class Value(NamedTuple):
    """A name is not enough, since a body may use one of the enclosing graph's for something else."""

    name: str
    definition: Definition | None  # None for a free name

    @property
    def producer(self) -> Place | None:
        made = self.definition
        return Place(made.site, made.item) if made and made.role == "nodes" else None

    @property
    def initializer(self) -> Definition | None:
        """The declaration that holds its values, or its default if it is an input."""
        made = self.definition
        if made is None or made.role == "nodes":
            return None
        if made.site.declarations(made.role)[made.item].tensor:
            return made
        values = made.site.graph.values
        last = values.by_name.get(self.name, -1)  # a declared type may follow the initializer
        found = (index for index in range(last, -1, -1) if values[index].name == self.name and values[index].tensor)
        return None if (index := next(found, None)) is None else Definition(made.site, "values", index)


def value_at(site: Site, name: str, before: int | None = None) -> Value:
    return Value(name, site.definition(name, before))


@dataclass(frozen=True)
class Cut:
    """`site` is the graph of its outputs. Its nodes may also come from the graphs around that."""

    site: Site
    inputs: list[Value]
    outputs: list[Value]
    nodes: list[Place]  # in the order of the text
    initializers: list[Value]
    named: int = 0  # how many of the inputs, from the first, the user asked for


def cut_between(site: Site, inputs: Sequence[Value], outputs: Sequence[Value]) -> Cut:
    """All that the outputs need, back to the inputs or else to the start of the model."""
    nodes, ends = _upstream(outputs, set(inputs))
    needed = sorted((value for value in ends if not value.initializer), key=_text_order)
    initializers = sorted((value for value in ends if value.initializer), key=_text_order)
    return Cut(site, [*inputs, *needed], list(outputs), _in_order(nodes), initializers, len(inputs))


def cut_of_nodes(site: Site, indexes: Collection[int]) -> Cut:
    """These nodes, and a copy of every constant that they read."""
    selected = [Place(site, index) for index in sorted(indexes)]
    free = free_values(selected)
    constants = _constants(site, selected[-1].at + 1)
    inputs = [value for value in free if not value.initializer and value.name not in constants]
    nodes, ends = _upstream(free, set(inputs))
    outputs = exposed_values(selected)
    outputs = [value for value in outputs if value.name not in constants] or outputs
    return Cut(site, inputs, outputs, _in_order({*nodes, *selected}), sorted(ends, key=_text_order))


def free_values(selected: Sequence[Place]) -> list[Value]:
    """What the nodes read and do not compute, in the order of first use."""
    inside = set(selected)
    return list({value: None for place in selected for value in place.reads() if value.producer not in inside})


def used_outside(site: Site, indexes: Collection[int]) -> set[str]:
    """The names that the graph's other nodes and its outputs read, from the first of these nodes on."""
    inside, nodes = set(indexes), site.graph.nodes.items
    others = (nodes[index].reads for index in range(min(inside), len(nodes)) if index not in inside)
    return {*chain.from_iterable(others), *site.graph.outputs.by_name}


def exposed_values(selected: Sequence[Place]) -> list[Value]:
    """The results that the rest of the graph reads, and those of nodes that nothing reads."""
    outside = used_outside(selected[0].site, [place.at for place in selected])
    used = outside.union(*(place.node.reads for place in selected)) - {""}
    return [
        value
        for place in selected
        for value in place.results()
        if value.name in outside or used.isdisjoint(place.node.outputs)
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


def _upstream(values: Iterable[Value], stops: set[Value]) -> tuple[set[Place], list[Value]]:
    """The nodes that compute the values, and what else than `stops` those start from."""
    nodes: set[Place] = set()
    ends, seen, pending = [], set(stops), list(values)
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if (place := value.producer) is None:
            ends.append(value)
        elif place not in nodes:
            nodes.add(place)
            pending += place.reads()
    return nodes, ends


def _in_order(nodes: Iterable[Place]) -> list[Place]:
    return sorted(nodes, key=lambda place: place.start)


def _text_order(value: Value) -> tuple[int, str]:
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
    domain, name, _ = node.operation.callee
    is_standard = domain in schemas.STANDARD_DOMAINS and bool(schemas.history(domain, name))
    return is_standard and name not in _RANDOM and not node.operation.bodies


def ir_version(site: Site) -> int | None:
    header = site.root.graph.header
    entry = header.get("ir_version") if header else None
    return entry.value if entry and isinstance(entry.value, int) else None
