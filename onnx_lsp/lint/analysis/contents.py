"""A table of a model's blocks that fits a screen: the largest are opened first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from onnx_lsp.graph.model.blocks.hierarchy import Hierarchy
from onnx_lsp.graph.model.blocks.sections import Section

_SMALLEST_OPENED = 0.04  # of the whole model
_SMALLEST_LISTED = 0.02  # of what is around it, where room is short
_LEAST_NODES, _LEAST_WEIGHT = 4, 10


class Entry(NamedTuple):
    depth: int
    sections: tuple[Section, ...]  # several if it stands for the rest of a list

    @property
    def title(self) -> str:
        return "  " * self.depth + (f"{len(self.sections):,} more" if self.sections[1:] else self.sections[0].title)

    @property
    def kind(self) -> str:
        return "" if self.sections[1:] else self.sections[0].kind


def table_of_contents(
    hierarchy: Hierarchy,
    size_of: Callable[[Section], float],
    weight_of: Callable[[Section], float],
    rows: int,
    depth: int | None = None,
) -> list[Entry]:
    """With a `depth`, all blocks down to it, however many rows that takes.

    Otherwise, a few nodes that weigh next to nothing get no row. `weight_of` counts parameters, and perhaps work.
    """
    root, size = Section.whole(hierarchy), cache(size_of)
    is_weighed = depth is None and weight_of(root) >= _LEAST_WEIGHT * _LEAST_WEIGHT

    @cache
    def inner(section: Section) -> list[Section]:
        return [each for each in section.inner if not is_weighed or not is_slight(each)]

    def is_slight(section: Section) -> bool:
        return section.node_count < _LEAST_NODES * len(section.parts) and weight_of(section) < _LEAST_WEIGHT * len(
            section.parts
        )

    listed: dict[Section, list[Section]] = {}
    closed = {root: 0}
    while closed and depth is None:
        section = max(closed, key=lambda each: size(each) / (1 + closed[each]))
        level, chosen = closed.pop(section), inner(section)
        if 2 * len(chosen) > rows:
            largest = sorted(chosen, key=size, reverse=True)[: max(rows // 3 + rows // 3 * (section is root), 2)]
            chosen = [each for each in largest if section is root or size(each) >= _SMALLEST_LISTED * size(section)]
        if chosen and (needed := len(chosen) + (len(chosen) < len(inner(section)))) <= rows:
            listed[section], rows = chosen, rows - needed
            closed |= {each: level + 1 for each in chosen if size(each) >= _SMALLEST_OPENED * size(root)}

    def entries(section: Section, level: int) -> Iterator[Entry]:
        shown = set(listed.get(section, ()) if depth is None else inner(section) if level < depth else ())
        rest = tuple(each for each in inner(section) if each not in shown) if shown else ()
        for each in inner(section) if shown else ():
            if each in shown or len(rest) == 1:
                yield from (Entry(level, (each,)), *entries(each, level + 1))
        yield from [Entry(level, rest)] if len(rest) > 1 else ()

    return list(entries(root, 0))
