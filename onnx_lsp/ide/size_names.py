"""Short names for sizes whose real names would push the operators off the screen."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import count

from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.text.syntax.tokens import spell

_LONGEST = 12
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\w+')


class SizeNames:
    """Each name keeps its short form for as long as its document is open, and no two share one."""

    def __init__(self) -> None:
        self._short: dict[str, str] = {}

    def of(self, fact: Fact, taken: Collection[str]) -> dict[str, str]:
        """Returns the short forms of the long names in a fact. None is among the names that are `taken`."""
        long = sorted(each.name for each in fact.symbols if len(each.name) > _LONGEST and each.kind != "anonymous")
        for name in long:
            if name not in self._short or self._short[name] in taken:
                wanted = [_abbreviated(name)] if len(_abbreviated(name)) <= _LONGEST else []
                numbered = (f"n{number}" for number in count(1))
                used = {*taken, *self._short.values()}
                self._short[name] = next(each for names in (wanted, numbered) for each in names if each not in used)
        return {name: self._short[name] for name in long}

    def applied(self, text: str, fact: Fact, taken: Collection[str]) -> str:
        """Returns a text about the fact, with the short names in it."""
        short = {spelt: new for name, new in self.of(fact, taken).items() for spelt in (name, spell(name))}
        return _TOKEN.sub(lambda found: short.get(found[0], found[0]), text) if short else text


def _abbreviated(name: str) -> str:
    """Turns `past_sequence_length` into `past_seq_len`."""
    words = [word if len(word) <= 5 else word[:3] for word in _WORD.findall(name)]
    return "_".join(words) if words and not words[0].isdigit() else name
