"""Holds the models that `--int8` tries against the one before the step, on the user's samples."""

from __future__ import annotations

import hashlib
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from onnx_lsp.errors import DisprovedError, OnnxLspError
from onnx_lsp.graph.editing.editor import Ranges
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.interface import names_of
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.passes.steps.int8.bench import FAILED, Lot, Quantised, Way
from onnx_lsp.processes import CrashError
from onnx_lsp.running.blame.findings import plain_cause
from onnx_lsp.running.numbers.criteria import criteria_of
from onnx_lsp.running.numbers.deviations import Deviation, deviation_of
from onnx_lsp.running.numbers.summaries import summary_of
from onnx_lsp.running.quantising.quantiser import Quantise
from onnx_lsp.running.runtimes.backends import choose_engine, is_installed, runtime_in_words
from onnx_lsp.running.runtimes.other_runtimes import OTHER_RUNTIMES
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.tasks import Engine
from onnx_lsp.running.runtimes.timing import Race
from onnx_lsp.running.runtimes.whole_runs import Results
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.arrays import is_whole
from onnx_lsp.running.verdicts import node_by_node
from onnx_lsp.running.verdicts.evidence import Evidence, dead_outputs
from onnx_lsp.running.verdicts.judge import errors_of
from onnx_lsp.running.verdicts.trials import Sample, Trials
from onnx_lsp.targets.catalog import Target
from onnx_lsp.text.syntax.spelling import counted, listed

_HELD_BACK = 4  # one sample in so many
_FEW = 4
_RACE_SECONDS = 1.5


@dataclass
class _Example:
    sample: Sample
    wanted: list[Any]  # the outputs of the model before the step


class SampleBench:
    def __init__(
        self,
        model: Model,
        snapshot_of: Callable[[Model], Snapshot],
        samples: Sequence[Sample],
        targets: Sequence[Target],
        worker: WorkerClient,
    ) -> None:
        """The settings of the snapshots have the thresholds."""
        self._snapshot_of, self.targets, self._worker = snapshot_of, targets, worker
        settings, graph = snapshot_of(model).settings, model.top_level[0].graph
        self._engine, worker.seconds = choose_engine("onnxruntime", settings), settings.timeout
        self._names = names_of(graph, "output")
        self._criteria = criteria_of(settings, self._names, interface=False)
        trials = Trials(model.inference, {}).of(samples, 0) if samples else []
        fed = {hashlib.sha256(pickle.dumps(t.feeds.values)).digest(): Sample(t.words, t.feeds.values) for t in trials}
        if len(fed) < 2:
            raise OnnxLspError(
                "it needs at least two real samples that differ, since made-up ones have other ranges than real data, "
                "and one must be held back for the proof; give --sample a folder of them, and better a dozen"
            )
        examples = []
        for sample, outputs in zip(fed.values(), self._results(model, list(fed.values()), self._engine), strict=True):
            if isinstance(outputs, str):
                raise OnnxLspError(f"the model fails on {sample.words} before this step: {plain_cause(outputs)}")
            examples.append(_Example(sample, outputs))
        held = examples[::-_HELD_BACK]
        seen = [each for at, each in enumerate(reversed(examples)) if at % _HELD_BACK]
        self._lots = {"held back": held, "seen": seen, "few": seen[:: math.ceil(len(seen) / _FEW)]}
        summaries = [list(map(summary_of, each.wanted)) for each in examples]
        named = {*settings.max_error, *settings.min_cosine, *settings.min_snr}
        whole = (name for name, each in zip(self._names, summaries[0], strict=True) if is_whole(each.type))
        self.exact_outputs: Sequence[str] = [name for name in whole if name not in named]
        if dead := dead_outputs(graph, range(len(self._names)), summaries):
            raise OnnxLspError(f"nothing would show the error, since {Evidence(dead=dead).dead_in_words}")
        installed = (each.spelt for each in targets if each.spelt in OTHER_RUNTIMES and is_installed(each.spelt))
        # One that is too far off on the model in float can say nothing about int8.
        self._others = [e for e in map(Engine, dict.fromkeys(installed)) if max(self._shares(model, "seen", e)) <= 1]

    def report(self, message: str, percentage: int | None = None) -> None:
        self._worker.checkpoint()
        self._worker.monitor.report(message, percentage)

    def ranges(self, model: Model) -> Ranges:
        samples = [each.sample for each in self._lots["seen"]]
        return node_by_node.ranges(self._snapshot_of(model), self._worker, samples, only_these=True)

    def quantised(
        self, layer: onnx.ModelProto, way: Way, ranges: Mapping[str, tuple[float, float]]
    ) -> Quantised | None:
        try:
            return self._worker.do(Quantise(self._engine, layer.SerializeToString(), way, ranges))
        except CrashError:
            return None

    def errors(self, model: Model, lot: Lot) -> list[float]:
        engines = [self._engine, *(() if lot == "few" else self._others)]
        return list(map(max, zip(*(self._shares(model, lot, each) for each in engines), strict=True)))

    def _shares(self, model: Model, lot: Lot, engine: Engine) -> list[float]:
        share_of, found = self._criteria.share_of_the_allowed, self._deviations(model, lot, engine)
        return [min(max(map(share_of, self._names, each), default=FAILED), FAILED) for each in found]

    def seconds(self, models: Sequence[Model]) -> list[float]:
        wholes = [Runnable(each.source, each.inference, self._engine).whole for each in models]
        samples = [each.sample.value for each in self._lots["few"]]
        return self._worker.do(Race(wholes, [samples] * len(wholes), _RACE_SECONDS))

    def proof(self, model: Model) -> str:
        """Says in words how close the model is on the samples that were held back. Raises DisprovedError."""
        engines, lots = [self._engine, *self._others], ("held back", "seen")
        found = [each for engine in engines for lot in lots for each in self._deviations(model, lot, engine)]
        if not all(each and all(map(self._criteria.accepts, self._names, each)) for each in found):
            raise DisprovedError("the result is too far off")
        held, seen = map(self._lots.__getitem__, lots)
        pairs = (pair for each in found for pair in errors_of(self._names, dict(enumerate(each))).items())
        name, error = min(pairs, key=lambda pair: -math.inf if pair[1].snr_db is None else pair[1].snr_db)
        where = f"on {counted(len(held), 'held-back sample')}, and on the {len(seen):,} that chose it"
        where += f", in {listed([runtime_in_words(each.runtime) for each in engines])}" if self._others else ""
        return f"keeps to the threshold {where}: at worst, `{name}` is {error}"

    def _deviations(self, model: Model, lot: str, engine: Engine) -> list[list[Deviation]]:
        """There are none for a sample on which the model fails."""
        examples, tolerances = self._lots[lot], list(map(self._criteria.tolerance_of, self._names))
        results = self._results(model, [each.sample for each in examples], engine)
        return [
            [] if isinstance(outputs, str) else list(map(deviation_of, outputs, example.wanted, tolerances))
            for outputs, example in zip(results, examples, strict=True)
        ]

    def _results(self, model: Model, samples: Sequence[Sample], engine: Engine) -> list[list[Any] | str]:
        whole = Runnable(model.source, model.inference, engine).whole
        try:
            return self._worker.do(Results(whole, [each.value for each in samples]))
        except CrashError as error:
            return [str(error)] * len(samples)
