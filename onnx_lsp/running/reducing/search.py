"""Looks for the smallest case that fails as the first one does. Tests may be slow, so it makes few."""

from __future__ import annotations

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import onnx

from onnx_lsp.running.reducing import cutting, shrinking
from onnx_lsp.running.reducing.cases import Case, Watcher, bodies_of, reads_of
from onnx_lsp.running.reducing.shrinking import Move
from onnx_lsp.running.reducing.symptoms import Symptom, Test
from onnx_lsp.text.spec.weights import WeightsError
from onnx_lsp.text.syntax.spelling import counted

_WAYS = 4  # that are tested for one change
_SIZE_ROUNDS = 3


class Reducer:
    def __init__(self, first: Watcher, symptom: Symptom, test: Test, report: Callable[[str], object]) -> None:
        self.best, self.tests = first.case, 1
        self._watcher, self.symptom, self._test, self._report = first, symptom, test, report
        self._known: dict[bytes, bool] = {}

    def run(self) -> None:
        """`best` fails in the same way at each moment, so this may be stopped at any."""
        self._take_first(self._valid([shrinking.with_fixed_sizes(self.best)]))
        self._cut_nodes()
        while self._take_first(self._opened()):
            self._cut_nodes()
        self._cut_bodies()
        for change in (shrinking.with_fixed_sizes, shrinking.with_initializers):
            self._take_first(self._valid([change(self.best)]))
        if self._take_first(cutting.for_one_output(self.best)) and self.best.node_count > 2:
            self._cut_nodes()
            self._take_first(cutting.for_one_output(self.best))
        self._improve(shrinking.data_moves(self.best))
        for _ in range(_SIZE_ROUNDS):
            self._improve(shrinking.size_moves(self.best))
        self._improve(shrinking.data_moves(self.best))
        self._take_first(shrinking.with_weights_as_inputs(self.best))
        self._take_first([shrinking.without_metadata(self.best)])
        self._take_first([shrinking.without_names(self.best)])

    def fails_again(self) -> bool:
        """Tests the result once more. `symptom` then has its own message, which quotes no name that it has lost."""
        self.tests += 1
        if (found := self._test(self.best)) and found.is_like(self.symptom):
            self.symptom = found
        return self.symptom is found

    def _fails(self, case: Case | None) -> bool:
        if case is None:
            return False
        numbers = (getattr(value, "tobytes", bytes)() for value in case.feeds.values())
        key = hashlib.sha256(b"".join((case.model.SerializeToString(), *numbers))).digest()
        if key not in self._known:
            self.tests += 1
            self._report(f"{counted(self.best.node_count, 'node')} left; test {self.tests:,} has {case.node_count:,}")
            self._known[key] = (found := self._test(case)) is not None and found.is_like(self.symptom)
        return self._known[key]

    def _take_first(self, cases: Iterable[Case]) -> bool:
        found = next(filter(self._fails, islice(_as_far_as_possible(cases), _WAYS)), None)
        self.best = found or self.best
        return found is not None

    def _watched(self) -> Watcher:
        if self._watcher.case is not self.best:
            self._watcher = self._watcher.of(self.best)
        return self._watcher

    def _valid(self, cases: Iterable[Case], *, must_run: bool = True) -> Iterator[Case]:
        """Yields those that run as well as the best does, with the types that their outputs now have."""
        before = self._watched().seen
        for case in cases:
            for output in (each for each in case.model.graph.output if each.type.HasField("tensor_type")):
                output.type.tensor_type.ClearField("shape")
            watcher = self._watcher.of(case)
            if not (must_run and before.runs) or (watcher.seen.runs and watcher.seen.odd <= before.odd):
                yield _with_output_types(watcher)

    def _cut_nodes(self) -> None:
        whole = self._watched()
        reference = whole.of(self.best.reference) if self.best.reference else None
        self._keep_fewest(self.best.model.graph, partial(cutting.cut, whole, reference=reference))

    def _keep_fewest(self, graph: onnx.GraphProto, cut: Callable[[Collection[int]], Case | None]) -> None:
        """Finds the needed nodes one at a time. Each is the last of the shortest row of others that does the trick."""

        def fails_with(count: int) -> bool:
            if (fails := self._fails(case := cut({*needed, *rest[:count]}))) and case:
                self.best = case
            return fails

        needed, rest = list[int](), [at for at, node in enumerate(graph.node) if node.op_type != "Constant"]
        while not fails_with(0) and rest:
            # The next is most likely a neighbour of those that are found, and such come first.
            low, high = 1, 1 if needed else len(rest)
            while high < len(rest) and not fails_with(high):
                low, high = high + 1, min(2 * high, len(rest))
            count = low + bisect_left(range(low, high), True, key=fails_with)
            needed.append(rest[count - 1])
            rest = _nearest_first(graph, needed, rest[: count - 1])

    def _opened(self) -> Iterator[Case]:
        """Yields cases in whose main graph the nodes of a function or a body now lie."""
        case, whole = self.best, self._watched()
        if _function_count(case) and _function_count(flat := cutting.inlined(case)) < _function_count(case):
            yield from self._valid([flat])
        for at, position in () if case.reference else _bodies_in(case):
            yield from self._valid(filter(None, [cutting.opened(whole, at, position)]), must_run=False)

    def _cut_bodies(self) -> None:
        """These are the bodies of nodes that the failure needs."""
        for at, position in () if self.best.reference else _bodies_in(self.best):
            if inside := cutting.opened(self._watched(), at, position):
                body = bodies_of(self.best.model.graph.node[at])[position]
                self._keep_fewest(body, partial(self._cut_in_place, self.best, at, position, self._watcher.of(inside)))

    def _cut_in_place(self, case: Case, at: int, position: int, inside: Watcher, kept: Collection[int]) -> Case | None:
        return next(self._valid(filter(None, [cutting.cut_in_place(case, at, position, inside, kept)])), None)

    def _improve(self, moves: Sequence[Move]) -> None:
        """Makes all the moves and tests once. Only if that loses the failure is each of them tested."""
        self._report(f"{counted(self.best.node_count, 'node')} left; shrinking their tensors")
        bold = self.best
        for move in moves:
            bold = next(_as_far_as_possible(self._valid(move(bold))), bold)
        if bold is not self.best and not self._take_first([bold]):
            for move in moves:
                self._take_first(self._valid(move(self.best)))


