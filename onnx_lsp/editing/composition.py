"""Several lists of edits as one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter

from onnx_lsp.syntax.text import Edit, Span, apply_edits

_MOST_EDITS = 2_000
_by_span = attrgetter("span")


def compose(first: Iterable[Edit], between: str, second: Iterable[Edit]) -> list[Edit]:
    """Edits of the original text, where `first` turns that into `between`, which `second` changes further."""
    # Each edit at its place in `between`, with how much the first kind made the text grow.
    placed: list[tuple[Span, int, Edit | None]] = [(edit.span, 0, edit) for edit in second]
    growth = 0
    for span, text in sorted(first, key=_by_span):
        grown = len(text) - (span.end - span.start)
        placed.append((Span(span.start + growth, span.start + growth + len(text)), grown, None))
        growth += grown
    placed.sort(key=lambda entry: entry[0])
    composed, growth, index = [], 0, 0
    while index < len(placed):
        start = end = placed[index][0].start
        original_start, inside = start - growth, []
        while index < len(placed) and placed[index][0].start <= end:
            span, grown, edit = placed[index]
            end, growth, index = max(end, span.end), growth + grown, index + 1
            inside += [Edit(span.shifted(-start), edit.text)] if edit else []
        composed.append(Edit(Span(original_start, end - growth), apply_edits(between[start:end], inside)))
    return composed


def coarse(text: str, edits: Sequence[Edit]) -> Sequence[Edit]:
    """One edit in place of very many, which editors are slow to apply."""
    if len(edits) <= _MOST_EDITS:
        return edits
    whole = Span(min(edit.span.start for edit in edits), max(edit.span.end for edit in edits))
    return [Edit(whole, apply_edits(text[: whole.end], edits)[whole.start :])]
