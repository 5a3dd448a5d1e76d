"""The values and nodes of two models as one web of terms, in which a value that both compute exists once."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Any

import onnx

from onnx_lsp.graph import traits
from onnx_lsp.graph.model.order import in_order
from onnx_lsp.running.runtimes.backends import Runtime
from onnx_lsp.running.runtimes.tasks import Form, Outline, node_named_in
from onnx_lsp.text.spec import schemas, tensor_data
from onnx_lsp.text.spec.weights import available
from onnx_lsp.text.syntax.tree import Callee


class Kind(IntEnum):
    """What a value depends on. Only data may be replaced by made-up values; the rest must stay as it is."""

    CONSTANT = 0
    SIZED = 1  # the sizes of the inputs, or a mask
    DATA = 2


@dataclass(eq=False, slots=True)
class Term:
    """A value of one of the two models."""

    name: str
    kind: Kind
    side: Side
    number: int  # higher than that of every term that it is computed from
    node: Node | None = None
    tensor: onnx.TensorProto | None = None
    form: Form = Form()  # noqa: RUF009
    type: onnx.TypeProto | None = None  # of a value that is no tensor
    twin: Term | None = None  # a term of the reference that is known to be equal
    is_shared: bool = False  # the model computes it too
    is_mask: bool = False  # it is computed from a mask, and from no data

    @property
    def resolved(self) -> Term:
        """Returns the term that stands for all that are equal to this one."""
        term = self
        while term.twin:
            term = term.twin
        return term


Scope = ChainMap[str, Term]


@dataclass(eq=False, slots=True)
class Node:
    proto: onnx.NodeProto
    side: Side
    scope: Scope
    offset: int  # in the text of its model
    signature: Hashable  # equal for nodes that do the same to their operands, whatever their bodies hold
    operands: list[Term | None]
    captures: dict[str, Term]
    is_known: bool  # it is no custom operator
    results: list[Term | None] = field(default_factory=list)

    @property
    def reads(self) -> list[Term]:
        return [term.resolved for term in (*self.operands, *self.captures.values()) if term]

    @property
    def key(self) -> Hashable:
        """Returns what two nodes without bodies have in common just if they give the same."""
        return self.signature, tuple(term and term.resolved for term in self.operands)

    @property
    def bodies(self) -> dict[str, onnx.GraphProto]:
        return _bodies(self.proto)


class Web:
    """What the two sides have in common."""

    def __init__(self) -> None:
        self.numbers = count()
        self.constants: dict[Hashable, Term] = {}


class Side:
    """One of the two models. It turns its graphs into terms."""

    def __init__(self, outline: Outline, runtime: Runtime, web: Web, *, is_reference: bool) -> None:
        self.outline, self.runtime, self.is_reference, self._web = outline, runtime, is_reference, web
        self.model = onnx.ModelProto.FromString(outline.model)
        self.functions = {(each.domain, each.name, each.overload): each for each in self.model.functions}
        self._opsets = {_plain(each.domain): each.version for each in self.model.opset_import}

    def leaf(self, name: str, kind: Kind, form: Form = Form()) -> Term:  # noqa: B008
        return Term(name, kind, self, next(self._web.numbers), form=form)

    def constant(self, name: str, tensor: onnx.TensorProto) -> Term:
        """Returns one term for all tensors that are plainly the same. Others are compared when they must be."""
        key = tensor.data_type, tuple(tensor.dims), self._identity(tensor)
        if (term := self._web.constants.get(key)) is None:
            form = Form(tensor_data.element_of(tensor), tuple(tensor.dims))
            term = self._web.constants[key] = self.leaf(name, Kind.CONSTANT, form)
            term.tensor = tensor
        return term

    def _identity(self, tensor: onnx.TensorProto) -> Hashable:
        if external := tensor_data.extent_of(tensor):
            place = available(self.outline.weights).file_of(external)
            return (os.path.realpath(place[0]), place[1]) if place else (id(self.outline.weights), external)
        raw = tensor_data.raw_of(tensor)
        return tuple(tensor.string_data) if raw is None else raw

    def nodes_of(self, graph: onnx.GraphProto, scope: Scope) -> Iterator[Node]:
        """Yields the nodes that the graph's outputs need, in order, and puts their results into the scope."""
        own = scope.maps[0]
        own.update((each.name, self.constant(each.name, each)) for each in graph.initializer if each.name not in own)
        sparse = (
            onnx.helper.make_node("Constant", [], [each.values.name], sparse_value=each)
            for each in graph.sparse_initializer
        )
        protos = [*sparse, *graph.node]
        captures = [_captures(proto) for proto in protos]
        producers = {name: index for index, proto in enumerate(protos) for name in proto.output if name}

        def needs(names: Sequence[str]) -> list[int]:
            return sorted(producers[name] for name in names if name in producers)

        wanted = needs([each.name for each in graph.output])
        for index in in_order(wanted, lambda at: needs([*protos[at].input, *captures[at]]), breaks_cycles=True):
            proto = protos[index]
            if proto.op_type == "Constant" and not _plain(proto.domain) and _holds_a_tensor(proto):
                own[proto.output[0]] = self.constant(proto.output[0], proto.attribute[0].t)
                continue
            node = self._node(proto, captures[index], scope)
            own.update((term.name, term) for term in node.results if term)
            yield node

    def term(self, name: str, scope: Scope) -> Term:
        """Returns what a name means. One that nothing defines gets a term with no value."""
        if name not in scope:
            scope.maps[-1][name] = self.leaf(name, Kind.DATA)
        return scope[name]

    def _node(self, proto: onnx.NodeProto, captured: Sequence[str], scope: Scope) -> Node:
        callee = Callee(_plain(proto.domain), proto.op_type, proto.overload)
        is_call = (proto.domain, proto.op_type, proto.overload) in self.functions and not traits.is_standard(callee)
        opset = self._opsets.get(callee.domain)
        schema = schemas.find(callee.domain, callee.name, opset) if opset else None
        # Only the same version of an operator is taken on trust, so a change of opset is really tried.
        version = self.is_reference if is_call else ("since", schema.since) if schema else ("opset", opset)
        attributes = tuple(sorted(self._spelt(each) for each in proto.attribute))
        if str(callee) in ("If", "Loop"):
            version = "any", None  # later versions only take more types, so their bodies are compared node by node
        signature = callee, version, attributes, tuple(map(bool, proto.output))
        operands = [self.term(name, scope) if name else None for name in _trimmed(proto.input)]
        captures = {name: self.term(name, scope) for name in captured}
        offset = node_named_in(proto.name) or -1
        node = Node(proto, self, scope, offset, signature, operands, captures, is_call or traits.is_registered(callee))
        kind = max((term.kind for term in node.reads), default=Kind.CONSTANT)
        if not node.is_known or draws(proto):
            kind = Kind.DATA
        elif proto.op_type in traits.READ_ONLY_SIZES:
            kind = min(kind, Kind.SIZED)
        forms = self.outline.forms.get(offset, ())
        is_mask = (
            kind is Kind.SIZED and proto.op_type not in traits.READ_ONLY_SIZES and any(t.is_mask for t in node.reads)
        )
        for position, name in enumerate(proto.output):
            form = forms[position] if position < len(forms) else Form()
            term = Term(name, kind, self, next(self._web.numbers), node, form=form, is_mask=is_mask)
            node.results.append(term if name else None)
        return node

    def _spelt(self, attribute: onnx.AttributeProto) -> tuple[str, bytes]:
        if attribute.type == attribute.GRAPH:
            return attribute.name, b""
        if attribute.type not in (attribute.INT, attribute.INTS, attribute.FLOAT):
            # Two models may name one place for other bytes, so external tensors are read.
            attribute = onnx.AttributeProto.FromString(attribute.SerializeToString())
            for tensor in tensor_data.tensors_in(attribute):
                tensor_data.load(tensor, self.outline.weights)
        return attribute.name, attribute.SerializeToString(deterministic=True)


def draws(proto: onnx.NodeProto) -> bool:
    """Says whether a node, or one in its bodies, draws random numbers. Each such node has been given a seed."""
    inner = (node for body in _bodies(proto).values() for node in body.node)
    return traits.draws(proto.op_type, proto.input) or any(map(draws, inner))


def _plain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _trimmed(names: Sequence[str]) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _holds_a_tensor(proto: onnx.NodeProto) -> bool:
    return len(proto.output) == len(proto.attribute) == 1 and proto.attribute[0].HasField("t")


def _bodies(proto: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: each.g for each in proto.attribute if each.type == each.GRAPH}


def _captures(proto: onnx.NodeProto) -> list[str]:
    """Returns the names that the node's bodies read from the graphs around them."""
    captured: Mapping[str, None] = {}
    for body in _bodies(proto).values():
        own = {each.name for each in (*body.input, *body.initializer)}
        own.update(each.values.name for each in body.sparse_initializer)
        own.update(name for inner in body.node for name in inner.output)
        read = [name for inner in body.node for name in (*inner.input, *_captures(inner))]
        read += (each.name for each in body.output)
        captured = {**captured, **dict.fromkeys(name for name in read if name and name not in own)}
    return list(captured)
