"""A whole model as one flat graph of numbered vertices, with no names in its structure.

Bodies and local functions are part of it. Each has a "scope" vertex, which its members link to, and so do the node that
holds it and the nodes that call it. One algorithm then covers captures, nesting and the renaming of functions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from onnx_lsp.comparison import meanings
from onnx_lsp.comparison.contents import Contents
from onnx_lsp.comparison.meanings import Meaning
from onnx_lsp.comparison.options import Checkpoint, Model, carry_on
from onnx_lsp.graph import schemas
from onnx_lsp.graph.sites import Site, top_level_sites
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Callee, Declaration, Graph, Node, Tensor

ROOT = 0  # the scope of the main graph, or of the first function in a text of functions
NONE = -1

# A link is a slot and a vertex. Operand i has slot i + 1, and all operands of a commutative operator have slot 0.
Link = tuple[int, int]
MEMBER = -1  # to the scope. Constants and the members of the root have none, so a constant may stand anywhere
CALLEE = -2
RESULT = -3  # from a later result to its node
PARAMETER = -4  # from input or output i to its scope: PARAMETER - i
BODY = 1 << 30  # from a node to its k-th body, in the order of their names: BODY + k

Role = Literal["scope", "inputs", "outputs", "values", "nodes", "free"]
_INPUT, _OUTPUT, _FREE, _BODY = Meaning("input"), Meaning("output"), Meaning("free"), Meaning("scope", "body")
_ONE_RESULT = (True,)


@dataclass(frozen=True)
class Reading:
    """What a text that leaves things unsaid takes from the other side of a comparison."""

    opsets: Mapping[str, int] = field(default_factory=dict)
    with_functions: bool = True
    by_name: bool = False  # a call is known by its name alone, as it is when the functions are left out


@dataclass(eq=False)
class Flow:
    """The lists run parallel, with an entry for each vertex."""

    model: Model
    reading: Reading
    meanings: list[Meaning] = field(default_factory=list)
    links: list[list[Link]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    scopes: list[int] = field(default_factory=list)  # where it is written; NONE for the root and for functions
    roles: list[Role] = field(default_factory=list)
    items: list[int] = field(default_factory=list)  # its index among the items of that role
    sites: dict[int, Site] = field(default_factory=dict)
    inputs: dict[int, list[int]] = field(default_factory=dict)  # by scope
    outputs: dict[int, list[int]] = field(default_factory=dict)
    is_sorted: bool = True  # every link leads to an earlier vertex

    def __len__(self) -> int:
        return len(self.meanings)

    @cached_property
    def uses(self) -> list[list[Link]]:
        """The links the other way round."""
        uses: list[list[Link]] = [[] for _ in self.links]
        for vertex, links in enumerate(self.links):
            for slot, source in links:
                uses[source].append((slot, vertex))
        return uses

    @cached_property
    def order(self) -> Sequence[int]:
        """Each vertex after those that it links to. Leaves out those on or after a cycle."""
        if self.is_sorted:
            return range(len(self))
        waiting = list(map(len, self.links))
        order = [vertex for vertex, count in enumerate(waiting) if not count]
        for vertex in order:
            for _, user in self.uses[vertex]:
                waiting[user] -= 1
                if not waiting[user]:
                    order.append(user)
        return order

    @cached_property
    def members(self) -> dict[int, list[int]]:
        """What is written in each scope."""
        members: dict[int, list[int]] = {scope: [] for scope in (NONE, *self.sites)}
        for vertex, scope in enumerate(self.scopes):
            members[scope].append(vertex)
        return members

    @cached_property
    def name_counts(self) -> Counter[str]:
        return Counter(self.names)

    def within(self, scope: int) -> Iterator[int]:
        """The members of a scope and of its bodies."""
        for member in self.members[scope]:
            yield member
            if member in self.sites:
                yield from self.within(member)

    def kind(self, vertex: int) -> meanings.Kind:
        return self.meanings[vertex].kind

    def operands(self, vertex: int) -> list[int]:
        """In the order of the text, without the omitted ones."""
        return [source for slot, source in self.links[vertex] if 0 <= slot < BODY]

    def bodies(self, vertex: int) -> list[int]:
        return [source for slot, source in self.links[vertex] if slot >= BODY]

    def callee(self, vertex: int) -> int:
        return next((source for slot, source in self.links[vertex] if slot == CALLEE), NONE)

    def holder(self, scope: int) -> int:
        """The node that holds a body."""
        return next((user for slot, user in self.uses[scope] if slot >= BODY), NONE)

    def owner(self, vertex: int) -> int:
        """The node of a later result; any other vertex itself."""
        return self.links[vertex][0][1] if self.kind(vertex) == "result" else vertex

    def results(self, vertex: int) -> dict[int, int]:
        """The vertex of each of a node's results that has a name, by position."""
        found = {0: vertex} if self.names[vertex] else {}
        later = vertex + 1
        while later < len(self) and self.kind(later) == "result":
            position = self.meanings[later].operator
            assert isinstance(position, int)
            found[position] = later
            later += 1
        return found

    def site(self, vertex: int) -> Site:
        """The graph that it is written in, or that it stands for."""
        return self.sites[vertex if self.roles[vertex] == "scope" else self.scopes[vertex]]

    def node(self, vertex: int) -> Node | None:
        return self.site(vertex).graph.nodes[self.items[vertex]] if self.roles[vertex] == "nodes" else None

    def declaration(self, vertex: int) -> Declaration | None:
        role = self.roles[vertex]
        if role == "inputs" or role == "outputs" or role == "values":
            return self.site(vertex).declarations(role)[self.items[vertex]]
        return None

    def span(self, vertex: int) -> Span:
        """All its text. A free value has that of the first node that reads it."""
        site, role = self.site(vertex), self.roles[vertex]
        if role == "scope":
            return Span(site.origin, site.origin + site.graph.length)
        if role == "free":
            return self.span(self.uses[vertex][0][1])
        items = site.graph.nodes if role == "nodes" else site.declarations(role)
        return items.span_of(self.items[vertex]).shifted(site.origin)


