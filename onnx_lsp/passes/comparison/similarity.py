"""How likely two unpaired vertices are to be the same one before and after an edit."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from onnx_lsp.passes.comparison import neighbourhood_hashes
from onnx_lsp.passes.comparison.flow import MEMBER, NONE, PARAMETER, Link
from onnx_lsp.passes.comparison.labels import Labels, Sides
from onnx_lsp.passes.comparison.pairing import Pairing

_MANY = 12  # neighbours; more are not held against each other one by one
_SIDE, _EMPTY_SIDE, _LABEL = 2.0, 0.5, 2.0  # how much each part of a score weighs


class Outlook(NamedTuple):
    """What lies in one direction of each vertex, as hashes that reach ever farther."""

    neighbours: tuple[list[list[Link]], list[list[Link]]]
    near: Sides
    far: Sides
    whole: Sides


class Features:
    """All that is known of the vertices of two flows before any is paired."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self._ours = neighbourhood_hashes.Surroundings(labels.ours, labels.rough[0])
        self._theirs = neighbourhood_hashes.Surroundings(labels.theirs, labels.rough[1])
        self.around: Sides = self._ours.around(3), self._theirs.around(3)

    @cached_property
    def above(self) -> Outlook:
        ours, theirs, (mine, other) = self.labels.ours, self.labels.theirs, self.labels.rough
        near, far = ((self._ours.above(depth), self._theirs.above(depth)) for depth in (1, 4))
        whole = neighbourhood_hashes.upstream(ours, mine), neighbourhood_hashes.upstream(theirs, other)
        return Outlook((ours.links, theirs.links), near, far, whole)

    @cached_property
    def below(self) -> Outlook:
        ours, theirs, (mine, other) = self.labels.ours, self.labels.theirs, self.labels.rough
        near, far = ((self._ours.below(depth), self._theirs.below(depth)) for depth in (1, 4))
        whole = neighbourhood_hashes.downstream(ours, mine), neighbourhood_hashes.downstream(theirs, other)
        return Outlook((ours.uses, theirs.uses), near, far, whole)

    def are_twins(self, ours: list[int], theirs: list[int]) -> bool:
        """Whether all of them are computed alike and used alike, however far one looks."""
        for mine, other in (self.above.whole, self.below.whole):
            if len({*map(mine.__getitem__, ours), *map(other.__getitem__, theirs)}) > 1:
                return False
        return not self.labels.options.is_tolerant


def similarity(features: Features, pairing: Pairing, ours: int, theirs: int) -> float:
    """From 0 to 1. The label, the operands and the uses each count a third, and one edit spoils one of them."""
    score, weight = _LABEL * _label_likeness(features.labels, ours, theirs), _LABEL
    for outlook in (features.above, features.below):
        mine, other = outlook.neighbours[0][ours], outlook.neighbours[1][theirs]
        if outlook is features.above:  # to share a scope is no likeness
            mine, other = ([link for link in links if link[0] != MEMBER] for links in (mine, other))
        if mine or other:
            score, weight = score + _SIDE * _side_likeness(features, pairing, outlook, mine, other), weight + _SIDE
        else:
            score, weight = score + _EMPTY_SIDE, weight + _EMPTY_SIDE
    return score / weight


def _label_likeness(labels: Labels, ours: int, theirs: int) -> float:
    if labels.agree(ours, theirs):
        return 1.0
    for (mine, other), likeness in ((labels.rough, 0.8), (labels.families, 0.6)):
        if mine[ours] == other[theirs]:
            return likeness
    return 0.0


def _side_likeness(
    features: Features, pairing: Pairing, outlook: Outlook, mine: list[Link], other: list[Link]
) -> float:
    forth, back = pairing.forth, pairing.back
    if len(mine) > _MANY or len(other) > _MANY:
        rough = features.labels.rough
        our_keys = {(rough[0][v],) if forth[v] == NONE else forth[v] for _, v in mine[: 100 * _MANY]}
        their_keys = {(rough[1][v],) if back[v] == NONE else v for _, v in other[: 100 * _MANY]}
        overlap = len(our_keys & their_keys) / len(our_keys | their_keys)
        return overlap * min(len(mine), len(other)) / max(len(mine), len(other))
    offers = []
    for i, (slot, vertex) in enumerate(mine):
        for j, (their_slot, their_vertex) in enumerate(other):
            if forth[vertex] == their_vertex:
                likeness = 1.0
            elif forth[vertex] == NONE and back[their_vertex] == NONE:
                likeness = 0.15 + 0.4 * _label_likeness(features.labels, vertex, their_vertex)
                for a, b in (outlook.near, outlook.far, outlook.whole):
                    likeness += 0.12 * (a[vertex] == b[their_vertex])
            else:
                continue
            same_slot = slot == their_slot or max(slot, their_slot) <= PARAMETER
            offers.append((likeness if same_slot else likeness * (0.9 if 0 in (slot, their_slot) else 0.75), i, j))
    total = 0.0
    taken: set[int] = set()
    for likeness, i, j in sorted(offers, reverse=True):
        if i not in taken and ~j not in taken:
            total += likeness
            taken.update((i, ~j))
    return 2 * total / (len(mine) + len(other))
