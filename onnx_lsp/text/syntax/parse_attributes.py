"""Attributes and their values."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.literals import to_float32
from onnx_lsp.text.syntax.parse_types import parse_tensor, parse_type, unknown_type
from onnx_lsp.text.syntax.recovery import SIGNATURE
from onnx_lsp.text.syntax.scanner import ParseError, Scanner
from onnx_lsp.text.syntax.spelling import Misspelling
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Attribute, AttributeValue, Graph, Reference, SyntaxProblem

_SPECIAL_FLOAT = re.compile(r"(?i:infinity|inf|nan)(?![A-Za-z0-9])")
_GRAPH_START = re.compile(rf"{tokens.IDENTIFIER}{tokens.TRIVIA}(?:\(|=>)")
_TENSOR_START = re.compile(rf"{tokens.IDENTIFIER}[ \t]*[\[{{]")
ParseBody = Callable[[], Graph]


def is_misread_as_body_name(token: str) -> bool:
    """Whether onnx.parser takes a body that is named so for a string, a type or a number."""
    return token.startswith('"') or token in tokens.TYPE_WORDS or _SPECIAL_FLOAT.match(token) is not None


def parse_attribute(scanner: Scanner, parse_body: ParseBody, *, needs_value: bool = True) -> Attribute:
    start = scanner.position
    attribute = Attribute(scanner.name("an attribute"), scanner.last.shifted(-start))
    if needs_value or scanner.at((":", "=")):
        if scanner.accept(":"):
            attribute.kind = attribute.annotation = scanner.word("an attribute type, such as `int` or `floats`")
            attribute.annotation_span = scanner.last.shifted(-start)
            if attribute.kind not in tokens.ATTRIBUTE_KINDS:
                complaint = f"`{attribute.kind}` is not an attribute type"
                raise ParseError(scanner.last, Misspelling.of(complaint, attribute.kind, tokens.ATTRIBUTE_KINDS))
        scanner.expect("=", f"`=` and a value for `{attribute.name}`")
        _parse_values(scanner, attribute, start, parse_body)
    attribute.length = scanner.last.end - start
    return attribute


def _parse_values(scanner: Scanner, attribute: Attribute, start: int, parse_body: ParseBody) -> None:
    opening = scanner.position
    attribute.is_list = scanner.accept("[")
    values: list[AttributeValue] = []
    spans = []
    while not (attribute.is_list and not values and scanner.at("]")):
        first = scanner.position
        expected = attribute.kind.removesuffix("s") if attribute.is_list else attribute.kind
        value, kind = _parse_value(scanner, expected, attribute.name, parse_body)
        span = Span(first, scanner.last.end)
        if expected and kind != expected and (kind or attribute.is_list):
            raise ParseError(span, _mismatch(attribute, expected, kind))
        values.append(value)
        spans.append(span.shifted(-start))
        if not attribute.is_list:
            attribute.kind = attribute.kind or kind
            break
        if kind in ("int", "float", "string"):
            attribute.kind = f"{kind}s"
        if not scanner.accept(","):
            break
    if attribute.is_list:
        scanner.expect("]", "`,` or `]`")
        if not values and not attribute.kind.endswith("s"):
            example = f"{tokens.spell(attribute.name)}: ints = []"
            message = f"expected a value here; an empty list needs a list type, as in `{example}`"
            raise ParseError(Span(opening, scanner.last.end), message)
    attribute.values, attribute.spans = tuple(values), tuple(spans)
    attribute.value_span = Span(opening - start, scanner.last.end - start)


def _mismatch(attribute: Attribute, expected: str, kind: str) -> str:
    if not kind:
        return "a list cannot hold an attribute reference"
    if not attribute.annotation:
        hint = "; write the first with a decimal point" if (expected, kind) == ("int", "float") else ""
        return f"this list starts with {expected}s, but this is of type `{kind}`{hint}"
    hint = "; put it in `[…]`" if expected == f"{kind}s" else ""
    return f"`{attribute.name}` is declared `{attribute.annotation}`, but this is of type `{kind}`{hint}"


def _parse_value(scanner: Scanner, expected: str, name: str, parse_body: ParseBody) -> tuple[AttributeValue, str]:
    start, word = scanner.position, scanner.peek_word()
    if scanner.accept("@"):
        return Reference(scanner.name("the name of one of the function's attributes")), ""
    if word and not is_misread_as_body_name(word):
        if expected != "graph" and not scanner.sees(_GRAPH_START):
            if (name == "value" and word.lower() not in ("true", "false")) or scanner.sees(_TENSOR_START):
                raise unknown_type(word, Span(start, start + len(word)))
            hint = "1 or 0" if word.lower() in ("true", "false") else f'a string in quotes, "{word}"'
            raise scanner.error(f"a value for `{name}`, such as {hint}")
        return parse_body(), "graph"
    if signature := scanner.sees(SIGNATURE):
        message = "onnx.parser misreads a body with this name; use a plain word that is no type or number"
        scanner.problems.append(SyntaxProblem(Span(*signature.span("name")), message, "misread-body-name"))
        return parse_body(), "graph"
    if word in tokens.TYPE_WORDS:
        type_ = parse_type(scanner)
        if not scanner.at(("{", "=", "...")) and not scanner.peek_word():
            return type_, "type_proto"
        tensor_name = scanner.name("a name") if scanner.at_name() else ""
        scanner.accept("=")
        return parse_tensor(scanner, type_, tensor_name, start), "tensor"
    if scanner.at('"'):
        return scanner.string("a string"), "string"
    number = scanner.number(f"a value for `{name}`")
    if expected != "float" and number.removeprefix("-").isdigit():
        return scanner.as_integer(number, "an integer"), "int"
    value = to_float32(number)
    if math.isinf(value) and not number[-1].isalpha():
        raise ParseError(scanner.last, "this number is too large for a 32-bit float")
    return value, "float"
