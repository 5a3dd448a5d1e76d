"""Writes an If, a Loop or a Scan as plain nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.live.branches import branch_of
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.live.importing import take_in
from onnx_lsp.graph.model.order import in_order
from onnx_lsp.passes.steps.expand.spelling import AnyOpsetBuilder, size_of
from onnx_lsp.passes.steps.simplify.folding import evaluated
from onnx_lsp.passes.steps.simplify.knowledge import Array, array_of, count_of, have_one_shape
from onnx_lsp.passes.steps.target.constants import has_known_numbers
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.syntax.tree import Callee

_TOO_MANY = f"that would take more than {limits.UNROLLED_NODES:,} nodes"
# At fixed sizes, only the integers that a node reads can make it fail. These take any as their data, or anywhere.
_TAKE_ANY_DATA = traits.MOVE_ELEMENTS | traits.REDUCTIONS | traits.READ_ONLY_SIZES | {"Div", "Mod", "Pad", "Split"}
_TAKE_ANY_OPERANDS = (traits.ELEMENTWISE - {"Div", "Mod"}) | {"Concat", "If", "MatMul"}


def flatten(node: Node) -> list[Node]:
    """Replaces a node that is as it was read, and returns the new ones. Raises OnnxLspError, and then leaves it."""
    flattener = _Flattener(node)
    try:
        results = {"If": flattener.branches, "Loop": flattener.loop, "Scan": flattener.scan}[node.operator]()
    except OnnxLspError:
        node.graph.prune(value for each in flattener.builder.made for value in each.results)
        raise
    # The old values stay, since other bodies read them by their names.
    for old, new in zip(node.outputs, results, strict=False):
        if old:
            flattener.builder.node(Callee("", "Identity"), [new], [old])
    made, reads = flattener.builder.made, node.reads
    node.graph.remove(node, heir=made[0] if made else None)
    node.graph.prune((*reads, *(value for each in made for value in each.results)))
    return made


def _may_fail(node: Node) -> bool:
    """Says whether a node may need the condition that guards it."""
    checked = () if node.operator in _TAKE_ANY_OPERANDS else node.inputs[node.operator in _TAKE_ANY_DATA :]
    is_steered = any("int" in v.fact.element and not (v.is_constant or has_known_numbers(v)) for v in checked if v)
    is_opaque = (
        not node.is_known or (bool(node.bodies) and node.operator != "If") or node.callee in node.graph.model.functions
    )
    reads_text = any(each.fact.element == "string" for each in node.inputs)
    return is_steered or is_opaque or reads_text or traits.draws(node.operator, node.inputs)


def _never_stops_early(body: Graph) -> bool:
    condition = body.outputs[0]
    while condition.producer and condition.producer.operator == "Identity":
        condition = condition.producer.input
    return condition is body.inputs[1] or (condition.is_constant and condition.fact.contents == (1,))


class _Flattener:
    def __init__(self, node: Node) -> None:
        self._node, self.builder = node, Builder.before(node)
        self._graph = AnyOpsetBuilder(self.builder)
        self._known: dict[Value, Array | None] = {}
        self._weights: dict[Graph, dict[str, Value]] = {}
        if any(each.fact.kind != "tensor" for each in (*node.inputs, *node.outputs) if each):
            raise OnnxLspError("it passes on more than tensors")
        inner = (each for body in node.bodies for each in body.nodes()) if node.operator != "If" else ()
        if any(traits.draws(each.operator, each.inputs) for each in inner):
            raise OnnxLspError("it draws random numbers, which a seed would make the same in each turn")

    def _copy_of(self, body: Graph, operands: Sequence[Value]) -> list[Value]:
        """Adds the body's nodes once more, and returns its results."""
        if len(self.builder.made) > limits.UNROLLED_NODES:
            raise OnnxLspError(_TOO_MANY)
        if body not in self._weights:
            arrays = ((each.name, each.constant) for each in body.initializers)
            self._weights[body] = {name: self.builder.constant(a, name) for name, a in arrays if a is not None}
        outer: Mapping[str, Value] = {name: self._node.graph.value(name) for name in body.site.graph.captures}
        given = {each.name: value for each, value in zip(body.inputs, operands, strict=True)}
        return take_in(self.builder, body.model, body.site, {**outer, **self._weights[body], **given}).outputs

    def _number(self, value: Value) -> int | None:
        """Returns the one number that a value holds, if no run is needed to tell."""

        def open_producers(node: Node) -> list[Node]:
            return [each.producer for each in node.inputs if each and each.producer and not self._is_told(each)]

        if not self._is_told(value):
            assert value.producer
            for node in in_order([value.producer], open_producers):
                operands = list(dict.fromkeys(filter(None, node.inputs)))
                arrays = [
                    array for each in operands if self._is_told(each) and (array := self._known[each]) is not None
                ]
                is_computable = len(arrays) == len(operands) and traits.can_be_folded(node.operator, node.inputs)
                found = evaluated(node, operands, arrays) if is_computable and not node.bodies else None
                self._known |= dict(zip(node.results, found, strict=True)) if found else dict.fromkeys(node.results)
        return None if (array := self._known[value]) is None or array.size != 1 else int(array.item())

    def _is_told(self, value: Value) -> bool:
        if value not in self._known and has_known_numbers(value):
            self._known[value] = np.array(value.fact.contents, dtype_of(value.fact.element)).reshape(value.fact.shape)  # type: ignore[arg-type]
        elif value not in self._known and (value.is_constant or not value.producer):
            self._known[value] = array_of(value)
        return value in self._known

    def branches(self) -> list[Value]:
        """An If that a run decides computes both branches, and picks the results of one."""
        node, taken = self._node, self._number(self._node.input)
        conditions = (True, False) if taken is None else (bool(taken),)
        results = [self._copy_of(body, []) for each in conditions if (body := branch_of(node, condition=each))]
        if taken is not None:
            return results[0]
        for inner in self.builder.made:
            if _may_fail(inner):
                raise OnnxLspError(
                    f"a run decides its condition, and its {inner.operator} may fail in a branch not taken"
                )
            if any(count_of(each) == np.inf for each in inner.results):
                raise OnnxLspError("its condition hangs on a run, and its sizes are not fixed; `--dim` may settle both")
        if not all(map(have_one_shape, *results)):
            raise OnnxLspError("a run decides its condition, and its branches give different shapes; fix that input")
        condition = self._graph.Reshape(node.input, []) if node.input.fact.rank else node.input
        return [self._graph.Where(condition, *pair) for pair in zip(*results, strict=True)]

    def loop(self) -> list[Value]:
        node, (body,) = self._node, self._node.bodies
        most = self._number(node.inputs[0]) if node.operand(0) else limits.UNROLLED_NODES + 1
        goes_on, states, turns = node.operand(1) or self.builder.constant(np.array(True)), list(node.inputs[2:]), []
        if _never_stops_early(body) and (most or 0) * max(len(body.as_read), 1) > limits.UNROLLED_NODES:
            raise OnnxLspError(_TOO_MANY)
        for turn in count():
            if most is not None and turn >= most:
                break
            if most is None or (wanted := self._number(goes_on)) is None:
                raise OnnxLspError("only a run tells its count of turns; `--dim` fixes one that hangs on a size")
            if not wanted and not node.operand(1):
                raise OnnxLspError("runtimes differ on whether its body may end a Loop that has no condition")
            if not wanted:
                break
            goes_on, *results = self._copy_of(body, [self.builder.integers(turn), goes_on, *states])
            states = results[: len(states)]
            turns.append(results[len(states) :])
        return [*states, *self._stacked(turns, len(node.outputs) - len(states))]

    def scan(self) -> list[Value]:
        node, (body,), scanned = self._node, self._node.bodies, self._node.attribute("num_scan_inputs")
        if node.graph.opset < 9:
            raise OnnxLspError("before opset 9 a Scan has a batch axis")
        states, rows = list(node.inputs[:-scanned]), node.inputs[-scanned:]
        axes, directions = (node.attribute(f"scan_input_{name}", [0] * scanned) for name in ("axes", "directions"))
        length, turns = size_of(rows[0], axes[0]), []
        for turn in range(length):
            places = (self.builder.integers(length - 1 - turn if is_back else turn) for is_back in directions)
            parts = [self._graph.Gather(row, at, axis=axis) for row, at, axis in zip(rows, places, axes, strict=True)]
            results = self._copy_of(body, [*states, *parts])
            states = results[: len(states)]
            turns.append(results[len(states) :])
        return [*states, *self._stacked(turns, len(node.outputs) - len(states))]

    def _stacked(self, turns: Sequence[Sequence[Value]], wanted: int) -> list[Value]:
        """Returns the scan outputs, from what each turn gave for them."""
        if wanted and not turns:
            raise OnnxLspError("it makes no turn, so the shapes of its results are open")
        axes, directions = (
            self._node.attribute(f"scan_output_{name}", [0] * wanted) for name in ("axes", "directions")
        )
        stacks = []
        for parts, axis, is_back in zip(zip(*turns, strict=True), axes, directions, strict=False):
            rows = [self._graph.Unsqueeze(each, [axis]) for each in (parts[::-1] if is_back else parts)]
            stacks.append(self._graph.Concat(*rows, axis=axis))
        return stacks
