"""The task that proves a model equal to its reference, value by value, from the inputs to the outputs.

A node that does to the same operands what one of the reference's does gives the same, and is not run. Wherever that
does not hold, the nodes back to the last shared values form a region. It is run alone on each side, and if the two
agree, its result counts as shared from there on. If they do not, a later and larger region may still agree. The models
are equal if every output ends up shared. Bodies are swept in the same way, whether or not a sample takes them.
"""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx

from onnx_lsp.running.numbers.criteria import Criteria
from onnx_lsp.running.numbers.deviations import GROSS_ERROR, Deviation, Tolerance, deviation_of, relative_error
from onnx_lsp.running.regions.bodies import first_turn, is_entered
from onnx_lsp.running.regions.cones import Region
from onnx_lsp.running.regions.terms import Kind, Node, Scope, Side, Term, Web
from onnx_lsp.running.regions.trying import Result, Tester
from onnx_lsp.running.regions.values import MISSING, Values
from onnx_lsp.running.runtimes.backends import runtime_of
from onnx_lsp.running.runtimes.tasks import Note, Outline, Progress

_ALIKE = 0.5  # values with a larger relative error are not meant to be equal
_HEALING_NODES = 8  # how far below a hidden difference a larger region may still agree
_MOST_SIBLINGS = 4


class Spot(NamedTuple):
    """A result of a node, by the node's offset. An input or a weight has the offset -1."""

    offset: int
    name: str


class Doubt(NamedTuple):
    """A region that was not shown to be the same."""

    result: Result
    spot: Spot
    reference_spot: Spot
    top: str  # the value of the main graph that it is part of
    is_reached: bool  # a run of the whole model on this sample computes it


@dataclass
class Swept:
    regions: int = 0  # how many were run
    difference: Doubt | None = None
    weak: list[Doubt] = field(default_factory=list)  # `close` or `untried`, and taken as equal to go on
    is_all_reached: bool = True  # so the whole models speak for the other samples
    reads_masks: bool = False  # some region may have parts that only padding lets through
    passed: set[bytes] = field(default_factory=set)  # as in `Tester`
    # A body is known by its node's offset and its attribute. A difference counts unless another trial takes its branch.
    in_idle_branches: dict[tuple[int, str], Doubt] = field(default_factory=dict)
    taken_branches: set[tuple[int, str]] = field(default_factory=set)


@dataclass
class Sweep:
    model: Outline
    reference: Outline
    inputs: Mapping[str, str]  # the reference's name for each input of the model
    outputs: Mapping[int, int]
    hints: Mapping[str, str]  # for a value of the model, one of the reference that may be equal, beside its namesake
    criteria: Criteria
    passed: set[bytes]
    forgives_failures: bool = False
    runs_bodies: bool = False  # to their end, since no run of the whole models has shown that they agree

    def run(self, note: Note) -> Swept:
        note(Progress("Trying each changed node"))
        return _Sweeper(self).sweep()


