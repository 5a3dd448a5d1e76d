"""Handles for the nodes and values of one version of a model, across its bodies and functions.

A graph's handle is its `Site`. Handles are cheap, compare by what they stand for, and never change.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.blocks.hierarchy import Hierarchy
from onnx_lsp.graph.model.carried_uses import CarriedUses
from onnx_lsp.graph.shapes.cautious import Doubts, infer_cautiously
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact
from onnx_lsp.graph.shapes.inference import Environment, Inference, infer
from onnx_lsp.text.spec import schemas, tensor_faults, tensors
from onnx_lsp.text.spec.schemas import Schema
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.literal_sites import literals_in
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import Definition, Site, top_level_sites
from onnx_lsp.text.syntax.text import Edit, Source, Span
from onnx_lsp.text.syntax.tree import Attribute, Callee, Graph, Node, Operation, Tensor, Tree

_PLAIN_CONSTANTS = {"int": np.int64, "ints": np.int64, "float": np.float32, "floats": np.float32}


class Model:
    def __init__(self, source: Source, tree: Tree, environment: Environment, known: Inference | None = None) -> None:
        """`known` is an inference of this text or an earlier one, to start from."""
        self.source, self.tree, self.environment, self._known = source, tree, environment, known
        self.bound_sizes: Mapping[str, int] = environment.dims
        self._hierarchies: dict[Site, Hierarchy] = {}
        self._pinned: dict[Site, Set[str]] = {}

    @classmethod
    def of(cls, source: Source, inference: Inference) -> Model:
        return cls(source, inference.tree, inference.environment, inference)

    def edited(self, edits: Sequence[Edit]) -> Model:
        source = self.source.edited(edits)
        return Model(source, parse(source.text, self.tree, self.tree.kind, edits), self.environment, self._known)

    @cached_property
    def inference(self) -> Inference:
        """What holds at every size, whatever the `dims` setting binds just now."""
        known = self._known
        if known is None or known.tree is not self.tree or known.environment.dims or not known.complete:
            known = self._known = infer(self.tree, replace(self.environment, dims={}), known)
        return known

    @cached_property
    def cautious(self) -> Inference:
        """What a rewrite may rely on: it holds wherever the model runs, whatever its declarations claim."""
        return infer_cautiously(self.tree, self.environment)

    @cached_property
    def doubts(self) -> Doubts:
        return Doubts(self.inference, self.cautious)

    @cached_property
    def top_level(self) -> list[Site]:
        """The main graph, if there is one, and the functions."""
        return top_level_sites(self.tree)

    @property
    def main(self) -> Site | None:
        return self.top_level[0] if self.tree.main else None

    @cached_property
    def functions(self) -> dict[Callee, Site]:
        """Those that a node can call."""
        sites = (site for site in reversed(self.top_level) if site.is_function)
        return {site.graph.callee: site for site in sites if not traits.is_standard(site.graph.callee)}

    @cached_property
    def carried_uses(self) -> CarriedUses:
        return CarriedUses(self.tree)

    def pinned_names(self, site: Site) -> Set[str]:
        """Gives the names in a graph that something other than an operand uses, so that their values must stay.

        They are its outputs, and what annotations, training information and the defaults of attributes name.
        """
        if site not in self._pinned:
            hidden = (body.captures for body in default_bodies(site))
            self._pinned[site] = set(site.graph.outputs.by_name).union(self.carried_uses.names_in(site), *hidden)
        return self._pinned[site]

    @property
    def undefined_names(self) -> list[str]:
        """The names that are read, also in bodies and functions, and that nothing defines."""
        return [name for top in self.tree.graphs for name in top.captures if name not in top.producers]

    @property
    def weight_bytes(self) -> int:
        literals = (tensor for _, tensor in literals_in(self.tree))
        return sum(tensors.byte_size(each.type.element, math.prod(tensors.dims_of(each))) or 0 for each in literals)

    def hierarchy(self, site: Site) -> Hierarchy:
        """A graph's blocks. It takes a pass over all nodes, so it is not for each keystroke."""
        if site not in self._hierarchies:
            self._hierarchies[site] = Hierarchy(site, self.tree.text)
        return self._hierarchies[site]

    def graphs(self) -> Iterator[Site]:
        """Every graph, body and function."""
        return (site for top in self.top_level for site in top.walk())

    def nodes(self, *operators: str | Callee) -> Iterator[NodeHandle]:
        """All nodes, or those of some operators. A plain name is one of the default domain."""
        wanted = {Callee("", each) if isinstance(each, str) else each for each in operators}
        for site in self.graphs():
            for start, chunk in site.graph.chunks:
                if not wanted or not wanted.isdisjoint(chunk.mention_sets[0]):
                    found = (i for i, n in enumerate(chunk.nodes, start) if not wanted or n.operation.callee in wanted)
                    yield from (NodeHandle(self, site, index) for index in found)

    def operator_of(self, results: Sequence[str]) -> Span | None:
        """Returns where the operator stands of the first node that gives one of these values."""
        nodes = ((site, site.graph.producers.get(name)) for site in self.graphs() for name in results)
        return next((site.operator_span(index) for site, index in nodes if index is not None), None)

    def nodes_of(self, site: Site, indexes: Iterable[int] | None = None) -> list[NodeHandle]:
        return [NodeHandle(self, site, at) for at in (range(len(site.graph.nodes)) if indexes is None else indexes)]

    def value(self, site: Site, name: str, before: int | None = None) -> ValueHandle:
        """What a name means at a node of a graph, or at its end."""
        definition = site.definition(name, before)
        return ValueHandle(self, definition.site if definition else site.root, name, definition)


