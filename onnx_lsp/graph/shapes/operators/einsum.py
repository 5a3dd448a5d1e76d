"""Einsum."""

from __future__ import annotations

import re
from collections import Counter
from typing import NoReturn

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.registry import operator
from onnx_lsp.text.syntax.tokens import quote

_TERM = re.compile(r"[A-Za-z]*+(?:\.\.\.[A-Za-z]*+)?")


@operator("Einsum")
def einsum(node: Call) -> Shape | None:
    operands.require_all_given(node)
    terms, output = _parsed(node)
    sizes: dict[str, Dim] = {}
    first_with: dict[str, int] = {}
    batch: Shape | None = None
    batch_is_open = False
    for operand, term in enumerate(terms):
        letters, rest = _matched(node, operand, term)
        for letter, size in letters.items():
            earlier = sizes.get(letter, 1)
            message = f"Einsum's `{letter}` is {show(earlier)} in {node.name(first_with.setdefault(letter, operand))}"
            message += f", but {show(size)} in {node.name(operand)}"
            (sizes[letter],) = node.broadcast((earlier,), (size,), message, first_with[letter], operand)
        if "." in term and rest is None:
            batch_is_open = True
        elif rest is not None:
            message = f"Einsum's `...` stands for {operands.bracketed(batch or ())}, but {node.describe(operand)}"
            if batch is not None and len(batch) != len(rest):
                node.fail(message, operand)
            batch = node.broadcast(batch or (), rest, message, operand)
    before, dots, after = output.partition(".")
    if dots and batch_is_open:
        return None
    return *map(sizes.__getitem__, before), *((batch or ()) if dots else ()), *map(sizes.__getitem__, after)


def _parsed(node: Call) -> tuple[list[str], str]:
    """The operands' terms and the result's, with one dot for an ellipsis."""

    def refuse(message: str) -> NoReturn:
        node.fail(message, "equation", code="attribute-value")

    left, arrow, output = node.attribute("equation").replace(" ", "").partition("->")
    for term in (*left.split(","), output):
        if not _TERM.fullmatch(term):
            refuse(f"{quote(term)} is no term of Einsum, which holds letters and at most one `...`")
    terms, output = left.replace("...", ".").split(","), output.replace("...", ".")
    if len(terms) != len(node.inputs):
        refuse(f"the equation is for {len(terms)} operands, but the node has {len(node.inputs)}")
    counts = Counter("".join(terms))
    if not arrow:
        return terms, "." + "".join(sorted(letter for letter in counts if letter != "." and counts[letter] == 1))
    for letter, count in Counter(output.replace(".", "")).items():
        if count > 1 or letter not in counts:
            refuse(f"`{letter}` stands in the result of Einsum {'twice' if count > 1 else 'but in no operand'}")
    return terms, output


def _matched(node: Call, operand: int, term: str) -> tuple[dict[str, Dim], Shape | None]:
    """The size of each letter, and the sizes under the ellipsis."""
    before, dots, after = term.partition(".")
    shape = node.maybe_shape(operand)
    if shape is None:
        return dict.fromkeys(before + after, UNKNOWN), None
    end = len(shape) - len(after)
    if end < len(before) or (end > len(before) and not dots):
        message = f"the term {quote(term.replace('.', '...'))} names {len(before + after)} axes"
        node.fail(f"{message}, but {node.describe(operand)}", "equation", operand)
    sizes: dict[str, Dim] = {}
    for letter, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
        message = f"`{letter}` takes a diagonal, which needs equal sizes, but {node.describe(operand)}"
        node.require(Condition("equal", sizes.setdefault(letter, size), size), message, "equation", operand)
    return sizes, shape[len(before) : end] if dots else None
