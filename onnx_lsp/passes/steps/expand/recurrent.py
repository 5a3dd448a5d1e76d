"""Unrolls an RNN, a GRU or an LSTM whose sequence has a fixed length."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Result
from onnx_lsp.passes.steps.expand.spelling import several, size_of, spelling
from onnx_lsp.text.spec.elements import dtype_of

_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
_NODES_PER_STEP = 16


@spelling(
    "y = RNN|GRU|LSTM <...> (x, w, r, ...)",
    example="float[3,2,4] x, float[2,6,4] w, float[2,6,2] r"
    ' -> y = GRU <hidden_size = 2, direction = "bidirectional"> (x, w, r)',
)
def unrolled(match: Match, graph: Builder) -> Result:
    node, is_batch_first = match.node, match.node.attribute("layout")
    length = size_of(match["x"], 1 if is_batch_first else 0)
    if node.operand(4) and set(node.inputs[4].fact.contents or [None]) != {length}:
        raise OnnxLspError("its sequences may be shorter than its operand")
    if not 0 < length <= limits.UNROLLED_NODES // _NODES_PER_STEP:
        raise OnnxLspError(f"{length:,} steps are too many, or too few, to unroll")
    direction = node.attribute("direction", "forward")
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    x = graph.Transpose(match["x"], perm=[1, 0, 2]) if is_batch_first else match["x"]
    runs = [_Cell(graph, node, side).run(x, length, is_backward=each) for side, each in enumerate(backwards)]
    results = []
    for at, result in enumerate(node.outputs):
        axis = (at == 0) + bool(is_batch_first)
        parts = [
            _stacked(graph, run[0], int(bool(is_batch_first))) if at == 0 else run[at][0] for run in runs if result
        ]
        results.append(_stacked(graph, parts, axis) if result else OMITTED)
    return results


def _stacked(graph: Builder, values: Sequence[Value], axis: int) -> Value:
    parts = [graph.Unsqueeze(each, [axis]) for each in values]
    return graph.Concat(*parts, axis=axis) if parts[1:] else parts[0]


class _Cell:
    """One direction of a layer."""

    def __init__(self, graph: Builder, node: Node, side: int) -> None:
        self._graph, self._node, self._side = graph, node, side
        usual = _ACTIVATIONS[node.operator]
        names = node.attribute("activations", usual * 2)[side * len(usual) :][: len(usual)]
        self._activations = [name.capitalize() for name in names]
        if not set(self._activations) <= {"Relu", "Sigmoid", "Tanh"}:
            raise OnnxLspError("only the activations Relu, Sigmoid and Tanh are unrolled")
        if node.attribute("clip") is not None or node.attribute("input_forget") or node.operand(7):
            raise OnnxLspError("`clip`, `input_forget` and peepholes are not unrolled")
        self._size = size_of(node.inputs[2], -1)
        self._recurrence = graph.Transpose(self._own(2), perm=[1, 0])
        self._biases = self._parts(self._own(3), 2) if node.operand(3) else None

    def _own(self, position: int, axis: int = 0) -> Value:
        return self._graph.Gather(self._node.inputs[position], self._graph.integers(self._side), axis=axis)

    def _parts(self, value: Value, count: int) -> list[Value]:
        return several(self._graph, "Split", count, [value, [size_of(value, -1) // count] * count], {"axis": -1})

    def _activate(self, which: int, value: Value) -> Value:
        return self._graph.value(self._activations[which], value)

    def _first_state(self, position: int, x: Value) -> Value:
        if self._node.operand(position):
            return self._own(position, self._node.attribute("layout", 0))
        return self._graph.constant(np.zeros((1, self._size), dtype_of(x.fact.element)))  # it is broadcast

    def run(self, x: Value, length: int, *, is_backward: bool) -> list[list[Value]]:
        """Returns the hidden state at each step, and then each last state alone."""
        graph, operator = self._graph, self._node.operator
        fed = graph.MatMul(x, graph.Transpose(self._own(1), perm=[1, 0]))
        fed = graph.Add(fed, self._biases[0]) if self._biases else fed
        states = [self._first_state(position, x) for position in ((5, 6) if operator == "LSTM" else (5,))]
        step, hidden = {"RNN": self._plain, "GRU": self._gated, "LSTM": self._with_memory}[operator], {}
        for time in reversed(range(length)) if is_backward else range(length):
            states = step(graph.Gather(fed, graph.integers(time), axis=0), *states)
            hidden[time] = states[0]
        return [[hidden[time] for time in range(length)], *([each] for each in states)]

    def _recurred(self, hidden: Value) -> Value:
        product = self._graph.MatMul(hidden, self._recurrence)
        return self._graph.Add(product, self._biases[1]) if self._biases else product

    def _plain(self, fed: Value, *states: Value) -> list[Value]:
        return [self._activate(0, self._graph.Add(fed, self._recurred(states[0])))]

    def _gated(self, fed: Value, *states: Value) -> list[Value]:
        graph, (hidden,) = self._graph, states
        given, recurred = self._parts(fed, 3), self._parts(self._recurred(hidden), 3)
        update, reset = (self._activate(0, graph.Add(given[at], recurred[at])) for at in (0, 1))
        if self._node.attribute("linear_before_reset"):
            kept = graph.Mul(reset, recurred[2])
        else:
            last = [2 * self._size], [3 * self._size], [-1]
            kept = graph.MatMul(graph.Mul(reset, hidden), graph.Slice(self._recurrence, *last))
            kept = graph.Add(kept, graph.Slice(self._biases[1], *last)) if self._biases else kept
        candidate = self._activate(1, graph.Add(given[2], kept))
        return [graph.Add(graph.Mul(graph.Sub(1, update), candidate), graph.Mul(update, hidden))]

    def _with_memory(self, fed: Value, *states: Value) -> list[Value]:
        graph, (hidden, memory) = self._graph, states
        *gates, candidate = self._parts(graph.Add(fed, self._recurred(hidden)), 4)
        let_in, let_out, kept = (self._activate(0, each) for each in gates)
        memory = graph.Add(graph.Mul(kept, memory), graph.Mul(let_in, self._activate(1, candidate)))
        return [graph.Mul(let_out, self._activate(2, memory)), memory]
