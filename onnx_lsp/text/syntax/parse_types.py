"""Types, and the tensor literals that start with one."""

from __future__ import annotations

import re

from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.scanner import ParseError, Scanner
from onnx_lsp.text.syntax.spelling import FAMILIAR_TYPES, Misspelling, nearest
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Pair, Tensor, TypeExpr

_NOT_IN_NUMBERS = '{()<>=[]"#'
_SHORT_RUN = 4096
_NUMBERS = re.compile(rf"[^}}{re.escape(_NOT_IN_NUMBERS)}]{{0,{_SHORT_RUN}}}")
_STRINGS = re.compile(rf"(?:{tokens.STRING}|[^}}{re.escape(_NOT_IN_NUMBERS)}]++|#[^\n]*+)*+")


def parse_type(scanner: Scanner) -> TypeExpr:
    scanner.check_depth()
    start = scanner.position
    word = scanner.word("a type")
    if word in tokens.ELEMENT_TYPES:
        result = TypeExpr("tensor", word)
        _parse_dims(scanner, result, start)
    elif word in tokens.TYPE_CONSTRUCTORS:
        result = TypeExpr(word)
        scanner.expect("(", f"`(` after `{word}`")
        _parse_constructed(scanner, result, start)
        scanner.expect(")")
    else:
        raise unknown_type(word, scanner.last)
    result.length = scanner.last.end - start
    return result


def unknown_type(word: str, span: Span) -> ParseError:
    guess = FAMILIAR_TYPES.get(word) or nearest(word, sorted(tokens.TYPE_WORDS))
    return ParseError(span, Misspelling(f"`{word}` is not a type", word, guess))


def _parse_constructed(scanner: Scanner, result: TypeExpr, start: int) -> None:
    if result.kind == "opaque":
        if not scanner.at(")"):
            first = _parse_dotted(scanner)
            if scanner.accept(","):
                result.opaque = (first, None if scanner.at(")") else _parse_dotted(scanner))
            else:
                result.opaque = (None, first)
        return
    if result.kind in ("map", "sparse_tensor"):
        result.element = scanner.word("an element type")
        if result.element not in tokens.ELEMENT_TYPES:
            raise ParseError(scanner.last, f"`{result.element}` is not an element type")
        if result.kind == "sparse_tensor":
            _parse_dims(scanner, result, start)
            return
        scanner.expect(",")
    if not scanner.at(")"):
        result.inner_start = scanner.position - start
        scanner.depth += 1
        try:
            result.inner = parse_type(scanner)
        finally:
            scanner.depth -= 1


def _parse_dotted(scanner: Scanner) -> str:
    if scanner.at('"'):
        return scanner.string("a name")
    parts = [scanner.word("a name")]
    while scanner.accept("."):
        parts.append(scanner.word("a name"))
    return ".".join(parts)


def _parse_dims(scanner: Scanner, result: TypeExpr, start: int) -> None:
    if not scanner.accept("["):
        result.dims = ()
        return
    if scanner.accept("]"):
        return
    dims: list[int | str | None] = []
    spans = []
    while True:
        if scanner.accept("?"):
            dims.append(None)
        elif scanner.at_name():
            dims.append(scanner.name("a dimension"))
        else:
            dims.append(scanner.integer("a dimension: a whole number, a name or `?`"))
        spans.append(scanner.last.shifted(-start))
        if not scanner.accept(","):
            break
    if scanner.at(("+", "-", "*", "/")):
        scanner.fail('`,` or `]` (an expression needs quotes, as in "N + 1")')
    scanner.expect("]", "`,` or `]`")
    result.dims, result.dim_spans = tuple(dims), tuple(spans)


def parse_tensor(scanner: Scanner, type_: TypeExpr, name: str, start: int) -> Tensor:
    """The values or the external data of a tensor whose type stands at `start`."""
    if type_.kind != "tensor":
        raise ParseError(Span(start, start + type_.length), f"only a tensor can have values, not a `{type_.kind}`")
    if type_.dims is None:
        message = f"a tensor with values needs its dimensions; a scalar is plain `{type_.element}`"
        raise ParseError(Span(start, start + type_.length), message)
    for dim, span in zip(type_.dims, type_.dim_spans, strict=True):
        if not isinstance(dim, int):
            raise ParseError(span.shifted(start), "a tensor with values needs a number for each dimension")
    opening = scanner.position
    if scanner.at("{"):
        closing = _end_of_values(scanner, strings=type_.element == "string")
        if not scanner.text.startswith("}", closing, scanner.limit):
            if scanner.text.startswith('"', closing, scanner.limit):
                scanner.take(closing)
                scanner.fail("a number or `}`")
            raise ParseError(Span(opening, opening + 1), "this `{` is not closed")
        span = scanner.take(closing + 1)
        return Tensor(type_, name, scanner.text[opening + 1 : closing], None, span.shifted(-start))
    if scanner.accept("["):
        pairs = parse_pairs(scanner, start)
        return Tensor(type_, name, None, pairs, Span(opening - start, scanner.last.end - start))
    if scanner.at("..."):  # what onnx.printer writes for data that it cannot print
        return Tensor(type_, name, None, None, scanner.take(opening + 3).shifted(-start))
    if not scanner.at((",", ")", ">", "]")):
        scanner.fail("`{` and the values")
    return Tensor(type_, name, None, None, scanner.last.shifted(-start))


def _end_of_values(scanner: Scanner, *, strings: bool) -> int:
    """The first character after the opening brace that cannot belong to the values."""
    text, limit, position = scanner.text, scanner.limit, scanner.position + 1
    while True:
        run = (_STRINGS if strings else _NUMBERS).match(text, position, limit)
        end = run.end() if run else position
        if not strings and end - position == _SHORT_RUN:
            # Weights run to hundreds of megabytes, where only str.find is quick enough.
            position, end = end, limit
            for marks in ("}{=)#", _NOT_IN_NUMBERS):
                for mark in marks:
                    if (found := text.find(mark, position, end)) >= 0:
                        end = found
                if text.startswith("}", end, limit):  # any other stray character is found with the numbers
                    break
        if not text.startswith("#", end, limit) or (position := text.find("\n", end, limit)) < 0:
            return end


def parse_pairs(scanner: Scanner, start: int, *, versions: bool = False) -> tuple[Pair, ...]:
    """`"key" : value, …]`, after the opening bracket."""
    pairs = []
    while True:
        key = scanner.string('a domain in quotes ("" is the default one)' if versions else "a key in quotes")
        key_span = scanner.last.shifted(-start)
        scanner.expect(":")
        value = scanner.integer("an opset version") if versions else scanner.string("a value in quotes")
        pairs.append(Pair(key, value, key_span, scanner.last.shifted(-start)))
        if not scanner.accept(","):
            scanner.expect("]", "`,` or `]`")
            return tuple(pairs)
