"""Improves a pairing in which look-alike chains of nodes got each other's partners.

One exchange of partners seldom helps, since it only moves the fault along the chain. So a run of exchanges is tried,
each mending what the one before broke, and kept up to the point where the fewest faults were left.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from onnx_lsp.passes.comparison.flow import BODY, NONE
from onnx_lsp.passes.comparison.options import Budget
from onnx_lsp.passes.comparison.pairing import Pairing

_LONGEST_RUN = 12
_MOST_FAULTS = 200  # with more, one fewer would not make the account easier to read
_MOST_USES = 32
_Pair = tuple[int, int]


def repair_chains(pairing: Pairing, budget: Budget) -> None:
    """Raises OutOfStepsError, and leaves the pairing valid."""
    repair = _ChainRepair(pairing)
    faulty = [vertex for vertex, _ in pairing if repair.is_faulty(vertex)]
    if not 1 < len(faulty) <= _MOST_FAULTS:
        return
    for vertex in faulty:
        for move in list(repair.moves(vertex, faulty)):
            if repair.is_faulty(vertex) and repair.is_possible(move):
                budget.spend(repair.try_run(move))


class _ChainRepair:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing, self._labels = pairing, pairing.labels
        self._ours, self._theirs = pairing.ours, pairing.theirs

    def is_faulty(self, vertex: int) -> bool:
        partner = self._pairing.forth[vertex]
        return partner != NONE and not (self._labels.agree(vertex, partner) and self._pairing.same_links(vertex))

    def moves(self, vertex: int, others: Iterable[int] = ()) -> Iterator[_Pair]:
        """New pairs that could mend a faulty one: of its operands, or of itself."""
        ours, theirs, forth = self._ours, self._theirs, self._pairing.forth
        if (partner := forth[vertex]) == NONE or len(ours.links[vertex]) > _MOST_USES:
            return
        moves: list[_Pair] = []
        for slot, source in ours.links[vertex]:
            if 0 <= slot < BODY and (slot, forth[source]) not in theirs.links[partner]:
                moves += ((ours.owner(source), theirs.owner(s)) for at, s in theirs.links[partner] if at == slot)
                if forth[source] != NONE:
                    moves += ((vertex, user) for _, user in theirs.uses[forth[source]][:_MOST_USES])
        mine, other = self._labels.exact
        if mine[vertex] != other[partner]:
            moves += ((vertex, forth[v]) for v in others if forth[v] != NONE and other[forth[v]] == mine[vertex])
        yield from filter(self.is_possible, dict.fromkeys(moves))

    def is_possible(self, move: _Pair) -> bool:
        ours, theirs, pairing, (vertex, wanted) = self._ours, self._theirs, self._pairing, move
        old, rival = pairing.forth[vertex], pairing.back[wanted]
        if old == wanted or self._labels.families[0][vertex] != self._labels.families[1][wanted]:
            return False
        if ours.kind(vertex) not in ("node", "constant"):
            return False
        involved = [(f, v) for f, v in ((ours, vertex), (ours, rival), (theirs, old), (theirs, wanted)) if v != NONE]
        if len({pairing.forth[ours.scopes[v]] if flow is ours else theirs.scopes[v] for flow, v in involved}) > 1:
            return False
        results = {flow.forms[v].results for flow, v in involved}
        return len(results) == 1 and not any(flow.bodies(v) for flow, v in involved)

    def try_run(self, move: _Pair) -> int:
        """Returns how many exchanges it weighed."""
        history: list[list[_Pair]] = []
        locked: set[int] = set()
        broken: dict[int, None] = {}
        total = best = kept = weighed = 0
        while len(history) < _LONGEST_RUN:
            locked.update((move[0], self._pairing.back[move[1]]))
            locked.discard(NONE)
            before, change, newly_broken = self._exchange(move)
            history.append(before)
            broken.update(dict.fromkeys(newly_broken))
            total += change
            if total < best:
                best, kept = total, len(history)
            options = dict.fromkeys(chain.from_iterable(self.moves(v) for v in broken if self.is_faulty(v)))
            free = [m for m in options if m[0] not in locked and self._pairing.back[m[1]] not in locked][:_MOST_USES]
            weighed += 1 + len(free)
            if not free or total > best + 3:
                break
            move = min(free, key=self._change_by)
        for before in reversed(history[kept:]):
            self._restore(before)
        return weighed

    def _change_by(self, move: _Pair) -> int:
        before, change, _ = self._exchange(move)
        self._restore(before)
        return change

    def _exchange(self, move: _Pair) -> tuple[list[_Pair], int, list[int]]:
        """The partners as they were, the change in the count of faults, and the new faults."""
        pairing, ours = self._pairing, self._ours
        old, rival = pairing.forth[move[0]], pairing.back[move[1]]
        nodes = [vertex for vertex in (move[0], rival) if vertex != NONE]
        moved = list({v: None for node in nodes for v in (node, *ours.results(node).values())})
        affected = {*moved, *(user for vertex in moved for _, user in ours.uses[vertex])}
        before, faulty = [(v, pairing.forth[v]) for v in moved], set(filter(self.is_faulty, affected))
        for vertex in moved:
            pairing.part(vertex)
        for pair in (move, (rival, old)):
            if NONE not in pair:
                for joined in (pair, *pairing.implied(*pair)):
                    pairing.join(*joined)
        now = set(filter(self.is_faulty, affected))
        return before, len(now) - len(faulty), sorted(now - faulty)

    def _restore(self, before: list[_Pair]) -> None:
        for vertex, _ in before:
            self._pairing.part(vertex)
        for vertex, partner in before:
            if partner != NONE:
                self._pairing.join(vertex, partner)
