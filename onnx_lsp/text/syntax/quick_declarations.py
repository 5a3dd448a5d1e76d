"""Reads the plain declarations that exporters write by the thousand, each with one regex match."""

from __future__ import annotations

import re
from functools import lru_cache

from onnx_lsp.text.syntax.parse_types import parse_type
from onnx_lsp.text.syntax.scanner import ParseError, Scanner
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES, IDENTIFIER, SPACE
from onnx_lsp.text.syntax.tree import Declaration, Pair, Tensor, TypeExpr

_STRING = r'"[^"\\\n]*+"'
_PAIR = re.compile(rf"({_STRING}): *+({_STRING})")
_DECLARATION = re.compile(
    rf"([a-z0-9]++(?:\[[^\]\n#]{{0,2000}}+\])?) ++({_STRING}|{IDENTIFIER})"
    rf"(?: *+= *+(?:(\{{[-+.,0-9e ]{{0,2000}}+\}})|(\[(?:{_STRING}: *+{_STRING}(?:, *+(?=\")|(?=\])))++\])))?"
    rf"(?={SPACE}*+([,)>]))"
)


@lru_cache(maxsize=1 << 14)
def _type_of(text: str) -> TypeExpr | None:
    scanner = Scanner(text)
    try:
        type_ = parse_type(scanner) if scanner.peek_word() in ELEMENT_TYPES else None
    except ParseError:
        return None
    return type_ if scanner.done and not scanner.problems else None


def read_plain_declaration(scanner: Scanner, closer: str, *, may_have_values: bool) -> Declaration | None:
    match, start = scanner.sees(_DECLARATION), scanner.position
    type_ = _type_of(match[1]) if match else None
    if match is None or type_ is None or match[5] not in (",", closer):
        return None
    name, tensor = match[2].strip('"'), None
    if values := match[3] or match[4]:
        if not may_have_values or type_.dims is None or not all(isinstance(dim, int) for dim in type_.dims):
            return None
        span = Span(match.end() - len(values) - start, match.end() - start)
        if match[3]:
            tensor = Tensor(type_, name, values[1:-1], None, span)
        else:
            pairs = (
                Pair(pair[1][1:-1], pair[2][1:-1], Span(*pair.span(1)), Span(*pair.span(2)))
                for pair in _PAIR.finditer(match[0], span.start)
            )
            tensor = Tensor(type_, name, None, tuple(pairs), span)
    name_span = Span(match.start(2) - start, match.end(2) - start)
    scanner.position = match.end() - 1 if values and match[4] else match.start(3 if values else 2)
    scanner.take(match.end())
    return Declaration(type_, name, name_span, tensor, match.end() - start)
