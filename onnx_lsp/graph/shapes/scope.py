"""What inference knows about one graph. `forward_pass.py` makes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.declared import Declarations
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.graph.shapes.problems import Problem
from onnx_lsp.text.syntax.chunks import Chunk
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.tree import Attribute, Callee, Graph, Node

Facts = dict[str, Fact | None]  # None for "", and for a function's input that the call omitted
Round = tuple[int, tuple[Fact, ...], bool]  # a body's position and inputs, and whether it can run
# A node's mark: its outcome is current; an earlier pass did not get to it; it has just been typed.
CLEAN, STALE, NEW = range(3)


class Outcome:
    __slots__ = ("bodies", "callee", "conditions", "inputs", "needs_report", "outputs", "problems", "rounds")

    def __init__(
        self,
        outputs: tuple[Fact, ...],
        inputs: tuple[Fact | None, ...] = (),
        problems: tuple[Problem, ...] = (),
        conditions: tuple[Condition, ...] = (),
        bodies: dict[int, Scope] | None = None,
        callee: Scope | None = None,
        rounds: dict[Round, Scope] | None = None,
    ) -> None:
        self.outputs = outputs
        self.inputs = inputs
        self.problems = problems
        self.conditions = conditions
        self.bodies = bodies  # by the position of the attribute
        self.callee = callee  # a local function, inferred for these operands
        self.rounds = rounds  # every inference of a body: a Loop takes several to reach `bodies`
        self.needs_report = bool(problems or bodies or (callee and callee.needs_report))

    def amended(self, outputs: tuple[Fact, ...], problems: Sequence[Problem]) -> Outcome:
        problems = (*problems, *self.problems)
        return Outcome(outputs, self.inputs, problems, self.conditions, self.bodies, self.callee, self.rounds)

    @property
    def has_errors(self) -> bool:
        scopes = (*(self.bodies or {}).values(), self.callee)
        return any(problem.is_error for problem in self.problems) or any(s and s.has_errors for s in scopes)


class Basis(NamedTuple):
    """What a graph's outcomes depend on beside its text and the facts that it starts from."""

    fixed: object  # unless this is equal, no outcome carries over
    revisions: Mapping[Callee, int]  # how often each callee has changed its meaning
    arguments: Mapping[str, Attribute] | None  # in a call: what `@name` means


class NodeEvaluator(Protocol):
    @property
    def memo(self) -> dict[Any, Outcome]: ...

    @property
    def basis(self) -> Basis: ...

    def evaluate(
        self, node: Node, inputs: tuple[Fact | None, ...], visible: Facts, earlier: Outcome, pace: Pace
    ) -> Outcome: ...


@dataclass(frozen=True, slots=True)
class Pace:
    """How much one pass may do. What it leaves keeps its earlier outcome, and the next pass takes it up."""

    should_stop: Callable[[int], bool] = lambda _: False  # asked now and then, with the count of nodes visited
    catch_up: bool = True  # also visit what earlier passes left


def bind(facts: Facts, nodes: Iterable[Node], outcomes: Iterable[Outcome]) -> None:
    names, values = (chain.from_iterable(map(attrgetter("outputs"), each)) for each in (nodes, outcomes))
    facts.update(zip(names, values, strict=True))
    facts[""] = None


class Bindings(Mapping[str, Fact | None]):
    """The facts at the end of a graph, looked up through its chunks. An edit then needs no new table of them all."""

    def __init__(self, graph: Graph, initial: Facts, outcomes: list[Outcome]) -> None:
        self._graph, self.initial, self._outcomes = graph, initial, outcomes

    def before(self, index: int, names: Iterable[str]) -> Facts:
        """Those of the names that are defined above a node."""
        facts: Facts = {"": None}
        for name in filter(None, names):
            if (producer := self._graph.chunks.producer(name, index)) is not None:
                made = zip(self._graph.nodes[producer].outputs, self._outcomes[producer].outputs, strict=True)
                facts[name] = dict(made)[name]
            elif name in self.initial:
                facts[name] = self.initial[name]
        return facts

    def __getitem__(self, name: str) -> Fact | None:
        return self.before(len(self._outcomes), (name,))[name]

    @cached_property
    def _names(self) -> dict[str, None]:
        return dict.fromkeys(chain(self.initial, ("",), self._graph.producers))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Summary(NamedTuple):
    """This sums up the outcomes of one chunk, with indexes into it."""

    reportable: tuple[int, ...]
    conditions: dict[Condition, int]

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> Summary:
        conditions: dict[Condition, int] = {}
        for index in indexes_of_true(map(attrgetter("conditions"), outcomes)):
            for condition in outcomes[index].conditions:
                conditions.setdefault(condition, index)
        return cls(tuple(indexes_of_true(map(attrgetter("needs_report"), outcomes))), conditions)


@dataclass(frozen=True, eq=False)
class Scope:
    """`outcomes` and `marks` run parallel to the graph's nodes."""

    graph: Graph
    basis: Basis
    declarations: Declarations
    initial: Facts  # inputs, initializers, and what it sees of the enclosing graphs
    outcomes: list[Outcome]
    facts: Mapping[str, Fact | None]  # at the end of the graph
    marks: bytearray
    summaries: dict[Chunk, Summary]

    @property
    def complete(self) -> bool:
        return STALE not in self.marks

    def fact(self, name: str) -> Fact:
        return self.facts.get(name) or ANYTHING

    @property
    def results(self) -> list[Fact]:
        return [refine(self.fact(name), fact) for name, fact, _ in self.declarations.outputs.values]

    @cached_property
    def reportable(self) -> list[int]:
        """The nodes with problems or bodies."""
        return [start + index for start, chunk in self.graph.chunks for index in self.summaries[chunk].reportable]

    @property
    def needs_report(self) -> bool:
        return bool(self.reportable)

    @cached_property
    def has_errors(self) -> bool:
        return any(self.outcomes[index].has_errors for index in self.reportable)

    @cached_property
    def first_failure(self) -> int | None:
        """The first node that fails whenever the graph runs. An error in a body does not count: it may not be run."""
        for index in self.reportable:
            outcome = self.outcomes[index]
            call_fails = outcome.callee is not None and outcome.callee.first_failure is not None
            if call_fails or any(problem.is_error for problem in outcome.problems):
                return index
        return None

    @cached_property
    def conditions(self) -> dict[Condition, int]:
        """Each condition, with the first node that needs it, in that order."""
        first: dict[Condition, int] = {}
        for start, chunk in self.graph.chunks:
            for condition, index in self.summaries[chunk].conditions.items():
                first.setdefault(condition, start + index)
        return first
