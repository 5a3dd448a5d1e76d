"""The work of a graph: the multiply-adds of its products, convolutions and recurrences."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.scope import Outcome, Scope
from onnx_lsp.graph.shapes.turn_counts import turn_count
from onnx_lsp.text.syntax.tree import Operation


class Cost(NamedTuple):
    known: Dim = 0
    is_whole: bool = True  # if not, some nodes could not be counted

    def times(self, other: Cost) -> Cost:
        if Cost() in (self, other):
            return Cost()
        product = dims.product((self.known, other.known))
        return Cost(0, False) if product is UNKNOWN else Cost(product, self.is_whole and other.is_whole)


def multiply_adds(scope: Scope, known: dict[Scope, Cost] | None = None) -> Cost:
    """Counts the work of one run, with bodies and calls. `known` keeps the counts of those."""
    known = {} if known is None else known
    if scope not in known:
        uses = Counter(zip(map(attrgetter("operation"), scope.graph.nodes), scope.outcomes, strict=True))
        known[scope] = _sum((_with_inner_work(*node, known), count) for node, count in uses.items())
    return known[scope]


def multiply_adds_by_node(scope: Scope, known: dict[Scope, Cost]) -> list[Cost]:
    cost_of = cache(partial(_with_inner_work, known=known))
    return list(map(cost_of, map(attrgetter("operation"), scope.graph.nodes), scope.outcomes))


def body_runs(operation: Operation, outcome: Outcome) -> dict[int, Cost]:
    """Returns how often each body runs, or may run. Where data decides the turns, one of them is counted."""
    runs = {position: _runs(operation, outcome, position, body) for position, body in (outcome.bodies or {}).items()}
    return {position: Cost(1, False) if count is UNKNOWN else Cost(count) for position, count in runs.items()}


def _runs(operation: Operation, outcome: Outcome, position: int, body: Scope) -> Dim:
    operator, first = str(operation.callee), outcome.inputs[0] if outcome.inputs else None
    if operator == "If":
        never = (0,) if operation.index_of("then_branch") == position else (1,)
        return 0 if first and first.contents == never else 1
    if operator == "Loop":
        return turn_count(outcome.inputs, body)
    if operator == "SequenceMap" and first:
        return first.length
    if operator == "Scan" and outcome.inputs and (last := outcome.inputs[-1]) and last.shape:
        if len(outcome.inputs) > len(body.graph.inputs):  # before opset 9, it also runs through a batch
            return dims.product(last.shape[:2])
        axes = (each.values[-1] for each in operation.attributes if each.name == "scan_input_axes" and each.values)
        return last.shape[axis % len(last.shape)] if isinstance(axis := next(axes, 0), int) else UNKNOWN
    return UNKNOWN


def does_multiply_adds(operator: str) -> bool:
    return operator in _RULES


def total_of(costs: Iterable[Cost]) -> Cost:
    return _sum(Counter(costs).items())


def _sum(counted: Iterable[tuple[Cost, int]]) -> Cost:
    total, is_whole = Cost()
    for cost, count in counted:
        larger = dims.add(total, dims.product((cost.known, count)))
        is_whole &= cost.is_whole and larger is not UNKNOWN
        total = total if larger is UNKNOWN else larger
    return Cost(total, is_whole)


def _with_inner_work(operation: Operation, outcome: Outcome, known: dict[Scope, Cost]) -> Cost:
    if outcome.callee:
        return multiply_adds(outcome.callee, known)
    if not outcome.bodies:
        return _of_node(operation, outcome)
    costs = [runs.times(multiply_adds(outcome.bodies[at], known)) for at, runs in body_runs(operation, outcome).items()]
    if operation.callee.name != "If":
        return total_of(costs)
    dearer = dims.maximum(*([cost.known for cost in costs if cost.known != 0] or [0]))
    return Cost(costs[0].known, False) if dearer is UNKNOWN else Cost(dearer, all(cost.is_whole for cost in costs))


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
    **dict.fromkeys(("RNN", "GRU", "LSTM", "DynamicQuantizeLSTM"), _recurrence),
    "Attention": _attention,
    "Einsum": _einsum,
}
