"""Guesses at the name that was meant."""

import difflib
import heapq
from collections.abc import Iterable
from os.path import commonprefix

_CLOSELY_COMPARED = 40


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is most likely a misspelling of."""
    folded = {other.lower(): other for other in candidates if other != name and abs(len(other) - len(name)) <= 6}
    wanted = name.lower()
    if wanted in folded:
        return folded[wanted]
    shortlist = list(folded)
    if len(shortlist) > 8 * _CLOSELY_COMPARED:
        # difflib is slow, and a slip leaves both ends of a name alone.
        backwards = wanted[::-1]
        shortlist = heapq.nlargest(
            _CLOSELY_COMPARED,
            shortlist,
            key=lambda other: len(commonprefix((wanted, other))) + len(commonprefix((backwards, other[::-1]))),
        )
    matches = difflib.get_close_matches(wanted[:200], shortlist, 1, 0.65)
    return folded[matches[0]] if matches else None


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """The end of a message, or nothing."""
    guess = nearest(name, candidates)
    return "" if guess is None else f"; did you mean `{guess}`?"
