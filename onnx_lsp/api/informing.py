"""What a model is: its interface, its blocks and its costs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_lsp.analysis.breakdown import Breakdown
from onnx_lsp.analysis.costs import parameter_count
from onnx_lsp.analysis.memory import peak_memory
from onnx_lsp.api.example_sizes import example_sizes
from onnx_lsp.api.inferring import ValueType, value_type
from onnx_lsp.api.size_conditions import SizeCondition, size_conditions
from onnx_lsp.api.target_summaries import TargetInfo, target_summaries
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.blocks.series import Series, whole
from onnx_lsp.processes import Monitor
from onnx_lsp.shapes import dim_text
from onnx_lsp.shapes.declared import require_dimensions
from onnx_lsp.shapes.expressions import Dim, Symbol
from onnx_lsp.spec import schemas, tensors
from onnx_lsp.workspace.documents import Document, ModelLike, as_document
from onnx_lsp.workspace.host import analyze_document, overrides, require_readable

if TYPE_CHECKING:
    from onnx_lsp.runtime.profiling import Times


@dataclass(frozen=True)
class BlockInfo:
    """The figures are of all its repeats together, and of those of the blocks around it."""

    name: str
    kind: str  # the class of its module, where the exporter recorded it
    repeats: int
    nodes: int
    parameters: int
    multiply_adds: int | str | None
    seconds: float | None
    blocks: list[BlockInfo]


@dataclass(frozen=True)
class Info:
    """`multiply_adds` and `peak_memory` are numbers, or Python expressions over the dimensions."""

    name: str
    producer: str
    opsets: Mapping[str, int]
    inputs: Mapping[str, ValueType]
    outputs: Mapping[str, ValueType]
    nodes: int
    operators: Mapping[str, int]  # of the main graph, the commonest first
    parameters: int
    weight_bytes: Mapping[str, int]  # of the initializers, by element type
    multiply_adds: int | str | None
    peak_memory: int | str | None  # of the activations, in bytes, where it is highest at the example sizes
    is_complete: bool  # if not, some nodes could not be counted, and those two are lower bounds
    conditions: list[SizeCondition]
    blocks: list[BlockInfo] = field(repr=False)
    errors: int  # that `check` reports
    seconds: float | None  # of one run, if it was profiled
    targets: list[TargetInfo]  # those of the setting, or else all


class Survey:
    """The model is analysed at the given sizes, unless it cannot run at those."""

    def __init__(
        self, document: Document, sizes: Mapping[str, int], origin: str, target: str | Sequence[str] | None = None
    ) -> None:
        self.document = document
        given = {"dims": dict(sizes), "reference": "", "target": target}
        snapshot = analyze_document(document, overrides(given, origin))
        require_readable(snapshot, document.path)
        if snapshot.model.main is None or snapshot.tree.kind != "model":
            raise OnnxLspError(f"{document.path or 'the text'} holds no graph")
        require_dimensions(sizes, snapshot.inference.evaluator.names.on_inputs)
        self.snapshot, self._conditions = snapshot, size_conditions(snapshot)
        is_refused = any(condition.holds is False for condition in self._conditions)
        self.inference = snapshot.model.inference if is_refused else snapshot.inference
        assert self.inference.main
        self.scope, self.hierarchy = self.inference.main, snapshot.model.hierarchy(snapshot.model.main)
        bound = {Symbol(name): size for name, size in snapshot.inference.environment.dims.items()}
        self.breakdown = Breakdown(self.hierarchy, self.scope, example_sizes(self.inference, bound))
        self.cost = self.breakdown.multiply_adds(self.hierarchy.root.nodes)
        self.times: Times | None = None

    def profile(self, sample: Any, monitor: Monitor, *, force: bool, how_to_force: str) -> None:
        """On the sample, or else on a seeded one at the example sizes."""
        from onnx_lsp.api.run_preparation import require_runnable, samples_of
        from onnx_lsp.runtime.bench import Bench
        from onnx_lsp.runtime.feeding import inputs_of
        from onnx_lsp.runtime.profiling import profile
        from onnx_lsp.runtime.seeding import seeded
        from onnx_lsp.runtime.trials import Trials

        snapshot, bound = self.snapshot, self.inference.environment.dims
        require_runnable(snapshot, self.document.path, force=force, how_to_force=how_to_force)
        with Bench(monitor) as bench:
            if given := [sample] if sample is not None else list(snapshot.settings.sample[:1]):
                feeds = Trials(self.scope, bound, None, None).of(samples_of(given), 0)[0].feeds
                self.breakdown = Breakdown(self.hierarchy, self.scope, {**self.breakdown.sizes, **feeds.sizes})
            else:
                feeds = seeded(inputs_of(self.scope.graph, bound), self.scope, 0, dict(self.breakdown.sizes))
            self.times = profile(snapshot, feeds, bench)

    def seconds(self, nodes: Sequence[int]) -> float | None:
        return sum(self.times.by_node.get(index, 0.0) for index in nodes) if self.times else None

    @cached_property
    def peak(self) -> tuple[Dim, bool]:
        candidates, is_whole = peak_memory(self.scope, self.hierarchy.wiring)
        return max(candidates, key=self.breakdown.figure, default=0), is_whole

    def info(self, depth: int | None = None) -> Info:
        graph, (peak, is_whole), wiring = self.scope.graph, self.peak, self.hierarchy.wiring
        header, weight_bytes = graph.header, Counter[str]()
        for tensor in wiring.weights.values():
            count = math.prod(max(size, 0) for size in tensor.type.dims or () if isinstance(size, int))
            weight_bytes[tensor.type.element] += tensors.byte_size(tensor.type.element, count) or 0
        inputs = (name for name in graph.inputs.by_name if name not in wiring.weights)
        return Info(
            graph.name,
            f"{header.text('producer_name')} {header.text('producer_version')}".strip() if header else "",
            schemas.opsets_of(header) or {},
            {name: value_type(self.scope.fact(name)) for name in inputs},
            {each.name: value_type(fact) for each, fact in zip(graph.outputs, self.scope.results, strict=True)},
            len(graph.nodes),
            dict(Counter(node.operation.callee.name for node in graph.nodes).most_common()),
            sum(map(parameter_count, self.snapshot.tree.graphs)),
            dict(weight_bytes.most_common()),
            dim_text.to_json(self.cost.known),
            dim_text.to_json(peak),
            self.cost.is_whole and is_whole,
            self._conditions,
            self._blocks(whole(self.hierarchy), depth),
            sum(finding.severity == "error" for finding in self.snapshot.findings),
            self.times.whole if self.times else None,
            target_summaries(self.snapshot),
        )

    def _blocks(self, outer: Series, depth: int | None) -> list[BlockInfo]:
        return [
            BlockInfo(
                series.name,
                series.blocks[0].kind,
                series.repeats,
                len(series.nodes),
                self.breakdown.parameters(series.nodes),
                dim_text.to_json(self.breakdown.multiply_adds(series.nodes).known),
                self.seconds(series.nodes),
                self._blocks(series, depth and depth - 1),
            )
            for series in (each.unwrapped() for each in (outer.inner if depth != 0 else ()))
        ]


def info(
    model: ModelLike,
    *,
    dims: Mapping[str, int] | None = None,
    depth: int | None = None,
    profile: bool = False,
    sample: Any = None,
    force: bool = False,
    target: str | Sequence[str] | None = None,
) -> Info:
    """What a model is made of, and what it costs. It reads no weights unless it is to `profile` the model.

    `dims` binds dimension names to sizes, and `depth` limits the levels of `blocks`. `sample` and `force` are for the
    profile, as in `run`. `target` picks the runtimes to sum up.
    """
    survey = Survey(as_document(model), dims or {}, "the call", target)
    if profile:
        sample = Path(sample).absolute() if isinstance(sample, str | Path) else sample
        survey.profile(sample, Monitor(), force=force, how_to_force="`force=True`")
    return survey.info(depth)
