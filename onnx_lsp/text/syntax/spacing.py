"""The white space between tokens. The formatter says where lines start; all else is decided here."""

from __future__ import annotations

import re
from functools import cached_property

from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.text import Edit, Source, Span

INDENT = "  "
_COMMENT = re.compile(r"(?:#|//)[^\n]*")
_LINE_BOUND = re.compile(r"onnx-lsp:[ \t]*(?:ignore\[|carry\b)[^\n]*")
_TRIVIA = re.compile(rf"(?:{tokens.SPACE}++|{_COMMENT.pattern})*+")
_OPENERS, _CLOSERS = ("(", "[", "<", "{"), (")", "]", ">", "}")


class Spacer:
    """Moves through a text, and notes an edit wherever the gap before a token is not as it should be."""

    def __init__(self, source: Source, position: int = 0, depth: int = 0) -> None:
        self.source, self.text, self.position, self.depth = source, source.text, position, depth
        self.edits: list[Edit] = []
        self._newline = source.newline
        self._previous, self._type_end = "", 0
        self._starts_line = self._wants_blank_line = self._in_square_brackets = False

    def start_line(self, offset: int, depth: int, *, blank_line: bool = False) -> None:
        """The token at the offset starts a line."""
        self.advance(offset)
        self._in_square_brackets = False
        self.depth, self._starts_line, self._wants_blank_line = depth, True, blank_line

    def advance(self, offset: int, *, tight: bool = False) -> None:
        """Over the tokens that start before the offset. `tight` ones, after the first, get no spaces."""
        if offset - self.position < 64 and not self.text[self.position : offset].strip():
            return
        space = None
        for token in tokens.tokenize(self.text, self.position):
            if token.start >= offset:
                return
            if token.kind != "comment":
                self._gap(token.start, token.text, space)
                self.position, self._previous = token.end, token.text
                space = "" if tight else None
                if token.text in ("[", "]"):
                    self._in_square_brackets = token.text == "["

    def put(self, start: int, end: int, replacement: str | None = None) -> None:
        """Over several tokens at once, which stay as they are unless there is a replacement."""
        self.advance(start)
        self._gap(start, self.text[start], " ")
        if replacement is not None and not (
            len(replacement) == end - start and self.text.startswith(replacement, start)
        ):
            self.edits.append(Edit(Span(start, end), replacement))
        self.position, self._previous = end, self.text[end - 1]

    def finish(self) -> list[Edit]:
        self.start_line(len(self.text), 0)
        self._gap(len(self.text), "")
        return self.edits

    def _gap(self, end: int, token: str, space: str | None = None) -> None:
        start, starts_line = self.position, self._starts_line
        gap = self.text[start:end]
        if starts_line and not self._wants_blank_line and self._previous and gap == self._newline + INDENT * self.depth:
            self._starts_line = False
            return
        breaks = starts_line
        if starts_line != ("\n" in gap) and token and self._is_bound(start, end):
            breaks = not starts_line
        if breaks or not self._previous or "#" in gap or "/" in gap:
            wanted = self._broken(gap, token)
        else:
            wanted = self._space(token) if space is None or self._previous in ("(", "<") else space
        if wanted != gap:
            self.edits.append(Edit(Span(start, end), wanted))
        self._starts_line = self._wants_blank_line = False

    def _space(self, token: str) -> str:
        previous = self._previous
        if previous in ("(", "[", "<", ".", "@") or token in (")", "]", ">", "."):
            return ""
        if token == ",":
            return " " if previous == "," else ""
        if token == ":":
            return " " if self._in_square_brackets else ""
        is_type = previous in (tokens.TYPE_CONSTRUCTORS if token == "(" else tokens.ELEMENT_TYPES)
        if is_type and token in ("(", "["):
            return ""
        return " " if not (previous == "," and self._in_square_brackets and self.position < self._type_end) else ""

    def over_type(self, start: int, end: int) -> None:
        """A type has no spaces between its dimensions."""
        self.advance(start)
        self._type_end, self._in_square_brackets = end, False
        self.advance(end)

    def _broken(self, gap: str, token: str) -> str:
        """A comment behind code stays behind it, and one empty line stays where there were any."""
        closes = token in _CLOSERS
        depth = self.depth + (not self._starts_line and not closes and token not in ("{", "<", "=>"))
        pieces, done, at_start, wants_blank = [], 0, not self._previous, self._wants_blank_line
        may_be_blank = self._starts_line and self._previous not in _OPENERS
        for comment in _COMMENT.finditer(gap):
            breaks, done = gap.count("\n", done, comment.start()), comment.end()
            if breaks and not at_start:
                blank = wants_blank or (breaks > 1 and may_be_blank)
                pieces.append(self._newline * (1 + blank) + INDENT * (depth + closes))
                wants_blank, may_be_blank = False, self._starts_line
            elif not at_start:
                pieces.append("  ")
            pieces.append(comment[0].rstrip(" \t\r"))
            at_start, may_be_blank = False, may_be_blank or not self._previous
        if at_start:
            return ""
        blank = wants_blank or (gap.count("\n", done) > 1 and may_be_blank and not closes and bool(token))
        return "".join(pieces) + self._newline * (1 + blank) + INDENT * depth

    def _is_bound(self, start: int, end: int) -> bool:
        lines = self._bound_lines
        return bool(lines) and not lines.isdisjoint((self.source.line_of(start), self.source.line_of(end)))

    @cached_property
    def _bound_lines(self) -> set[int]:
        """`ignore` and `carry` comments speak of their line, so such a line is neither split nor joined."""
        lines = set()
        for mark in _LINE_BOUND.finditer(self.text):
            number = self.source.line_of(mark.start())
            start = self.source.line_span(number).start
            before = _TRIVIA.match(self.text, start + self.text.startswith(tokens.BYTE_ORDER_MARK, start))
            lines.add(self.source.line_of(before.end()) if before else number)
        return lines
