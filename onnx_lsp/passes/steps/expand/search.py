"""Finds the shortest way to write a node with what is allowed, by trying each spelling on the live graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.discovery import import_modules_of
from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder, nodes_between
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.patterns import Bound
from onnx_lsp.graph.rewriting.rules import Match, Refusal, Result, Rewrite, Room, Rule, rules_of
from onnx_lsp.passes.steps.expand.definitions import by_definition, has_a_definition
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_DEPTH = 4  # of spellings within spellings
_READERS = 16  # that are looked at; a constant may have thousands
_APPROXIMATION = 1000  # nodes; so any exact way wins
_LOSE_DIGITS = frozenset(("LayerNormalization", "ReduceLogSumExp", "Softplus"))  # in onnx's definitions


class Way(NamedTuple):
    """One way to write a node."""

    rewrite: Rewrite
    bound: Bound = {}  # noqa: RUF012
    is_exact: bool = True


class Cost(NamedTuple):
    nodes: float  # infinite if the way does not lead to what is allowed
    reason: str = ""  # for that; it goes on from "since"


@cache
def _rules(group: str, operator: str) -> list[Rule]:
    import_modules_of("onnx_lsp.passes.steps.expand")
    return [rule for rule in rules_of(group) if rule.pattern and rule.pattern.operator == operator]


def can_be_spelt_out(operator: str, opset: int) -> bool:
    return bool(_rules("spelling", operator)) or has_a_definition(operator, opset)


def can_be_approximated(operator: str) -> bool:
    return bool(_rules("approximation", operator))


def spellings_for(node: Node, *, approximates: bool = False) -> Iterator[Way]:
    for group in ("spelling", "approximation")[: 1 + approximates]:
        for pattern, rewrite, _ in _rules(group, node.operator):
            assert pattern
            yield from (Way(rewrite, bound, group == "spelling") for bound in pattern.matches(node, {}, lambda _: True))
    if node.operator not in _LOSE_DIGITS and has_a_definition(node.operator, node.graph.opset):
        yield Way(by_definition)


class Speller:
    def __init__(
        self, objection: Callable[[Node], str | None], ways_for: Callable[[Node], Iterable[Way]] = spellings_for
    ) -> None:
        """`objection` says why a node cannot stay, if so. It is asked once for nodes that are alike."""
        self._objection, self._ways_for, self._driver = objection, ways_for, Driver()
        self._objections: dict[Hashable, str | None] = {}
        self._costs: dict[Hashable, list[Cost]] = {}
        self.reasons: dict[Node, str] = {}  # why a node has stayed; each goes on from "since"
        self.approximated: set[str] = set()  # operators

    def objection_to(self, node: Node) -> str | None:
        if (key := _likeness(node)) not in self._objections:
            self._objections[key] = self._objection(node)
        return self._objections[key]

    def rewrite(self, node: Node, depth: int = _DEPTH, *, passing_over: int = 0) -> bool:
        """Replaces a node, and says whether it did. `passing_over` takes a longer way than the shortest."""
        if cause := _hindrance(node):
            self.reasons[node] = cause
            return False
        ways, costs = list(self._ways_for(node)), self._costs_of(node, depth)
        ranked = sorted((cost.nodes, at) for at, cost in enumerate(costs) if cost.nodes < math.inf)
        for way in (ways[at] for _, at in ranked[passing_over:]):
            if (made := self._apply(way, node)) is not None:
                self.approximated.update(() if way.is_exact else [node.operator])
                for each in _computed(made):
                    if not each.is_removed and self.objection_to(each):
                        self.rewrite(each, depth - 1)
                return True
        usual = "another of its results is used" if ranked else "no other way to write it is known"
        reasons = sorted((cost.reason for cost in costs if cost.reason), key=lambda each: "--" not in each)
        self.reasons[node] = next(iter(reasons), usual)  # one that names a flag helps the most
        return False

    def _apply(self, way: Way, node: Node) -> list[Node] | None:
        """Returns the new nodes, or None if the node's results cannot be replaced by what they give."""
        made: list[Node] = []

        def noted(match: Match, graph: Builder) -> Result:
            before = node.previous
            result = way.rewrite(match, graph)
            made.extend(nodes_between(before, node))
            return result

        results = node.outputs[: node.outputs.index(node.results[-1]) + 1]
        is_done = self._driver.apply_at(noted, results, way.bound)
        node.graph.prune(value for each in made for value in each.results)
        return made if is_done else None

    def _costs_of(self, node: Node, depth: int) -> list[Cost]:
        if (key := (_likeness(node), depth)) not in self._costs:
            self._costs[key] = [self._cost(way, node, depth) for way in self._ways_for(node)]
        return self._costs[key]

    def _cost(self, way: Way, node: Node, depth: int) -> Cost:
        with Builder.on_trial(node) as builder:
            before = node.previous
            result = way.rewrite(Match(node, way.bound, lambda _: True, {}, Room()), builder)
            if result is None or isinstance(result, Refusal):
                return Cost(math.inf, result.reason if isinstance(result, Refusal) else "")
            total = 0.0 if way.is_exact else _APPROXIMATION
            for each in _computed(nodes_between(before, node)):
                cause = self.objection_to(each)
                inner = self._costs_of(each, depth - 1) if cause and depth > 1 and not _hindrance(each) else ()
                total += min((cost.nodes for cost in inner), default=math.inf) if cause else 1
                if total == math.inf:
                    hint = "; with sizes that `--dim` has fixed, it would not" * (
                        each.operator in traits.READ_ONLY_SIZES
                    )
                    return Cost(total, f"it would need {each.operator}, and {cause}{hint}")
            return Cost(total)


