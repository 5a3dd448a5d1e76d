"""The most memory that a graph's activations take at once."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from onnx_lsp.model.blocks.wiring import Wiring
from onnx_lsp.shapes import dim_text, dims
from onnx_lsp.shapes.expressions import UNKNOWN, Dim, plain_sum
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.shapes.scope import Scope
from onnx_lsp.spec.tensors import bits_of


class Peaks(NamedTuple):
    """Which is the highest may depend on the sizes."""

    candidates: list[Dim]  # in bytes
    is_whole: bool  # if not, some values could not be counted


def peak_memory(scope: Scope, wiring: Wiring) -> Peaks:
    """Nodes run in the order of the text. Each result is a new buffer, which lives until its last reader has run."""
    graph, size = scope.graph, cache(_bytes_of)
    last = {name: index for index, node in enumerate(graph.nodes) for name in node.reads}
    last |= dict.fromkeys(graph.outputs.by_name, len(graph.nodes))
    live = {name: size(scope.fact(name)) for name in graph.inputs.by_name if name not in wiring.weights}
    is_whole = UNKNOWN not in live.values()
    live = {name: count for name, count in live.items() if count is not UNKNOWN}
    total = dims.total(live.values())
    peaks = {total: None}
    for index, (node, outcome) in enumerate(zip(graph.nodes, scope.outcomes, strict=True)):
        is_whole &= not (outcome.bodies or outcome.callee)
        for name, fact in zip(node.outputs, () if wiring.is_constant[index] else outcome.outputs, strict=False):
            if name and (larger := plain_sum(total, size(fact))) is not UNKNOWN:
                total, live[name] = larger, size(fact)
            elif name:
                is_whole = False
        peaks[total] = None
        for name in (*node.reads, *node.outputs):
            if last.get(name, index) == index and name in live:
                total = plain_sum(total, live.pop(name), -1)
    return Peaks([peak for peak in peaks if peak is not UNKNOWN], is_whole)


def _bytes_of(fact: Fact) -> Dim:
    if fact.kind != "tensor" or fact.shape is None or not (bits := bits_of(fact.element)):
        return UNKNOWN
    count = dims.product((*fact.shape, -(-bits // 8)))
    return count if dim_text.is_nameable(count) else UNKNOWN
