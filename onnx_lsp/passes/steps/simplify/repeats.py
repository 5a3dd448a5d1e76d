"""Nodes and constants that an earlier one of their graph equals."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.rewriting.patterns import ANY_NODE
from onnx_lsp.graph.rewriting.rules import Match, Result, rewrite
from onnx_lsp.passes.steps.simplify.knowledge import array_of, sizes_in
from onnx_lsp.text.syntax.tree import Operation


@rewrite(ANY_NODE, example="float[2] x -> a = Neg (x) b = Neg (x) y = Mul (a, b)", group="last")
def repeated_node(match: Match, graph: Builder) -> Result:
    node, seen = match.node, match.notes.setdefault(repeated_node, {})
    if node.operator == "Constant":
        return None
    for key in _keys(node):
        first: Node = seen.setdefault(key, node)
        if first is not node and not first.is_removed:
            return first.outputs
        seen[key] = node
    return None


def _keys(node: Node) -> list[Hashable]:
    is_unordered = len(node.inputs) > 1 and node.operator in traits.COMMUTATIVE and node.graph.opset > 6
    operands = sorted(node.inputs, key=id) if is_unordered else node.inputs
    results = len(node.outputs) == 1 or tuple(map(bool, node.outputs))
    key, fact = (_meaning(node.operation), results, *operands), node.outputs[0].fact
    if fact.contents and results is True and (sizes := sizes_in(fact)):
        return [(fact.element, fact.shape, sizes), key]  # sizes that are equal, however they were computed
    return [key]


@lru_cache(1 << 12)
def _meaning(operation: Operation) -> Hashable:
    """Unlike a float, its text tells 0.0 from -0.0. A tensor equals only itself."""
    return operation.callee, frozenset(
        each if each.kind.startswith(("tensor", "sparse", "type")) else (each.name, repr(each.values))
        for each in operation.attributes
    )


def share_constants(graph: Graph) -> None:
    """Makes all readers of equal small constants read the first of them."""
    firsts: dict[Hashable, Value] = {}
    for value in (*graph.initializers, *(node.output for node in graph if node.operator == "Constant")):
        array = array_of(value) if value.readers and not value.is_pinned else None
        if array is not None and array.dtype != object:
            first = firsts.setdefault((array.dtype, array.shape, array.tobytes()), value)
            if first is not value:
                graph.replace_uses(value, first)
                graph.prune([value])
            elif value.role != "result":  # it stands above every node, so a rule may take it for a new constant
                graph.shared_constants[array.dtype, array.shape, array.tobytes()] = value
