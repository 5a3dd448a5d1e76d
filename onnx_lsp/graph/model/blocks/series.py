"""Blocks that are copies of each other, taken as one with a count."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from string import digits
from weakref import WeakKeyDictionary

from onnx_lsp.graph.model.blocks.hierarchy import Block, Hierarchy
from onnx_lsp.text.syntax.tree import Callee

_NUMBERED = re.compile(r"(.*[._]|)(0|[1-9][0-9]{0,8})", re.DOTALL)
_ALIKE = 0.8  # of the operators; a first layer often holds what the others share
_LISTED = 4
_KNOWN: WeakKeyDictionary[Hierarchy, dict[Block, list[Series]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Series:
    """One block, or several that repeat."""

    name: str  # such as `layer.0-5`
    repeats: int
    blocks: tuple[Block, ...]

    @property
    def title(self) -> str:
        return title_of(self.name, self.repeats)

    @cached_property
    def nodes(self) -> list[int]:
        return list(chain.from_iterable(block.nodes for block in self.blocks))


def title_of(name: str, repeats: int) -> str:
    return f"{name} \N{MULTIPLICATION SIGN}{repeats}" if repeats > 1 else name


def series_in(hierarchy: Hierarchy, outer: Block) -> list[Series]:
    """Its blocks, in the order in which they are computed."""
    known = _KNOWN.setdefault(hierarchy, {})
    if outer not in known:
        known[outer] = _series_in(hierarchy, outer)
    return known[outer]


def _series_in(hierarchy: Hierarchy, outer: Block) -> list[Series]:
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
        is_apart = bool(run) and run[-1] != at - 1 and block in hierarchy.guessed  # guesses stay in their order
        if not run or is_apart or (operators & others).total() < _ALIKE * (operators | others).total():
            runs.append(run := [])
        run.append(at)
        latest[matrices] = operators, run
    for run in runs or [[0]]:
        blocks = tuple(family[at] for at in run)
        is_pair = len(run) == 2 and run[1] == run[0] + 1 and not blocks[0].name.rstrip(digits).endswith("_")
        if is_pair or len(run) > 2:  # `ln_1` and `ln_2` are no layers
            yield Series(_name_of(blocks), len(run), blocks)
        else:
            yield from (Series(block.name, 1, (block,)) for block in blocks)


def _name_of(blocks: tuple[Block, ...]) -> str:
    stem = blocks[0].name.rstrip(digits)
    numbers = sorted(int(block.name.removeprefix(stem)) for block in blocks)
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    words = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return stem + ",".join(words if len(words) <= _LISTED else [*words[:2], "…", words[-1]])
