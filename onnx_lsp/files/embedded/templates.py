"""Strings that are filled in before they are parsed, and how to tell ONNX text from other strings."""

from __future__ import annotations

import re
from collections.abc import Callable

from onnx_lsp.files.embedded.snippets import HOLE, Snippet
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.text import Span

_KEYS = "|".join({*tokens.MODEL_KEYS, *tokens.FUNCTION_KEYS})
_HEADER = re.compile(rf"{tokens.TRIVIA}<{tokens.TRIVIA}(?=(?:{_KEYS})\s*:)[^>]*?\b(?:ir_version|opset_import)\s*:")
_BRACES = re.compile(r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*+\}")
_PERCENT = re.compile(r"%%|%(?:\([^)]*\))?[-+#0-9.*]*+(?:hh|ll|[hlLz])?[a-zA-Z]")
_DOLLAR = re.compile(r"\$\$|\$\w+|\$\{\w+\}")
_PLACEHOLDER = re.compile(r"\{(?!(?i:inf|infinity|nan)\})[A-Za-z_]\w*\}")
_NOT_CODE = re.compile(rf"{tokens.LINE_STRING}|#[^\n]*")


def filled(snippet: Snippet, pattern: re.Pattern[str], doubled: str = "") -> Snippet:
    """With a hole for each match, but for a character that is written twice to stand for itself."""

    def meaning(text: str) -> str:
        return text[0] if len(text) == 2 and text[0] == text[1] and text[0] in doubled else HOLE

    matches = pattern.finditer(snippet.text)
    return snippet.rewritten((Span(*match.span()), meaning(match[0])) for match in matches).doubling(doubled)


def with_braces(snippet: Snippet) -> Snippet:
    return filled(snippet, _BRACES, "{}")


def with_percents(snippet: Snippet) -> Snippet:
    return filled(snippet, _PERCENT, "%")


def with_dollars(snippet: Snippet) -> Snippet:
    return filled(snippet, _DOLLAR, "$")


_TELLTALES: dict[re.Pattern[str], Callable[[Snippet], Snippet]] = {
    re.compile(r"\{\{"): with_braces,
    _PERCENT: with_percents,
    _DOLLAR: with_dollars,
    _PLACEHOLDER: lambda snippet: filled(snippet, _PLACEHOLDER),
}


def as_template_if_one(snippet: Snippet) -> Snippet:
    """For a string whose use is out of sight. None of these marks is ever ONNX."""
    code = _NOT_CODE.sub("", snippet.text)
    return next((fill(snippet) for mark, fill in _TELLTALES.items() if mark.search(code)), snippet)


def has_header(text: str) -> bool:
    """A header and a signature after it."""
    return (header := _HEADER.match(text)) is not None and text.find("=>", header.end()) >= 0


def found_by_header(snippet: Snippet) -> Snippet | None:
    """One that stops short of its closing brace is most likely added to elsewhere."""
    if not has_header(snippet.text):
        return None
    snippet = as_template_if_one(snippet)
    return snippet.extended(after=not _NOT_CODE.sub("", snippet.text).rstrip().endswith(("}", HOLE)))
