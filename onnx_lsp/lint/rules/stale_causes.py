"""Which stale declarations have one cause, such as an input whose size was changed."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.text.syntax.sites import DeclarationRole, Site

PARAMETER = -1  # in place of a node, for an input or an initializer
_MOST_CAUSES = 8  # that are followed through one value


class Stale(NamedTuple):
    """A declaration that does not fit its value."""

    site: Site
    role: DeclarationRole
    item: int
    declared: Fact
    inferred: Fact
    node: int = PARAMETER

    @property
    def place(self) -> tuple[Site, DeclarationRole, int]:
        return self.site, self.role, self.item

    @property
    def name(self) -> str:
        return self.site.declarations(self.role)[self.item].name

    @property
    def difference(self) -> Hashable:
        """The first thing in which the two types differ."""
        declared, inferred = self.declared, self.inferred
        if (
            declared.element == inferred.element
            and declared.shape
            and inferred.shape
            and declared.rank == inferred.rank
        ):
            pairs = zip(declared.shape, inferred.shape, strict=True)
            return next((pair for pair in pairs if pair[0] != pair[1] and dims.UNKNOWN not in pair), None)
        return declared.element, inferred.element, declared.rank == inferred.rank


def by_cause(stale: list[Stale], scopes: dict[Site, Scope]) -> list[list[Stale]]:
    """Two have one cause if one is computed from the other, or if they differ alike and hang on one input."""
    causes = _Causes(stale)
    at_node: dict[Site, dict[int, list[int]]] = {}
    for number, one in enumerate(stale):
        at_node.setdefault(one.site, {}).setdefault(one.node, []).append(number)
        site = one.site
        while site.parent:  # to the graphs around it, a stale body is a stale node
            at_node.setdefault(site.parent, {}).setdefault(site.holder[0], []).append(number)
            site = site.parent
    for site, found in at_node.items() if len(stale) > 1 else ():
        causes.follow(site, scopes.get(site), found)
    groups: dict[int, list[Stale]] = {}
    for number, one in enumerate(stale):
        groups.setdefault(causes.root(number), []).append(one)
    return list(groups.values())


class _Causes:
    """A union-find over the numbers of the stale declarations."""

    def __init__(self, stale: list[Stale]) -> None:
        self._stale, self._parents = stale, list(range(len(stale)))

    def root(self, number: int) -> int:
        parents = self._parents
        while parents[number] != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    def _join(self, numbers: Iterable[int]) -> None:
        first, *others = sorted(set(map(self.root, numbers)))
        for other in others:
            self._parents[other] = first

    def follow(self, site: Site, scope: Scope | None, at_node: dict[int, list[int]]) -> None:
        given = (*site.graph.inputs.by_name, *(site.graph.captures if site.parent else ()))
        inputs = {name: 1 << index for index, name in enumerate(given)}  # for each value, those that it hangs on
        reaching: dict[str, tuple[int, ...]] = {self._stale[n].name: (n,) for n in at_node.get(PARAMETER, ())}
        alike: dict[Hashable, list[tuple[int, int]]] = {}
        for index, node in enumerate(site.graph.nodes.items[: max(at_node) + 1]):
            sources, above = 0, tuple[int, ...]()
            for name in node.reads:
                sources |= inputs.get(name, 0)
                above += reaching.get(name, ())
            own = at_node.get(index, [])
            if (above and own) or any(self._stale[number].site == site for number in own):
                self._join((*above, *own))
            for number in own:
                self._join_alike(alike.setdefault(self._stale[number].difference, []), number, sources)
            causes = tuple(set(map(self.root, (*above, *own))))[:_MOST_CAUSES] if above or own else ()
            for name in filter(None, node.outputs):
                inputs[name] = sources
                # A change cannot have come through a value of which all that is known is as declared.
                if causes and not (scope and scope.fact(name) in scope.declarations.types.get(name, ())):
                    reaching[name] = causes

    def _join_alike(self, earlier: list[tuple[int, int]], number: int, sources: int) -> None:
        for position, (other, its_sources) in enumerate(earlier):
            if sources & its_sources:
                self._join((other, number))
                earlier[position] = other, sources | its_sources
                return
        if sources:
            earlier.append((number, sources))
