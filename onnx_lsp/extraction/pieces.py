"""Items of the text with the comments that belong to them: copying them, laying them out, and taking them out."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from onnx_lsp.syntax import tokens
from onnx_lsp.syntax.lines import after_blanks, indent_at
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Edit, Source, Span, apply_edits
from onnx_lsp.syntax.tree import Items

_COMMENT = r"(?:#|//)[^\r\n]*+"
_AFTER = re.compile(rf"[ \t]*+,?[ \t]*+({_COMMENT})?")
_COMMENT_LINE = re.compile(rf"^[ \t,\ufeff]*+({_COMMENT})", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n[ \t\r]*+\n")
_LINE_START = re.compile(rf"{tokens.STRING}|{_COMMENT}|\n([ \t]*+)(?![\r\n])")
_SETTING = re.compile(r"(?:#|//)[ \t]*onnx-lsp:(?![ \t]*(?:carry\b|ignore\[))[^\r\n]*")
_CARRY = r"(?:#|//)[ \t]*onnx-lsp:[ \t]*carry\b"
_CARRIES = re.compile(_CARRY)
_CARRIES_FOR_THE_WHOLE = re.compile(rf"{_CARRY}[ \t]+v[0-9]+[ \t]+model\b.*")
# The last item's line may close its list before the comment comes.
_CARRIES_AFTER_LIST = re.compile(
    rf"(?:[ \t}}]++|[ \t)>{{]++)({_CARRY}[ \t]+v[0-9]+[ \t]+(?:node|value|tensor)\b[^\r\n]*)"
)
_COMMA = re.compile(rf"(?:\s++|{_COMMENT})*+,")
_WIDTH = 120


class Piece(NamedTuple):
    code: str  # its later lines are still indented as they were, under `indent`
    above: tuple[str, ...] = ()
    beside: str = ""
    indent: str = ""
    spaced: bool = False  # a blank line stood before it

    @property
    def is_plain(self) -> bool:
        return not (self.above or self.beside or "\n" in self.code)

    @property
    def remarks(self) -> tuple[str, ...]:
        """The comments that still mean something once the item is gone."""
        return tuple(comment for comment in (*self.above, self.beside) if comment and "onnx-lsp:" not in comment)


class Listing(NamedTuple):
    """One list of items in a text."""

    source: Source
    items: Items[Any]
    origin: int

    def span(self, index: int) -> Span:
        return self.items.span_of(index).shifted(self.origin)

    def _gap_start(self, index: int) -> int:
        """Where the text after the item before, and after the comment beside that, starts."""
        if index:
            return self._after(index - 1).end()
        start = self.origin + (self.items.span.start if self.items.span else 0)
        return start + (start < self.span(0).start and self.source.text[start] in "({<")

    def _after(self, index: int) -> re.Match[str]:
        match = _AFTER.match(self.source.text, self.span(index).end)
        assert match
        return match

    def _comments_above(self, index: int) -> list[re.Match[str]]:
        return list(_COMMENT_LINE.finditer(self.source.text, self._gap_start(index), self.span(index).start))

    def piece(self, index: int, edits: Iterable[Edit] = ()) -> Piece:
        """Without settings directives, which are about the file that they stand in."""
        text, span = self.source.text, self.span(index)
        code = apply_edits(span.of(text), (Edit(edit.span.shifted(-span.start), edit.text) for edit in edits))
        if "onnx-lsp:" in code:
            code = _LINE_START.sub(lambda match: "" if _SETTING.match(match[0]) else match[0], code)
        comments = (match[1] for match in self._comments_above(index))
        above = tuple(comment for comment in comments if not (_SETTING.match(comment) or _CARRIES.match(comment)))
        beside = self._after(index)[1] or ((late := _CARRIES_AFTER_LIST.match(text, span.end)) and late[1]) or ""
        beside = _CARRIES_FOR_THE_WHOLE.sub("", _SETTING.sub("", beside)).rstrip()
        indent = indent_at(self.source, span.start) if "\n" in code else ""
        return Piece(code, above, beside, indent, bool(_BLANK_LINE.search(text, self._gap_start(index), span.start)))

    def extent(self, index: int) -> Span:
        """The item with its comments."""
        above, after = self._comments_above(index), self._after(index)
        return Span(above[0].start(1) if above else self.span(index).start, after.end(1) if after[1] else after.pos)

    def replacement(self, index: int, pieces: Sequence[Piece]) -> Edit:
        """Settings directives among the item's comments stay."""
        source, extent = self.source, self.extent(index)
        kept = []
        if source.text.find("onnx-lsp:", *extent) >= 0:
            found = (match[0] for match in _LINE_START.finditer(source.text, *extent))
            kept = [Piece(setting[0]) for text in found if text[0] in "#/" and (setting := _SETTING.search(text))]
        pieces = [*kept, *pieces]
        ends_in_comment = bool(pieces) and (pieces[-1].beside or len(pieces) == len(kept))
        if ends_in_comment and source.text[extent.end : source.line_span(source.line_of(extent.end)).end].strip():
            pieces.append(Piece(""))
        return Edit(extent, lines_of(pieces, indent_at(source, self.span(index).start), source.newline))

    def removals(self, indexes: Collection[int], *, commas: bool = False) -> Iterator[Edit]:
        """Edits that take items out, with their comments, and with their lines where they stand alone."""
        text, gone = self.source.text, set(indexes)
        spans = []
        for index in sorted(gone):
            extent, kept = self.replacement(index, ())
            comma = _COMMA.match(text, self.span(index).end) if commas else None
            start, end = extent.start, max(extent.end, comma.end() if comma else 0)
            if kept:
                yield Edit(Span(start, end), kept)
                continue
            end = after_blanks(text, end)
            line = self.source.line_span(self.source.line_of(start))
            if text.startswith(("\r", "\n"), end) and start - line.start == len(indent_at(self.source, start)):
                start, end = line.start, end + 1 + text.startswith("\r\n", end)
            spans.append(Span(start, end))
        last_kept = next((index for index in reversed(range(len(self.items))) if index not in gone), None)
        if commas and last_kept is not None and (comma := _COMMA.match(text, self.span(last_kept).end)):
            on_one_line = after_blanks(text, comma.end())
            follows = any(span.start == on_one_line for span in spans)
            spans.append(Span(comma.end() - 1, on_one_line if follows else comma.end()))
        yield from (Edit(span, "") for span in spans)


