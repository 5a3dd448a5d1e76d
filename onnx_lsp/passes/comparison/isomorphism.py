"""Finds a one-to-one pairing of two flows that keeps labels and links, or shows that there is none.

Hashes settle nearly every vertex of a real model. The symmetric rest is searched: pair two vertices, refine the
partition from there, and undo that if the two sides fall out of balance.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from onnx_lsp import limits
from onnx_lsp.passes.comparison import neighbourhood_hashes
from onnx_lsp.passes.comparison.flow import NONE, Flow
from onnx_lsp.passes.comparison.labels import Labels
from onnx_lsp.passes.comparison.options import Budget, Checkpoint


def find_isomorphism(labels: Labels, checkpoint: Checkpoint) -> list[int] | None:
    """The partner of each of our vertices, verified. Raises OutOfStepsError."""
    ours, theirs = labels.ours, labels.theirs
    mine, other = labels.exact
    if len(mine) != len(other) or Counter(mine) != Counter(other):
        return None
    if mine == other and verify(labels, same_order := list(range(len(mine)))):
        return same_order
    for sweep in (neighbourhood_hashes.upstream, neighbourhood_hashes.downstream, neighbourhood_hashes.upstream):
        checkpoint()
        mine, other = sweep(ours, mine), sweep(theirs, other)
        if (counts := Counter(mine)) != Counter(other):
            return None
        if len(counts) == len(mine):
            break
    by_hash = dict(zip(other, range(len(other)), strict=True))
    partners = [by_hash[each] if counts[each] == 1 else NONE for each in mine]
    if len(counts) < len(mine):
        if not all(labels.agree(vertex, partner) for vertex, partner in enumerate(partners) if partner != NONE):
            return None
        if verify(labels, guess := _followed_through(labels, partners, (mine, other))):
            return guess
        links = sum(map(len, ours.links))
        budget = Budget(limits.SEARCH_STEPS + limits.SEARCH_STEPS_PER_LINK * links, checkpoint)
        if not _Search(labels, partners, (mine, other), budget).complete():
            return None
    checkpoint()
    return partners if verify(labels, partners) else None


def verify(labels: Labels, partners: list[int]) -> bool:
    """Whether this is an isomorphism. It trusts no hash."""
    if sorted(partners) != list(range(len(labels.theirs))):
        return False
    their_links = labels.theirs.links
    for links, partner in zip(labels.ours.links, partners, strict=True):
        mapped = [(slot, partners[source]) for slot, source in links]
        if mapped != their_links[partner] and sorted(mapped) != sorted(their_links[partner]):
            return False
    return all(map(labels.agree, range(len(partners)), partners))


def _followed_through(labels: Labels, settled: list[int], hashes: tuple[list[int], list[int]]) -> list[int]:
    """A guess with no second thoughts, which is right for most symmetry: pair any two twins, then all they lead to."""
    ours, theirs, partners, taken = labels.ours, labels.theirs, settled.copy(), set(settled)

    def twins_around(vertex: int) -> Iterator[int]:
        partner = partners[vertex]
        for mine, other in ((ours.links[vertex], theirs.links[partner]), (ours.uses[vertex], theirs.uses[partner])):
            waiting: dict[tuple[int, int], list[int]] = {}
            for slot, twin in reversed(other):
                if twin not in taken:
                    waiting.setdefault((slot, hashes[1][twin]), []).append(twin)
            for slot, neighbour in mine if waiting else ():
                twins = waiting.get((slot, hashes[0][neighbour]))
                while twins and partners[neighbour] == NONE:
                    if (twin := twins.pop()) not in taken:
                        partners[neighbour] = twin
                        taken.add(twin)
                        yield neighbour

    for start, partner in enumerate(settled):
        stack = [twins_around(start)] if partner != NONE else []
        while stack:
            if (found := next(stack[-1], NONE)) == NONE:
                stack.pop()
            else:
                stack.append(twins_around(found))
    return partners


class _Search:
    """Over the vertices that are still unpaired, with theirs numbered after ours."""

    def __init__(
        self, labels: Labels, partners: list[int], hashes: tuple[list[int], list[int]], budget: Budget
    ) -> None:
        self._labels, self._partners, self._budget = labels, partners, budget
        self._shift = shift = len(partners)
        self._neighbours: dict[int, list[tuple[int, int]]] = {}
        # A cell holds vertices that nothing tells apart yet: ours, and equally many of theirs.
        self._cells: list[tuple[list[int], list[int]]] = []
        self._cell_of: dict[int, int] = {}
        self._position: dict[int, int] = {}
        self._split_from: list[int] = []
        self._by_name = {name: vertex + shift for vertex, name in enumerate(labels.theirs.names)}
        settled = {partner: vertex for vertex, partner in enumerate(partners) if partner != NONE}
        anchors = self._connect(labels.ours, 0, {vertex: vertex for vertex in settled.values()})
        anchors |= self._connect(labels.theirs, shift, settled)
        self._parts = list(self._connected_parts())
        first_cells: dict[object, int] = {}
        for part in self._parts:
            for vertex in reversed(part):
                key = (hashes[vertex >= shift][vertex % shift], anchors[vertex], len(part))
                if key not in first_cells:
                    first_cells[key] = self._new_cell(NONE)
                self._put(vertex, first_cells[key])

    def _connect(self, flow: Flow, shift: int, settled: dict[int, int]) -> dict[int, object]:
        """Notes the links among unpaired vertices, and returns each one's links to paired ones, in our numbers."""
        anchors: dict[int, object] = {}
        for vertex in range(len(flow)):
            if vertex not in settled:
                around = [(2 * slot, other) for slot, other in flow.links[vertex]]
                around += [(2 * slot + 1, other) for slot, other in flow.uses[vertex]]
                self._neighbours[vertex + shift] = [(way, o + shift) for way, o in around if o not in settled]
                anchors[vertex + shift] = tuple(sorted([(way, settled[o]) for way, o in around if o in settled]))
        return anchors

    def _connected_parts(self) -> Iterator[list[int]]:
        seen = set()
        for start in self._neighbours:
            if start not in seen:
                seen.add(start)
                part = [start]
                for vertex in part:
                    for _, other in self._neighbours[vertex]:
                        if other not in seen:
                            seen.add(other)
                            part.append(other)
                yield part

    def complete(self) -> bool:
        if not all(map(self._is_sound, range(len(self._cells)))) or not self._refine(set(range(len(self._cells)))):
            return False
        parts = [part for part in self._parts if part[0] < self._shift]
        # Any partner of a part serves as well as another, so it is never taken back. Not so if a tolerance decides.
        firm, loose = [], []
        for part in parts:
            if any(map(self._labels.is_open, part)):
                loose += part
            else:
                firm.append(part)
        if not all(map(self._pair_all, (*firm, loose))):
            return False
        for ours, theirs in self._cells:
            self._partners[ours[0]] = theirs[0] - self._shift
        return True

    def _pair_all(self, vertices: list[int]) -> bool:
        choices: list[tuple[int, int, Iterator[int]]] = []  # a place in `vertices`, the count of cells, what to try
        place = 0
        while place < len(vertices):
            if len(self._cells[self._cell_of[vertices[place]]][0]) > 1:
                choices.append((place, len(self._cells), self._candidates(vertices[place])))
                while choices:
                    place, cell_count, candidates = choices[-1]
                    self._undo(cell_count)
                    if (candidate := next(candidates, None)) is None:
                        choices.pop()
                    elif self._try(vertices[place], candidate):
                        break
                else:
                    return False
            place += 1
        return True

    def _candidates(self, vertex: int) -> Iterator[int]:
        cell = self._cell_of[vertex]
        namesake = self._by_name.get(self._labels.ours.names[vertex], NONE)
        first = namesake if self._cell_of.get(namesake) == cell else self._cells[cell][1][-1]
        yield first
        others = [other for other in self._cells[cell][1] if other != first]
        self._budget.spend(len(others))
        yield from others

    def _try(self, ours: int, theirs: int) -> bool:
        old = self._cell_of[ours]
        new = self._split(old, [ours, theirs])
        return self._is_sound(new) and self._is_sound(old) and self._refine({new})

    def _refine(self, pending: set[int]) -> bool:
        """Split cells by their links into the pending ones, until none splits."""
        while pending:
            ours, theirs = self._cells[pending.pop()]
            touched: dict[int, list[int]] = defaultdict(list)
            for vertex in (*ours, *theirs):
                for way, other in self._neighbours[vertex]:
                    touched[other].append(way)
            self._budget.spend(1 + len(ours) + len(touched))
            groups: dict[int, dict[tuple[int, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
            for vertex, ways in touched.items():
                groups[self._cell_of[vertex]][tuple(sorted(ways))].append(vertex)
            for cell, by_ways in groups.items():
                leaving = list(by_ways.values())
                if sum(map(len, leaving)) == sum(map(len, self._cells[cell])):
                    leaving.pop()
                if not leaving:
                    continue
                pieces = [cell, *(self._split(cell, group) for group in leaving)]
                if not all(map(self._is_sound, pieces)):
                    return False
                if cell not in pending:  # the largest piece splits nothing that the others do not
                    pieces.remove(max(pieces, key=lambda piece: len(self._cells[piece][0])))
                pending.update(pieces)
        return True

    def _is_sound(self, cell: int) -> bool:
        ours, theirs = self._cells[cell]
        return len(ours) == len(theirs) and (len(ours) != 1 or self._labels.agree(ours[0], theirs[0] - self._shift))

    def _new_cell(self, origin: int) -> int:
        self._cells.append(([], []))
        self._split_from.append(origin)
        return len(self._cells) - 1

    def _put(self, vertex: int, cell: int) -> None:
        side = self._cells[cell][vertex >= self._shift]
        self._cell_of[vertex], self._position[vertex] = cell, len(side)
        side.append(vertex)

    def _split(self, cell: int, vertices: list[int]) -> int:
        self._budget.spend(len(vertices))
        new = self._new_cell(cell)
        for vertex in vertices:
            side = self._cells[cell][vertex >= self._shift]
            if (last := side.pop()) != vertex:
                self._position[last] = self._position[vertex]
                side[self._position[last]] = last
            self._put(vertex, new)
        return new

    def _undo(self, cell_count: int) -> None:
        while len(self._cells) > cell_count:
            (ours, theirs), origin = self._cells.pop(), self._split_from.pop()
            for vertex in (*ours, *theirs):
                self._put(vertex, origin)
