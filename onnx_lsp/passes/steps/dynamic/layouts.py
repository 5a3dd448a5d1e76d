"""Where the rows of a batch lie in a value, and the nodes that move them.

A shape here is always that of one row, as the model had it. A value's layout is one of:
- None: it is the same for all rows, and stays as it was;
- an axis: the rows are concatenated along it;
- STACKED: the rows lie along a new first axis.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Value
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.text_edits.numbers import literal_text
from onnx_lsp.graph.text_edits.pieces import Written

Layout: TypeAlias = int | None
STACKED = -1
_AXES_AS_OPERAND, _ALLOWZERO = 13, 14


def is_same_order(shape: Shape, axis: int, other_shape: Shape, other_axis: int) -> bool:
    """Whether a Reshape alone turns the one into the other."""
    return dims.same(dims.product(shape[: max(axis, 0)]), dims.product(other_shape[: max(other_axis, 0)]))


def cost_of_move(shape: Shape, old: Layout, new: int) -> int:
    return 0 if old == new else 2 if old is None else 1 if is_same_order(shape, old, shape, new) else 3


def fixed_target(shape: Shape, layout: int) -> tuple[int, ...] | None:
    """A constant for a Reshape, if one says it."""
    sizes = [size for size in shape if isinstance(size, int) and size > 0]
    if len(sizes) < len(shape):
        return None
    return (-1, *sizes) if layout == STACKED else (*sizes[:layout], -1, *sizes[layout + 1 :])


class Mover:
    """Adds nodes through `builder`, and never the same one twice."""

    def __init__(self, graph: Graph, name: str, source: tuple[str, int]) -> None:
        """`source` is an input and its axis, whose size is the batch."""
        self.builder, self.opset = Builder(graph), graph.opset
        self._name, self._source = name, (graph.value(source[0]), source[1])
        self._made: dict[tuple[Any, ...], Value] = {}

    def node(self, operator: str, inputs: Sequence[Value], wanted: str = "", **attributes: Any) -> Value:
        key = (operator, *inputs, *attributes.items())
        if key not in self._made:
            name = wanted or f"{inputs[0]}_{operator.lower()}"
            self._made[key] = self.builder.value(operator, *inputs, name=name, **attributes)
        return self._made[key]

    def integers(self, values: int | Iterable[int]) -> Value:
        literal = literal_text("int64", values if isinstance(values, int) else tuple(values))
        return self.node("Constant", [], f"{self._name}_integers", value=Written(literal))

    @property
    def batch(self) -> Value:
        """A vector of one size."""
        return self.pick(self.node("Shape", [self._source[0]]), [self._source[1]], f"{self._name}_size")

    @property
    def scalar_batch(self) -> Value:
        return self.pick(self.batch, 0, f"{self._name}_count")

    def pick(self, vector: Value, positions: int | Iterable[int], wanted: str = "") -> Value:
        return self.node("Gather", [vector, self.integers(positions)], wanted)

    def joined(self, *parts: Value | Sequence[int], wanted: str) -> Value:
        names = [part if isinstance(part, Value) else self.integers(part) for part in parts if part]
        return self.node("Concat", names, wanted, axis=0) if len(names) > 1 else names[0]

    def factors(self, rank: int, axis: int) -> Value:
        """Ones, with the batch at the axis."""
        return self.joined([1] * axis, self.batch, [1] * (rank - axis - 1), wanted=f"{self._name}_factors")

    def along(self, operator: str, value: Value, axes: Iterable[int]) -> Value:
        """Squeeze or Unsqueeze."""
        if not (axes := tuple(axes)):
            return value
        if self.opset < _AXES_AS_OPERAND:
            return self.node(operator, [value], axes=axes)
        return self.node(operator, [value, self.integers(axes)])

    def transposed(self, value: Value, order: Iterable[int]) -> Value:
        order = tuple(order)
        return value if list(order) == sorted(order) else self.node("Transpose", [value], perm=order)

    def axis_moved(self, value: Value, rank: int, old: int, new: int) -> Value:
        rest = [axis for axis in range(rank) if axis != old]
        return self.transposed(value, (*rest[:new], old, *rest[new:]))

    def move(self, value: Value, shape: Shape, old: Layout, new: int) -> Value:
        """Returns the value in another layout."""
        rank = len(shape)
        if old == new:
            return value
        if old is None:
            if new == STACKED or shape[new] == 1:
                factors = self.factors(rank + 1, 0) if new == STACKED else self.factors(rank, new)
                return self.node("Expand", [value, factors], f"{value}_rows")
            tiled = self.node("Tile", [value, self.factors(rank, new)], f"{value}_rows")
            target = fixed_target(shape, new)  # onnx's inference loses a Tile's sizes, and then refuses an Attention
            return self.node("Reshape", [tiled, self.integers(target)]) if target else tiled
        if is_same_order(shape, old, shape, new) and (target := fixed_target(shape, new)):
            return self.node("Reshape", [value, self.integers(target)])
        if STACKED not in (old, new) and shape[old] == shape[new] == 1:
            return self.transposed(value, ({old: new, new: old}.get(axis, axis) for axis in range(rank)))
        apart = self.axis_moved(self._apart(value, shape, old), rank + 1, max(old, 0), max(new, 0))
        if new == STACKED:
            return apart
        if shape[new] == 1:
            return self.along("Squeeze", apart, [new + 1])
        if plain := self._target_without_a_zero(shape, new):
            return self.node("Reshape", [apart, plain])
        sizes = self.node("Mul", [self.row_shape(value, rank, old), self.factors(rank, new)])
        return self._reshaped(apart, sizes, rank)

    def row_shape(self, value: Value, rank: int, layout: int) -> Value:
        whole = self.node("Shape", [value])
        if layout == STACKED:
            return self.pick(whole, range(1, rank + 1))
        return self.node("Div", [whole, self.factors(rank, layout)])

    def _apart(self, value: Value, shape: Shape, layout: int) -> Value:
        """With the rows on an axis of their own, just before the one that they were in."""
        if layout == STACKED:
            return value
        if shape[layout] == 1:
            return self.along("Unsqueeze", value, [layout + 1])
        if plain := self._target_without_a_zero((*shape[:layout], 1, *shape[layout:]), layout):
            return self.node("Reshape", [value, plain])
        sizes = self.row_shape(value, len(shape), layout)
        outer, inner = self.pick(sizes, range(layout)) if layout else (), self.pick(sizes, range(layout, len(shape)))
        return self._reshaped(value, self.joined(outer, self.batch, inner, wanted=f"{value}_target"), len(shape) + 1)

    def _target_without_a_zero(self, shape: Shape, layout: int) -> Value | None:
        """A -1 can stand for one size, also where that is 0."""
        sizes = [size if isinstance(size, int) and size > 0 else -1 for size in shape]
        if -1 not in (*sizes[:layout], *sizes[layout + 1 :]):
            return self.integers((*sizes[:layout], -1, *sizes[layout + 1 :]))
        if sizes.count(-1) > 1:
            return None
        return self.node("Mul", [self.integers(sizes), self.factors(len(sizes), layout)], f"{self._name}_target")

    def _reshaped(self, value: Value, target: Value, rank: int) -> Value:
        """Reshapes to a computed target, in which a 0 is a size."""
        if self.opset >= _ALLOWZERO:
            return self.node("Reshape", [value, target], allowzero=1)
        # A 0 copies the operand's size here, so an empty operand is first given a 0 on each such axis.
        column = self.node("Reshape", [value, self.integers((-1, *[1] * (rank - 1)))])
        return self.node("Reshape", [self.node("Expand", [column, self.node("Sign", [target])]), target])
