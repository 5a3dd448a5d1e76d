"""The process that runs a model, and its reference in step with it. See `runs.py`."""

from __future__ import annotations

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from onnx_lsp import processes
from onnx_lsp.runtime.jobs import STAGE_BYTES, Failure, Job, Measured, Stage
from onnx_lsp.runtime.runtimes import OnnxRuntime, ReferenceRuntime
from onnx_lsp.runtime.stages import NodeError, Stepper
from onnx_lsp.runtime.statistics import gap_between, summary_of

_WAITING_BYTES = 8 * STAGE_BYTES


class _Counterparts:
    """The reference's values, computed when they are asked for. Those that come far too early wait on disk."""

    def __init__(self, reference: Stepper, wanted: list[str]) -> None:
        self._coming, self._asks = reference.values(), Counter(wanted)
        self._waiting: dict[str, Any] = {}
        self._bytes = 0
        self._offsets: dict[str, int] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def take(self, name: str) -> Any:
        while name not in self._waiting and name not in self._offsets:
            other, value = next(self._coming)
            if self._asks[other] and other != name and self._bytes > _WAITING_BYTES:
                self._offsets[other] = self._file.seek(0, 2)
                pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            elif self._asks[other]:
                self._waiting[other] = value
                self._bytes += getattr(value, "nbytes", 0)
        self._asks[name] -= 1
        if name in self._offsets:
            self._file.seek(self._offsets[name])
            return pickle.load(self._file)
        value = self._waiting[name]
        if not self._asks[name]:
            self._bytes -= getattr(self._waiting.pop(name), "nbytes", 0)
        return value

    def finish(self) -> None:
        for _ in self._coming:
            pass


def work(job: Job, note: Callable[[Stage], None]) -> Measured:
    np.seterr(all="ignore")
    runtime = OnnxRuntime() if job.runtime == "onnxruntime" else ReferenceRuntime()
    model = Stepper(job.model, runtime, lambda nodes: note(Stage(False, nodes)))
    reference = job.reference and Stepper(job.reference, runtime, lambda nodes: note(Stage(True, nodes)))
    counterparts = reference and _Counterparts(reference, [name for names in job.pairs.values() for name in names])
    measured = Measured({name: summary_of(value) for name, value in job.model.feeds.items()})
    for program in filter(None, (job.model, job.reference)):
        program.feeds.clear()  # so that an input, too, is dropped after its last use
    try:
        for name, value in model.values():
            measured.values[name] = summary_of(value)
            if counterparts and name in job.pairs:
                measured.gaps[name] = {
                    other: gap_between(value, counterparts.take(other), job.tolerance) for other in job.pairs[name]
                }
            del value
        if counterparts:
            counterparts.finish()
    except NodeError as error:
        measured.failure = Failure(error.stepper is reference, error.node, str(error))
    else:
        outputs = [model.value(name) for name in model.outputs]
        wanted = list(map(reference.value, reference.outputs)) if reference else []
        for name, value in zip(model.outputs, outputs, strict=True):
            measured.values[name] = measured.values.get(name) or summary_of(value)
        measured.output_gaps = [gap_between(a, b, job.tolerance) for a, b in zip(outputs, wanted, strict=False)]
        measured.module_gaps = [gap_between(a, b, job.tolerance) for a, b in zip(outputs, job.expected, strict=False)]
        measured.outputs = outputs if job.keep_outputs else []
    _summarise_suspects(model, measured)
    return measured


def _summarise_suspects(model: Stepper, measured: Measured) -> None:
    """The weights that a NaN or an infinity may have come from."""
    for name, reads in model.operands():
        summary = measured.values.get(name)
        if summary and (summary.nans or summary.infinities):
            suspects = [read for read in reads if model.is_weight(read) and read not in measured.values]
            measured.values |= {read: summary_of(model.value(read)) for read in suspects}
            if summary.nans:
                return


if __name__ == "__main__":
    processes.serve(work)
