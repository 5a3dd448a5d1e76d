"""What a model is: its interface, its blocks and its costs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from onnx_lsp.api.example_sizes import example_sizes
from onnx_lsp.api.inferring import ValueType, value_type
from onnx_lsp.api.size_conditions import SizeCondition, size_conditions
from onnx_lsp.api.target_summaries import TargetInfo, target_summaries, with_real_runs
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document, overrides, require_readable
from onnx_lsp.files.workspace.weights import INLINE_LOCATION
from onnx_lsp.graph.model.blocks.hierarchy import Nodes
from onnx_lsp.graph.model.blocks.sections import Section
from onnx_lsp.graph.model.handles import ir_version
from onnx_lsp.graph.shapes import dim_text
from onnx_lsp.graph.shapes import dims as algebra
from onnx_lsp.graph.shapes.axis_names import named
from onnx_lsp.graph.shapes.places import require_dimensions
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.analysis.breakdown import Breakdown
from onnx_lsp.lint.analysis.costs import Cost
from onnx_lsp.lint.analysis.memory import peak_memory
from onnx_lsp.lint.analysis.stored import bytes_by_element, parameter_count
from onnx_lsp.processes import Monitor
from onnx_lsp.text.proto.externals import externals_in
from onnx_lsp.text.spec import schemas

if TYPE_CHECKING:
    from onnx_lsp.running.blame.profiling import Times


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
    nodes: int  # of the main graph and its bodies
    operators: Mapping[str, int]  # of those, the commonest first
    parameters: int
    weight_bytes: Mapping[str, int]  # of the initializers and Constant tensors, by element type
    multiply_adds: int | str | None
    peak_memory: int | str | None  # of the activations, in bytes, where it is highest at the example sizes
    is_complete: bool  # if not, some nodes could not be counted, and those two are lower bounds
    conditions: list[SizeCondition]
    blocks: list[BlockInfo] = field(repr=False)
    errors: int  # that `check` reports
    seconds: float | None  # of one run, if it was profiled
    targets: list[TargetInfo]  # those of the setting, or else all
    ir_version: int | None
    metadata: Mapping[str, str]  # the model's `metadata_props`
    data_files: Mapping[str, int]  # the bytes that the model takes from each
    highest_rank: int | None  # among the values whose rank is known

    def _repr_html_(self) -> str | None:
        """A notebook calls this. `onnx_lsp.info` gives the result what it needs, which is no field."""
        return vars(self)["_html"]() if "_html" in vars(self) else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_html"}


class Survey:
    """The model is analysed at the given sizes, unless it cannot run at those."""

    def __init__(
        self,
        document: Document,
        sizes: Mapping[str, int],
        origin: str,
        target: str | Sequence[str] | None = None,
        *,
        trust: bool = False,
    ) -> None:
        self.document, self._asks_the_runtimes = document, bool(target)
        given = {"dims": dict(sizes), "reference": "", "target": target, "trust": trust}
        snapshot = analyze_document(document, overrides(given, origin))
        require_readable(snapshot, document.path)
        if snapshot.model.main is None or snapshot.tree.kind != "model":
            raise OnnxLspError(f"{document.path or 'the text'} holds no graph")
        require_dimensions(sizes, snapshot.tree.main)
        self.snapshot, self._conditions = snapshot, size_conditions(snapshot)
        is_refused = any(condition.holds is False for condition in self._conditions)
        self.inference = snapshot.model.inference if is_refused else snapshot.inference
        assert self.inference.main
        self.scope, self.hierarchy = self.inference.main, snapshot.model.hierarchy(snapshot.model.main)
        bound = snapshot.inference.environment.dims
        self.breakdown = Breakdown(self.hierarchy, self.scope, example_sizes(self.inference, bound))
        self.cost = self.breakdown.multiply_adds(self.breakdown.everything)
        self.times: Times | None = None

    def profile(self, sample: Any, monitor: Monitor, *, force: bool, how_to_force: str) -> None:
        """On the sample, or else on a seeded one at the example sizes."""
        from onnx_lsp.api.run_preparation import require_runnable, samples_of
        from onnx_lsp.running.blame.profiling import profile
        from onnx_lsp.running.runtimes.worker_client import WorkerClient
        from onnx_lsp.running.samples.plans import SamplePlan
        from onnx_lsp.running.verdicts.trials import Trials

        snapshot, bound = self.snapshot, self.inference.environment.dims
        require_runnable(snapshot, self.document.path, force=force, how_to_force=how_to_force)
        with WorkerClient(monitor) as worker:
            if given := [sample] if sample is not None else list(snapshot.settings.sample[:1]):
                feeds = Trials(self.inference, bound).of(samples_of(given), 0)[0].feeds
                self.breakdown = Breakdown(self.hierarchy, self.scope, {**self.breakdown.sizes, **feeds.sizes})
            else:
                feeds = SamplePlan(self.inference, bound, 0).first(preferred=dict(self.breakdown.sizes))
            self.times = profile(snapshot, feeds, worker)

    def seconds(self, nodes: Nodes) -> float | None:
        if self.times is None:
            return None
        tables = ((self.times.by_node.get(hierarchy.site, {}), indexes) for hierarchy, indexes in nodes)
        return sum(table.get(index, 0.0) for table, indexes in tables for index in indexes)

    @cached_property
    def peak(self) -> Cost:
        return peak_memory(self.scope, self.hierarchy.wiring, self.breakdown.figure)

    def info(self, depth: int | None = None) -> Info:
        graph, header, operators = self.scope.graph, self.scope.graph.header, Counter[str]()
        for callee, count in graph.callees.items():
            operators[callee.name] += count
        inputs = (name for name in graph.inputs.by_name if name not in self.hierarchy.wiring.weights)
        return Info(
            graph.name,
            f"{header.text('producer_name')} {header.text('producer_version')}".strip() if header else "",
            schemas.opsets_of(header) or {},
            {name: value_type(self.scope.fact(name)) for name in inputs},
            {each.name: value_type(fact) for each, fact in zip(graph.outputs, self.scope.results, strict=True)},
            graph.node_count,
            dict(operators.most_common()),
            sum(map(parameter_count, self.snapshot.tree.graphs)),
            bytes_by_element(self.snapshot.tree.graphs),
            _as_json(self.cost),
            _as_json(self.peak),
            self.cost.is_whole and self.peak.is_whole,
            self._conditions,
            self._blocks(Section.whole(self.hierarchy), depth),
            sum(finding.severity == "error" for finding in self.snapshot.findings),
            self.times.whole if self.times else None,
            self._targets(),
            ir_version(self.hierarchy.site),
            {pair.key: str(pair.value) for pair in header.pairs("metadata_props")} if header else {},
            self._data_files(),
            max(_ranks_in(self.scope, set()), default=None),
        )

    def _targets(self) -> list[TargetInfo]:
        summaries = target_summaries(self.snapshot)
        return with_real_runs(summaries, self.snapshot, Monitor()) if self._asks_the_runtimes else summaries

    def _data_files(self) -> dict[str, int]:
        sizes = Counter[str]()
        for external in dict.fromkeys(external for external, _ in externals_in(self.snapshot.tree)):
            sizes[external.location] += external.length
        return {location: size for location, size in sizes.items() if location != INLINE_LOCATION}

    def _blocks(self, outer: Section, depth: int | None) -> list[BlockInfo]:
        return [
            BlockInfo(
                section.name,
                section.kind,
                section.repeats,
                section.node_count,
                self.breakdown.parameters(section.nodes),
                _as_json(self.breakdown.multiply_adds(section.nodes)),
                self.seconds(section.nodes),
                self._blocks(section, depth and depth - 1),
            )
            for section in (outer.inner if depth != 0 else ())
        ]


def _as_json(amount: Cost) -> int | str | None:
    return dim_text.to_json(algebra.substitute(amount.known, named))


def _ranks_in(scope: Scope, seen: set[Scope]) -> Iterator[int]:
    seen.add(scope)
    outcomes = set(scope.outcomes)
    facts = {*scope.initial.values(), *(fact for outcome in outcomes for fact in outcome.outputs)}
    yield from (fact.rank for fact in facts if fact and fact.rank is not None)
    for inner in (inner for each in outcomes for inner in (each.callee, *(each.bodies or {}).values())):
        yield from _ranks_in(inner, seen) if inner and inner not in seen else ()
