"""Lays a list out again where items leave it or join it. Commas, line breaks and stray comments are settled here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.text_edits.comments import Comment, comments_in
from onnx_lsp.graph.text_edits.listings import Listing
from onnx_lsp.graph.text_edits.pieces import Piece, Style
from onnx_lsp.text.syntax.lines import after_blanks, before_blanks, ends_line, indent_at, starts_line
from onnx_lsp.text.syntax.text import Edit, Span


class ListChange:
    """What is to happen to one list. A piece before a removed item takes its place."""

    def __init__(self, listing: Listing, style: Style, moved: Collection[Span]) -> None:
        """`moved` are the remarks that now stand elsewhere. All others stay, even if their item goes."""
        self.listing, self.style, self._moved = listing, style, moved
        self.removed: set[int] = set()
        self.before: dict[int, list[Piece]] = defaultdict(list)
        self.after: dict[int, list[Piece]] = defaultdict(list)  # -1 in an empty list

    def edits(self) -> Iterator[Edit]:
        listing, text = self.listing, self.listing.source.text
        # A gap is numbered as the item after it.
        gaps = {*self.before, *self.removed, *(index + 1 for index in (*self.removed, *self.after))}
        for comment in listing.past_the_end if listing.count in gaps else ():
            yield Edit(Span(before_blanks(text, comment.span.start), comment.span.end), "")
        pieces = [piece for each in (*self.before.values(), *self.after.values()) for piece in each]
        if not listing.is_written:
            yield from [self._opened(pieces)] if pieces else ()
        elif listing.is_optional and len(self.removed) == listing.count and not pieces:
            yield self._closed()
        else:
            for first in sorted(gaps):
                if first - 1 not in self.removed:
                    yield self._without_whole_lines(first) or _Stretch(self, first).edit()

    def _without_whole_lines(self, first: int) -> Edit | None:
        """Gives the usual case at once: some items go that have a line each, and no comment is near."""
        listing, text, stop = self.listing, self.listing.source.text, first
        while stop in self.removed and stop not in self.before and stop not in self.after:
            stop += 1
        gets_pieces = stop in self.removed or stop in self.before or first - 1 in self.after
        if gets_pieces or not 0 < first < stop < listing.count:
            return None
        gaps = [listing.gap_before(index) for index in range(first, stop + 1)]
        span, gap = Span(gaps[0].start, gaps[-1].end), gaps[0].of(text)
        line_break = listing.separator + listing.source.newline
        is_plain = gap.rstrip(" ") == line_break and all(each.of(text) == gap for each in gaps)
        return Edit(span, gap) if is_plain and "#" not in (code := span.of(text)) and "//" not in code else None

    def staying(self, span: Span) -> list[str]:
        """The comments inside something that is removed which outlive it."""
        found = comments_in(self.listing.source.text, span)
        return [each.text for each in found if each.kind in ("remark", "setting") and not self.is_dropped(each, ())]

    def is_dropped(self, comment: Comment, owners: Collection[Comment]) -> bool:
        return comment.span in self._moved if comment.kind == "remark" else comment in owners

    def _opened(self, pieces: list[Piece]) -> Edit:
        source, place = self.listing.source, self.listing.inside.start
        indent = indent_at(source, place)
        code = Piece(self.style.bracketed(pieces, self.listing.brackets)).code_under(indent)
        if starts_line(source.text, place):
            return Edit(Span(place, place), code + source.newline + indent)
        start = before_blanks(source.text, place)
        return Edit(Span(start, place), f" {code}{' ' if source.text.startswith('{', place) else ''}")

    def _closed(self) -> Edit:
        source, text = self.listing.source, self.listing.source.text
        start, end = self.listing.inside.start - 1, self.listing.inside.end + 1
        line_break, comments = source.newline + indent_at(source, start), self.staying(Span(start, end))
        rest = Span(end, after_blanks(text, end))
        if not starts_line(text, start):
            start, comments = before_blanks(text, start), ["", *comments] if comments else []
        elif not comments and ends_line(text, end):
            return Edit(Span(source.line_span(source.line_of(start) - 1).end, rest.end), "")
        elif not comments:
            end = rest.end
        if comments and not ends_line(text, end):
            comments, end = [*comments, ""], rest.end
        return Edit(Span(start, end), line_break.join(comments))


@dataclass
class _Line:
    indent: str
    codes: list[str] = field(default_factory=list)
    comment: str = ""  # with the blanks before it
    has_lost: bool = False  # an item or a comment

    @property
    def is_empty(self) -> bool:
        return not (self.codes or self.comment)


class _Stretch:
    """The text between two items that stay, or a bracket, as lines. Each of the two is there as an empty code."""

    def __init__(self, change: ListChange, first: int) -> None:
        self._change, self._listing, self._first = change, change.listing, first
        self._source, self._text = change.listing.source, change.listing.source.text
        self._lines = [_Line("", [""] if first or self._listing.brackets else [])]
        self._last = first
        while self._last in change.removed:
            self._last += 1
        self._bare = set(filter(self._listing.is_bare, range(first, self._last)))
        others = (index for index in range(first, self._last) if index not in self._bare)
        self._leaving = [comment for index in others for comment in self._directives_of(index)]

    def _directives_of(self, index: int) -> Iterator[Comment]:
        """An `ignore` is about a line, so it stays as long as another item is on that."""
        start, end = self._listing.span(index)
        is_last = index + 1 == self._listing.count or self._text.find("\n", *self._listing.gap_before(index + 1)) >= 0
        is_alone = is_last and (starts_line(self._text, start) or not index or self._text.find("\n", start, end) >= 0)
        owned = (*self._listing.above(index), *self._listing.beside(index))
        return (comment for comment in owned if comment.kind != "ignore" or is_alone)

    def edit(self) -> Edit:
        listing, change, lines = self._listing, self._change, self._lines
        for index in range(self._first, self._last + 1):
            if self._is_an_inner_line(index):
                continue
            self._add_gap(index)
            if index < listing.count:
                self._add_before(index, change.before.get(index, []))
            if index < self._last:
                self._add_before(index, [Piece("", tuple(change.staying(listing.span(index))))], is_comment=True)
                lines[-1].has_lost = True
        is_end = self._last == listing.count
        span = Span(listing.gap_before(self._first).start, listing.gap_before(self._last).end)
        if is_end and lines[-1].has_lost and lines[-1].is_empty and len(lines) > 1 and not lines[-2].comment:
            lines.pop()  # the closing bracket moves up
        if lines[-1].comment and (listing.brackets or not is_end):
            lines.append(_Line(indent_at(self._source, listing.inside.start if is_end else span.end)))
        return Edit(span, self._source.newline.join(self._texts(is_end)))

    def _is_an_inner_line(self, index: int) -> bool:
        """Says whether an item has a line of its own between two others that go, so that it leaves no trace."""
        if not self._bare.issuperset((index - 1, index, index + 1)):
            return False
        if index in self._change.before or index - 1 in self._change.after or index in self._change.after:
            return False
        gaps = (self._listing.gap_before(at).of(self._text) for at in (index, index + 1))
        return all(gap.rstrip(" ") == self._source.newline for gap in gaps)

    def _add_gap(self, index: int) -> None:
        """The comments and blank lines before an item, and what is to follow the item before."""
        listing, (start, end) = self._listing, self._listing.gap_before(index)
        stop = end if (line_break := self._text.find("\n", start, end)) < 0 else line_break
        self._add_comments(Span(start, stop), listing.past_the_end if index == listing.count else [])
        pieces = self._change.after.get(index - 1, [])
        if index:
            anchor = listing.span(index - 1).start
            indent, has_line = indent_at(self._source, anchor), starts_line(self._text, anchor)
        else:
            indent, has_line = indent_at(self._source, start) + self._change.style.indent, stop < end
        self._add_pieces(pieces, indent, has_line or not listing.brackets)
        while stop < end:
            start = stop + 1
            stop = end if (line_break := self._text.find("\n", start, end)) < 0 else line_break
            self._lines.append(_Line(self._text[start : after_blanks(self._text, start)]))
            self._add_comments(Span(start, stop), [])

    def _add_comments(self, span: Span, more: list[Comment]) -> None:
        found, line = list(comments_in(self._text, span)), self._lines[-1]
        code = self._text[span.start : found[0].span.start if found else span.end]
        if code.replace(",", "").strip():
            raise OnnxLspError("put the syntax errors right first")
        kept = [each for each in (*found, *more) if not self._change.is_dropped(each, self._leaving)]
        line.has_lost |= len(kept) < len(found) or "," in code
        if kept and line.comment:
            self._lines.append(line := _Line(line.indent or indent_at(self._source, span.start)))
        if kept and kept == found:
            line.comment = self._text[before_blanks(self._text, kept[0].span.start) : kept[-1].span.end]
        elif kept:
            line.comment = "".join(f"  {each.text}" for each in kept)

    def _add_before(self, index: int, pieces: list[Piece], *, is_comment: bool = False) -> None:
        lines, start = self._lines, self._listing.span(index).start
        indent, is_removed = indent_at(self._source, start), index in self._change.removed
        if not any(piece.code or piece.above for piece in pieces):
            return
        if not lines[-1].is_empty and not (is_comment and starts_line(self._text, start)):
            many = is_removed and sum(bool(piece.code) for piece in pieces) > 1 and not self._listing.separator
            self._add_pieces(pieces, indent + self._change.style.indent if many else indent, many)
            return
        # On lines of their own: above the comments of an item that stays, or where a removed one was.
        cut = len(lines) - 1
        while not is_removed and cut > 0 and lines[cut - 1].comment and not lines[cut - 1].codes:
            cut -= 1
        lines[cut:], rest = [], lines[cut:]
        self._add_pieces([pieces[0]._replace(spaced=False), *pieces[1:]], indent, True)
        lines += [] if is_removed and pieces[-1].code else rest

    def _add_pieces(self, pieces: list[Piece], indent: str, own_lines: bool) -> None:
        lines = self._lines
        for piece in pieces:
            if own_lines or piece.above or lines[-1].comment or piece.spaced:
                lines += [_Line("")] if piece.spaced else []
                lines += (_Line(indent, comment=comment) for comment in piece.above)
                lines += [_Line(indent)] if piece.code else []
            if piece.code:
                lines[-1].codes.append(piece.code_under(indent))
                lines[-1].comment = f"  {piece.beside}" if piece.beside else ""

    def _texts(self, is_end: bool) -> Iterator[str]:
        listing, lines, last = self._listing, [], self._lines[-1]
        for line, following in zip(self._lines, [*self._lines[1:], None], strict=True):
            if not (line.has_lost and line.is_empty and following):
                lines.append(line)
            elif lines and lines[-1].is_empty and following.is_empty and not following.has_lost:
                lines[-1:] = [] if following is not last or is_end else lines[-1:]  # no two blank lines remain
        last.codes += [] if is_end else [""]
        left = sum(len(line.codes) for line in lines)
        start, end = listing.inside  # brackets keep the blanks that they have
        opening, closing = (
            self._text[start : after_blanks(self._text, start)],
            self._text[before_blanks(self._text, end) : end],
        )
        if listing.brackets == "{}":
            opening = closing = " "
        elif starts_line(self._text, end) or not listing.count:
            closing = ""
        for line in lines:
            text = line.indent if line.codes or line.comment or line is last else ""
            for position, code in enumerate(line.codes):
                left -= 1
                is_bracket = line is lines[0] and not position and not self._first and listing.brackets
                text += code + ("" if is_bracket or not left else listing.separator)
                text += "" if position + 1 == len(line.codes) else opening if is_bracket else " "
            text += line.comment if line.codes else line.comment.lstrip()
            yield text + (closing if line is last and is_end and line.codes else "")