class _Sweeper:
    def __init__(self, task: Sweep) -> None:
        self._task, self._swept = task, Swept(passed=task.passed)
        runtime, web = runtime_of(task.reference.engine, keeps_sessions=True), Web()
        self._theirs = Side(task.reference, runtime, web, is_reference=True)
        self._ours = Side(task.model, runtime, web, is_reference=False)
        is_loose = task.criteria.allows_approximation
        self._values = Values(rounds=is_loose, forgives_failures=task.forgives_failures)
        excuses, rtol = self._is_within_a_threshold if is_loose else None, task.criteria.tolerance.rtol
        self._tester = Tester(self._values, task.passed, excuses, 0.0 if is_loose else rtol or 0.0)
        self._by_key: dict[Hashable, Node] = {}
        self._readers: dict[tuple[Hashable, Term], list[Node]] = defaultdict(list)
        self._occurrences = Counter[Hashable]()
        self._failed: dict[tuple[Term, Term], Doubt | None] = {}
        self._doubts: dict[Term, tuple[Doubt, int]] = {}  # with the count of nodes since
        self._top, self._spot, self._is_reached = "", Spot(-1, ""), True

    def _is_within_a_threshold(self, value: Any, wanted: Any) -> bool:
        criteria = self._task.criteria
        deviation = deviation_of(value, wanted, criteria.tolerance)
        return any(criteria.accepts(each.name, deviation) for each in self._ours.model.graph.output)

    def sweep(self) -> Swept:
        graph, reference = self._ours.model.graph, self._theirs.model.graph
        ours, theirs = self._inputs()
        self._swept.difference = self._graphs(graph, ours, reference, theirs, self._task.outputs)
        return self._swept

    def _inputs(self) -> tuple[Scope, Scope]:
        """A default counts as data if a caller can override it in both models."""
        ours, theirs = self._leaves(self._ours), self._leaves(self._theirs)
        for name, other in self._task.inputs.items():
            if name in ours and other in theirs and _are_equal(*self._values.of([ours[name], theirs[other]])):
                self._share(ours[name], theirs[other])
        for leaves in (ours, theirs):
            for name in [name for name, term in leaves.items() if term.tensor and not term.resolved.is_shared]:
                del leaves[name]
        return ChainMap(ours), ChainMap(theirs)

    def _leaves(self, side: Side) -> dict[str, Term]:
        graph, outline, leaves = side.model.graph, side.outline, {}
        defaults = {tensor.name: tensor for tensor in graph.initializer}
        for name in (each.name for each in graph.input if side.model.ir_version >= 4 or each.name not in defaults):
            kind = Kind.SIZED if name in outline.masks else Kind.DATA
            term = leaves[name] = side.leaf(name, kind, outline.input_forms[name])
            term.is_mask = name in outline.masks
            if name in outline.feeds:
                self._values.given[term] = outline.feeds[name]
            else:
                term.tensor = defaults.get(name)
        for given in graph.input:
            if given.name in leaves and not given.type.HasField("tensor_type"):
                leaves[given.name].type = given.type
        return leaves

    def _graphs(
        self, graph: onnx.GraphProto, ours: Scope, other: onnx.GraphProto, theirs: Scope, outputs: Mapping[int, int]
    ) -> Doubt | None:
        """Returns the difference that keeps an output from being shared, if there is one."""
        is_main = len(ours.maps) == 1
        for node in self._theirs.nodes_of(other, theirs):
            self._index(node)
        for node in self._ours.nodes_of(graph, ours):
            self._spot = _spot_of(next(filter(None, node.results)))
            self._top = self._spot.name if is_main else self._top
            self._match(node, theirs)
        for index, partner in outputs.items():
            own = self._ours.term(graph.output[index].name, ours)
            self._spot, self._top = _spot_of(own), own.name if is_main else self._top
            inherited = self._doubts.get(own)
            if inherited and inherited[0].result.is_hidden and inherited[1] > _HEALING_NODES:
                return inherited[0]
            if doubt := self._prove(own, self._theirs.term(other.output[partner].name, theirs), is_output=True):
                return inherited[0] if inherited else doubt
        return None

    def _key(self, node: Node) -> Hashable:
        """A custom operator may keep a state, so two such nodes of one model are never one."""
        if node.is_known:
            return node.key
        self._occurrences[node.side, node.key] += 1
        return node.key, self._occurrences[node.side, node.key]

    def _index(self, node: Node) -> None:
        first = node if node.bodies else self._by_key.setdefault(self._key(node), node)
        for term, earlier in zip(node.results, first.results, strict=True):
            if term and first is not node:
                term.twin = earlier
        for term in dict.fromkeys(node.reads) if first is node else ():
            self._readers[node.signature, term].append(node)

    def _match(self, node: Node, theirs: Scope) -> None:
        """Makes the node's results shared, if it can."""
        results, doubts = list(filter(None, node.results)), [self._doubts[t] for t in node.reads if t in self._doubts]
        if not node.bodies and (same := self._by_key.get(self._key(node))):
            return self._share_results(node, same)
        # A hidden difference weighs more than one that may only mean that the models take other steps.
        doubt = max(((d, far + 1) for d, far in doubts), key=lambda each: each[0].result.is_hidden, default=None)
        if not (doubt and doubt[0].result.is_hidden and doubt[1] > _HEALING_NODES):
            for found in self._attempts(node, theirs):
                if doubt is None or (found[0].result.is_hidden and not doubt[0].result.is_hidden):
                    doubt = found
        # At other sizes, the nodes that made up for a hidden difference may let it through.
        self._swept.is_all_reached &= not (doubt and doubt[0].result.is_hidden)
        self._doubts.update((term, doubt) for term in results if doubt and not term.twin)
        return None

    def _attempts(self, node: Node, theirs: Scope) -> Iterator[tuple[Doubt, int]]:
        """Yields what speaks against each counterpart, until one is found."""
        for sibling in self._siblings(node, theirs):
            pairs = zip(node.operands, sibling.operands, strict=True)
            if failed := next(filter(None, (a and b and self._prove(a, b) for a, b in pairs)), None):
                if table := self._other_table(node, sibling):
                    yield table, _HEALING_NODES + 1
                    return
                if failed.result.is_hidden:
                    yield failed, 1
            elif not (failed := self._bodies(node, sibling) or self._all_turns(node, sibling)):
                self._share_results(node, sibling)
                return
            elif self._look_alike(node, sibling):  # no larger region could be made to reach the place
                yield failed._replace(result=failed.result._replace(is_hidden=True)), _HEALING_NODES + 1
                return
            else:
                yield failed, 0
        # Sizes and constants are compared where they are read, so that those which merely lead there cost nothing.
        for term in (term for term in node.results if term and term.kind is Kind.DATA):
            for other in self._hinted(term, theirs):
                if failed := self._prove(term, other):
                    yield failed, 0

    def _hinted(self, term: Term, theirs: Scope) -> list[Term]:
        names = dict.fromkeys((term.name, self._task.hints.get(term.name, "")))
        return [theirs[name].resolved for name in names if name in theirs]

    def _siblings(self, node: Node, theirs: Scope) -> list[Node]:
        """Returns the reference's nodes that do the same, and that may well have equal operands."""
        found = [other.node for term in node.results if term for other in self._hinted(term, theirs) if other.node]
        for term in sorted(node.reads, key=lambda term: -term.kind)[:1]:
            readers = self._readers[node.signature, term]
            readers[:_MOST_SIBLINGS] = [each for each in readers[:_MOST_SIBLINGS] if not _is_shared(each)]
            found += readers[:_MOST_SIBLINGS]
        given = list(map(bool, node.operands))
        return [
            o for o in dict.fromkeys(found) if o.signature == node.signature and list(map(bool, o.operands)) == given
        ]

    def _bodies(self, node: Node, sibling: Node) -> Doubt | None:
        """Sweeps each body against its counterpart, on the values of its first turn."""
        outside = self._is_reached, self._spot
        try:
            for name, body in node.bodies.items():
                other, is_taken = sibling.bodies[name], is_entered(sibling, name, self._values)
                if is_taken is False and name == sibling.side.outline.dead_bodies.get(sibling.offset):
                    continue
                if (len(body.input), len(body.output)) != (len(other.input), len(other.output)):
                    return self._doubt(Result("differs", "any operands"), *_first_results(node, sibling))
                leaves = first_turn(sibling, name, self._values)
                ours = node.scope.new_child(dict(zip((each.name for each in body.input), leaves, strict=True)))
                theirs = sibling.scope.new_child({leaf.name: leaf for leaf in leaves})
                self._is_reached = outside[0] and bool(is_taken)
                doubt = self._graphs(body, ours, other, theirs, {at: at for at in range(len(body.output))})
                # An approximation need not hold on operands that were meant for the other branch.
                if doubt and is_taken is False and self._tester.excuses and sibling.proto.op_type == "If":
                    self._swept.in_idle_branches[sibling.offset, name] = doubt
                elif doubt:
                    return doubt
                elif self._is_reached:
                    self._swept.taken_branches.add((sibling.offset, name))
            return None
        finally:
            self._is_reached, self._spot = outside

    def _all_turns(self, node: Node, sibling: Node) -> Doubt | None:
        """Runs two loops to their end, since their bodies were swept on the values of one turn."""
        if not (node.bodies and node.proto.op_type != "If" and self._task.runs_bodies):
            return None
        pairs = zip(node.results, sibling.results, strict=True)
        for ours, theirs in ((ours, theirs) for ours, theirs in pairs if ours and theirs):
            if (result := self._tester.on_real_operands(Region.of(ours, theirs))).verdict == "differs":
                return self._doubt(result, ours, theirs)
        return None

    def _look_alike(self, node: Node, sibling: Node) -> bool:
        """Says whether the sample leaves it open that two nodes are meant to give the same."""
        pairs = zip(node.results, sibling.results, strict=True)
        return not any(self._are_unlike(ours, theirs) for ours, theirs in pairs if ours and theirs)

    def _other_table(self, node: Node, sibling: Node) -> Doubt | None:
        """Finds rows that differ in a table which data or sizes index. No sample reads them all."""
        kinds = [term.kind for term in node.reads]
        if not node.proto.op_type.startswith(("Gather", "Slice")) or kinds[0] or not any(kinds):
            return None
        table, other = self._values.of([node.reads[0], sibling.reads[0]])
        deviation, excuses = deviation_of(table, other, Tolerance()), self._tester.excuses
        is_excused = excuses and (deviation.relative <= GROSS_ERROR or excuses(table, other))
        if not deviation.differs or deviation.mismatch or is_excused or not self._look_alike(node, sibling):
            return None
        return self._doubt(
            Result("differs", "other indices", deviation, is_hidden=True), *_first_results(node, sibling)
        )

    def _are_unlike(self, term: Term, other: Term) -> Deviation | None:
        value, wanted = self._values.of([term, other])
        if value is MISSING or wanted is MISSING or {term.resolved, other.resolved} & self._values.stand_ins:
            return None
        return None if relative_error(value, wanted) < _ALIKE else deviation_of(value, wanted, Tolerance())

    def _prove(self, term: Term, other: Term, *, is_output: bool = False) -> Doubt | None:
        """Makes two values one if their region agrees. Otherwise it returns what speaks against that."""
        term, other = term.resolved, other.resolved
        if term is other:
            other.is_shared = True
            return None
        if is_output or (term, other) not in self._failed:
            self._failed[term, other] = self._tried(term, other, is_output=is_output)
        return self._failed[term, other]

    def _tried(self, term: Term, other: Term, *, is_output: bool) -> Doubt | None:
        if Kind.DATA not in (term.kind, other.kind):
            if _are_equal(*self._values.of([term, other])):
                self._swept.regions += bool(term.node or other.node)
                self._swept.is_all_reached &= self._is_reached or Kind.SIZED not in (term.kind, other.kind)
                self._share(term, other)
                return None
            if not is_output:
                return self._doubt(Result("differs"), term, other)
        elif not is_output and term.form.element != other.form.element and term.form.element and other.form.element:
            return self._doubt(Result("differs"), term, other)
        elif not is_output and (deviation := self._are_unlike(term, other)):
            return self._doubt(Result("differs", "the operands that a run gave it", deviation), term, other)
        region = Region.of(term, other)
        is_reached = self._is_reached and self._values.unreal.isdisjoint(region.reference_operands | {other})
        # The nodes that the reference had here could not run, so there is nothing to keep.
        is_mended = any(node.offset in node.side.outline.faulty for node in region.reference_nodes)
        result = Result("same") if is_mended else self._tester.test(region, is_reached=is_reached)
        doubt = self._doubt(result, term, other)._replace(is_reached=is_reached)
        if result.verdict == "differs":
            return doubt
        self._swept.reads_masks |= any(each.is_mask for each in region.operands | region.reference_operands)
        self._swept.regions += not is_mended and result.verdict != "untried"
        self._swept.is_all_reached &= is_reached and not any(n.bodies for n in (*region.nodes, *region.reference_nodes))
        if result.verdict == "untried" or (result.verdict == "close" and Kind.DATA in (term.kind, other.kind)):
            self._swept.weak.append(doubt)
        self._share(term, other)
        return None

    def _doubt(self, result: Result, term: Term, other: Term) -> Doubt:
        spot = self._spot if term.side.is_reference or not term.node else _spot_of(term)
        return Doubt(result, spot, _spot_of(other), self._top, self._is_reached)

    def _share(self, term: Term, other: Term) -> None:
        """Between two values of the reference, the earlier stands for both."""
        term, other = term.resolved, other.resolved
        if term.side.is_reference and term.number < other.number:
            term, other = other, term
        term.twin, other.is_shared = None if term is other else other, True

    def _share_results(self, node: Node, same: Node) -> None:
        for term, other in zip(node.results, same.results, strict=True):
            if term and other:
                self._share(term, other)


def _spot_of(term: Term) -> Spot:
    return Spot(term.node.offset if term.node else -1, term.name)


def _first_results(*nodes: Node) -> Sequence[Term]:
    return [next(filter(None, node.results)) for node in nodes]


def _is_shared(node: Node) -> bool:
    return any(term.resolved.is_shared for term in node.results if term)


def _are_equal(value: Any, other: Any) -> bool:
    if isinstance(value, np.ndarray) and isinstance(other, np.ndarray):
        if (value.dtype, value.shape) != (other.dtype, other.shape):
            return False
        return bool(np.array_equal(value, other)) or value.tobytes() == other.tobytes()
    return value is not MISSING and other is not MISSING and deviation_of(value, other, Tolerance()).max_error == 0
