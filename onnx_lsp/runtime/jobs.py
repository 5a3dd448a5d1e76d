"""What the worker process is given for any task, and what it tells while it works."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from onnx_lsp.spec.weights import Weights

STAGE_BYTES = 8 << 20  # of results and weights, for the nodes that run together
R_co = TypeVar("R_co", covariant=True)


class Engine(NamedTuple):
    runtime: str
    provider: str | None = None  # None for the CPU


@dataclass
class Whole:
    """A model for one session."""

    engine: Engine
    model: bytes
    weights: Weights | None
    draws: bool  # it has random operators, so only a new session repeats a run


@dataclass
class Program(Whole):
    """A model with its functions inlined, to be run a few nodes at a time."""

    feeds: dict[str, Any]
    reads: list[tuple[str, ...]]  # of each node, with what its bodies capture
    costs: list[int]  # the bytes that each node makes and loads, as far as they are known
    elements: Mapping[str, str]  # the element type of each tensor that a node gives, as far as it is known
    order: Sequence[int]  # the nodes to run
    alone: set[int]  # nodes that get a stage of their own
    kept: set[str] = field(default_factory=set)  # values that are asked for after their last use


class Stage(NamedTuple):
    """These nodes are about to run."""

    in_reference: bool
    nodes: list[int]


class Session(NamedTuple):
    """A whole model is about to run on this trial."""

    in_reference: bool
    trial: int


class Progress(NamedTuple):
    message: str
    percentage: int | None = None


class Failure(NamedTuple):
    in_reference: bool
    node: int
    message: str


Note = Callable[[Stage | Session | Progress], None]


class Task(Protocol[R_co]):
    def run(self, note: Note) -> R_co: ...
