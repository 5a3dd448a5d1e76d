"""The forward pass over one graph's nodes, which after an edit visits only those whose inputs changed.

A fresh pass and an incremental one are the same loop: a node is visited if it is marked, or touches a dirty name.
Chunks with no such node are skipped whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from onnx_lsp.graph.shapes.declared import Declarations, misfits
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.graph.shapes.problems import Problem, Result
from onnx_lsp.graph.shapes.scope import (
    CLEAN,
    NEW,
    STALE,
    Bindings,
    Facts,
    NodeEvaluator,
    Outcome,
    Pace,
    Scope,
    Summary,
    bind,
)
from onnx_lsp.text.syntax.chunks import Chunk
from onnx_lsp.text.syntax.splice import differences
from onnx_lsp.text.syntax.tree import Graph, Node

_CHECK_EVERY = 32
# Looking names up chunk by chunk is slow for each node, and a table of them all is slow to set up.
_VISITS_BEFORE_TABLE = 256
_VISITS_AFTER_STOP = 64
_outputs = attrgetter("outputs")


def infer_scope(
    graph: Graph,
    declarations: Declarations,
    initial: Facts,
    evaluator: NodeEvaluator,
    previous: Scope | None,
    pace: Pace,
) -> Scope:
    run = _Pass(graph, declarations, initial, evaluator, previous, pace)
    summaries = {}
    for start, chunk in graph.chunks:
        visited = run.through(start, chunk)
        known = previous.summaries.get(chunk) if previous and not visited else None
        summaries[chunk] = known or Summary.of(run.outcomes[start : start + len(chunk.nodes)])
    facts = run.table if run.table is not None and run.tabled == len(graph.nodes) else run.bindings
    return Scope(graph, evaluator.basis, declarations, initial, run.outcomes, facts, run.marks, summaries)


class _Pass:
    def __init__(
        self,
        graph: Graph,
        declarations: Declarations,
        initial: Facts,
        evaluator: NodeEvaluator,
        previous: Scope | None,
        pace: Pace,
    ) -> None:
        self._graph, self._types, self._evaluator, self._pace = graph, declarations.types, evaluator, pace
        self.outcomes, self.marks, self._dirty = _carry_over(graph.nodes.items, previous)
        if previous:
            self._dirty |= _changed(previous.initial, initial) | _changed(previous.declarations.types, self._types)
            self._dirty |= _changed(previous.basis.revisions, evaluator.basis.revisions)
        self._is_fresh = previous is None
        self._due = STALE if pace.catch_up else NEW  # the least mark that is visited
        self._visits, self._stopped = 0, False
        self._spare_visits = 0 if self._is_fresh else _VISITS_AFTER_STOP
        self.bindings = Bindings(graph, initial, self.outcomes)
        # The facts of all names that are defined before the node `tabled`.
        self.table: Facts | None = {**initial, "": None} if self._is_fresh or len(graph.chunks) < 3 else None
        self.tabled = 0

    def through(self, start: int, chunk: Chunk) -> bool:
        """Returns whether the chunk's outcomes may have changed."""
        end, dirty, marks = start + len(chunk.nodes), self._dirty, self.marks
        is_new = marks.find(NEW, start, end) >= 0
        is_due = is_new or (self._due == STALE and marks.find(STALE, start, end) >= 0)
        # Asked first, so that the chunks are indexed when a file opens rather than at its first edit.
        if all(map(dirty.isdisjoint, chunk.mention_sets)) and not is_due:
            return False
        reached = start if self._stopped else self._visit(start, chunk.nodes)
        # Where the effects of one edit used up the time, the places of the others are still published with it.
        index = reached - 1
        while self._spare_visits and (index := marks.find(NEW, index + 1, end)) >= 0:
            self._spare_visits -= 1
            self._visit(index, [chunk.nodes[index - start]])
        marks[reached:end] = bytes((STALE,)) * (end - reached)
        return reached > start or is_new

    def _visit(self, start: int, nodes: list[Node]) -> int:
        """Returns the index at which it stopped, or the end of the nodes."""
        dirty, marks, outcomes, types, due = self._dirty, self.marks, self.outcomes, self._types, self._due
        memo = self._evaluator.memo
        for index, node in enumerate(nodes, start):
            results = node.outputs
            if marks[index] < due and dirty.isdisjoint(node.inputs) and dirty.isdisjoint(results):
                bodies = node.operation.bodies
                is_touched = bodies and not all(dirty.isdisjoint(s) for b in bodies.values() for s in b.mention_sets)
                if not is_touched and node.operation.callee not in dirty:
                    continue
            self._visits += 1
            if not self._visits % _CHECK_EVERY and not self._stopped and self._pace.should_stop(self._visits):
                self._stopped = True
                return index
            facts = self.table if self.table is not None and self.tabled == index else self._facts_at(index)
            if facts is None:
                return index
            inputs, earlier = tuple(map(facts.get, node.inputs)), outcomes[index]
            outcome = memo.get((node.operation, inputs, len(results)))
            if outcome is None or None in inputs or len(results) != 1 or (name := results[0]) in facts or name in types:
                outcome = _evaluate(node, inputs, facts, types, self._evaluator, earlier, self._pace)
                pairs = zip(results, outcome.outputs, earlier.outputs, strict=True)
                dirty.update(name for name, new, old in pairs if name and new is not old and not self._is_fresh)
                facts.update(zip(results, outcome.outputs, strict=True))
                facts[""] = None
            else:
                fact = facts[name] = outcome.outputs[0]
                if fact is not earlier.outputs[0] and not self._is_fresh:
                    dirty.add(name)
            is_cut_short = outcome.rounds and not all(body.complete for body in outcome.rounds.values())
            outcomes[index], marks[index] = outcome, STALE if is_cut_short else CLEAN
            self.tabled += facts is self.table
        return start + len(nodes)

    def _facts_at(self, index: int) -> Facts | None:
        """At least what the node there can see of the names that it touches. None if the pass must stop."""
        nodes = self._graph.nodes.items
        is_rare = self._stopped or (self.table is None and self._visits <= _VISITS_BEFORE_TABLE)
        if is_rare and not nodes[index].operation.bodies:
            return self.bindings.before(index, (*nodes[index].inputs, *nodes[index].outputs))
        if self.table is None:
            self.table = {**self.bindings.initial, "": None}
        while self.tabled < index:
            stretch = slice(self.tabled, min(index, self.tabled + 4096))
            bind(self.table, nodes[stretch], self.outcomes[stretch])
            self.tabled = stretch.stop
            if self.tabled < index and self.marks[index] != NEW and self._pace.should_stop(self._visits):
                self._stopped = True
                return None
        return self.table


