"""Adding and removing text so that the lines around it stay tidy."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Sequence

from onnx_lsp.syntax.text import Edit, Source, Span
from onnx_lsp.syntax.tokens import BYTE_ORDER_MARK, SPACE

_BLANKS = re.compile(r"[ \t]*")
_TRIVIA = re.compile(rf"(?:{SPACE}++|(?:#|//)[^\n]*+)*+")
_LINE_END = re.compile(r"[ \t]*+(?P<comment>(?:#|//)[^\r\n]*+)?(?P<break>\r?\n|\Z)")
_SETTING = re.compile(r"onnx-lsp:(?![ \t]*(?:carry\b|ignore\[))")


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


def line_end(text: str, offset: int) -> int | None:
    """The end of the line, if no more code follows on it."""
    rest = _LINE_END.match(text, offset)
    return rest.start("break") if rest else None


def indent_at(source: Source, offset: int) -> str:
    start = source.line_span(source.line_of(offset)).start
    return source.text[start : after_blanks(source.text, start)]


def above_comments(source: Source, offset: int) -> int:
    """The start of the line, or of the comment lines right above it, which belong to it."""
    line = source.line_of(offset)
    while line and source.text.startswith(("#", "//"), after_blanks(source.text, source.line_span(line - 1).start)):
        line -= 1
    return source.line_span(line).start


def insert_before(source: Source, offset: int, nodes: Sequence[str]) -> Edit:
    """Nodes before the one at the offset: on lines of their own, if that one has its own."""
    if not starts_line(source.text, offset):
        return insertion(offset, "".join(f"{node} " for node in nodes))
    indent, start = indent_at(source, offset), above_comments(source, offset)
    start += source.text.startswith(BYTE_ORDER_MARK, start)
    return insertion(start, "".join(f"{indent}{node}{source.newline}" for node in nodes))


def insert_after(source: Source, item: Span, others: Sequence[str], separator: str = "") -> list[Edit]:
    """Items after the last one of a list, or nodes after a node. A comment behind that one stays behind it."""
    if not starts_line(source.text, item.start):
        return [insertion(item.end, "".join(f"{separator} {other}" for other in others))]
    line_break = source.newline + indent_at(source, item.start)
    lines = line_break + (separator + line_break).join(others)
    end = line_end(source.text, item.end)
    if end is None or end == item.end:
        return [insertion(item.end, separator + lines)]
    return [*([insertion(item.end, separator)] if separator else ()), insertion(end, lines)]


def erase(text: str, spans: Iterable[Span]) -> Iterator[Edit]:
    """A line that is left without code goes too, with its comment unless that is a setting."""
    done = 0
    for start, end in _joined(text, spans):
        rest, left = _LINE_END.match(text, end), before_blanks(text, start)
        if not starts_line(text, start):
            if rest or text[end] in " \t,)>]":
                start = left
            else:
                end = after_blanks(text, end)
            if text[start - 1] in "(<[" and not rest:
                end = after_blanks(text, end)
        elif rest and not _SETTING.search(rest["comment"] or ""):
            start, end = left, rest.end()
        else:
            end = after_blanks(text, end)
        yield Edit(Span(max(start, done), end), "")
        done = end


def _joined(text: str, spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and after_blanks(text, joined[-1].end) >= span.start:
            joined[-1] = Span(joined[-1].start, max(span.end, joined[-1].end))
        else:
            joined.append(span)
    return joined


def spans_to_remove(text: str, whole: Span | None, items: Sequence[Span], removed: Container[int]) -> Iterator[Span]:
    """Some items of a list with the commas that they leave over, and with its brackets if no item is left."""
    last_kept = next((index for index in reversed(range(len(items))) if index not in removed), -1)
    if last_kept < 0 and whole:
        if not _SETTING.search(text, *whole):
            yield whole
            return
        yield from (Span(whole.start, whole.start + 1), Span(whole.end - 1, whole.end))
    for index, item in enumerate(items):
        if index in removed:
            yield item
        if index + 1 < len(items) and (index in removed or index == last_kept):
            comma = next_token(text, item.end)
            yield Span(comma, comma + 1)
