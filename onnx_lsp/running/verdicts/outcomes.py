"""All that a run found out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onnx_lsp.graph.model.interface import InterfaceChange
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.project.run_results import LastRun, OutputError, Summary, Verdict
from onnx_lsp.running.runtimes.tasks import Engine
from onnx_lsp.running.samples.feeding import Feeds
from onnx_lsp.running.verdicts.evidence import Evidence
from onnx_lsp.text.syntax.text import Source, Span


class FirstDifference(NamedTuple):
    value: str
    span: Span
    reference_value: str
    max_error: float | None


class TrialResult(NamedTuple):
    sample: str  # in words
    dims: Mapping[str, int]
    passed: bool
    errors: Mapping[str, OutputError]


@dataclass
class Run:
    """The details are of one trial: the first that fails, or else the first."""

    engine: Engine
    sample: str  # in words
    feeds: Feeds
    trials: list[TrialResult]
    outputs: Sequence[Any] = ()  # none if the model failed
    values: dict[str, Summary] = field(default_factory=dict)  # of the main graph
    inner: dict[int, Summary] = field(default_factory=dict)  # as in `LastRun`
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was left undone, and why
    failure: Finding | None = None  # unless it counts as a difference, since the reference runs at that size
    verdict: Verdict | None = None  # None with no reference
    difference: FirstDifference | None = None
    interface: list[InterfaceChange] = field(default_factory=list)
    is_unsupported: bool = False  # it failed because the runtime lacks an opset or a kernel
    evidence: Evidence | None = None  # for a verdict of agreement, or against one
    placement: Mapping[str, int] = field(default_factory=dict)  # how many nodes each provider ran, if one was asked for
    seconds: Mapping[str, float] = field(default_factory=dict)  # of the "model" and the "reference"
    compared: int = 0  # how many values had a counterpart

    def kept_for(self, source: Source) -> LastRun:
        return LastRun(source, self.values, tuple(self.findings), self.inner, self.verdict, len(self.trials))


def sizes_in_words(dims: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in dims.items())
