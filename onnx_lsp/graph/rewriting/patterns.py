"""Patterns of a few nodes, written as ONNX text, and what they match in a live graph.

The last node is matched first, and the others through its operands. A name that no node defines stands for any value,
and a number for a constant of one such element. Operands may swap where the operator allows it. As for `find`, an
attribute that is not listed must be at its default. `...` stands for any further attributes or operands, and `A|B` for
either operator.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.model.handles import value_of
from onnx_lsp.text.syntax.parser import parse

ANY_NODE = "*"
REST = "..."
_NOT_A_NAME = re.compile(r"(?<=[(,] )?(?<![\w.=\[])(-?\d[\d.e-]*|\.\.\.)(?=[^<>()]*\))")
_EITHER = re.compile(r"(\w+(?:\|\w+)+)")
Bound = dict[str, Value]
IsFree = Callable[[Node], bool]


class Pattern(NamedTuple):
    """One node of a pattern, with those before it."""

    result: str
    operator: str
    attributes: dict[str, Any]
    operands: tuple[Pattern | str | float, ...]
    takes_more: bool  # operands
    sources: frozenset[str]  # the operators that must give operands, by which most nodes are ruled out at once

    def nodes(self) -> Iterator[Pattern]:
        yield self
        yield from (inner for each in self.operands if isinstance(each, Pattern) for inner in each.nodes())

    def matches(self, node: Node, bound: Bound, is_free: IsFree) -> Iterator[Bound]:
        """Yields the values for the pattern's names, for each way in which the node fits."""
        inputs, count = node.inputs, len(self.operands)
        if node.operator != self.operator or len(inputs) < count or (not self.takes_more and any(inputs[count:])):
            return
        if self._has_the_attributes_of(node):
            bound = {**bound, self.result: node.output}
            yield from self._operands_match(inputs, 0, bound, is_free)
            if count == len(inputs) == 2 and node.operator in traits.COMMUTATIVE and inputs[0] is not inputs[1]:
                yield from self._operands_match(inputs[::-1], 0, bound, is_free)

    def _has_the_attributes_of(self, node: Node) -> bool:
        if not (self.attributes or node.operation.attributes):
            return True
        names = self.attributes.keys() if REST in self.attributes else {*self.attributes, *node.attributes}
        for name in names - {REST}:
            known = node.schema.attributes.get(name) if node.schema else None
            default = known and known.default
            if node.attribute(name, default) != self.attributes.get(name, default):
                return False
        return True

    def _operands_match(self, values: tuple[Value, ...], at: int, bound: Bound, is_free: IsFree) -> Iterator[Bound]:
        if at == len(self.operands):
            yield bound
            return
        wanted, value = self.operands[at], values[at]
        name = wanted.result if isinstance(wanted, Pattern) else wanted
        if isinstance(name, float):
            ways = [bound] if _is_number(value, name) else []
        elif name in bound or not isinstance(wanted, Pattern):
            ways = [{**bound, name: value}] if value and bound.get(name, value) is value else []
        else:
            node = value.producer
            is_near = node is not None and node.operator == wanted.operator and node.output is value and is_free(node)
            ways = list(wanted.matches(node, bound, is_free)) if node and is_near else []
        for way in ways:
            yield from self._operands_match(values, at + 1, way, is_free)


def _is_number(value: Value, number: float) -> bool:
    array = value.constant if value.is_constant and value.fact.shape in ((), (1,)) else None
    return array is not None and array.dtype.kind in "fiub" and math.isclose(array.item(), number, rel_tol=1e-6)


def spellings_of(text: str) -> list[str]:
    """Returns the pattern once for each choice among its `A|B`."""
    parts = (part.split("|") if odd % 2 else [part] for odd, part in enumerate(_EITHER.split(text)))
    return ["".join(choice) for choice in product(*parts)]


def parse_pattern(text: str) -> Pattern:
    quoted = re.sub(r"\.\.\.(?=\s*>)", f'"{REST}" = 0', _NOT_A_NAME.sub(r'"\1"', text))
    tree = parse(quoted, kind="nodes")
    if tree.has_errors:
        raise ValueError(f"the pattern `{text}` has a syntax error: {tree.problems[0].message}")
    if not (tree.graphs and tree.graphs[0].nodes):
        raise ValueError("the pattern has no node")
    made: dict[str, Pattern] = {}
    for node in tree.graphs[0].nodes:
        names = [name for name in node.inputs if name != REST]
        operands = tuple(float(name) if name.lstrip("-")[0].isdigit() else made.get(name, name) for name in names)
        attributes = {each.name: value_of(each) for each in node.operation.attributes}
        sources = frozenset(each.operator for each in operands if isinstance(each, Pattern))
        operator, takes_more = str(node.operation.callee), REST in node.inputs
        pattern = Pattern(node.outputs[0], operator, attributes, operands, takes_more, sources)
        made[pattern.result] = pattern
    return pattern
