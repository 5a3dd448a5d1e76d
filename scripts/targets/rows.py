"""Mixes of types for an operator's type variables, and how the data writes them."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from scripts.targets.seeds import Variable

Row = tuple[str, ...]
_MOST_ROWS = 800


def element_in(type_: str) -> str:
    """Spells a schema's type as the data does."""
    return re.sub(r"^tensor\((.*)\)$", r"\1", type_)


def types_table(variables: list[Variable], verdicts: Mapping[Row, bool | None]) -> dict[str, Any]:
    return {
        "on": [" ".join(variable.places) for variable in variables],
        "runs": written_rows(row for row, verdict in verdicts.items() if verdict),
        "refused": written_rows(row for row, verdict in verdicts.items() if verdict is False),
    }


def written_rows(rows: Iterable[Row]) -> list[str]:
    """Joined where they differ in one place only: "float double | int64" stands for two rows."""
    blocks = {tuple(frozenset([element_in(type_)]) for type_ in row) for row in rows}
    for place in reversed(range(max(map(len, blocks), default=0))):
        joined = defaultdict[tuple[frozenset[str], ...], set[str]](set)
        for block in blocks:
            joined[(*block[:place], *block[place + 1 :])].update(block[place])
        blocks = {(*rest[:place], frozenset(types), *rest[place:]) for rest, types in joined.items()}
    return sorted(" | ".join(" ".join(sorted(types)) for types in block) for block in blocks)


def rows_of(variables: list[Variable], usual: Row) -> Iterable[Row]:
    """All of them, or else those that differ from the usual one in two places at most."""
    if math.prod(len(variable.types) for variable in variables) <= _MOST_ROWS:
        return itertools.product(*(variable.types for variable in variables))
    usual = tuple(own or variable.types[0] for own, variable in zip(usual, variables, strict=True))
    pairs = itertools.combinations(range(len(variables)), 2)
    choices = ([v.types if at in pair else [usual[at]] for at, v in enumerate(variables)] for pair in pairs)
    return dict.fromkeys(row for choice in choices for row in itertools.product(*choice))