def nodes_of(source: Source, site: Site) -> Listing:
    return Listing(source, site.graph.nodes, site.origin)


def indent_unit(source: Source, site: Site) -> str:
    """One level of indentation, as the file has it."""
    root = site.root
    inner = indent_at(source, root.node_start(0)) if root.graph.nodes else ""
    return inner.removeprefix(indent_at(source, root.name_span.start)) or "  "


def lines_of(pieces: Sequence[Piece], indent: str, newline: str, separator: str = "") -> str:
    """One piece a line, with no indentation before the first and no line break after the last."""
    lines: list[str] = []
    for number, piece in enumerate(pieces, 1):
        end = separator * (number < len(pieces)) + f"  {piece.beside}" * bool(piece.beside)
        lines += [""] * (piece.spaced and number > 1)
        lines += (indent + line for line in (*piece.above, _reindented(piece, indent) + end))
    return newline.join(lines)[len(indent) :]


def bracketed(pieces: Sequence[Piece], brackets: str, indent: str, newline: str, margin: str = "") -> str:
    """On one line if it is short, else one piece a line."""
    if all(piece.is_plain for piece in pieces) and sum(len(piece.code) + 2 for piece in pieces) <= _WIDTH // 2:
        return brackets[0] + ", ".join(piece.code for piece in pieces) + brackets[1]
    return f"{brackets[0]}{newline}{indent}{lines_of(pieces, indent, newline, ',')}{newline}{margin}{brackets[1]}"


def _reindented(piece: Piece, indent: str) -> str:
    """A string may hold line breaks, and must stay as it is."""
    if piece.indent == indent or "\n" not in piece.code:
        return piece.code
    return _LINE_START.sub(
        lambda match: match[0] if match[1] is None else f"\n{indent}{match[1].removeprefix(piece.indent)}", piece.code
    )
