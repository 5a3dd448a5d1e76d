"""A model whose functions or branches are inlined so that their values can be seen, and the way back to its text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.shapes.inference import Inference, infer
from onnx_lsp.text.syntax.sites import Site, site_at, top_level_sites
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tree import Callee


class Origin(NamedTuple):
    node: NodeHandle
    calls: tuple[NodeHandle, ...] = ()  # that lead to it, outermost first


class Place(NamedTuple):
    name: str  # in the main graph if it is known there, and else in its function
    span: Span
    origin: Origin | None = None


class Flat(NamedTuple):
    inference: Inference
    origins: dict[int, Origin]  # by where each node starts


class Inlined:
    """If a function cannot be inlined, none is, and their values are not seen."""

    def __init__(self, source: Source, inference: Inference, flat: Flat | None = None) -> None:
        """`flat` is the inlined model, if that is already made."""
        self.original = Model.of(source, inference)
        self.inference, self._origins = inference, dict[int, Origin]()
        main = self.original.top_level[0]
        if flat:
            self.inference, self._origins = flat
        elif self.original.functions and not main.graph.captures:
            from onnx_lsp.passes.steps.flattened import Flattened

            with suppress(OnnxLspError):
                tree = Flattened(self.original, inline=True).model.tree
                origins = dict(_traced(top_level_sites(tree)[0], main, self.original, ()))
                self.inference, self._origins = infer(tree, inference.environment), origins
        self.site = top_level_sites(self.inference.tree)[0]
        self.graph = self.site.graph

    def _with_branches(self, conditions: Iterable[tuple[int, bool]]) -> Flat | None:
        """Returns the model with one branch in place of each of these Ifs of the main graph, if any can be inlined."""
        from onnx_lsp.graph.editing.editor import Editor
        from onnx_lsp.graph.live.branches import BranchInliner, branch_of

        edit = Editor(Model.of(Source(self.inference.tree.text), self.inference), None)
        inliner, ifs = BranchInliner(edit.main, keeps_results=True), dict[str, Node]()
        for index, condition in conditions:
            node = edit.main.as_read[index]
            if (branch := branch_of(node, condition=condition)) and inliner.inline(node, branch):
                ifs |= dict.fromkeys((each.name for each in node.results), node)
        # A new node is the Identity that gives a result of an If.
        read = [node if node.at >= 0 else ifs.get(node.output.name) for node in edit.main.nodes()]
        if not ifs or None in read:
            return None
        origins = [self.origin_at(node.origin.span.start) for node in read if node]
        flat = edit.commit()
        starts = [node.origin.span.start for node in edit.main.nodes()]
        found = {start: origin for start, origin in zip(starts, origins, strict=True) if origin}
        return Flat(infer(flat.tree, self.inference.environment), found)

    def origin(self, index: int) -> Origin:
        return self._origins.get(self.site.node_start(index)) or Origin(NodeHandle(self.original, self.site, index))

    def origin_at(self, start: int) -> Origin | None:
        """Returns the origin of the node that starts there, which may be in a body."""
        if self._origins:
            return self._origins.get(start)
        site = site_at(self.inference.tree, start)
        index = site.graph.nodes.index_at(start - site.origin) if site else None
        return Origin(NodeHandle(self.original, site, index)) if site and index is not None else None

    def place_at(self, start: int, name: str) -> Place:
        """Returns the place of a result of the node that starts there, which may be in a body."""
        origin = self.origin_at(start) if start >= 0 and name not in self.graph.producers else None
        if origin is None:
            return self.place(name)
        results = origin.node.syntax.outputs
        position = results.index(name if name in results else next(filter(None, results)))
        return Place(results[position], origin.node.site.result_span(origin.node.at, position), origin)

    def place(self, name: str) -> Place:
        """Where a node makes it, or else where it is an output or an input."""
        main = self.original.top_level[0]
        if (index := self.graph.producers.get(name)) is not None:
            origin, position = self.origin(index), self.graph.nodes[index].outputs.index(name)
            if origin.node.bodies and len(self.graph.nodes[index].outputs) < len(origin.node.syntax.outputs):
                position = next((at for at, each in enumerate(origin.node.syntax.outputs) if each == name), position)
            own = name if name in main.graph.producers else origin.node.syntax.outputs[position]
            return Place(own, origin.node.site.result_span(origin.node.at, position), origin)
        if (index := main.graph.outputs.by_name.get(name)) is not None:
            return Place(name, main.declared_name_span("outputs", index))
        index = main.graph.inputs.by_name.get(name)
        return Place(name, main.name_span if index is None else main.declared_name_span("inputs", index))


def _traced(flat: Site, site: Site, model: Model, calls: tuple[NodeHandle, ...]) -> Iterator[tuple[int, Origin]]:
    """Inlining keeps the order of nodes, so the two run parallel."""
    origins = list(_expanded(site, model, model.functions, calls))
    if [node.operation.callee for node in flat.graph.nodes] != [origin.node.callee for origin in origins]:
        raise OnnxLspError("the nodes are not in order")
    for index, origin in enumerate(origins):
        yield flat.node_start(index), origin
        positions, bodies = flat.graph.nodes[index].operation.bodies, origin.node.bodies
        for position, body in zip(positions, bodies, strict=True) if len(positions) == len(bodies) else ():
            yield from _traced(flat.body(index, position), body, model, origin.calls)


def _expanded(
    site: Site, model: Model, functions: Mapping[Callee, Site], calls: tuple[NodeHandle, ...]
) -> Iterator[Origin]:
    for node in model.nodes_of(site):
        if node.callee in functions:
            yield from _expanded(functions[node.callee], model, functions, (*calls, node))
        else:
            yield Origin(node, calls)
