"""Pairs the nodes of two blocks, as far as they compute alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from onnx_lsp.graph.live.graph import OMITTED, Node, Value
from onnx_lsp.passes.steps.readable.roles import Roles

_ANCHORS = ("Attention", "Conv", "GRU", "Gemm", "LSTM", "MatMul", "RNN", "Softmax")


@cache
def is_anchor(operator: str) -> bool:
    """Copies of a layer agree in these, whatever an exporter has shared among them."""
    return any(part in operator for part in _ANCHORS)


class Fragment:
    """Some nodes of one graph or function, in order."""

    def __init__(self, roles: Roles, nodes: Sequence[Node]) -> None:
        self.nodes, self.forms = nodes, {node: roles.of[node].form for node in nodes}
        self.producers = {w: (node, at) for node in nodes for at, w in enumerate(node.outputs) if w is not OMITTED}
        self.readers: dict[Value, list[Node]] = defaultdict(list)
        for node in nodes:
            for value in node.reads:
                self.readers[value].append(node)
        self.seeds = [node for node in nodes if is_anchor(roles.operator(node))]
        self.seeds = self.seeds or [node for node in nodes if not roles.of[node].is_auxiliary][-1:]


def align(ours: Fragment, theirs: Fragment) -> dict[Node, Node]:
    """Paired nodes have one form, and one feeds another among ours exactly where their partners do."""
    pairs, partners = dict[Node, Node](), dict[Node, Node]()

    def grow(*first: Node) -> None:
        pending = [first]
        while pending:
            node, other = pending.pop()
            if node not in pairs and other not in partners and ours.forms[node] == theirs.forms[other]:
                pairs[node], partners[other] = other, node
                for value, twin in zip(node.reads, other.reads, strict=True):
                    if value in ours.producers and twin in theirs.producers:
                        pending.append((ours.producers[value][0], theirs.producers[twin][0]))

    for seeds in zip(reversed(ours.seeds), reversed(theirs.seeds), strict=False):
        grow(*seeds)
    for node in ours.nodes:
        for at, value in enumerate(node.reads if node not in pairs else ()):
            if (made := ours.producers.get(value)) and made[0] in pairs:
                twin = pairs[made[0]].outputs[made[1]]
                for other in theirs.readers[twin]:
                    if twin in other.reads[at : at + 1]:
                        grow(node, other)
    _drop_misfits(ours, theirs, pairs, partners)
    return pairs


def _drop_misfits(ours: Fragment, theirs: Fragment, pairs: dict[Node, Node], partners: dict[Node, Node]) -> None:
    """Without its producer, an operand is an input on both sides."""
    for node, other in list(pairs.items()):
        for value, twin in zip(node.reads, other.reads, strict=True) if node in pairs else ():
            (mine, at), (yours, place) = ours.producers.get(value, (None, 0)), theirs.producers.get(twin, (None, 0))
            if mine is None or pairs.get(mine) is not yours or at != place:
                for misfit in (mine, yours and partners.get(yours)):
                    if misfit in pairs:
                        del partners[pairs.pop(misfit)]
