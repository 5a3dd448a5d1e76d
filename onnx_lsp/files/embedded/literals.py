"""The value of a string literal, with the place that each character comes from."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress

from onnx_lsp.files.embedded.snippets import HOLE, Quoting, Stretch
from onnx_lsp.text.syntax.text import Span

_ESCAPE = r"\\(?:\r\n|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{1,3}|N\{[^}\n]*\}|[^{}])"
_SIMPLE = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True)) | dict.fromkeys(("\n", "\r", "\r\n"), "")
_OPENING = re.compile(r"(?:\s++|\\|#[^\r\n]*+)*+([A-Za-z]{0,2})(\"\"\"|'''|[\"'])")
_IN_FIELD = re.compile(r"[{}]|([\"'])(?:(?!\1)[^\\\n]|\\.)*+\1")


def python_runs(text: str, span: Span) -> Iterator[Stretch]:
    """For literals that stand side by side, which Python's parser has accepted."""
    position = span.start
    while opening := _OPENING.match(text, position, span.end):
        prefix, closer = opening[1].lower(), opening[2]
        quoting = Quoting(closer, "r" not in prefix, len(closer) == 1, "{}" if "f" in prefix else "")
        runs = list(quoted_runs(text, opening.end(), quoting))
        yield from runs
        position = runs[-1].span.end + len(closer)


def quoted_runs(text: str, start: int, quoting: Quoting) -> Iterator[Stretch]:
    """From after the opening quote to the closing one. C's escapes are near enough to Python's."""
    escape = _ESCAPE if quoting.escapes else r"\\[^{}]"
    special = re.compile("|".join((escape, quoting.closer, *([r"\{\{|\}\}|\{"] if quoting.doubled else []))))
    while mark := special.search(text, start):
        yield Stretch(text[start : mark.start()], Span(start, mark.start()), quoting)
        if mark[0] == quoting.closer:
            return
        start = _end_of_field(text, mark.start()) if mark[0] == "{" else mark.end()
        if mark[0] == "{":
            yield Stretch(HOLE, Span(mark.start(), start), None)
        else:
            value = mark[0][0] if mark[0][0] != "\\" else _unescaped(mark[0]) if quoting.escapes else mark[0]
            yield Stretch(value, Span(mark.start(), start), quoting)


def _end_of_field(text: str, start: int) -> int:
    depth = 0
    for mark in _IN_FIELD.finditer(text, start):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if not depth:
            return mark.end()
    return len(text)


def _unescaped(escape: str) -> str:
    letter, rest = escape[1], escape[2:]
    with suppress(KeyError, ValueError):
        if letter == "N":
            return unicodedata.lookup(rest[1:-1])
        if letter in "xuU01234567":
            return chr(int(rest, 16) if letter.isalpha() else int(escape[1:], 8))
    return _SIMPLE.get(escape[1:], escape)
