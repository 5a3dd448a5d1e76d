"""Applies all safe fixes, round after round, until none is left."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from onnx_lsp.analysis.snapshot import Snapshot, analyze
from onnx_lsp.editing.composition import compose
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.findings.finding import Fix, Maker
from onnx_lsp.syntax.text import Edit, Source, Span, apply_edits

# A round sees no more findings than the limit, so a large file may need many.
_ROUNDS = 200


class Fixed(NamedTuple):
    edits: list[Edit]  # of the original text
    snapshot: Snapshot  # of the text after them


def safe_fixes(snapshot: Snapshot) -> list[Fix]:
    """None while there is a syntax error: what is not read may use anything."""
    if snapshot.tree.has_errors:
        return []
    return [fix for finding in snapshot.findings for fix in finding.fixes if fix.safe]


def fix_all(snapshot: Snapshot) -> Fixed:
    edits: list[Edit] = []
    for _ in range(_ROUNDS):
        step = _round(snapshot)
        text = apply_edits(snapshot.text, step)
        if text == snapshot.text:
            break
        after = analyze(Source(text), snapshot.host, snapshot, kind=snapshot.tree.kind)
        if after.tree.has_errors:  # a fix's bug must not cost the user a file
            break
        edits, snapshot = compose(edits, snapshot.text, step), after
    return Fixed(edits, snapshot)


def _round(snapshot: Snapshot) -> list[Edit]:
    """A fix that touches the place of another waits for the next round."""
    taken: list[Span] = []
    chosen: list[Edit] = []
    for edits in _candidates(snapshot):
        neighbours = ((edit.span, bisect(taken, edit.span)) for edit in edits)
        if not any(_touch(span, other) for span, at in neighbours for other in taken[max(at - 1, 0) : at + 1]):
            chosen += edits
            taken = sorted([*taken, *(edit.span for edit in edits)])
    return chosen


def _touch(first: Span, second: Span) -> bool:
    return first.start <= second.end and second.start <= first.end


def _candidates(snapshot: Snapshot) -> Iterator[list[Edit]]:
    together: dict[Maker, list[Fix]] = {}
    for fix in safe_fixes(snapshot):
        if fix.make:
            together.setdefault(fix.make, []).append(fix)
        else:
            yield list(fix.edits)
    for make, fixes in together.items():
        try:
            yield list(make(snapshot.context, [fix.subject for fix in fixes]))
        except OnnxLspError:  # the others may still work, one a round
            yield _first_that_works(snapshot, fixes)


def _first_that_works(snapshot: Snapshot, fixes: list[Fix]) -> list[Edit]:
    for fix in dict(zip((id(fix.subject) for fix in fixes), fixes, strict=True)).values():
        with suppress(OnnxLspError):
            return fix.made(snapshot.context)
    return []
