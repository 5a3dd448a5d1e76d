"""Where the rows of a batch lie in a value, and the nodes that move them.

A shape here is always that of one row, as the model had it. A value's layout is one of:
- None: it is the same for all rows, and stays as it was;
- an axis: the rows are concatenated along it;
- STACKED: the rows lie along a new first axis.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from onnx_lsp.editing.drafts import NewTensor
from onnx_lsp.editing.pieces import Piece, new_node
from onnx_lsp.shapes import dims
from onnx_lsp.shapes.facts import Shape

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
    """Writes nodes into `pieces`, and never the same one twice."""

    def __init__(self, fresh: Callable[[str], str], opset: int, name: str, source: tuple[str, int]) -> None:
        """`source` is an input and its axis, whose size is the batch."""
        self.fresh, self.opset, self._name, self._source = fresh, opset, name, source
        self.pieces: list[Piece] = []
        self.needs_no_empty_size = False
        self._made: dict[tuple[Any, ...], str] = {}
        self._last: tuple[str, Sequence[str], dict[str, Any]] = ("", (), {})

    def node(self, operator: str, inputs: Sequence[str], wanted: str = "", **attributes: Any) -> str:
        key = (operator, *inputs, *attributes.items())
        if key not in self._made:
            self._made[key] = name = self.fresh(wanted or f"{inputs[0]}_{operator.lower()}")
            self.pieces.append(new_node(operator, inputs, [name], **attributes))
            self._last = operator, inputs, attributes
        return self._made[key]

    def rename_last(self, name: str) -> None:
        """The result of the node that was just written."""
        operator, inputs, attributes = self._last
        self.pieces[-1] = new_node(operator, inputs, [name], **attributes)
        self._made.popitem()

    def integers(self, values: int | Iterable[int]) -> str:
        value = values if isinstance(values, int) else tuple(values)
        return self.node("Constant", [], f"{self._name}_integers", value=NewTensor("int64", value))

    @property
    def batch(self) -> str:
        """A vector of one size."""
        return self.pick(self.node("Shape", [self._source[0]]), [self._source[1]], f"{self._name}_size")

    @property
    def scalar_batch(self) -> str:
        return self.pick(self.batch, 0, f"{self._name}_count")

    def pick(self, vector: str, positions: int | Iterable[int], wanted: str = "") -> str:
        return self.node("Gather", [vector, self.integers(positions)], wanted)

    def joined(self, *parts: str | Sequence[int], wanted: str) -> str:
        names = [part if isinstance(part, str) else self.integers(part) for part in parts if part]
        return self.node("Concat", names, wanted, axis=0) if len(names) > 1 else names[0]

    def factors(self, rank: int, axis: int) -> str:
        """Ones, with the batch at the axis."""
        return self.joined([1] * axis, self.batch, [1] * (rank - axis - 1), wanted=f"{self._name}_factors")

    def along(self, operator: str, name: str, axes: Iterable[int]) -> str:
        """Squeeze or Unsqueeze."""
        if not (axes := tuple(axes)):
            return name
        if self.opset < _AXES_AS_OPERAND:
            return self.node(operator, [name], axes=axes)
        return self.node(operator, [name, self.integers(axes)])

    def transposed(self, name: str, order: Iterable[int]) -> str:
        order = tuple(order)
        return name if list(order) == sorted(order) else self.node("Transpose", [name], perm=order)

    def axis_moved(self, name: str, rank: int, old: int, new: int) -> str:
        rest = [axis for axis in range(rank) if axis != old]
        return self.transposed(name, (*rest[:new], old, *rest[new:]))

    def move(self, name: str, shape: Shape, old: Layout, new: int) -> str:
        """The name of the value in another layout."""
        rank = len(shape)
        if old == new:
            return name
        if old is None:
            if new == STACKED or shape[new] == 1:
                factors = self.factors(rank + 1, 0) if new == STACKED else self.factors(rank, new)
                return self.node("Expand", [name, factors], f"{name}_rows")
            tiled = self.node("Tile", [name, self.factors(rank, new)], f"{name}_rows")
            target = fixed_target(shape, new)  # onnx's inference loses a Tile's sizes, and then refuses an Attention
            return self.node("Reshape", [tiled, self.integers(target)]) if target else tiled
        if is_same_order(shape, old, shape, new) and (target := fixed_target(shape, new)):
            return self.node("Reshape", [name, self.integers(target)])
        if STACKED not in (old, new) and shape[old] == shape[new] == 1:
            return self.transposed(name, ({old: new, new: old}.get(axis, axis) for axis in range(rank)))
        apart = self.axis_moved(self._apart(name, shape, old), rank + 1, max(old, 0), max(new, 0))
        if new == STACKED:
            return apart
        if shape[new] == 1:
            return self.along("Squeeze", apart, [new + 1])
        if plain := self._target_without_a_zero(shape, new):
            return self.node("Reshape", [apart, plain])
        return self._reshaped(apart, self.node("Mul", [self.row_shape(name, rank, old), self.factors(rank, new)]))

    def row_shape(self, name: str, rank: int, layout: int) -> str:
        whole = self.node("Shape", [name])
        if layout == STACKED:
            return self.pick(whole, range(1, rank + 1))
        return self.node("Div", [whole, self.factors(rank, layout)])

    def _apart(self, name: str, shape: Shape, layout: int) -> str:
        """With the rows on an axis of their own, just before the one that they were in."""
        if layout == STACKED:
            return name
        if shape[layout] == 1:
            return self.along("Unsqueeze", name, [layout + 1])
        if plain := self._target_without_a_zero((*shape[:layout], 1, *shape[layout:]), layout):
            return self.node("Reshape", [name, plain])
        sizes = self.row_shape(name, len(shape), layout)
        outer, inner = self.pick(sizes, range(layout)) if layout else "", self.pick(sizes, range(layout, len(shape)))
        return self._reshaped(name, self.joined(outer, self.batch, inner, wanted=f"{name}_target"))

    def _target_without_a_zero(self, shape: Shape, layout: int) -> str | None:
        """A -1 can stand for one size, also where that is 0."""
        sizes = [size if isinstance(size, int) and size > 0 else -1 for size in shape]
        if -1 not in (*sizes[:layout], *sizes[layout + 1 :]):
            return self.integers((*sizes[:layout], -1, *sizes[layout + 1 :]))
        if sizes.count(-1) > 1:
            return None
        return self.node("Mul", [self.integers(sizes), self.factors(len(sizes), layout)], f"{self._name}_target")

    def _reshaped(self, name: str, target: str) -> str:
        self.needs_no_empty_size |= self.opset < _ALLOWZERO
        return self.node("Reshape", [name, target], "", **{"allowzero": 1} if self.opset >= _ALLOWZERO else {})
