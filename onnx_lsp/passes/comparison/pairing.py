"""A partial one-to-one pairing of the vertices of two flows."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.passes.comparison.flow import BODY, NONE, PARAMETER, Link
from onnx_lsp.passes.comparison.labels import Labels


class Pairing:
    def __init__(self, labels: Labels, partners: list[int] | None = None) -> None:
        self.labels = labels
        self.ours, self.theirs = labels.ours, labels.theirs
        self.forth = [NONE] * len(self.ours)  # the partner of each of ours
        self.back = [NONE] * len(self.theirs)
        for vertex, partner in enumerate(partners or ()):
            if partner != NONE:
                self.join(vertex, partner)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((vertex, partner) for vertex, partner in enumerate(self.forth) if partner != NONE)

    def join(self, ours: int, theirs: int) -> None:
        """Leaves any earlier partners single."""
        self.part(ours)
        self.part(self.back[theirs])
        self.forth[ours], self.back[theirs] = theirs, ours

    def part(self, ours: int) -> None:
        if ours != NONE and self.forth[ours] != NONE:
            self.back[self.forth[ours]] = NONE
            self.forth[ours] = NONE

    def are_free(self, ours: int, theirs: int) -> bool:
        return self.forth[ours] == NONE and self.back[theirs] == NONE

    def implied(self, ours: int, theirs: int) -> list[tuple[int, int]]:
        """The pairs that go with a pair: a node's later results, and parameters by position if they are as many."""
        if ours in self.ours.sites:
            lists = (
                (self.ours.inputs[ours], self.theirs.inputs[theirs]),
                (self.ours.outputs[ours], self.theirs.outputs[theirs]),
            )
            return [pair for mine, other in lists if len(mine) == len(other) for pair in zip(mine, other, strict=True)]
        if len(self.ours.forms[ours].results) < 2:
            return []
        mine, other = self.ours.results(ours), self.theirs.results(theirs)
        return [(mine[position], other[position]) for position in mine if position and position in other]

    def can_pair(self, ours: int, theirs: int) -> bool:
        """Whether they are of one kind, in scopes that are or can become partners."""
        mine, other = self.ours.forms[ours], self.theirs.forms[theirs]
        if mine.kind != other.kind or (mine.kind in ("scope", "result") and mine.operator != other.operator):
            return False
        scope, their_scope = self.ours.scopes[ours], self.theirs.scopes[theirs]
        if mine.kind == "constant" or scope == NONE:
            return True
        if mine.kind == "result":
            scope, their_scope = self.ours.owner(ours), self.theirs.owner(theirs)
        return self.forth[scope] == their_scope or self.are_free(scope, their_scope)

    def same_links(self, ours: int) -> bool:
        """A parameter's position does not count here: an inserted one moves all later ones."""
        mapped = [(slot, self.forth[source]) for slot, source in self.ours.links[ours]]
        theirs = self.theirs.links[self.forth[ours]]
        return mapped == theirs or _unplaced(mapped) == _unplaced(theirs)

    def wanted_operands(self, ours: int) -> list[int]:
        """What it would read if it were like its partner. A constant of its own serves if it is equal."""
        mine = [link for link in self.ours.links[ours] if 0 <= link[0] < BODY]
        return [
            next((own for at, own in mine if at == slot and self._are_twins(own, source)), self.back[source])
            for slot, source in self.theirs.links[self.forth[ours]]
            if 0 <= slot < BODY
        ]

    def reads_equal_constants(self, ours: int) -> bool:
        """Whether its links differ at most in which of several equal constants they lead to."""
        partner, wanted = self.forth[ours], iter(self.wanted_operands(ours))
        theirs = [(s, next(wanted) if 0 <= s < BODY else self.back[v]) for s, v in self.theirs.links[partner]]
        return _unplaced(self.ours.links[ours]) == _unplaced(theirs)

    def _are_twins(self, ours: int, theirs: int) -> bool:
        labels, mine, other = self.labels, self.ours.forms[ours], self.theirs.forms[theirs]
        if mine.kind != "constant" or mine.contents is None or not labels.agree(ours, theirs):
            return False
        is_unread = labels.options.ignore_weights and mine.contents.is_weight
        return not (is_unread or mine.contents in labels.unreadable or other.contents in labels.unreadable)

    def make_consistent(self) -> None:
        """Keep only pairs that stand in paired scopes, and pair what the rest implies."""
        ours, theirs = self.ours, self.theirs
        scopes = [scope for scope in ours.members[NONE] if self.forth[scope] != NONE]
        placed = set(scopes)
        for scope in scopes:
            for pair in self.implied(scope, self.forth[scope]):
                self.join(*pair)
            for vertex in ours.members[scope]:
                partner, kind = self.forth[vertex], ours.kind(vertex)
                if partner == NONE or kind in ("scope", "result") or theirs.scopes[partner] != self.forth[scope]:
                    continue
                placed.add(vertex)
                if kind != "node":
                    continue
                for result, their_result in self.implied(vertex, partner):
                    self.join(result, their_result)
                    placed.add(result)
                bodies = [body for body in ours.bodies(vertex) if self.forth[body] in theirs.bodies(partner)]
                scopes += bodies
                placed.update(bodies)
        strays = [vertex for vertex, _ in self if vertex not in placed]
        for vertex in strays:
            if ours.kind(vertex) != "constant":
                self.part(vertex)
        for vertex in strays:
            if self.forth[vertex] != NONE and not self._serves_all_readers(vertex):
                self.part(vertex)

    def _serves_all_readers(self, constant: int) -> bool:
        """A constant may stand in another scope than its partner, if all that read the partner could see it there."""
        theirs, partner, home = self.theirs, self.forth[constant], self.forth[self.ours.scopes[constant]]
        if home == NONE or self.back[theirs.scopes[partner]] == NONE:
            return False
        for _, reader in theirs.uses[partner]:
            while reader not in (NONE, home):
                reader = theirs.scopes[reader]
            if reader == NONE:
                return False
        return True


def _unplaced(links: list[Link]) -> list[Link]:
    return sorted([(max(slot, PARAMETER), source) for slot, source in links])
