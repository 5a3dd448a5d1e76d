"""What a rule is: a pattern, a guard and a result, with an example that a test runs against onnxruntime."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.rewriting.patterns import ANY_NODE, Bound, IsFree, Pattern, parse_pattern, spellings_of


@dataclass
class Room:
    """What rules may spend on new weights."""

    bytes: float = 0  # that are left, since new weights are held in memory
    growth: float = 0  # the bytes by which folded constants may still make the file larger
    has_a_store: bool = False  # without one, a new weight is written out in the text


class Match:
    """One place where a pattern occurs. `match["x"]` is the value for a name of the pattern."""

    __slots__ = ("_is_free", "node", "notes", "results", "room", "values")

    def __init__(self, node: Node, bound: Bound, is_free: IsFree, notes: dict[Any, Any], room: Room) -> None:
        self.node, self.values, self._is_free = node, bound, is_free  # the node is the pattern's last
        self.results: Sequence[Value] = node.outputs  # those that the rule replaces
        self.room = room
        self.notes = notes  # for what a rule wants to remember during one sweep over this graph

    def __getitem__(self, name: str) -> Value:
        return self.values[name]

    def producer(self, name: str) -> Node:
        """Returns the node for one that the pattern has, by its result."""
        node = self.values[name].producer
        assert node
        return node

    def made_by(self, value: Value, *operators: str) -> Node | None:
        """Returns the node of a value that the pattern says nothing about, if it is one of these and may change."""
        node = value.producer
        return node if node and node.operator in operators and self._is_free(node) else None


class Refusal(NamedTuple):
    """A guard's reason for leaving an occurrence alone. It goes on from "since"."""

    reason: str


# The values that hold the same as the match's results, or nothing if the guard does not hold.
Result: TypeAlias = Value | Sequence[Value] | Refusal | None
Rewrite: TypeAlias = Callable[[Match, Builder], Result]


class Rule(NamedTuple):
    pattern: Pattern | None  # None matches any node
    rewrite: Rewrite
    example: str


_GROUPS = ("folding", "exact", "rounding", "last", "spelling", "approximation")
_groups: dict[str, list[Rule]] = {name: [] for name in _GROUPS}


def rewrite(*patterns: str, example: str, group: str = "exact") -> Callable[[Rewrite], Rewrite]:
    """Registers a function of a match and a builder as a rule. Rules are tried in the order of their definition.

    The `example` declares the pattern's free names, as in `float[2] x, int64[1] shape = {2}`. Where the pattern has
    `...` or is ANY_NODE, `->` and nodes that give `y` follow. `--simplify` tries the groups "folding",
    "exact", "rounding" and "last", in this order. `--readable` leaves out the third, which may round in another way.
    `--expand`, `--opset` and `--target` choose among the "spelling"s, and the last may take an "approximation".
    """

    def register(function: Rewrite) -> Rewrite:
        texts = [each for pattern in patterns for each in spellings_of(pattern)]
        for text in texts:
            whole = example if "->" in example else f"{example} -> {text}"
            _groups[group].append(Rule(None if text == ANY_NODE else parse_pattern(text), function, whole))
        return function

    return register


def rules_of(*groups: str) -> list[Rule]:
    """Returns the rules of these groups, or of all."""
    return [rule for group in groups or _groups for rule in _groups[group]]
