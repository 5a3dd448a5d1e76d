"""Guesses at the name that was meant."""

from __future__ import annotations

import difflib
import heapq
import re
from collections.abc import Iterable, Sequence
from operator import ne
from typing import NamedTuple

from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

FAMILIAR_TYPES = {"float32": "float", "float64": "double", "int": "int64", "long": "int64", "half": "float16"}
_CLOSELY_COMPARED = 12
_SHORT = 12
_LISTED = 5


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is most likely a misspelling of."""
    folded = {other.lower(): other for other in candidates if other != name and abs(len(other) - len(name)) <= 6}
    wanted = name.lower()
    if wanted in folded:
        return folded[wanted]
    shortlist = list(folded)
    if len(wanted) > _SHORT or len(shortlist) > 400:
        # difflib is slow, and a slip leaves both ends of a name alone.
        shortlist = heapq.nlargest(
            _CLOSELY_COMPARED, shortlist, key=lambda other: _shared(wanted, other) + _shared(wanted[::-1], other[::-1])
        )
    matches = difflib.get_close_matches(wanted[:200], shortlist, 1, 0.65)
    return folded[matches[0]] if matches else None


def _shared(first: str, second: str) -> int:
    return next(indexes_of_true(map(ne, first, second)), min(len(first), len(second)))


def subsequence_pattern(typed: str) -> re.Pattern[str]:
    """Matches a name that holds the typed characters in order and in any case, as editors filter their lists."""
    letters = map(re.escape, typed[:100])
    return re.compile("".join(f"[^{letter}]*+{letter}" for letter in letters) or ".", re.IGNORECASE | re.DOTALL)


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """The end of a message, or nothing."""
    return str(Misspelling.of("", name, candidates))


def listed(items: Sequence[str], conjunction: str = "and", most: int = _LISTED) -> str:
    shown = [*items[:most], *([f"{len(items) - most:,} more"] if len(items) > most else [])]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Misspelling(NamedTuple):
    """A complaint about a word, with the word that was likely meant. As a string, it is the message."""

    complaint: str
    word: str = ""
    guess: str | None = None

    @classmethod
    def of(cls, complaint: str, word: str, candidates: Iterable[str]) -> Misspelling:
        return cls(complaint, word, nearest(word, candidates))

    def __str__(self) -> str:
        return self.complaint if self.guess is None else f"{self.complaint}; did you mean `{self.guess}`?"


def rounded(count: float) -> str:
    """To three digits: 950, 22.6 M."""
    if count >= 999.5e15:
        return "over 10^18"
    power = next(power for power in range(6) if count < 999.5 * 1000**power)
    return f"{count / 1000**power:.3g} {' kMGTP'[power]}".rstrip()


def size_in_words(size: float) -> str:
    return f"{rounded(size)}{' ' * (size < 999.5)}B"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def printable(text: str) -> str:
    """A user's text on one line, with nothing in it that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def first_few(names: Sequence[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(f"`{name}`" for name in names[:shown]) + more


def unknown_element(name: str) -> str:
    """Returns the complaint about a word that is no element type."""
    own = FAMILIAR_TYPES.get(name)
    return f"`{name}` is no element type" + (f"; ONNX calls it `{own}`" if own else did_you_mean(name, ELEMENT_TYPES))
