"""Collects changes to the tokens and lists of one text, and turns them into the least edits."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeVar

from onnx_lsp.graph.text_edits.comments import Comment, comments_in
from onnx_lsp.graph.text_edits.list_changes import ListChange
from onnx_lsp.graph.text_edits.listings import Listing, items_of
from onnx_lsp.graph.text_edits.pieces import Piece, Style
from onnx_lsp.text.syntax.lines import indent_at
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.text import Edit, Source, Span, apply_edits

T = TypeVar("T")
_by_span = attrgetter("span")


class TextEditor:
    """Changes may lie inside each other, as when a node moves and its operands change too."""

    def __init__(self, source: Source, style: Style, moved: set[Span] | None = None) -> None:
        self.source, self.style = source, style
        self._moved = set() if moved is None else moved  # the remarks that were taken elsewhere
        self._edits: list[Edit] = []  # in order
        self._changes: dict[Span, ListChange] = {}
        self._places: list[Span] = []  # of those, in order

    def for_a_copy(self) -> TextEditor:
        """An editor whose changes show only in what is taken from it."""
        return TextEditor(self.source, self.style, self._moved)

    def replace(self, span: Span, text: str) -> None:
        edit, edits = Edit(span, text), self._edits
        if span.of(self.source.text) == text:
            return
        if not edits or edits[-1].span < span:
            edits.append(edit)
        elif edits[bisect_left(edits, span, key=_by_span)] != edit:
            insort(edits, edit, key=_by_span)

    def replace_tokens(self, span: Span, text: str) -> None:
        """Replaces several tokens, such as a type. Comments between them then follow the new text."""
        comments = [each.text for each in comments_in(self.source.text, span)]
        line_break = self.source.newline + indent_at(self.source, span.start) if comments else ""
        self.replace(span, text + "".join(f"  {comment}{line_break}" for comment in comments))

    def declare(self, site: Site, role: DeclarationRole, pieces: Iterable[Piece], after: int | None = None) -> None:
        """Adds inputs, outputs, or declared types and initializers: after the one with that index, or at the end."""
        listing = items_of(self.source, site, role)
        if role == "values" and not listing.is_written:  # so that the last output keeps what it carries
            self.append(items_of(self.source, site, "outputs"), ())
        self.insert_after(listing, listing.count - 1 if after is None else after, pieces)

    def remove(self, listing: Listing, index: int) -> None:
        """Its directives go with it. Its remarks stay where it was, unless they were taken."""
        self._change(listing).removed.add(index)

    def insert_before(self, listing: Listing, index: int, pieces: Iterable[Piece]) -> None:
        self._change(listing).before[index] += pieces

    def insert_after(self, listing: Listing, index: int, pieces: Iterable[Piece]) -> None:
        self._change(listing).after[index] += pieces

    def append(self, listing: Listing, pieces: Iterable[Piece]) -> None:
        self.insert_after(listing, listing.count - 1, pieces)

    def take(self, listing: Listing, index: int) -> Piece:
        """An item with its comments and with the changes inside it, to be put elsewhere."""
        self._moved.update(comment.span for comment in (*listing.above(index), *listing.beside(index)))
        return listing.piece(index, self.take_text(listing.span(index)))

    def take_text(self, span: Span) -> str:
        edits = [Edit(edit.span.shifted(-span.start), edit.text) for edit in self._pop_within(span)]
        self._moved.update(comment.span for comment in comments_in(self.source.text, span))
        return apply_edits(span.of(self.source.text), edits)

    def take_remarks(self, listing: Listing, index: int) -> tuple[str, ...]:
        """Those in and around an item that is to go, for what takes its place."""
        if listing.is_bare(index):
            return ()
        return self.take_remarks_in(listing.span(index), listing.above(index), listing.beside(index))

    def take_remarks_in(
        self, span: Span, above: Iterable[Comment] = (), beside: Iterable[Comment] = ()
    ) -> tuple[str, ...]:
        found = (*above, *comments_in(self.source.text, span), *beside)
        remarks = [comment for comment in found if comment.kind == "remark" and comment.span not in self._moved]
        self._moved.update(comment.span for comment in remarks)
        return tuple(comment.text for comment in remarks)

    def write_over(self, span: Span, text: str) -> tuple[str, ...]:
        """Replaces some code, and returns the remarks and settings in it, which need another place."""
        self.replace(span, text)
        if "#" not in (code := span.of(self.source.text)) and "//" not in code:
            return ()
        settings = [each.text for each in comments_in(self.source.text, span) if each.kind == "setting"]
        return (*self.take_remarks_in(span), *settings)

    def edits(self) -> list[Edit]:
        return [
            edit
            for edit in self._pop_within(Span(0, len(self.source.text) + 1))
            if edit.span.of(self.source.text) != edit.text
        ]

    def _change(self, listing: Listing) -> ListChange:
        if listing.inside not in self._changes:
            self._changes[listing.inside] = ListChange(listing, self.style, self._moved)
            insort(self._places, listing.inside)
        return self._changes[listing.inside]

    def _pop_within(self, span: Span) -> list[Edit]:
        places = _popped(self._places, span, lambda each: each)
        if span in places:  # the list of which it is the only item
            insort(self._places, places.pop(places.index(span)))
        for place in sorted(places, key=lambda inner: inner.end - inner.start):
            change = self._changes.pop(place)
            for index in change.removed if self._edits else ():
                _popped(self._edits, change.listing.span(index), _by_span)
            for edit in change.edits():
                insort(self._edits, edit, key=_by_span)
        return _popped(self._edits, span, _by_span)


def _popped(ordered: list[T], span: Span, key: Callable[[T], Span]) -> list[T]:
    """Takes out those that lie within a span."""
    first = bisect_left(ordered, (span.start, span.start), key=key)
    stop = bisect_left(ordered, (span.end, span.end + 1), key=key)
    near = ordered[first:stop]
    ordered[first:stop] = [each for each in near if key(each).end > span.end]
    return [each for each in near if key(each).end <= span.end]
