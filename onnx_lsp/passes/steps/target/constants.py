"""Computes in advance the refused nodes, and the operands of those, that need no run."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.graph import SMALL, Graph, Node, Value
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.rules import Room, rules_of
from onnx_lsp.passes.steps.simplify.knowledge import count_of, sizes_in


def has_known_numbers(value: Value) -> bool:
    return (numbers := sizes_in(value.fact)) is not None and all(isinstance(each, int) for each in numbers)


def fold(root: Graph, refused: Mapping[Node, Collection[int]], room: Room) -> None:
    """Each refused node comes with the operands that are blamed. Another is folded only if it is small."""
    settled = set[Value]()
    for node in root.nodes():
        is_computable = not node.bodies and traits.can_be_folded(node.operator, node.inputs)
        has_all = is_computable and all(each.is_constant or each in settled for each in node.inputs if each)
        settled.update(each for each in node.results if has_all or has_known_numbers(each))
    pending = [value for node in refused for value in node.results]
    for node, blamed in refused.items():
        pending += (each for at, each in enumerate(node.inputs) if at in blamed or count_of(each) <= SMALL)
    chosen = set[Node]()
    while pending:
        if (value := pending.pop()) in settled and value.producer and value.producer not in chosen:
            chosen.add(value.producer)
            pending += () if has_known_numbers(value) else value.producer.inputs
    for node in refused:
        node.graph.prune(node.results)
    if chosen:
        Driver(rules_of("folding", "exact"), chosen, room).run(root)