def _as_far_as_possible(cases: Iterable[Case]) -> Iterator[Case]:
    """The model may fail because it is damaged, and then some changes cannot be made to it."""
    with suppress(ValueError, RuntimeError, WeightsError, onnx.checker.ValidationError):
        yield from cases


def _with_output_types(watcher: Watcher) -> Case:
    case = watcher.case.copy()
    for output in case.model.graph.output:
        if (declared := watcher.declared(output.name)).HasField("type"):
            output.type.CopyFrom(declared.type)
    return replace(case, reference=case.reference and _with_output_types(watcher.of(case.reference)))


def _function_count(case: Case) -> int:
    return sum(len(side.model.functions) for side in (case, case.reference) if side)


def _bodies_in(case: Case) -> list[tuple[int, int]]:
    return [(at, position) for at, node in enumerate(case.model.graph.node) for position in range(len(bodies_of(node)))]


def _nearest_first(graph: onnx.GraphProto, needed: Sequence[int], others: Sequence[int]) -> list[int]:
    """Returns the other nodes by their distance from the needed ones. Makers come before readers."""
    makers, readers, left = cutting.makers_in(graph), defaultdict[str, list[int]](list), dict.fromkeys(others[::-1])
    for at in left:
        for name in reads_of(graph.node[at]):
            readers[name].append(at)
    near = list(needed[::-1])
    for at in near:
        reads = reads_of(graph.node[at])
        for other in (
            *map(makers.get, reads),
            *(e for name in (*graph.node[at].output, *reads) for e in readers.pop(name, ())),
        ):
            if other is not None and other in left:
                del left[other]
                near.append(other)
    return [*near[len(needed) :], *left]
