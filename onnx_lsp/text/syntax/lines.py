"""Where lines, blanks and tokens start and end."""

from __future__ import annotations

import re

from onnx_lsp.text.syntax.text import Edit, Source, Span
from onnx_lsp.text.syntax.tokens import BYTE_ORDER_MARK, SPACE

_BLANKS = re.compile(r"[ \t]*")
_TRIVIA = re.compile(rf"(?:{SPACE}++|(?:#|//)[^\n]*+)*+")
_LINE_END = re.compile(r"[ \t]*+(?:\r?\n|\Z)")


def insertion(offset: int, text: str) -> Edit:
    return Edit(Span(offset, offset), text)


def after_blanks(text: str, offset: int) -> int:
    blanks = _BLANKS.match(text, offset)
    return blanks.end() if blanks else offset


def before_blanks(text: str, offset: int) -> int:
    while offset and text[offset - 1] in " \t":
        offset -= 1
    return offset


def next_token(text: str, offset: int) -> int:
    trivia = _TRIVIA.match(text, offset)
    return trivia.end() if trivia else offset


def starts_line(text: str, offset: int) -> bool:
    start = before_blanks(text, offset)
    return not start or text[start - 1] in f"\n{BYTE_ORDER_MARK}"


def ends_line(text: str, offset: int) -> bool:
    return _LINE_END.match(text, offset) is not None


def indent_at(source: Source, offset: int) -> str:
    start = source.line_span(source.line_of(offset)).start
    return source.text[start : after_blanks(source.text, start)]
