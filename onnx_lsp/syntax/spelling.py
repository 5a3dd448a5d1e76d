"""Guesses at the name that was meant."""

import difflib
import heapq
import re
from collections.abc import Iterable
from operator import ne

from onnx_lsp.syntax.splice import indexes_of_true

_CLOSELY_COMPARED = 12
_SHORT = 12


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
    guess = nearest(name, candidates)
    return "" if guess is None else f"; did you mean `{guess}`?"
