"""A table of a model's blocks that fits a screen: the largest are opened first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from onnx_lsp.model.blocks.hierarchy import Hierarchy
from onnx_lsp.model.blocks.series import Series, whole

_SMALLEST_OPENED = 0.04  # of the whole model
_SMALLEST_LISTED = 0.02  # of what is around it, where room is short


class Entry(NamedTuple):
    depth: int
    series: tuple[Series, ...]  # several if it stands for the rest of a list

    @property
    def title(self) -> str:
        return "  " * self.depth + (f"{len(self.series):,} more" if self.series[1:] else self.series[0].title)

    @property
    def kind(self) -> str:
        return "" if self.series[1:] else self.series[0].blocks[0].kind


def table_of_contents(
    hierarchy: Hierarchy, size_of: Callable[[Series], float], rows: int, depth: int | None = None
) -> list[Entry]:
    """With a `depth`, all blocks down to it, however many rows that takes."""

    @cache
    def inner(series: Series) -> list[Series]:
        return [each.unwrapped() for each in series.inner]

    root, size = whole(hierarchy), cache(size_of)
    listed: dict[Series, list[Series]] = {}
    closed = {root: 0}
    while closed and depth is None:
        series = max(closed, key=lambda each: size(each) / (1 + closed[each]))
        level, chosen = closed.pop(series), inner(series)
        if 2 * len(chosen) > rows:
            largest = sorted(chosen, key=size, reverse=True)[: max(rows // 3 + rows // 3 * (series is root), 2)]
            chosen = [each for each in largest if series is root or size(each) >= _SMALLEST_LISTED * size(series)]
        if chosen and (needed := len(chosen) + (len(chosen) < len(inner(series)))) <= rows:
            listed[series], rows = chosen, rows - needed
            closed |= {each: level + 1 for each in chosen if size(each) >= _SMALLEST_OPENED * size(root)}

    def entries(series: Series, level: int) -> Iterator[Entry]:
        shown = set(listed.get(series, ()) if depth is None else inner(series) if level < depth else ())
        rest = tuple(each for each in inner(series) if each not in shown) if shown else ()
        for each in inner(series) if shown else ():
            if each in shown or len(rest) == 1:
                yield from (Entry(level, (each,)), *entries(each, level + 1))
        yield from [Entry(level, rest)] if len(rest) > 1 else ()

    return list(entries(root, 0))
