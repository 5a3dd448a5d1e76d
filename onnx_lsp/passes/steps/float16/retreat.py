"""What the search gives up after each attempt whose results are too far off: first computing, and only then storing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.passes.steps.float16.choosing import Choice, is_within
from onnx_lsp.passes.steps.float16.floats import Floats

_CAREFUL_ROUNDS = 3  # in which only the suspects go back to float; later, so does all that leads up to them
_COMPUTING_ROUNDS = 6  # after which nothing computes in float16
_LARGE_SHARE = 0.1  # of the error, for which a weight is worth twice its room


class Attempt:
    """One choice, with what the search needs to know of the graph before that is converted."""

    def __init__(self, floats: Floats, choice: Choice) -> None:
        self.choice, self.nodes = choice, floats.nodes
        self.producers = defaultdict[str, list[Node]](list)  # two branches may use one name
        self.sources = {node: [each.producer for each in node.reads if each.producer] for node in floats.nodes}
        rounded = choice.values & floats.stored.keys()
        self.with_rounded_weights = {node for node in floats.nodes if not rounded.isdisjoint(node.reads)}
        for node in floats.nodes:
            for value in node.results:  # a Constant is rounded for the sake of its readers
                self.producers[value.name] += value.readers if value.is_constant else [node]

    def add_names(self, producers: Mapping[str, Node]) -> None:
        for name, node in producers.items():
            self.producers.setdefault(name, [node])

    def upstream_of(self, nodes: list[Node]) -> set[Node]:
        found, pending = set(nodes), list(nodes)
        while pending:
            new = set(self.sources[pending.pop()]) - found
            found |= new
            pending += new
        return found


class Retreat:
    def __init__(self) -> None:
        self.in_float: set[NodeHandle] = set()  # these compute in float
        self.kept: set[NodeHandle] = set()  # and these have their weights in float, too
        self.blamed: dict[NodeHandle, None] = {}  # those of both that were suspects
        self._rounds = 0

    def follow(self, attempt: Attempt, suspects: Mapping[str, float]) -> bool:
        """Gives up more, and says whether there was anything left to give up."""
        self._rounds += 1
        shares = {node: share for name, share in suspects.items() for node in attempt.producers[name]}
        halved = attempt.choice.nodes
        computing = [node for node in shares if node in halved or (node.bodies and _holds_any(node, halved))]
        storing = [node for node in shares if node not in computing and node in attempt.with_rounded_weights]
        storing = [node for node in storing if shares[node] >= _LARGE_SHARE] or ([] if computing else storing)
        self.blamed |= dict.fromkeys(node.origin for node in (*computing, *storing))
        # A model that magnifies errors does so for all that comes before some node, so the suspects would never end.
        if self._rounds > _COMPUTING_ROUNDS:
            computing = list(halved)
        elif self._rounds > _CAREFUL_ROUNDS or not (computing or storing):
            computing = list(attempt.upstream_of(list(shares)) & {*halved, *computing} or (() if storing else halved))
        before = len(self.in_float) + len(self.kept)
        self.in_float.update(node.origin for node in computing)
        self.kept.update(node.origin for node in storing)
        return len(self.in_float) + len(self.kept) > before


def _holds_any(holder: Node, nodes: set[Node]) -> bool:
    return any(is_within(node, [holder]) for node in nodes)
