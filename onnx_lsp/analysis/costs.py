"""How large a graph is: its parameters, and the multiply-adds of its products, convolutions and recurrences."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from onnx_lsp.model.blocks.wiring import Wiring
from onnx_lsp.shapes import dim_text, dims
from onnx_lsp.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.shapes.facts import Shape
from onnx_lsp.shapes.scope import Outcome, Scope
from onnx_lsp.spec import tensors
from onnx_lsp.syntax.tree import Graph, Operation, Tensor

_NO_WEIGHTS = ("int64", "bool", "string")  # shapes, indices, masks and labels


def parameter_count(graph: Graph) -> int:
    """The elements of its initializers and Constant tensors, also in bodies."""
    literals = [given.tensor for given in (*graph.inputs, *graph.values) if given.tensor]
    operations = Counter(map(attrgetter("operation"), graph.nodes))
    return sum(map(_weights_in, literals)) + sum(uses * _held_by(each) for each, uses in operations.items())


def parameters_by_node(wiring: Wiring) -> list[int]:
    """A weight counts for the first node that reads it."""
    unread, held = dict(wiring.weights), cache(_held_by)
    return [
        held(node.operation) + sum(_weights_in(unread.pop(name)) for name in node.reads if name in unread)
        for node in wiring.graph.nodes
    ]


def _held_by(operation: Operation) -> int:
    values = (value for attribute in operation.attributes for value in attribute.values[:1])
    literals = (value for value in values if isinstance(value, Tensor) and operation.callee.name == "Constant")
    return sum(map(_weights_in, literals)) + sum(map(parameter_count, operation.bodies.values()))


def _weights_in(tensor: Tensor) -> int:
    return 0 if tensor.type.element in _NO_WEIGHTS else math.prod(max(dim, 0) for dim in tensors.dims_of(tensor))


class Cost(NamedTuple):
    known: Dim = 0
    is_whole: bool = True  # if not, some nodes could not be counted


def multiply_adds(scope: Scope, calls: dict[Scope, Cost] | None = None) -> Cost:
    """Of one run. How often a body runs is not known, so work in one only makes the count incomplete."""
    calls = {} if calls is None else calls
    uses = Counter(zip(map(attrgetter("operation"), scope.graph.nodes), scope.outcomes, strict=True))
    return _sum((_with_inner_work(*node, calls), count) for node, count in uses.items())


def multiply_adds_by_node(scope: Scope) -> list[Cost]:
    cost_of = cache(partial(_with_inner_work, calls={}))
    return list(map(cost_of, map(attrgetter("operation"), scope.graph.nodes), scope.outcomes))


def total_of(costs: Iterable[Cost]) -> Cost:
    return _sum(Counter(costs).items())


def _sum(counted: Iterable[tuple[Cost, int]]) -> Cost:
    total, is_whole = Cost()
    for cost, count in counted:
        larger = dims.add(total, dims.product((cost.known, count)))
        is_whole &= cost.is_whole and dim_text.is_nameable(larger)
        total = larger if dim_text.is_nameable(larger) else total
    return Cost(total, is_whole)


def _with_inner_work(operation: Operation, outcome: Outcome, calls: dict[Scope, Cost]) -> Cost:
    if outcome.callee and outcome.callee not in calls:
        calls[outcome.callee] = multiply_adds(outcome.callee, calls)
    cost = calls[outcome.callee] if outcome.callee else _of_node(operation, outcome)
    in_bodies = any(multiply_adds(body, calls) != Cost() for body in (outcome.bodies or {}).values())
    return Cost(cost.known, cost.is_whole and not in_bodies)


def _of_node(operation: Operation, outcome: Outcome) -> Cost:
    domain, name, _ = operation.callee
    rule = _RULES.get(name) if domain in ("", "com.microsoft") else None
    if rule is None or (domain and name.endswith("Attention")):
        return Cost(0, not (domain and re.search("MatMul|Gemm|Conv|Attention|LSTM|MoE", name)))
    shapes = [fact.shape if fact else None for fact in outcome.inputs]
    attributes = {a.name: a.values[0] for a in operation.attributes if a.values}
    try:
        return Cost(rule(_Node(shapes, outcome.outputs[0].shape, attributes)))
    except (_UnknownError, IndexError):
        return Cost(0, False)


class _UnknownError(Exception):
    pass


class _Node(NamedTuple):
    shapes: Sequence[Shape | None]
    result_shape: Shape | None
    attributes: Mapping[str, object]

    def shape(self, operand: int) -> Shape:
        if (shape := self.shapes[operand]) is None:
            raise _UnknownError
        return shape

    @property
    def result(self) -> Shape:
        if self.result_shape is None:
            raise _UnknownError
        return self.result_shape


def _product(node: _Node) -> Dim:
    if node.attributes.get("transBatchA"):
        raise _UnknownError
    return dims.product((*node.result, node.shape(0)[-2 if node.attributes.get("transA") else -1]))


def _convolution(weights: int) -> Callable[[_Node], Dim]:
    return lambda node: dims.product((*node.result, *node.shape(weights)[1:]))


def _recurrence(node: _Node) -> Dim:
    return dims.product((*node.shape(0)[:2], dims.add(dims.product(node.shape(1)), dims.product(node.shape(2)))))


def _attention(node: _Node) -> Dim:
    query, keys = node.shape(0), node.shape(1)[-2]
    if any(node.shapes[4:5]):
        keys = dims.add(keys, node.shape(4)[-2])
    return dims.product((keys, dims.add(dims.product(query), dims.product(node.result))))


def _einsum(node: _Node) -> Dim:
    """Every letter's size, and what an ellipsis stands for. More operands cost what their order makes them."""
    left, _, right = str(node.attributes.get("equation")).replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != 2:
        return 0 if len(terms) == 1 else UNKNOWN
    kept = right if "->" in str(node.attributes.get("equation")) else [c for c in left if left.count(c) == 1]
    summed: dict[str, Dim] = {}
    for operand, term in enumerate(terms):
        before, _, after = term.partition("...")
        shape = node.shape(operand)
        sizes = (*zip(before, shape, strict=False), *zip(reversed(after), reversed(shape), strict=False))
        summed |= {letter: size for letter, size in sizes if letter not in kept and summed.get(letter, 1) == 1}
    return dims.product((*node.result, *summed.values()))


_PRODUCTS = "MatMul Gemm MatMulInteger QLinearMatMul FusedMatMul MatMulNBits MatMulIntegerToFloat DynamicQuantizeMatMul"
_RULES: dict[str, Callable[[_Node], Dim]] = {
    **dict.fromkeys(_PRODUCTS.split(), _product),
    **dict.fromkeys(("Conv", "ConvInteger", "DeformConv", "FusedConv"), _convolution(1)),
    "QLinearConv": _convolution(3),
    "ConvTranspose": lambda node: dims.product((*node.shape(0), *node.shape(1)[1:])),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrence),
    "Attention": _attention,
    "Einsum": _einsum,
}