class NodeHandle(NamedTuple):
    model: Model
    site: Site
    at: int

    @property
    def syntax(self) -> Node:
        return self.site.graph.nodes[self.at]

    @property
    def span(self) -> Span:
        return self.site.node_span(self.at)

    @property
    def callee(self) -> Callee:
        return self.syntax.operation.callee

    @property
    def operator(self) -> str:
        """Returns the operator as it is written: `Add`, or `com.microsoft.Gelu`."""
        return str(self.callee)

    def attribute(self, name: str, default: Any = None) -> Any:
        position = self.syntax.operation.index_of(name)
        return default if position is None else value_of(self.syntax.operation.attributes[position])

    @property
    def schema(self) -> Schema | None:
        return schema_at(self.site, self.at)

    @property
    def inputs(self) -> list[ValueHandle]:
        """An omitted operand has the name ""."""
        return [self.model.value(self.site, name, self.at) for name in self.syntax.inputs]

    @property
    def reads(self) -> list[ValueHandle]:
        """The operands that are given, and the values that its bodies capture."""
        return [self.model.value(self.site, name, self.at) for name in self.syntax.reads if name]

    @property
    def outputs(self) -> list[ValueHandle]:
        """The results that have a name."""
        named = ((position, name) for position, name in enumerate(self.syntax.outputs) if name)
        return [ValueHandle(self.model, self.site, n, Definition(self.site, "nodes", self.at, at)) for at, n in named]

    @property
    def input(self) -> ValueHandle:
        return self.inputs[0]

    @property
    def output(self) -> ValueHandle:
        return self.outputs[0]

    @property
    def bodies(self) -> list[Site]:
        return [self.site.body(self.at, position) for position in self.syntax.operation.bodies]

    @property
    def holder(self) -> NodeHandle | None:
        """The node whose body it is in."""
        return NodeHandle(self.model, self.site.parent, self.site.holder[0]) if self.site.parent else None

    @property
    def is_known(self) -> bool:
        """Whether it is no custom operator, which may have effects beside its results."""
        return self.callee in self.model.functions or traits.is_registered(self.callee)


class Use(NamedTuple):
    node: NodeHandle
    operand: int


