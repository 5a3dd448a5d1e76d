"""A cursor over the text, which reads one token at a time and words what it expected."""

from __future__ import annotations

import re
from typing import NoReturn

from onnx_lsp import limits
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.spelling import Misspelling
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import SyntaxProblem

_TRIVIA = re.compile(tokens.TRIVIA)
_WORD = re.compile(tokens.IDENTIFIER)
_STRING = re.compile(tokens.STRING)
_NUMBER = re.compile(rf"{tokens.NUMBER}(?![A-Za-z0-9_.])")
_NUMBER_LIKE = re.compile(r"[-+.0-9][-+.0-9A-Za-z_]*")
_FOREIGN_WORD = re.compile(r"\w*[^\W\x00-\x7f]\w*")
_REST_OF_LINE = re.compile(r"[^\n]*")
INT64 = range(-(1 << 63), 1 << 63)


class ParseError(Exception):
    """The current item cannot be read further."""

    def __init__(
        self, span: Span, message: str | Misspelling, code: str = "syntax-error", suggestion: str = ""
    ) -> None:
        guess = message.guess if isinstance(message, Misspelling) else None
        self.problem = SyntaxProblem(span, str(message), code, guess or suggestion)


class Scanner:
    """`position` is always at a token, or at `limit`. `last` is the token before it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.limit = len(text)
        self.position = 0
        self.last = Span(0, 0)
        self.depth = 0
        self.problems: list[SyntaxProblem] = []

    def move_to(self, position: int) -> None:
        while True:
            trivia = _TRIVIA.match(self.text, position, self.limit)
            position = trivia.end() if trivia else self.limit
            if not self.text.startswith("//", position, self.limit):
                break
            message = "onnx.parser does not read `//` comments; write `#`"
            self.problems.append(SyntaxProblem(Span(position, position + 2), message, "slash-comment"))
            line = _REST_OF_LINE.match(self.text, position, self.limit)
            position = line.end() if line else self.limit
        self.position = position

    def take(self, end: int) -> Span:
        """Consume the text up to `end` as one token."""
        self.last = Span(self.position, end)
        self.move_to(end)
        return self.last

    @property
    def done(self) -> bool:
        return self.position >= self.limit

    def at(self, marks: str | tuple[str, ...]) -> bool:
        return self.text.startswith(marks, self.position, self.limit)

    def sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.position, self.limit)

    def accept(self, mark: str) -> bool:
        found = self.text.startswith(mark, self.position, self.limit)
        if found:
            self.take(self.position + len(mark))
        return found

    def expect(self, mark: str, what: str = "") -> None:
        if not self.accept(mark):
            self.fail(what or f"`{mark}`")

    def peek_word(self) -> str:
        match = _WORD.match(self.text, self.position, self.limit)
        return match[0] if match else ""

    def word(self, what: str) -> str:
        word = self.peek_word()
        if not word:
            self.fail(what)
        end = self.position + len(word)
        if not self.text[end : end + 1].isascii() and self.sees(_FOREIGN_WORD):
            self.fail(what)
        self.take(end)
        return word

    def string(self, what: str) -> str:
        match = self.sees(_STRING)
        if match is None:
            self.fail(what)
        self.take(match.end())
        return tokens.unquote(match[0])

    def at_name(self) -> bool:
        return self.at('"') or bool(self.peek_word())

    def name(self, what: str) -> str:
        return self.string(what) if self.at('"') else self.word(what)

    def number(self, what: str) -> str:
        match = self.sees(_NUMBER)
        if match is None:
            self.fail(what)
        if len(match[0]) > limits.NUMBER_LENGTH:
            message = f"this number is longer than the limit of {limits.NUMBER_LENGTH:,} characters"
            raise ParseError(Span(*match.span()), message, "limit-exceeded")
        self.take(match.end())
        return match[0]

    def integer(self, what: str) -> int:
        return self.as_integer(self.number(what), what)

    def as_integer(self, number: str, what: str) -> int:
        """The value of the number that was just read."""
        if not number.removeprefix("-").isdigit():
            raise ParseError(self.last, f"expected {what}, found `{number}`")
        if int(number) not in INT64:
            raise ParseError(self.last, "this integer does not fit in 64 bits")
        return int(number)

    def check_depth(self) -> None:
        if self.depth >= limits.NESTING:
            message = f"this is nested deeper than the limit of {limits.NESTING} levels"
            raise ParseError(Span(self.position, min(self.position + 1, self.limit)), message, "limit-exceeded")

    def fail(self, what: str) -> NoReturn:
        raise self.error(what)

    def error(self, what: str, *, stay: bool = False) -> ParseError:
        """What is missing at the end of a line is reported there, unless `stay` says to blame the next token."""
        token = next(tokens.tokenize(self.text, self.position, self.limit), None)
        if token is None:
            return ParseError(self.last, f"expected {what} after this")
        span = Span(token.start, token.end)
        if token.kind == "unclosed":
            return ParseError(span, "this quote is not closed")
        if word := self.sees(_FOREIGN_WORD):
            message = f'a name with letters outside ASCII needs quotes: "{word[0][:40]}"'
            return ParseError(Span(*word.span()), message, suggestion=tokens.quote(word[0]))
        if not stay and token.kind != "other" and self.text.find("\n", self.last.end, token.start) >= 0 < self.last.end:
            return ParseError(self.last, f"expected {what} after this")
        if number := self.sees(_NUMBER_LIKE):
            span = Span(*number.span())
        found = span.of(self.text)
        if not found.isprintable() and token.kind == "other":
            return ParseError(span, f"expected {what}, found the invisible character U+{ord(found[0]):04X}")
        shown = found if len(found) <= 30 and "\n" not in found else found[:30].partition("\n")[0] + "…"
        return ParseError(span, f"expected {what}, found `{shown}`")
