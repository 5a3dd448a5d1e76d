"""From a syntax tree to its flow: every name is resolved, and every node gets its normal form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from onnx_lsp.passes.comparison import normal_forms
from onnx_lsp.passes.comparison.carried_parts import carried_patches, completed
from onnx_lsp.passes.comparison.contents import Contents
from onnx_lsp.passes.comparison.flow import (
    BODY,
    CALLEE,
    MEMBER,
    NONE,
    PARAMETER,
    RESULT,
    ROOT,
    Flow,
    Link,
    Reading,
    Role,
)
from onnx_lsp.passes.comparison.normal_forms import NormalForm
from onnx_lsp.passes.comparison.options import Checkpoint, Side, carry_on
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.tree import Callee, Declaration, Graph, Node, Tensor

_INPUT, _OUTPUT, _FREE, _BODY = (
    NormalForm("input"),
    NormalForm("output"),
    NormalForm("free"),
    NormalForm("scope", "body"),
)
_ONE_RESULT = (True,)


def flatten(model: Side, reading: Reading, checkpoint: Checkpoint = carry_on) -> Flow:
    return _Builder(Flow(model, reading), checkpoint).build()


def root_opsets(model: Side) -> dict[str, int]:
    return (schemas.opsets_of(model.tree.graphs[0].header) if model.tree.graphs else None) or {}


def _in_order(count: int, scope: int, partners: Mapping[int, int]) -> list[int]:
    """Those with no partner keep their places."""
    paired = iter(sorted(partners, key=partners.__getitem__))
    return [next(paired) if scope == ROOT and index in partners else index for index in range(count)]


class _Builder:
    def __init__(self, flow: Flow, checkpoint: Checkpoint) -> None:
        self._flow, self._checkpoint = flow, checkpoint
        self._weights = flow.model.weights
        self._carried = carried_patches(flow.model.tree)
        self._functions: dict[Callee, int] = {}
        self._visible: dict[str, int] = {}
        self._unresolved: list[tuple[int, int, str]] = []  # a vertex, which of its links, and the name
        self._opsets: Mapping[str, int] = {}
        self._forms: dict[object, NormalForm] = {}

    def build(self) -> Flow:
        flow = self._flow
        root, *functions = top_level_sites(flow.model.tree) or [Site(Graph(), 0)]
        tops = [root, *(functions if flow.reading.with_functions else ())]
        for site in tops:
            attributes = normal_forms.values_of(site.graph.attributes, self._weights)
            form = NormalForm("scope", "root" if site is root else "function", attributes, broken=site.graph.broken)
            scope = self._scope(form, site, NONE)
            if site.is_function and not flow.reading.by_name:
                self._functions.setdefault(site.graph.callee, scope)
        inherited = {**flow.reading.opsets, **root_opsets(flow.model)}
        for scope, site in enumerate(tops):
            self._opsets = inherited | (schemas.opsets_of(site.graph.header) or {})
            self._visible, self._forms = {}, {}
            self._fill(scope)
            self._free_the_unresolved(scope)
        return flow

    def _add(self, form: NormalForm, links: list[Link], name: str, scope: int, role: Role, item: int) -> int:
        flow = self._flow
        if self._carried and form.kind in ("node", "constant") and scope != NONE:
            patch = self._carried.get((flow.sites[scope].graph, role, item))
            form = completed(form, patch, self._weights) if patch else form
        flow.forms.append(form)
        flow.links.append(links)
        flow.names.append(name)
        flow.scopes.append(scope)
        flow.roles.append(role)
        flow.items.append(item)
        return len(flow.items) - 1

    def _scope(self, form: NormalForm, site: Site, parent: int) -> int:
        scope = self._add(form, [], site.graph.name, parent, "scope", 0)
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
        for place, index in enumerate(_in_order(len(graph.outputs), scope, flow.reading.output_partners)):
            result = graph.outputs[index]
            links = [*self._read([(1, result.name)]), (PARAMETER - place, scope)]
            form = replace(_OUTPUT, broken=True) if result.broken else _OUTPUT
            flow.outputs[scope].append(self._add(form, links, result.name, scope, "outputs", index))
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
        for index in _in_order(len(graph.inputs), scope, self._flow.reading.input_partners):
            given = graph.inputs[index]
            default = graph.values[initializers[given.name]].tensor if given.name in initializers else given.tensor
            if default and defaults_are_constant:
                if given.name not in initializers:
                    self._constant(default, given, scope, "inputs", index)
                continue
            initializers.pop(given.name, None)
            form = _INPUT
            if default or given.broken:
                attributes: dict[str, normal_forms.NormalValue] = (
                    {"value": Contents(default, self._weights)} if default else {}
                )
                form = NormalForm("input", attributes=attributes, broken=given.broken)
            inputs.append(self._add(form, [(PARAMETER - len(inputs), scope)], given.name, scope, "inputs", index))
            self._visible[given.name] = inputs[-1]
        for index in initializers.values():
            value = graph.values[index]
            assert value.tensor is not None
            self._constant(value.tensor, value, scope, "values", index)

    def _constant(self, tensor: Tensor, declaration: Declaration, scope: int, role: Role, index: int) -> None:
        form = NormalForm("constant", attributes={"value": Contents(tensor, self._weights)}, broken=declaration.broken)
        self._visible[declaration.name] = self._add(form, [], declaration.name, scope, role, index)

    def _node(self, scope: int, index: int, node: Node) -> None:
        flow, operation, outputs = self._flow, node.operation, node.outputs
        results = _ONE_RESULT if len(outputs) == 1 and outputs[0] else tuple(map(bool, outputs))
        function = self._functions.get(operation.callee, NONE) if self._functions else NONE
        if (form := self._forms.get((operation, results))) is None:
            form = self._forms[operation, results] = self._form(node, results, function)
        if node.broken or (form.kind == "constant" and node.inputs):
            form = replace(form, kind="node", broken=node.broken)
        bodies = []
        for position in (
            sorted(operation.bodies, key=lambda i: operation.attributes[i].name) if operation.bodies else ()
        ):
            bodies.append(self._scope(_BODY, flow.sites[scope].body(index, position), scope))
            self._fill(bodies[-1])
        links = self._read(((0, name) for name in node.inputs) if form.commutative else enumerate(node.inputs, 1))
        if bodies:
            links += enumerate(bodies, BODY)
        if function != NONE:
            links.append((CALLEE, function))
        if scope != ROOT and form.kind != "constant":
            links.append((MEMBER, scope))
        name = outputs[0] if outputs else ""
        vertex = self._visible[name] = self._add(form, links, name, scope, "nodes", index)
        for position in range(1, len(outputs)):
            if name := outputs[position]:
                result = self._forms.setdefault(position, NormalForm("result", position))
                self._visible[name] = self._add(result, [(RESULT, vertex)], name, scope, "nodes", index)

    def _form(self, node: Node, results: tuple[bool, ...], function: int) -> NormalForm:
        if function != NONE:
            return normal_forms.of_call(node.operation, results, self._flow.sites[function].graph, self._weights)
        domain = node.operation.callee.domain
        opset = self._opsets.get("" if domain == "ai.onnx" else domain)
        return normal_forms.of_operator(node.operation, results, opset, self._weights)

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
