"""What a rule for an operator sees and gives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.shapes.facts import Element, Fact, Shape
from onnx_lsp.passes.steps.dynamic.layouts import STACKED, Layout, Mover

# It may return what turns the node's first result into the one that the lane promised.
Patch = Callable[[Node], Callable[[Value], Value] | None]


class Lane(NamedTuple):
    """One way for a node to compute all rows at once."""

    inputs: Mapping[int, Layout]  # by position; any other operand must be the same for all rows
    outputs: Layout | tuple[Layout, ...]
    patch: Patch | None = None


class NoLaneError(Exception):
    """Its message goes on from the node's name."""


@dataclass
class Seen:
    """A node, as it computes one row."""

    handle: NodeHandle
    facts: Sequence[Fact | None]  # None for an omitted operand
    results: Sequence[Fact]
    layouts: Sequence[Layout]
    mover: Mover

    def has(self, position: int) -> bool:
        return position < len(self.facts) and self.facts[position] is not None

    def given(self, *positions: int) -> list[int]:
        return [position for position in positions or range(len(self.facts)) if self.has(position)]

    def shape(self, position: int = 0) -> Shape:
        fact = self.facts[position]
        if fact is None or fact.shape is None:
            raise NoLaneError(f"reads `{self.handle.syntax.inputs[position]}`, whose rank is not known")
        return fact.shape

    def rank(self, position: int = 0) -> int:
        return len(self.shape(position))

    @property
    def result(self) -> Shape:
        if self.results[0].shape is None:
            raise NoLaneError("has a result whose rank is not known")
        return self.results[0].shape

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.handle.attribute(name, default)

    def contents(self, position: int) -> tuple[Element, ...] | None:
        return fact.contents if self.has(position) and (fact := self.facts[position]) else None

    def numbers(self, position: int) -> tuple[int, ...] | None:
        """If all are known."""
        contents = self.contents(position)
        numbers = tuple(each for each in contents or () if isinstance(each, int))
        return numbers if contents is not None and len(numbers) == len(contents) else None

    def axes(self, position: int, rank: int) -> list[int] | None:
        """From the attribute or the operand, counted from the front. None if there is neither."""
        given = self.numbers(position) if self.has(position) else self.attribute("axes")
        if given is None and self.has(position):
            raise NoLaneError("works along axes that are only known when it runs")
        return None if given is None else [axis % rank for axis in given]

    def set_axes(self, live: Node, position: int, axes: Iterable[int]) -> None:
        if self.handle.schema and "axes" in self.handle.schema.attributes:
            live.attributes["axes"] = tuple(axes)
        else:
            live.set_operand(position, self.mover.integers(axes))

    def stacked(self, *positions: int) -> dict[int, Layout]:
        """For operands that broadcast, so that one which all rows share can stay."""
        return {at: STACKED for at in self.given(*positions) if self.layouts[at] is not None}

    def padded(self, rank: int, *positions: int) -> Patch:
        """Gives stacked operands this rank a row, so that their batches meet."""

        def patch(live: Node) -> None:
            for at in self.stacked(*positions):
                live.set_operand(at, self.mover.along("Unsqueeze", live.inputs[at], range(1, 1 + rank - self.rank(at))))

        return patch


def setting(**attributes: Any) -> Patch:
    return lambda live: live.attributes.update(attributes)


Rule = Callable[[Seen], Iterator[Lane]]
RULES: dict[str, list[Rule]] = defaultdict(list)


def lanes_of(operators: str | Set[str]) -> Callable[[Rule], Rule]:
    """Registers the lanes of some operators. If two lanes cost the same, the first is taken."""

    def register(rule: Rule) -> Rule:
        for operator in operators.split() if isinstance(operators, str) else operators:
            RULES[operator].append(rule)
        return rule

    return register
