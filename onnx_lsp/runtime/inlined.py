"""A model with its functions inlined, so that their values can be looked at, and the way back to its own text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model, NodeHandle
from onnx_lsp.shapes.inference import Inference, infer
from onnx_lsp.syntax.sites import Site, site_at, top_level_sites
from onnx_lsp.syntax.text import Source, Span
from onnx_lsp.syntax.tree import Callee


class Origin(NamedTuple):
    node: NodeHandle
    calls: tuple[NodeHandle, ...] = ()  # that lead to it, outermost first


class Place(NamedTuple):
    name: str  # in the main graph if it is known there, and else in its function
    span: Span
    origin: Origin | None = None


class Inlined:
    """If a function cannot be inlined, none is, and their values are not seen."""

    def __init__(self, source: Source, inference: Inference) -> None:
        self.original = Model.of(source, inference)
        self.inference, self._origins = inference, dict[int, Origin]()
        main = self.original.top_level[0]
        if self.original.functions and not main.graph.captures:
            from onnx_lsp.transforms.flattened import Flattened

            with suppress(OnnxLspError):
                tree = Flattened(self.original, inline=True).model.tree
                origins = dict(_traced(top_level_sites(tree)[0], main, self.original, ()))
                self.inference, self._origins = infer(tree, inference.environment), origins
        self.site = top_level_sites(self.inference.tree)[0]
        self.graph = self.site.graph

    def origin(self, index: int) -> Origin:
        return self._origins.get(self.site.node_start(index)) or Origin(NodeHandle(self.original, self.site, index))

    def origin_at(self, start: int) -> Origin | None:
        """Of the node that starts there, which may be in a body."""
        if self._origins:
            return self._origins.get(start)
        site = site_at(self.inference.tree, start)
        index = site.graph.nodes.index_at(start - site.origin) if site else None
        return Origin(NodeHandle(self.original, site, index)) if site and index is not None else None

    def place(self, name: str) -> Place:
        """Where a node makes it, or else where it is an output or an input."""
        main = self.original.top_level[0]
        if (index := self.graph.producers.get(name)) is not None:
            origin, position = self.origin(index), self.graph.nodes[index].outputs.index(name)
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
