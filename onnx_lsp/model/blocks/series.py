"""Blocks that are copies of each other, taken as one with a count."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby
from string import digits

from onnx_lsp.model.blocks.hierarchy import Block, Hierarchy
from onnx_lsp.syntax.tree import Callee

_NUMBERED = re.compile(r"(.*[._]|)(0|[1-9][0-9]{0,8})", re.DOTALL)
_ALIKE = 0.8  # of the operators; a first layer often holds what the others share
_LISTED = 4


@dataclass(frozen=True, eq=False)
class Series:
    """One block, or several that repeat. Inside a repeated one, it has the blocks of every copy."""

    hierarchy: Hierarchy
    name: str  # such as `layer.0-5`
    repeats: int
    blocks: tuple[Block, ...]

    @property
    def title(self) -> str:
        return f"{self.name} \N{MULTIPLICATION SIGN}{self.repeats}" if self.repeats > 1 else self.name

    @cached_property
    def nodes(self) -> list[int]:
        return list(chain.from_iterable(block.nodes for block in self.blocks))

    @cached_property
    def inner(self) -> list[Series]:
        """Those in its blocks, with namesakes taken together."""
        groups: dict[str, list[Series]] = {}
        for series in (series for outer in self.blocks if outer.blocks for series in series_in(self.hierarchy, outer)):
            groups.setdefault(series.name, []).append(series)
        return [replace(group[0], blocks=tuple(b for each in group for b in each.blocks)) for group in groups.values()]

    def unwrapped(self) -> Series:
        """A block that holds only one other goes by both names."""
        series, is_auxiliary = self, self.hierarchy.wiring.is_auxiliary
        while series.repeats == 1 and len(series.inner) == 1 and all(is_auxiliary[i] for i in series.blocks[0].own):
            inner = series.inner[0]
            series = Series(self.hierarchy, f"{series.name}/{inner.name}".lstrip("/"), inner.repeats, inner.blocks)
        return series


def whole(hierarchy: Hierarchy) -> Series:
    return Series(hierarchy, "", 1, (hierarchy.root,))


def series_in(hierarchy: Hierarchy, outer: Block) -> list[Series]:
    """Its blocks, in the order in which they are computed."""
    order = {member: at for at, member in enumerate(hierarchy.members[outer]) if isinstance(member, Block)}
    families: dict[str | Block, list[Block]] = {}
    for block in order:
        families.setdefault(found[1] if (found := _NUMBERED.fullmatch(block.name)) else block, []).append(block)
    found_series = [each for family in families.values() for each in _split(hierarchy, family)]
    return sorted(found_series, key=lambda series: order[series.blocks[0]])


def _split(hierarchy: Hierarchy, family: list[Block]) -> Iterator[Series]:
    wiring, nodes = hierarchy.wiring, hierarchy.graph.nodes.items
    runs: list[list[int]] = []
    latest: dict[frozenset[object], tuple[Counter[Callee], list[int]]] = {}
    for at, block in enumerate(family if len(family) > 1 else ()):
        operators = Counter(nodes[i].operation.callee for i in block.nodes if not wiring.is_auxiliary[i])
        matrices = frozenset(Counter(chain.from_iterable(map(wiring.matrices, block.nodes))).items())
        others, run = latest.get(matrices, (operators, []))
        if not run or (operators & others).total() < _ALIKE * (operators | others).total():
            runs.append(run := [])
        run.append(at)
        latest[matrices] = operators, run
    for run in runs or [[0]]:
        blocks = tuple(family[at] for at in run)
        is_pair = len(run) == 2 and run[1] == run[0] + 1 and not blocks[0].name.rstrip(digits).endswith("_")
        if is_pair or len(run) > 2:  # `ln_1` and `ln_2` are no layers
            yield Series(hierarchy, _name_of(blocks), len(run), blocks)
        else:
            yield from (Series(hierarchy, block.name, 1, (block,)) for block in blocks)


def _name_of(blocks: tuple[Block, ...]) -> str:
    stem = blocks[0].name.rstrip(digits)
    numbers = sorted(int(block.name.removeprefix(stem)) for block in blocks)
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    words = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return stem + ",".join(words if len(words) <= _LISTED else [*words[:2], "…", words[-1]])
