"""New names that clash with none in use."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, count

from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site


class Names:
    """Makes up names that are not in use."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._counters: dict[str, Iterator[int]] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            name = f"{wanted}_{next(self._counters.setdefault(wanted, count(2)))}"
        self.taken.add(name)
        return name


def value_names(site: Site) -> set[str]:
    """Every name of a value in a graph and its bodies."""
    declared = (inner.declarations(role).by_name for inner in site.walk() for role in DECLARATION_ROLES)
    return {name for name in chain(site.graph.mentions, *declared) if isinstance(name, str)}
