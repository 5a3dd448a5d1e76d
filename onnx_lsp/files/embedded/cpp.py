"""C++ strings that are marked `R"ONNX(…)ONNX"`, or that start with a header."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from onnx_lsp.files.embedded import templates
from onnx_lsp.files.embedded.completed_models import excused_by
from onnx_lsp.files.embedded.literals import quoted_runs
from onnx_lsp.files.embedded.snippets import Quoting, Snippet, Stretch
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.recovery import SIGNATURE
from onnx_lsp.text.syntax.text import Span

SIGN = r'R"ONNX\(|ir_version\s*:|opset_import\s*:'
_COMMENT = r"//(?:[^\n\\]++|\\\r?[\s\S])*+|/\*[\s\S]*?(?:\*/|\Z)"
_LEXEME = re.compile(
    rf"{_COMMENT}"
    r'|(?:u8|[uUL])?R"(?P<mark>[^\s()\\]{0,16})\((?:(?P<raw>[\s\S]*?)\)(?P=mark)"|[\s\S]*)'
    r'|(?:u8|[uUL])?"(?P<plain>(?:[^"\\\n]++|\\\r?[\s\S])*+)"'
    r"|[0-9][\w']*+|\w++|'(?:[^'\\\n]|\\.)++'"
)
_BLANK = re.compile(rf"(?:\s++|{_COMMENT})*+")
_WRAPPER = r"(?:[\w:]*string\w*\s*[({]\s*)?"
_JOINED_BEFORE = re.compile(rf"(?:(?:\+=?|<<|\bappend\s*\()[\s(]*{_WRAPPER}|\b[A-Z][A-Z0-9_]+\s+)\Z")
_JOINED_AFTER = re.compile(r"(?:sv?\b)?+\s*+(?:[A-Za-z_]|[\s)}]*+(?:\+|<<))")
_ASSIGNED = re.compile(rf"(\w+)\s*(?:\[\s*\]\s*)?[={{(]\s*{_WRAPPER}\Z")
_NEARBY = 200
_USES_WITHIN = 4000
# onnx's C++ parser also reads a lone type, tensor, attribute or list of attributes, which are no models.
_TYPE = rf"(?:{'|'.join(tokens.TYPE_WORDS)})\b"
_SMALLER_THAN_A_NODE = re.compile(
    rf"{tokens.TRIVIA}(?:{_TYPE}\s*[\[({{]|<\s*\w+\s*(?::\s*\w+\s*)?="
    rf"|{tokens.NAME}\s*(?::\s*\w+\s*)?=\s*(?:[-0-9\"\[@]|{_TYPE}|{SIGNATURE.pattern}))"
)


def snippets_in(text: str) -> Iterator[Snippet]:
    for group in _adjacent_literals(text):
        is_marked = any(literal["mark"] == "ONNX" for literal in group)
        if not is_marked and "<" not in group[0][0]:
            continue
        snippet = Snippet(tuple(run for literal in group for run in _runs(literal)))
        if not is_marked and not templates.has_header(snippet.text):
            continue
        if not _SMALLER_THAN_A_NODE.match(snippet.text):
            rest = text[group[-1].end() : group[-1].end() + _USES_WITHIN].partition("\n}")[0]
            before, after = _neighbours(text[max(group[0].start() - _NEARBY, 0) : group[0].start()], rest)
            snippet = (
                templates.as_template_if_one(snippet) if is_marked else templates.found_by_header(snippet) or snippet
            )
            yield replace(snippet.extended(before=before, after=after), excused=excused_by(rest))


def _adjacent_literals(text: str) -> Iterator[list[re.Match[str]]]:
    group: list[re.Match[str]] = []
    for lexeme in _LEXEME.finditer(text):
        if lexeme["raw"] is None and lexeme["plain"] is None:
            continue
        if group and not _BLANK.fullmatch(text, group[-1].end(), lexeme.start()):
            yield group
            group = []
        group.append(lexeme)
    yield from [group] if group else ()


def _runs(literal: re.Match[str]) -> Iterator[Stretch]:
    if literal["raw"] is None:
        yield from quoted_runs(literal.string, literal.start("plain"), Quoting('"', escapes=True, is_one_line=True))
    else:
        yield Stretch(literal["raw"], Span(*literal.span("raw")), Quoting(f'){literal["mark"]}"'))


def _neighbours(lead: str, rest: str) -> tuple[bool, bool]:
    """Whether more text is put before it and after it: right there, or through the variable that takes it."""
    before, after = bool(_JOINED_BEFORE.search(lead)), bool(_JOINED_AFTER.match(rest))
    if variable := _ASSIGNED.search(lead):
        name = variable[1]
        before |= bool(re.search(rf"(?:\+=?|<<)\s*{_WRAPPER}{name}\b(?!\s*\()", rest))
        after |= bool(re.search(rf"\b{name}\s*\)?\s*(?:\+|\.(?:append|replace|insert)\b)", rest))
    return before, after