def _computed(nodes: Sequence[Node]) -> list[Node]:
    """Leaves out the nodes whose results are known before a run, since those are folded."""
    known, left = set[Value](), []
    for node in nodes:
        is_settled = all(each.is_constant or each in known for each in node.inputs if each)
        has_numbers = all(
            (c := v.fact.contents) is not None and all(isinstance(n, int) for n in c) for v in node.results
        )
        if has_numbers or (is_settled and traits.can_be_folded(node.operator, node.inputs)):
            known.update(node.results)
        else:
            left.append(node)
    return left


def _likeness(node: Node) -> Hashable:
    """Returns all that a spelling or an objection may hang on."""
    operands = ((each.fact, _numbers_in(each), _neighbours_of(each)) if each else None for each in node.inputs)
    return (
        node.operation,
        node.graph.opset,
        node.at < 0,
        *operands,
        *((each.fact, _neighbours_of(each)) if each else None for each in node.outputs),
    )


def _neighbours_of(value: Value) -> Hashable:
    """Another type may be right only for what comes from a Cast, or goes to one."""
    source = value.producer
    before = source and (source.operator, source.input.fact.element if source.operator == "Cast" else "")
    return before, frozenset(each.operation for each in islice(value.readers, _READERS) if each.operator == "Cast")


def _numbers_in(value: Value) -> bytes | bool:
    is_tiny = value.is_constant and all(
        isinstance(size, int) and size <= limits.RANK for size in value.fact.shape or ()
    )
    array = value.constant if is_tiny and (value.fact.rank or 0) <= 1 and not value.is_external else None
    return value.is_constant if array is None else array.tobytes()


def _hindrance(node: Node) -> str:
    if node.bodies:
        return "it has a body"
    if traits.draws(node.operator, node.inputs):
        return "it draws random numbers"
    if node.operation.has_references:
        return "it takes an attribute from its function's caller"
    if not node.results or node.callee in node.graph.model.functions or not node.is_known:
        return "onnx does not define it"
    facts = [each.fact for each in (*node.inputs, *node.outputs) if each]
    if any(each.kind not in ("", "tensor") for each in facts):
        return "it works on more than tensors"
    if node.graph.opset < traits.OLDEST_OPSET:
        return f"opset {node.graph.opset} is too old"
    return "the type of an operand is not known" if any(each.element not in ELEMENT_TYPES for each in facts) else ""


def tidy(root: Graph, room: Room, also: Iterable[Node] = ()) -> None:
    """Folds and shortens the new nodes alone, since spellings compute sizes and cast constants at run time."""
    Driver(rules_of("folding", "exact", "last"), set(also), room).run(root)