def flatten(model: Model, reading: Reading, checkpoint: Checkpoint = carry_on) -> Flow:
    return _Builder(Flow(model, reading), checkpoint).build()


def root_opsets(model: Model) -> dict[str, int]:
    return (schemas.opsets_of(model.tree.graphs[0].header) if model.tree.graphs else None) or {}


class _Builder:
    def __init__(self, flow: Flow, checkpoint: Checkpoint) -> None:
        self._flow, self._checkpoint = flow, checkpoint
        self._weights = flow.model.weights
        self._functions: dict[Callee, int] = {}
        self._visible: dict[str, int] = {}
        self._unresolved: list[tuple[int, int, str]] = []  # a vertex, which of its links, and the name
        self._opsets: Mapping[str, int] = {}
        self._meanings: dict[object, Meaning] = {}

    def build(self) -> Flow:
        flow = self._flow
        root, *functions = top_level_sites(flow.model.tree) or [Site(Graph(), 0)]
        tops = [root, *(functions if flow.reading.with_functions else ())]
        for site in tops:
            attributes = meanings.values_of(site.graph.attributes, self._weights)
            meaning = Meaning("scope", "root" if site is root else "function", attributes, broken=site.graph.broken)
            scope = self._scope(meaning, site, NONE)
            if site.is_function and not flow.reading.by_name:
                self._functions.setdefault(site.graph.callee, scope)
        inherited = {**flow.reading.opsets, **root_opsets(flow.model)}
        for scope, site in enumerate(tops):
            self._opsets = inherited | (schemas.opsets_of(site.graph.header) or {})
            self._visible, self._meanings = {}, {}
            self._fill(scope)
            self._free_the_unresolved(scope)
        return flow

    def _add(self, meaning: Meaning, links: list[Link], name: str, scope: int, role: Role, item: int) -> int:
        flow = self._flow
        flow.meanings.append(meaning)
        flow.links.append(links)
        flow.names.append(name)
        flow.scopes.append(scope)
        flow.roles.append(role)
        flow.items.append(item)
        return len(flow.items) - 1

    def _scope(self, meaning: Meaning, site: Site, parent: int) -> int:
        scope = self._add(meaning, [], site.graph.name, parent, "scope", 0)
        self._flow.sites[scope] = site
        return scope

    def _fill(self, scope: int) -> None:
        flow, visible = self._flow, self._visible
        graph, first, waiting = flow.sites[scope].graph, len(flow), len(self._unresolved)
        own = (*graph.producers, *graph.inputs.by_name, *graph.values.by_name) if flow.scopes[scope] != NONE else ()
        shadowed = {name: visible.get(name) for name in own}
        self._parameters(scope, graph)
        for index, node in enumerate(graph.nodes.items):
            if not index & 1023:
                self._checkpoint()
            self._node(scope, index, node)
        flow.outputs[scope] = []
        for index, result in enumerate(graph.outputs):
            links = [*self._read([(1, result.name)]), (PARAMETER - index, scope)]
            meaning = replace(_OUTPUT, broken=True) if result.broken else _OUTPUT
            flow.outputs[scope].append(self._add(meaning, links, result.name, scope, "outputs", index))
        # A name that is used too early still means its definition, since the order of nodes does not count.
        early, self._unresolved[waiting:] = self._unresolved[waiting:], []
        for vertex, position, name in early:
            if visible.get(name, NONE) >= first:
                self._resolve(vertex, position, visible[name])
            else:
                self._unresolved.append((vertex, position, name))
        for name, outer in shadowed.items():
            if outer is None:
                visible.pop(name, None)
            else:
                visible[name] = outer

    def _parameters(self, scope: int, graph: Graph) -> None:
        version = graph.header.get("ir_version") if graph.header else None
        # Until IR version 4 every initializer had to be listed as an input too.
        defaults_are_constant = bool(version and isinstance(version.value, int) and version.value < 4)
        initializers = {value.name: index for index, value in enumerate(graph.values) if value.tensor}
        inputs = self._flow.inputs[scope] = []
        for index, given in enumerate(graph.inputs):
            default = graph.values[initializers[given.name]].tensor if given.name in initializers else given.tensor
            if default and defaults_are_constant:
                if given.name not in initializers:
                    self._constant(default, given, scope, "inputs", index)
                continue
            initializers.pop(given.name, None)
            meaning = _INPUT
            if default or given.broken:
                attributes: dict[str, meanings.Value] = {"value": Contents(default, self._weights)} if default else {}
                meaning = Meaning("input", attributes=attributes, broken=given.broken)
            inputs.append(self._add(meaning, [(PARAMETER - len(inputs), scope)], given.name, scope, "inputs", index))
            self._visible[given.name] = inputs[-1]
        for index in initializers.values():
            value = graph.values[index]
            assert value.tensor is not None
            self._constant(value.tensor, value, scope, "values", index)

    def _constant(self, tensor: Tensor, declaration: Declaration, scope: int, role: Role, index: int) -> None:
        meaning = Meaning("constant", attributes={"value": Contents(tensor, self._weights)}, broken=declaration.broken)
        self._visible[declaration.name] = self._add(meaning, [], declaration.name, scope, role, index)

    def _node(self, scope: int, index: int, node: Node) -> None:
        flow, operation, outputs = self._flow, node.operation, node.outputs
        results = _ONE_RESULT if len(outputs) == 1 and outputs[0] else tuple(map(bool, outputs))
        function = self._functions.get(operation.callee, NONE) if self._functions else NONE
        if (meaning := self._meanings.get((operation, results))) is None:
            meaning = self._meanings[operation, results] = self._meaning(node, results, function)
        if "kernel_shape" in meaning.attributes:
            meaning = self._without_repeated_kernel_shape(meaning, node)
        if node.broken or (meaning.kind == "constant" and node.inputs):
            meaning = replace(meaning, kind="node", broken=node.broken)
        bodies = []
        for position in (
            sorted(operation.bodies, key=lambda i: operation.attributes[i].name) if operation.bodies else ()
        ):
            bodies.append(self._scope(_BODY, flow.sites[scope].body(index, position), scope))
            self._fill(bodies[-1])
        links = self._read(((0, name) for name in node.inputs) if meaning.commutative else enumerate(node.inputs, 1))
        if bodies:
            links += enumerate(bodies, BODY)
        if function != NONE:
            links.append((CALLEE, function))
        if scope != ROOT and meaning.kind != "constant":
            links.append((MEMBER, scope))
        name = outputs[0] if outputs else ""
        vertex = self._visible[name] = self._add(meaning, links, name, scope, "nodes", index)
        for position in range(1, len(outputs)):
            if name := outputs[position]:
                result = self._meanings.setdefault(position, Meaning("result", position))
                self._visible[name] = self._add(result, [(RESULT, vertex)], name, scope, "nodes", index)

    def _meaning(self, node: Node, results: tuple[bool, ...], function: int) -> Meaning:
        if function != NONE:
            return meanings.of_call(node.operation, results, self._flow.sites[function].graph, self._weights)
        domain = node.operation.callee.domain
        opset = self._opsets.get("" if domain == "ai.onnx" else domain)
        return meanings.of_operator(node.operation, results, opset, self._weights)

    def _without_repeated_kernel_shape(self, meaning: Meaning, node: Node) -> Meaning:
        position = meanings.KERNEL_OPERANDS.get(node.operation.callee.name, len(node.inputs))
        kernel = self._visible.get(node.inputs[position], NONE) if position < len(node.inputs) else NONE
        if kernel == NONE or node.operation.callee.domain:
            return meaning
        contents, declaration = self._flow.meanings[kernel].contents, self._flow.declaration(kernel)
        dims = contents.dims if contents else declaration and declaration.type and declaration.type.dims
        if not dims or dims[2:] != meaning.attributes["kernel_shape"]:
            return meaning
        attributes = {name: value for name, value in meaning.attributes.items() if name != "kernel_shape"}
        return self._meanings.setdefault(meaning, replace(meaning, attributes=attributes))

    def _read(self, operands: Iterable[tuple[int, str]]) -> list[Link]:
        """The links of the vertex that is added next."""
        links: list[Link] = []
        for slot, name in operands:
            if name:
                source = self._visible.get(name, NONE)
                if source == NONE:
                    self._unresolved.append((len(self._flow), len(links), name))
                links.append((slot, source))
        return links

    def _resolve(self, vertex: int, position: int, source: int) -> None:
        links = self._flow.links[vertex]
        links[position] = links[position][0], source
        self._flow.is_sorted = False

    def _free_the_unresolved(self, scope: int) -> None:
        free: dict[str, int] = {}
        for vertex, position, name in self._unresolved:
            if name not in free:
                free[name] = self._add(_FREE, [], name, scope, "free", len(free))
            self._resolve(vertex, position, free[name])
        self._unresolved.clear()
