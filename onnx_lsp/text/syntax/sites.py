"""Graphs at their place in the text: absolute spans, nesting, and which definition a name means."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple

from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Declaration, Graph, Items, Tree

DeclarationRole = Literal["inputs", "outputs", "values"]
DECLARATION_ROLES: tuple[DeclarationRole, ...] = ("inputs", "outputs", "values")


@dataclass(frozen=True, slots=True)
class Site:
    """A graph, function or body, and where it starts. All spans that a site gives are absolute."""

    graph: Graph
    origin: int
    is_function: bool = False
    parent: Site | None = None
    holder: tuple[int, int] = (0, 0)  # for a body: its node in the parent, and its attribute in that node

    @property
    def root(self) -> Site:
        return self.parent.root if self.parent else self

    @property
    def depth(self) -> int:
        """How many graphs lie around it."""
        return 1 + self.parent.depth if self.parent else 0

    @property
    def name_span(self) -> Span:
        return self.graph.name_span.shifted(self.origin)

    def node_start(self, index: int) -> int:
        return self.origin + self.graph.nodes.start(index)

    def node_span(self, index: int) -> Span:
        return self.graph.nodes.span_of(index).shifted(self.origin)

    def operator_span(self, index: int) -> Span:
        """The callee, or the whole node if it has none."""
        callee = layout_of(self.graph.nodes[index]).callee
        return callee.shifted(self.node_start(index)) if callee and callee.end > callee.start else self.node_span(index)

    def operand_span(self, index: int, position: int) -> Span:
        return layout_of(self.graph.nodes[index]).inputs[position].shifted(self.node_start(index))

    def result_span(self, index: int, position: int) -> Span:
        return layout_of(self.graph.nodes[index]).outputs[position].shifted(self.node_start(index))

    def attribute_start(self, index: int, position: int) -> int:
        return self.node_start(index) + layout_of(self.graph.nodes[index]).attributes[position].start

    def declarations(self, role: DeclarationRole) -> Items[Declaration]:
        items: Items[Declaration] = getattr(self.graph, role)
        return items

    def declaration_start(self, role: DeclarationRole, index: int) -> int:
        return self.origin + self.declarations(role).start(index)

    def declared_name_span(self, role: DeclarationRole, index: int) -> Span:
        return self.declarations(role)[index].name_span.shifted(self.declaration_start(role, index))

    def type_span(self, role: DeclarationRole, index: int) -> Span:
        """The whole declaration, if it has no type."""
        declaration, start = self.declarations(role)[index], self.declaration_start(role, index)
        return Span(start, start + (declaration.type or declaration).length)

    def written_sizes(self, role: DeclarationRole) -> Iterator[tuple[int, int, int | str | None, Span]]:
        """Yields each size in some declarations, with its item and its axis. Those of initializers cannot change."""
        for index, declaration in enumerate(self.declarations(role)):
            type_, start = None if declaration.tensor else declaration.type, self.declaration_start(role, index)
            while type_:
                for axis, (size, span) in enumerate(zip(type_.dims or (), type_.dim_spans, strict=False)):
                    yield index, axis, size, span.shifted(start)
                start, type_ = start + type_.inner_start, type_.inner

    def body(self, index: int, position: int) -> Site:
        operation = self.graph.nodes[index].operation
        origin = self.attribute_start(index, position) + operation.attributes[position].spans[0].start
        return Site(operation.bodies[position], origin, parent=self, holder=(index, position))

    def walk(self) -> Iterator[Site]:
        """This site, then every body in it, at any depth."""
        yield self
        for index in indexes_of_true(map(attrgetter("operation.bodies"), self.graph.nodes)):
            for position in self.graph.nodes[index].operation.bodies:
                yield from self.body(index, position).walk()

    def producer(self, name: str, before: int | None = None) -> int | None:
        """The last node of this graph, before that index, that assigns the name."""
        return self.graph.chunks.producer(name, len(self.graph.nodes) if before is None else before)

    def definition(self, name: str, before: int | None = None) -> Definition | None:
        """What the name means at a node, or at the end of the graph. Looks in the enclosing graphs too."""
        if (index := self.producer(name, before)) is not None:
            return Definition(self, "nodes", index, self.graph.nodes[index].outputs.index(name))
        return self.parameter(name) or (self.parent.definition(name, self.holder[0]) if self.parent else None)

    def parameter(self, name: str) -> Definition | None:
        """The input or initializer of this graph with that name."""
        if (index := self.graph.inputs.by_name.get(name)) is not None:
            return Definition(self, "inputs", index)
        values = self.graph.values
        index = values.by_name.get(name)
        if index is not None and not values[index].tensor:  # a declared type may follow the initializer
            index = next((i for i in range(index) if values[i].tensor and values[i].name == name), None)
        return None if index is None else Definition(self, "values", index)


class Definition(NamedTuple):
    site: Site
    role: Literal["inputs", "values", "nodes"]
    item: int
    position: int = 0  # among a node's results

    @property
    def span(self) -> Span:
        if self.role == "nodes":
            return self.site.result_span(self.item, self.position)
        return self.site.declared_name_span(self.role, self.item)


def top_level_sites(tree: Tree) -> list[Site]:
    """The main graph, if there is one, then the functions."""
    return [Site(graph, tree.graphs.start(i), graph is not tree.main) for i, graph in enumerate(tree.graphs)]


def site_at(tree: Tree, offset: int) -> Site | None:
    """The innermost graph around an offset."""
    if (index := tree.graphs.index_before(offset)) < 0:
        return None
    site = Site(tree.graphs[index], tree.graphs.start(index), tree.graphs[index] is not tree.main)
    while (node := site.graph.nodes.index_at(offset - site.origin)) is not None:
        bodies = (site.body(node, position) for position in site.graph.nodes[node].operation.bodies)
        inner = next((body for body in bodies if body.origin <= offset < body.origin + body.graph.length), None)
        if inner is None:
            break
        site = inner
    return site