class ValueHandle(NamedTuple):
    """A name is not enough, since a body may use one of the enclosing graph's for something else."""

    model: Model
    site: Site  # that defines it
    name: str
    definition: Definition | None  # None for a free name

    @property
    def producer(self) -> NodeHandle | None:
        made = self.definition
        return NodeHandle(self.model, made.site, made.item) if made and made.role == "nodes" else None

    @property
    def uses(self) -> list[Use]:
        """Also those in bodies."""
        return list(self._uses_in(self.site))

    def _uses_in(self, site: Site) -> Iterator[Use]:
        for node in self.model.nodes_of(site, site.graph.chunks.readers(self.name)):
            if site.definition(self.name, node.at) in (self.definition, None):  # an unsorted use finds none
                yield from (Use(node, at) for at, name in enumerate(node.syntax.inputs) if name == self.name)
                for body in node.bodies:
                    yield from self._uses_in(body)

    @property
    def is_graph_input(self) -> bool:
        return self.definition is not None and self.definition.role == "inputs"

    @property
    def is_graph_output(self) -> bool:
        return self.name in self.site.graph.outputs.by_name

    @property
    def is_pinned(self) -> bool:
        """Whether it must keep its name and type even if no node reads it, as an output or an annotated value must."""
        return self.name in self.model.pinned_names(self.site)

    @property
    def type(self) -> Fact:
        """With its shape, and with its contents if it is small and they are known."""
        return self.model.inference.fact(self.site, self.name) if self.definition else ANYTHING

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

    @property
    def is_constant(self) -> bool:
        """Whether it is a Constant, or an initializer that neither a caller nor training can change."""
        if node := self.producer:
            return node.callee == traits.CONSTANT
        if self.name in self.model.carried_uses.trained and self.site == self.model.main:
            return False
        return self.initializer is not None and (not self.is_graph_input or (ir_version(self.site) or 4) < 4)

    @property
    def constant(self) -> NDArray[Any] | None:
        """Its values, if it is constant. It may read weights."""
        weights = self.model.environment.weights
        if node := self.producer:
            return constant_of(node.syntax.operation, weights)
        if (made := self.initializer) and self.is_constant:
            literal = self.site.declarations("inputs" if made.role == "inputs" else "values")[made.item].tensor
            return array_of(literal, weights)
        return None


def constant_of(operation: Operation, weights: Weights | None) -> NDArray[Any] | None:
    """Returns the values of a Constant, or None for any other node."""
    if operation.callee != traits.CONSTANT or not operation.attributes:
        return None
    given = operation.attributes[0]
    if given.kind in _PLAIN_CONSTANTS and given.reference is None:
        return np.array(given.values if given.is_list else given.values[0], _PLAIN_CONSTANTS[given.kind])
    return array_of(next(iter(given.values), None), weights)


def array_of(literal: object, weights: Weights | None) -> NDArray[Any] | None:
    if isinstance(literal, Tensor) and tensor_faults.is_readable(literal):
        return tensors.tensor_to_array(literal, weights)
    return None


def value_of(attribute: Attribute) -> Any:
    """A list is a tuple."""
    if attribute.reference is not None:
        raise OnnxLspError(f"`{attribute.name}` refers to an attribute of the function")
    return attribute.values if attribute.is_list else attribute.values[0]


def default_bodies(site: Site) -> list[Graph]:
    """The graphs that are defaults of a function's attributes. They have no handles, so no change reaches them."""
    return [attribute.body for attribute in site.root.graph.attributes if attribute.body]


def opsets_at(site: Site) -> Mapping[str, int]:
    return schemas.opsets_of(site.root.graph.header) or {}


def schema_at(site: Site, index: int) -> Schema | None:
    domain, name, _ = site.graph.nodes[index].operation.callee
    return schemas.find(domain, name, opsets_at(site).get(domain))


def ir_version(site: Site) -> int | None:
    header = site.root.graph.header
    entry = header.get("ir_version") if header else None
    return entry.value if entry and isinstance(entry.value, int) else None
