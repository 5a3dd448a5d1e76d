"""What goes to the worker process, and what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onnx_lsp.project.run_results import Summary
from onnx_lsp.runtime.statistics import Gap, Tolerance
from onnx_lsp.spec.weights import Weights

STAGE_BYTES = 8 << 20  # of results and weights, for the nodes that run together


@dataclass
class Program:
    model: bytes
    weights: Weights | None
    feeds: dict[str, Any]
    reads: list[tuple[str, ...]]  # of each node, with what its bodies capture
    costs: list[int]  # the bytes that each node makes and loads, as far as they are known
    order: Sequence[int]  # the nodes to run
    alone: set[int]  # nodes that get a stage of their own


@dataclass
class Job:
    runtime: str
    model: Program
    tolerance: Tolerance
    keep_outputs: bool = False
    reference: Program | None = None
    pairs: dict[str, list[str]] = field(default_factory=dict)  # for a node's result, those that may be its counterpart
    expected: Sequence[Any] = ()  # the outputs of a PyTorch module


class Stage(NamedTuple):
    """These nodes are about to run."""

    in_reference: bool
    nodes: list[int]


class Failure(NamedTuple):
    in_reference: bool
    node: int
    message: str


@dataclass
class Measured:
    values: dict[str, Summary] = field(default_factory=dict)
    gaps: dict[str, dict[str, Gap]] = field(default_factory=dict)  # as `Job.pairs`
    output_gaps: list[Gap] = field(default_factory=list)
    module_gaps: list[Gap] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    failure: Failure | None = None
