"""The forward pass over one graph's nodes, which after an edit visits only those whose inputs changed.

A fresh pass and an incremental one are the same loop. It keeps the facts of the names defined so far; a node is
visited if it touches a dirty name, and the stretches between such nodes are skipped at the speed of C.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from operator import attrgetter, not_
from typing import Any, Protocol

from onnx_lsp.shapes.conditions import Condition
from onnx_lsp.shapes.declared import Declarations, contradicts, misnamed_axis
from onnx_lsp.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.shapes.outcomes import Outcome, Problem, Result
from onnx_lsp.syntax.splice import common_ends, indexes_of_true
from onnx_lsp.syntax.tree import Graph, Node

Facts = dict[str, Fact | None]  # None for "", and for a function's input that the call omitted
Touched = Sequence[object]
# In place of the names that a node touches: it has just been typed, or an earlier pass did not get to it.
_NEW: Touched = (object(),)
_STALE: Touched = (object(),)
_CHECK_EVERY = 64
_outputs = attrgetter("outputs")


class Evaluator(Protocol):
    @property
    def memo(self) -> dict[Any, Outcome]: ...

    def evaluate(self, node: Node, inputs: tuple[Fact | None, ...], visible: Facts, earlier: Outcome) -> Outcome: ...


@dataclass(frozen=True, slots=True)
class Pace:
    """How much one pass may do. What it leaves keeps its earlier outcome, and the next pass takes it up."""

    should_stop: Callable[[int], bool] = lambda _: False  # asked now and then, with the count of nodes visited
    catch_up: bool = True  # also visit what earlier passes left


@dataclass(frozen=True, eq=False)
class Scope:
    """The result for one graph: `outcomes` runs parallel to its nodes."""

    graph: Graph
    evaluator: Evaluator
    declarations: Declarations
    initial: Facts  # inputs, initializers, and what it sees of the enclosing graphs
    outcomes: list[Outcome]
    facts: Facts  # at the end of the graph
    touched: list[Touched]
    complete: bool

    def fact(self, name: str) -> Fact:
        return self.facts.get(name) or ANYTHING

    @property
    def results(self) -> list[Fact]:
        return [refine(self.fact(name), fact) for name, fact, _ in self.declarations.outputs.values]

    @cached_property
    def reportable(self) -> list[int]:
        """The nodes with problems or bodies."""
        return list(indexes_of_true(map(attrgetter("needs_report"), self.outcomes)))

    @property
    def needs_report(self) -> bool:
        return bool(self.reportable)

    @cached_property
    def has_errors(self) -> bool:
        return any(self.outcomes[index].has_errors for index in self.reportable)

    @cached_property
    def conditions(self) -> dict[Condition, int]:
        """Each condition, with the first node that needs it, in that order."""
        first: dict[Condition, int] = {}
        seen = set()
        for index in indexes_of_true(map(attrgetter("conditions"), self.outcomes)):
            if (outcome := self.outcomes[index]) not in seen:
                seen.add(outcome)
                for condition in outcome.conditions:
                    first.setdefault(condition, index)
        return first

    def invalidated(self, affected: Callable[[Node], bool] | None = None) -> Scope:
        """To start a pass from, when something outside the graph changed what some nodes, or all, mean."""
        touched = [_STALE] * len(self.touched)
        if affected:
            touched = [_STALE if affected(n) else old for n, old in zip(self.graph.nodes, self.touched, strict=True)]
        return replace(self, touched=touched, complete=False)


def infer_scope(
    graph: Graph, declarations: Declarations, initial: Facts, evaluator: Evaluator, previous: Scope | None, pace: Pace
) -> Scope:
    nodes = graph.nodes.items
    outcomes, touched, dirty = _carry_over(nodes, previous)
    if previous:
        dirty |= _changed(previous.initial, initial) | _changed(previous.declarations.types, declarations.types)
    dirty.update(_NEW, _STALE if pace.catch_up else ())
    complete = pace.catch_up or previous is None or previous.complete

    facts: Facts = {**initial, "": None}
    lookup, memo, types = facts.get, evaluator.memo, declarations.types
    done = 0
    pending = indexes_of_true(map(not_, map(dirty.isdisjoint, touched)))  # lazy, so it sees `dirty` grow
    for visited, index in enumerate(pending, 1):
        if not visited % _CHECK_EVERY and pace.should_stop(visited):
            for later in chain((index,), pending):
                touched[later] = _STALE
            complete = False
            break
        if index > done:
            _bind(facts, nodes[done:index], outcomes[done:index])
        done = index + 1
        node, earlier = nodes[index], outcomes[index]
        results, inputs = node.outputs, tuple(map(lookup, node.inputs))
        outcome = memo.get((node.operation, inputs, len(results)))
        touched[index] = node.inputs + results
        if outcome is None or None in inputs or len(results) != 1 or (name := results[0]) in facts or name in types:
            outcome = _evaluate(node, inputs, facts, types, evaluator, earlier)
            if bodies := node.operation.bodies:
                touched[index] = (*touched[index], *chain.from_iterable(body.mentions for body in bodies.values()))
            dirty.update(
                n for n, a, b in zip(results, outcome.outputs, earlier.outputs, strict=True) if n and a is not b
            )
            facts.update(zip(results, outcome.outputs, strict=True))
            facts[""] = None
        else:
            fact = facts[name] = outcome.outputs[0]
            if previous and fact is not earlier.outputs[0]:
                dirty.add(name)
        outcomes[index] = outcome
    _bind(facts, nodes[done:], outcomes[done:])
    return Scope(graph, evaluator, declarations, initial, outcomes, facts, touched, complete)


def _bind(facts: Facts, nodes: list[Node], outcomes: list[Outcome]) -> None:
    names, values = chain.from_iterable(map(_outputs, nodes)), chain.from_iterable(map(_outputs, outcomes))
    facts.update(zip(names, values, strict=True))
    facts[""] = None


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> set[object]:
    return set() if old is new or old == new else {name for name, _ in old.items() ^ new.items()}


@cache
def _unvisited(results: int) -> Outcome:
    return Outcome((ANYTHING,) * results)


def _carry_over(nodes: list[Node], previous: Scope | None) -> tuple[list[Outcome], list[Touched], set[object]]:
    """Outcomes for the new list of nodes, and the names that the edit itself made dirty."""
    if previous is None:
        return list(map(_unvisited, map(len, map(_outputs, nodes)))), [_NEW] * len(nodes), set()
    old = previous.graph.nodes.items
    head, tail = common_ends(old, nodes)
    gone, added = slice(head, len(old) - tail), nodes[head : len(nodes) - tail]
    old_names = list(filter(None, chain.from_iterable(map(_outputs, old[gone]))))
    new_names = list(filter(None, chain.from_iterable(map(_outputs, added))))
    repeats = len(set(old_names)) < len(old_names) or len(set(new_names)) < len(new_names)
    dirty: set[object] = {*old_names, *new_names} if repeats else {*old_names} ^ {*new_names}
    old_facts: Facts = {}
    _bind(old_facts, old[gone], previous.outcomes[gone])
    by_results = dict(zip(map(_outputs, old[gone]), zip(old[gone], previous.outcomes[gone], strict=True), strict=True))

    def stand_in(node: Node) -> Outcome:
        """Holds the facts that the rest of the graph last saw, and the bodies to start from."""
        old_node, old_outcome = by_results.get(node.outputs, (None, None))
        if old_outcome and old_node is node:
            return old_outcome
        outcome = Outcome(tuple(old_facts.get(name) or ANYTHING for name in node.outputs))
        outcome.bodies = old_outcome.bodies if old_outcome else None
        return outcome

    outcomes, touched = previous.outcomes.copy(), previous.touched.copy()
    outcomes[gone], touched[gone] = map(stand_in, added), [_NEW] * len(added)
    return outcomes, touched, dirty


def _evaluate(
    node: Node,
    inputs: tuple[Fact | None, ...],
    facts: Facts,
    types: Mapping[str, tuple[Fact, ...]],
    evaluator: Evaluator,
    earlier: Outcome,
) -> Outcome:
    """The outcome of the operation, and what hangs on the node's names. `rules/` words those problems."""
    problems = []
    if None in inputs:
        undefined = [index for index, name in enumerate(node.inputs) if name not in facts]
        problems += [Problem("undefined-name", "", (index,), is_error=False) for index in undefined]
        inputs = tuple(facts.get(name, ANYTHING) for name in node.inputs)
    outcome = evaluator.evaluate(node, inputs, facts, earlier)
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
        if contradicts(claim, fact) or misnamed_axis(claim, fact) is not None:
            problems.append(Problem("declared-type", "", (Result(position),), is_error=False))
            break
        fact = refine(fact, claim)
    return fact
