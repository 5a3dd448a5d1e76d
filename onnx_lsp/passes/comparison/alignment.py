"""Pairs the vertices of two flows that differ, so that little is left over.

The pairing floods outwards from the inputs, the outputs and other sure pairs for as long as the surroundings are equal.
That leaves islands around the edits. There the most similar candidates are paired first, and each floods again.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product

from onnx_lsp import limits
from onnx_lsp.passes.comparison.chain_repair import repair_chains
from onnx_lsp.passes.comparison.flow import NONE, ROOT, Flow, Link
from onnx_lsp.passes.comparison.labels import Sides
from onnx_lsp.passes.comparison.options import Budget, Checkpoint, OutOfStepsError
from onnx_lsp.passes.comparison.pairing import Pairing
from onnx_lsp.passes.comparison.similarity import Features, similarity

_LEAST_SIMILARITY = 0.36  # an equal label alone gives a third
_TIE = 0.01
_DOUBT = 0.4  # what a candidate loses if a rival is as good: it then waits for better evidence
_TWINS = 0.9
_ALL_PAIRS = 100  # the most candidates that are scored against each other
_SKIPPED = 3  # how many inserted or removed nodes in a row a candidate may lie behind
_Pair = tuple[int, int]


def align(features: Features, checkpoint: Checkpoint, seeds: Iterable[_Pair] = ()) -> Pairing:
    """`seeds` are pairs to take for granted."""
    aligner = _Aligner(features, checkpoint)
    with suppress(OutOfStepsError):  # the graphs have little in common; what is unpaired is reported in large pieces
        aligner.run(seeds)
    aligner.pairing.make_consistent()
    with suppress(OutOfStepsError):
        repair_chains(aligner.pairing, Budget(limits.ALIGNMENT_STEPS // 10, checkpoint))
    return aligner.pairing


def namesakes(features: Features) -> list[_Pair]:
    """Vertices with one name and one operator, where that is unique on both sides."""
    labels = features.labels
    keys = [
        list(zip(flow.names, families, strict=True))
        for flow, families in zip((labels.ours, labels.theirs), labels.families, strict=True)
    ]
    return list(_unique(_grouped(range(len(labels.ours)), range(len(labels.theirs)), keys)))


def _grouped(
    ours: Iterable[int], theirs: Iterable[int], keys: Sequence[Sequence[Hashable]]
) -> Iterable[tuple[list[int], list[int]]]:
    groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, vertices in enumerate((ours, theirs)):
        for vertex in vertices:
            groups[keys[side][vertex]][side].append(vertex)
    return groups.values()


def _unique(groups: Iterable[tuple[list[int], list[int]]]) -> Iterator[_Pair]:
    return ((ours[0], theirs[0]) for ours, theirs in groups if len(ours) == len(theirs) == 1)


class _Aligner:
    def __init__(self, features: Features, checkpoint: Checkpoint) -> None:
        self._features, self._checkpoint = features, checkpoint
        self.pairing = pairing = Pairing(features.labels)
        self._directions = ((pairing.ours.links, pairing.theirs.links), (pairing.ours.uses, pairing.theirs.uses))
        self._budget = Budget(limits.ALIGNMENT_STEPS + len(pairing.ours) + len(pairing.theirs), checkpoint)
        self._fresh: list[int] = []  # paired, and not yet flooded from
        self._twins: list[_Pair] = []  # any of them will do; the next is paired once the flood from the last has ended
        self._shore: dict[int, None] = {}  # paired, with unpaired neighbours on both sides
        self._new_shore: list[int] = []
        self._candidates: list[tuple[float, float, float, int, int]] = []
        self._count = self._offers = 0

    def run(self, seeds: Iterable[_Pair]) -> None:
        pairing, features = self.pairing, self._features
        self._pair(ROOT, ROOT)
        for ours, theirs in seeds:
            if pairing.are_free(ours, theirs) and pairing.can_pair(ours, theirs):
                self._pair(ours, theirs)
        self._flood()
        for pair in list(_unique(_grouped(*self._singles(), features.around))):
            if pairing.are_free(*pair) and self._fits(*pair):
                self._pair(*pair)
                self._flood()
        self._offer(_unique(_grouped(*self._singles(), features.labels.exact)))
        while True:
            self._pair_candidates()
            before = self._count
            self._new_shore, self._shore = list(self._shore), {}
            self._pair_candidates()
            if self._count == before:
                for ours_alike, theirs_alike in _grouped(*self._singles(), features.labels.families):
                    self._offer(self._likely_pairs(ours_alike, theirs_alike))
                self._pair_candidates()
            if self._count == before:
                return

    def _singles(self) -> tuple[list[int], list[int]]:
        forth, back = self.pairing.forth, self.pairing.back
        self._budget.spend(len(forth) // 20)
        return [v for v, p in enumerate(forth) if p == NONE], [v for v, p in enumerate(back) if p == NONE]

    def _pair(self, ours: int, theirs: int) -> None:
        for pair in ((ours, theirs), *self.pairing.implied(ours, theirs)):
            if self.pairing.are_free(*pair):
                self.pairing.forth[pair[0]], self.pairing.back[pair[1]] = pair[1], pair[0]
                self._fresh.append(pair[0])
                self._count += 1

    def _fits(self, ours: int, theirs: int) -> bool:
        """For vertices with equal surroundings: whether none of their operands is paired elsewhere."""
        forth, back = self.pairing.forth, self.pairing.back
        mine = [(slot, forth[source]) for slot, source in self.pairing.ours.links[ours]]
        other = [(slot, NONE if back[source] == NONE else source) for slot, source in self.pairing.theirs.links[theirs]]
        return (mine == other or sorted(mine) == sorted(other)) and self.pairing.can_pair(ours, theirs)

    def _flood(self) -> None:
        while self._fresh or self._twins:
            if self._fresh:
                self._flood_from(self._fresh.pop())
            elif self.pairing.are_free(*(pair := self._twins.pop())) and self._fits(*pair):
                self._pair(*pair)

    def _flood_from(self, vertex: int) -> None:
        forth, back, features = self.pairing.forth, self.pairing.back, self._features
        if not vertex & 1023:
            self._checkpoint()
        is_shore = False
        for our_neighbours, their_neighbours in self._directions:
            if not (mine := [link for link in our_neighbours[vertex] if forth[link[1]] == NONE]):
                continue
            if not (other := [link for link in their_neighbours[forth[vertex]] if back[link[1]] == NONE]):
                continue
            left = len(mine)
            for ours, theirs in _alike(mine, other, *features.around):
                if len(ours) == len(theirs) == 1:
                    if forth[ours[0]] == NONE and back[theirs[0]] == NONE and self._fits(ours[0], theirs[0]):
                        self._pair(ours[0], theirs[0])
                        left -= 1
                elif ours and theirs and features.are_twins(ours, theirs):
                    self._twins += zip(ours, theirs, strict=False)
            is_shore |= left > 0
        if is_shore:
            self._new_shore.append(vertex)

    def _pair_candidates(self) -> None:
        pairing = self.pairing
        while True:
            for vertex in self._new_shore:
                self._look_from(vertex)
            self._new_shore.clear()
            if not self._candidates:
                return
            urgency, nearness, score, ours, theirs = heapq.heappop(self._candidates)
            if not (pairing.are_free(ours, theirs) and pairing.can_pair(ours, theirs)):
                continue
            now = self._score(ours, theirs)
            if now >= score - _TIE:
                self._pair(ours, theirs)
                self._flood()
            elif now >= _LEAST_SIMILARITY:
                heapq.heappush(self._candidates, (urgency + score - now, nearness, now, ours, theirs))

    def _look_from(self, vertex: int) -> None:
        """Offer the unpaired neighbours of a pair, and what lies just behind them on one side."""
        forth, back = self.pairing.forth, self.pairing.back
        for our_neighbours, their_neighbours in self._directions:
            self._budget.spend(len(our_neighbours[vertex]) // 20)
            mine = _unpaired(our_neighbours, [vertex], forth)
            other = _unpaired(their_neighbours, [forth[vertex]], back)
            if not (mine and other):
                continue
            self._shore[vertex] = None
            pairs = list(self._likely_pairs(mine, other))
            if len(mine) * len(other) <= _ALL_PAIRS:
                families = self._features.labels.families
                behind = (
                    *product(_behind(our_neighbours, mine, forth), other),
                    *product(mine, _behind(their_neighbours, other, back)),
                )
                pairs += [(ours, theirs) for ours, theirs in behind if families[0][ours] == families[1][theirs]]
            self._offer(pairs)

    def _likely_pairs(self, ours: list[int], theirs: list[int]) -> Iterator[_Pair]:
        """All pairs of a few vertices. Of many, those that share the most telling hash, each in one pair only."""
        if len(ours) * len(theirs) > _ALL_PAIRS:
            features = self._features
            hashes = (features.around, features.above.whole, features.below.whole, features.labels.rough)
            for chosen in (hashes[:3], hashes[:2], hashes[::2], hashes[:1], hashes[1:2], hashes[2:3], hashes[3:]):
                ours, theirs = yield from _zipped(ours, theirs, chosen)
                if len(ours) * len(theirs) <= _ALL_PAIRS:
                    break
            else:
                return
        yield from product(ours, theirs)

    def _score(self, ours: int, theirs: int) -> float:
        self._budget.spend(1)
        return similarity(self._features, self.pairing, ours, theirs)

    def _offer(self, pairs: Iterable[_Pair]) -> None:
        ours_flow, theirs_flow = self.pairing.ours, self.pairing.theirs
        scores = {pair: self._score(*pair) for pair in dict.fromkeys(pairs) if self.pairing.can_pair(*pair)}
        rivals: dict[int, list[float]] = defaultdict(list)
        for (ours, theirs), score in scores.items():
            rivals[ours].append(score)
            rivals[~theirs].append(score)
        is_crowd = len(scores) > _ALL_PAIRS  # zipped, so their rivals were never scored
        self._offers += 1
        for (ours, theirs), score in scores.items():
            if score < _LEAST_SIMILARITY:
                continue
            urgency, others = -score, (*rivals[ours], *rivals[~theirs])
            if is_crowd or sum(rival > score - _TIE for rival in others) > 2:
                # Among twins any choice is right, if each is followed through before the next is made: newest first.
                is_twin = score >= _TWINS and max(others) < score + _TIE
                urgency = _DOUBT - (1 + self._offers * 1e-9 if is_twin else score)
            nearness = _distance(ours_flow, ours, theirs_flow, theirs)
            heapq.heappush(self._candidates, (urgency, nearness, score, ours, theirs))


def _alike(
    mine: list[Link], other: list[Link], our_hashes: list[int], their_hashes: list[int]
) -> Iterable[tuple[list[int], list[int]]]:
    """The neighbours, grouped by their slot and their surroundings."""
    if len(mine) == len(other) == 1:
        (slot, ours), (their_slot, theirs) = mine[0], other[0]
        return (([ours], [theirs]),) if slot == their_slot and our_hashes[ours] == their_hashes[theirs] else ()
    groups: dict[Link, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, (links, side_hashes) in enumerate(((mine, our_hashes), (other, their_hashes))):
        for slot, vertex in dict.fromkeys(links):
            groups[slot, side_hashes[vertex]][side].append(vertex)
    return groups.values()


def _zipped(
    ours: list[int], theirs: list[int], hashes: Sequence[Sides]
) -> Generator[_Pair, None, tuple[list[int], list[int]]]:
    """Pairs those that agree in all the hashes, in order, and returns the rest."""
    groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, vertices in enumerate((ours, theirs)):
        for vertex in vertices:
            groups[tuple(sides[side][vertex] for sides in hashes)][side].append(vertex)
    rest: tuple[list[int], list[int]] = ([], [])
    for mine, other in groups.values():
        yield from zip(mine, other, strict=False)
        rest[0].extend(mine[len(other) :])
        rest[1].extend(other[len(mine) :])
    return rest


def _unpaired(neighbours: list[list[Link]], vertices: list[int], partners: list[int]) -> list[int]:
    return list({other: None for vertex in vertices for _, other in neighbours[vertex] if partners[other] == NONE})


def _behind(neighbours: list[list[Link]], vertices: list[int], partners: list[int]) -> list[int]:
    found: list[int] = []
    for _ in range(_SKIPPED):
        vertices = _unpaired(neighbours, [v for v in vertices if len(neighbours[v]) <= _ALL_PAIRS], partners)[:8]
        found += vertices
    return found


def _distance(ours: Flow, vertex: int, theirs: Flow, their_vertex: int) -> float:
    """Breaks ties: a namesake first, then the one at the nearest place in the text."""
    if ours.names[vertex] == theirs.names[their_vertex]:
        return -1.0
    return abs(vertex / len(ours) - their_vertex / len(theirs))
