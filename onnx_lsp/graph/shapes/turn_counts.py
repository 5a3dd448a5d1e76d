"""How many turns a Loop makes: to its limit, or until a counter reaches a bound, as in the loops of Keras."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnx_lsp.graph.shapes import dims, elements
from onnx_lsp.graph.shapes.assumptions import Assumptions
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, symbols_of, terms_of
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.localize import outer_symbols
from onnx_lsp.graph.shapes.scope import Scope

_COUNTING_TYPES = ("int32", "int64", "float", "double")
_EXACT_IN_FLOATS = 1 << 24
_ENDLESS = (1 << 31) - 1  # exporters write this or more for a loop with no limit
_MOST_NODES = 32  # that are followed back from a condition
_KEEP_ONE_VALUE = ("Identity", "Reshape", "Squeeze", "Unsqueeze")
# For each: which operand is the smaller, and by how much it may pass the test for `<`.
_ORDERINGS = {"Less": (0, 0), "LessOrEqual": (0, 1), "Greater": (1, 0), "GreaterOrEqual": (1, 1)}


def turn_count(operands: Sequence[Fact | None], body: Scope) -> Dim:
    """Returns UNKNOWN unless the count is certain. `body` must hold for every turn."""
    limit, flag = (*operands, None, None)[:2]
    most, starts = dims.maximum(_number_in(limit), 0) if limit else None, _number_in(flag) if flag else 1
    if most == 0 or starts == 0:
        return 0
    if len(body.graph.inputs) < max(len(operands), 2) or not body.graph.outputs:
        return UNKNOWN
    counts = _Counters(operands, body).counts(body.graph.outputs[0].name)
    # With no condition as an operand, the specification ignores the body's, and onnxruntime does not.
    if counts is None or (counts and not flag) or (not counts and most is None):
        return UNKNOWN
    known = Assumptions(operands)
    if not counts:
        return known.settled(dims.product((starts, most or 0)))
    count = dims.minimum(*counts)
    # A `while` makes the same test before the first turn. Otherwise that turn does not depend on the counters.
    tests = [known.less(0, each) for each in counts]
    if any(dims.same(starts, same) for same in (dims.minimum(*tests), dims.product(tests))):
        count = known.maximum(count, 0)
    else:
        count = dims.product((starts, known.maximum(count, 1)))
    return count if most is None or dims.at_most(_ENDLESS, most) else known.minimum(count, most)


def _number_in(fact: Fact) -> Dim:
    return elements.whole(fact.contents[0]) if fact.contents and not fact.contents[1:] else UNKNOWN


class _Line(NamedTuple):
    """In turn `i`, counted from 0, the value is `start + step * i`."""

    start: Dim
    step: int = 0


class _Counters:
    def __init__(self, operands: Sequence[Fact | None], body: Scope) -> None:
        self._operands, self._body, self._graph = operands, body, body.graph
        self._room = _MOST_NODES

    def counts(self, condition: str) -> list[Dim] | None:
        """Returns the turns that each test in a condition allows, if it were also made before the first turn."""
        if self._body.fact(condition).contents == (1,) or self._input_position(condition) == 1:
            return []
        operator, inputs = self._made_by(condition)
        if operator in _KEEP_ONE_VALUE:
            return self.counts(inputs[0])
        if operator == "And" and len(inputs) == 2:
            first, second = map(self.counts, inputs)
            return None if first is None or second is None else first + second
        if operator not in _ORDERINGS or len(inputs) != 2:
            return None
        smaller, slack = _ORDERINGS[operator]
        low, high = self._line(inputs[smaller]), self._line(inputs[1 - smaller])
        if low is None or high is None or low.step <= high.step:
            return None
        return [dims.ceil_divide(high.start + slack - low.start, low.step - high.step) + 1]

    def _line(self, name: str) -> _Line | None:
        source, offset = self._traced(name)
        if (position := self._input_position(source)) is None:
            line = _Line(self._fixed(self._body.fact(source)))
        elif position == 0:
            line = _Line(0, 1)
        elif 2 <= position < min(len(self._operands), len(self._graph.outputs) + 1):
            carried, step = self._traced(self._graph.outputs[position - 1].name)
            start = self._operands[position]
            line = _Line(self._fixed(start, is_outer=True) if start and carried == source else UNKNOWN, step)
        else:
            return None
        return None if line.start is UNKNOWN else _Line(line.start + offset, line.step)

    def _traced(self, name: str) -> tuple[str, int]:
        """Returns the value that this one is made from, and the number that is added on the way."""
        operator, inputs = self._made_by(name) if self._body.fact(name).element in _COUNTING_TYPES else ("", ())
        if operator in (*_KEEP_ONE_VALUE, "Cast"):
            return self._traced(inputs[0])
        if operator in ("Add", "Sub") and len(inputs) == 2:
            for moving, fixed in (inputs, inputs[::-1])[: 2 if operator == "Add" else 1]:
                if isinstance(number := self._fixed(self._body.fact(fixed)), int):
                    source, offset = self._traced(moving)
                    return source, offset + (number if operator == "Add" else -number)
        return name, 0

    def _fixed(self, fact: Fact, *, is_outer: bool = False) -> Dim:
        """Returns the whole number that a value holds in every turn, if a float would hold it too."""
        number = _number_in(fact) if fact.element in _COUNTING_TYPES else UNKNOWN
        if number is UNKNOWN or any(abs(factor) >= _EXACT_IN_FLOATS for factor in terms_of(number).values()):
            return UNKNOWN
        return (
            number
            if is_outer or isinstance(number, int) or symbols_of(number) <= outer_symbols(self._body)
            else UNKNOWN
        )

    def _input_position(self, name: str) -> int | None:
        return self._graph.inputs.by_name.get(name) if self._producer(name) is None else None

    def _producer(self, name: str) -> int | None:
        return self._graph.chunks.producer(name, len(self._graph.nodes))

    def _made_by(self, name: str) -> tuple[str, Sequence[str]]:
        self._room -= 1
        if self._room < 0 or (index := self._producer(name)) is None:
            return "", ()
        node = self._graph.nodes[index]
        return (str(node.operation.callee) if node.inputs else ""), node.inputs
