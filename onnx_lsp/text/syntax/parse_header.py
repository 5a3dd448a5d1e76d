"""The `<key: value, …>` before a model or a function."""

from __future__ import annotations

import re

from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.parse_types import parse_pairs
from onnx_lsp.text.syntax.recovery import SIGNATURE
from onnx_lsp.text.syntax.scanner import ParseError, Scanner
from onnx_lsp.text.syntax.spelling import Misspelling
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Header, HeaderEntry, Pair

_KEYS = tuple(dict.fromkeys((*tokens.MODEL_KEYS, *tokens.FUNCTION_KEYS)))
_RESUME = re.compile(rf"(?P<entry>\b(?:{'|'.join(_KEYS)})\s*:)|(?<!=)>|^[ \t]*(?={SIGNATURE.pattern})", re.MULTILINE)


def parse_header(scanner: Scanner) -> Header:
    start, broken = scanner.position, False
    scanner.expect("<")
    entries = []
    while True:
        first = scanner.position
        try:
            entries.append(_parse_entry(scanner, start))
            if scanner.accept(","):
                continue
            scanner.expect(">", "`,` or `>`")
        except ParseError as error:
            scanner.problems.append(error.problem)
            broken = True
            resume = _RESUME.search(
                scanner.text, first + bool(scanner.text[first : first + 1].isalpha()), scanner.limit
            )
            scanner.move_to(resume.start() if resume else scanner.limit)
            if resume and resume["entry"]:
                continue
            scanner.accept(">")
        return Header(tuple(entries), Span(0, scanner.last.end - start), broken)


def _parse_entry(scanner: Scanner, start: int) -> HeaderEntry:
    key = scanner.word("a header key, such as `ir_version` or `opset_import`")
    key_span = scanner.last
    if key not in _KEYS:
        raise ParseError(key_span, Misspelling.of(f"`{key}` is not a header key", key, _KEYS))
    scanner.expect(":")
    first = scanner.position
    value: int | str | tuple[Pair, ...]
    if key in ("ir_version", "model_version"):
        value = scanner.integer("a whole number")
    elif key in ("opset_import", "metadata_props"):
        scanner.expect("[")
        value = () if scanner.accept("]") else parse_pairs(scanner, start, versions=key == "opset_import")
    else:
        value = scanner.string("a string in quotes")
    return HeaderEntry(key, key_span.shifted(-start), value, Span(first - start, scanner.last.end - start))
