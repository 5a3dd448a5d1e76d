"""Applies rules to a live graph and its bodies until none applies, and clears away what that leaves unused."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Refusal, Rewrite, Room, Rule
from onnx_lsp.text.syntax.tree import Operation

_SWEEPS = 16
_REWRITES = 32  # that may follow from one node in one sweep, so that rules which undo each other come to an end
# Runtimes have no Identity for sequences at every opset, nor for the rarer types.
PLAIN_TYPES = ("float", "double", "float16", "int64", "int32", "int8", "uint8", "bool")


class Driver:
    def __init__(
        self, rules: Sequence[Rule] = (), only: Collection[Node] | None = None, room: Room | None = None
    ) -> None:
        """With `only`, no other node is matched."""
        self._only, self._room = only, room or Room()
        self._graph: Graph | None = None  # that is being swept
        self._passed_over: dict[Node, None] = {}  # a guard refused these, or might take them if they had fewer readers
        self.rewrites = 0
        self.refusals = Counter[str]()
        self._rules_for = cache(lambda name: [r for r in rules if not r.pattern or r.pattern.operator == name])
        self._is_plain = cache(_is_plain)

    def run(self, graph: Graph) -> None:
        for _ in range(_SWEEPS):
            before, self._passed_over = self.rewrites, {}
            self._sweep(graph)
            swept, notes = self.rewrites, defaultdict[Graph, dict[Any, Any]](dict)
            # A rewrite changes what later nodes read. Earlier ones only lose readers, which only a guard looks at.
            for node in list(self._passed_over) if swept > before else ():
                self._visit(node, notes[node.graph])
            if self.rewrites == swept:
                break

    def _sweep(self, graph: Graph) -> None:
        notes: dict[Any, Any] = {}
        for node in graph:
            for body in node.bodies:
                self._sweep(body)
            self._visit(node, notes)

    def _visit(self, first: Node, notes: dict[Any, Any]) -> None:
        self._graph, pending, most = first.graph, [first], self.rewrites + _REWRITES
        while pending and self.rewrites < most:
            if not (node := pending.pop()).is_removed and self._is_free(node):
                pending += reversed(self._rewrite(node, notes))

    def _is_free(self, node: Node) -> bool:
        """A node of another graph is not, since merging it into a body would compute it in each turn."""
        is_chosen = node.graph is self._graph and (self._only is None or node.at < 0 or node in self._only)
        return is_chosen and self._is_plain(node.operation) and not traits.draws(node.operator, node.inputs)

    def _rewrite(self, node: Node, notes: dict[Any, Any]) -> list[Node]:
        """Applies the first rule that takes the node, and returns the nodes that it made."""
        builder, is_free = Builder.before(node), self._is_free
        anything = Match(node, {}, is_free, notes, self._room)
        sources = {value.producer.operator for value in node.inputs if value.producer}
        for pattern, rewrite, _ in self._rules_for(node.operator) if any(node.outputs) else ():
            if pattern is None:
                if node.output and self._apply(rewrite, anything, builder):
                    return builder.made
            elif pattern.sources <= sources:
                for bound in pattern.matches(node, {}, is_free):
                    if self._apply(rewrite, Match(node, bound, is_free, notes, self._room), builder):
                        return builder.made
                    self._passed_over[node] = None
        if node.inputs and node.inputs[0].is_constant:
            self._passed_over[node] = None
        return []

    def apply_at(self, rewrite: Rewrite, results: Sequence[Value], bound: dict[str, Value]) -> bool:
        """Applies a rule to an occurrence that another search found. The results are in the order of their nodes."""
        last = results[-1].producer
        assert last
        match = Match(last, bound, self._is_free, {}, self._room)
        match.results = results
        return self._apply(rewrite, match, Builder.before(last))

    def _apply(self, rewrite: Rewrite, match: Match, builder: Builder) -> bool:
        """Applies a rule at one place, and says whether that changed anything."""
        result = rewrite(match, builder)
        if isinstance(result, Refusal):
            self.refusals[result.reason] += 1
        elif result is not None and _replace(match, [result] if isinstance(result, Value) else result, builder):
            self.rewrites += 1
            return True
        if builder.made:
            builder.graph.prune(value for node in builder.made for value in node.outputs)
            builder.made.clear()
        return False


def _is_plain(operation: Operation) -> bool:
    """Says whether a node does just what the specification says of its operator."""
    is_standard = traits.is_standard(operation.callee) and not operation.callee.domain
    return is_standard and not operation.bodies and not operation.has_references


def _replace(match: Match, values: Sequence[Value], builder: Builder) -> bool:
    """Puts the values in the place of the match's results, unless one of those must stay and cannot."""
    graph, pairs = builder.graph, [pair for pair in zip(match.results, values, strict=False) if all(pair)]
    replaced = {old for old, _ in pairs}
    nodes = list(dict.fromkeys(old.producer for old, _ in pairs if old.producer))
    lost = (each for node in nodes for each in node.results if each not in replaced)
    if any(each.is_pinned or any(reader not in nodes for reader in each.readers) for each in lost):
        return False
    if not all(_can_stand_for(old, new, builder) for old, new in pairs):
        return False
    heirs: dict[Node, Node] = {}
    for old, new in pairs:
        if new.producer not in builder.made and not old.is_pinned:
            graph.replace_uses(old, new)
            continue
        if not (new.producer in builder.made or _can_be_renamed(new, old)):
            new = builder.Identity(new)
        if old.producer and new.producer in builder.made and new.producer not in heirs.values():
            heirs.setdefault(old.producer, new.producer)
        graph.hand_over(old, new)
    for node in nodes:
        if node in heirs:
            graph.replace(node, heirs[node])
        else:
            graph.remove(node, heir=next(iter(builder.made), None))
    before = [value.producer for node in nodes for value in node.inputs if value.producer and not value.is_constant]
    graph.prune(value for node in nodes for value in node.reads)
    for heir in (heir for heir in heirs.values() if not heir.label):
        heir.label = next((node.label for node in before if node.is_removed and node.label), None)
    return True


def _can_stand_for(old: Value, new: Value, builder: Builder) -> bool:
    if new.producer in builder.made or (old.is_pinned and _can_be_renamed(new, old)):
        return True
    if not old.is_pinned:
        return all(reader.graph.can_read(new) for reader in old.readers)
    is_an_identity = old.producer is not None and (old.producer.operator, old.producer.inputs) == ("Identity", (new,))
    return old.fact.kind == "tensor" and old.fact.element in PLAIN_TYPES and not is_an_identity


def _can_be_renamed(new: Value, old: Value) -> bool:
    """Says whether the node before a needless one can give its result, so that no Identity is needed."""
    node = new.producer
    is_near = node is not None and node.graph is old.graph and _is_plain(node.operation) and not new.is_constant
    is_free = old.name not in old.graph.names_in_bodies  # the name would move up, above a body that defines it too
    return is_near and is_free and new.is_read_once and old.producer in new.readers
