"""The most memory that a graph's activations take at once."""

from __future__ import annotations

from collections.abc import Callable, Set
from functools import cache

from onnx_lsp.graph.model.blocks.wiring import Wiring
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, plain_sum
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.analysis.costs import Cost, body_runs
from onnx_lsp.text.spec.tensors import bits_of
from onnx_lsp.text.syntax.tree import Node


def peak_memory(main: Scope, wiring: Wiring, figure: Callable[[Dim], int]) -> Cost:
    """Returns it in bytes. Where it is reached may depend on the sizes, so `figure` decides that.

    Nodes run in the order of the text. Each result is a new buffer, which lives until its last reader has run.
    """
    size = cache(_bytes_of)

    @cache
    def peak_of(scope: Scope, outer_constants: frozenset[str] = frozenset()) -> Cost:
        graph, own = scope.graph, wiring if scope is main else Wiring(scope.graph, outer_constants)
        constants = {*outer_constants, *own.weights}
        last = {name: index for index, node in enumerate(graph.nodes) for name in node.reads}
        last |= dict.fromkeys(graph.outputs.by_name, len(graph.nodes))
        # The inputs of a body or a function are counted where they come from.
        live = {
            name: size(scope.fact(name)) for name in graph.inputs.by_name if scope is main and name not in own.weights
        }
        is_whole = UNKNOWN not in live.values()
        live = {name: count for name, count in live.items() if count is not UNKNOWN}
        total = dims.total(live.values())
        peaks = {total: None}
        for index, (node, outcome) in enumerate(zip(graph.nodes, scope.outcomes, strict=True)):
            before, unchanged = total, _passed_through(node) if node.operation.bodies else ()
            if own.is_constant[index]:
                constants.update(node.outputs)
            for name, fact in zip(node.outputs, () if own.is_constant[index] else outcome.outputs, strict=False):
                if name and name not in unchanged:
                    if (larger := plain_sum(total, taken := size(fact))) is not UNKNOWN:
                        total, live[name] = larger, taken
                    is_whole &= larger is not UNKNOWN
            peaks[total] = None
            if outcome.bodies or outcome.callee:
                runs = body_runs(node.operation, outcome)
                scopes = (outcome.callee, *(body for at, body in (outcome.bodies or {}).items() if runs[at].known != 0))
                # The results of a branch or a call are the node's own. A turn's stand beside those of earlier turns.
                around = before if outcome.callee or node.operation.callee.name == "If" else total
                for inner in (peak_of(s, frozenset(constants.intersection(s.graph.captures))) for s in scopes if s):
                    peaks[larger := plain_sum(around, inner.known)] = None
                    is_whole &= inner.is_whole and larger is not UNKNOWN
            for name in node.reads + node.outputs:
                if name in live and last.get(name, index) == index:
                    total = plain_sum(total, live.pop(name), -1)
        return Cost(max((peak for peak in peaks if peak is not UNKNOWN), key=figure, default=0), is_whole)

    return peak_of(main)


def _passed_through(node: Node) -> Set[str]:
    """Returns the results of a Loop that are its operands unchanged, as the weights of a Keras layer are."""
    if node.operation.callee.name != "Loop":
        return frozenset()
    body = next(iter(node.operation.bodies.values()))
    carried = zip(node.outputs, body.inputs.items[2:], body.outputs.items[1:], strict=False)
    return {name for name, given, result in carried if given.name == result.name}


def _bytes_of(fact: Fact) -> Dim:
    if fact.kind != "tensor" or fact.shape is None or not (bits := bits_of(fact.element)):
        return UNKNOWN
    return dims.product((*fact.shape, -(-bits // 8)))