def _changed(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> set[object]:
    return set() if old is new or old == new else {name for name, _ in old.items() ^ new.items()}


@cache
def _unvisited(results: int) -> Outcome:
    return Outcome((ANYTHING,) * results)


def _carry_over(nodes: list[Node], previous: Scope | None) -> tuple[list[Outcome], bytearray, set[object]]:
    """Outcomes and marks for the new list of nodes, and the names that the edits themselves made dirty."""
    if previous is None:
        return list(map(_unvisited, map(len, map(_outputs, nodes)))), bytearray((NEW,)) * len(nodes), set()
    old, dirty = previous.graph.nodes.items, set[object]()
    outcomes, marks = previous.outcomes.copy(), previous.marks.copy()
    for gone, added in reversed(differences(old, nodes)):
        old_names = list(filter(None, chain.from_iterable(map(_outputs, old[gone]))))
        new_names = list(filter(None, chain.from_iterable(map(_outputs, nodes[added]))))
        repeats = len(set(old_names)) < len(old_names) or len(set(new_names)) < len(new_names)
        dirty |= {*old_names, *new_names} if repeats else {*old_names} ^ {*new_names}
        outcomes[gone] = _stand_ins(nodes[added], old[gone], outcomes[gone])
        marks[gone] = bytes((NEW,)) * (added.stop - added.start)
    return outcomes, marks, dirty


def _stand_ins(nodes: list[Node], old: list[Node], old_outcomes: list[Outcome]) -> Iterator[Outcome]:
    """Outcomes with the facts that the rest of the graph last saw, and the bodies to start from."""
    old_facts: Facts = {}
    bind(old_facts, old, old_outcomes)
    rounds = {node.outputs: outcome.rounds for node, outcome in zip(old, old_outcomes, strict=True)}
    for node in nodes:
        yield Outcome(tuple(old_facts.get(name) or ANYTHING for name in node.outputs), rounds=rounds.get(node.outputs))


def _evaluate(
    node: Node,
    inputs: tuple[Fact | None, ...],
    facts: Facts,
    types: Mapping[str, tuple[Fact, ...]],
    evaluator: NodeEvaluator,
    earlier: Outcome,
    pace: Pace,
) -> Outcome:
    """The outcome of the operation, and what hangs on the node's names. `rules/` words those problems."""
    problems = []
    if None in inputs:
        undefined = [index for index, name in enumerate(node.inputs) if name not in facts]
        problems += [Problem("undefined-name", "", (index,), is_error=False) for index in undefined]
        inputs = tuple(facts.get(name, ANYTHING) for name in node.inputs)
    outcome = evaluator.evaluate(node, inputs, facts, earlier, pace)
    outputs, seen = list(outcome.outputs), set()
    for position, name in enumerate(node.outputs):
        if name and (name in facts or name in seen):
            problems.append(Problem("duplicate-name", "", (Result(position),)))
        seen.add(name)
        if name in types:
            outputs[position] = _meet_declarations(outputs[position], types[name], position, problems)
    if problems or tuple(outputs) != outcome.outputs:
        return outcome.amended(tuple(outputs), problems)
    return outcome


def _meet_declarations(fact: Fact, declared: tuple[Fact, ...], position: int, problems: list[Problem]) -> Fact:
    for claim in declared:
        if claim is fact:
            continue
        if misfits(claim, fact):
            problems.append(Problem("declared-type", "", (Result(position),), is_error=False))
            break
        fact = refine(fact, claim)
    return fact
