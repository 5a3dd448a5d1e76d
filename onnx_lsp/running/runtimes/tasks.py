"""What the worker process is given for any task, and what it tells while it works."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from onnx_lsp.text.spec.weights import Weights

STAGE_BYTES = 8 << 20  # of results and weights, for the nodes that run together
_MARK = re.compile(r"@([0-9]+)@")
Loaded = Callable[[Mapping[str, Any]], list[Any]]  # a session, which gives the outputs in order
R_co = TypeVar("R_co", covariant=True)


class Engine(NamedTuple):
    runtime: str
    provider: str | None = None  # None for the CPU
    provider_options: tuple[tuple[str, str], ...] = ()
    provider_library: str = ""  # of a plugin provider
    operator_libraries: tuple[str, ...] = ()

    @property
    def is_another(self) -> bool:
        """Says whether only default sessions are the runtime's own. onnxruntime then runs the nodes one by one."""
        return self.runtime not in ("onnxruntime", "reference")

    @property
    def for_a_reference(self) -> Engine:
        return Engine("onnxruntime" if self.is_another else self.runtime, operator_libraries=self.operator_libraries)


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
    halves: frozenset[str]  # the float16 results, also those in bodies
    order: Sequence[int]  # the nodes to run
    alone: set[int]  # nodes that get a stage of their own
    kept: set[str] = field(default_factory=set)  # values that are asked for after their last use


class Form(NamedTuple):
    """The type and shape that inference expects of a tensor on one sample, with a guess for each size that is open."""

    element: str = ""
    shape: tuple[int, ...] | None = None


@dataclass
class Outline(Whole):
    """A model with its functions inlined, and what inference knows of it. Nodes go by their offsets in the text."""

    feeds: Mapping[str, Any]
    masks: frozenset[str]  # the inputs that only take 0 and 1
    halves: frozenset[str]
    input_forms: Mapping[str, Form]
    forms: dict[int, tuple[Form, ...]] = field(default_factory=dict)  # of each node's results
    body_forms: dict[tuple[int, str], list[Form]] = field(default_factory=dict)  # of each body's inputs
    dead_bodies: dict[int, str] = field(default_factory=dict)  # the branch that an If takes at no size
    faulty: set[int] = field(default_factory=set)  # the nodes that cannot run


def mark_of(offset: int) -> str:
    """Returns a name for the node at this offset, so that a runtime's message leads to it."""
    return f"@{offset}@"


def node_named_in(message: str) -> int | None:
    """Returns the offset of the innermost node that a runtime's message names."""
    marks = _MARK.findall(message)
    return int(marks[-1]) if marks else None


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
