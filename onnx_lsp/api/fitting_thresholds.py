"""A verdict on a model that computes in a coarser type than its reference, where the user has set no threshold."""

from __future__ import annotations

import math
from dataclasses import replace

from onnx_lsp.api.proving import CLOSE_DECIBELS
from onnx_lsp.api.run_preparation import run_on
from onnx_lsp.graph.model.handles import Model, ValueHandle
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.processes import Monitor
from onnx_lsp.running.numbers.deviations import rtol_of
from onnx_lsp.running.runtimes.inlined import Inlined
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.verdicts.outcomes import Run
from onnx_lsp.text.syntax.spelling import first_few
from onnx_lsp.text.syntax.text import Source

_MARGIN_DECIBELS = 3  # other samples give other figures
_LEAST_DECIBELS = 10  # no threshold below this is worth offering


def run_as_its_types_suit(snapshot: Snapshot, monitor: Monitor, runtime: str | None = None) -> tuple[Run, int | None]:
    """Holds the outputs that float16 reaches to what `--float16` promises. Also returns a `min-snr` that all meet."""
    settings = snapshot.settings
    with WorkerClient(monitor) as worker:
        run = run_on(worker, snapshot, runtime=runtime, is_timed=True)
        is_set = settings.min_snr or settings.min_cosine or settings.max_error or settings.rtol or settings.atol
        if is_set or runtime or not (run.verdict and run.verdict.rejected):
            return run, None
        floats = _float_outputs(snapshot) if _worst_snr(run) >= CLOSE_DECIBELS else []
        halves = [output.name for output in floats if _is_reached_by_float16(output)]
        if any(name in halves for name in run.verdict.rejected):
            lenient = replace(settings, min_snr=dict.fromkeys(halves, CLOSE_DECIBELS))
            run = run_on(
                worker,
                replace(snapshot, configuration=replace(snapshot.configuration, settings=lenient)),
                is_timed=True,
            )
            held = f"{CLOSE_DECIBELS:g} dB is enough for {first_few(halves)}"
            run.notes.insert(0, f"it computes in float16 and no threshold is set, so {held}")
    snr = _worst_snr(run) - _MARGIN_DECIBELS
    if run.verdict and run.verdict.agrees:  # then a threshold must loosen nothing that is in force
        snr = max(snr, CLOSE_DECIBELS) if len(halves) == len(floats) else math.inf
    return run, math.floor(snr) if _LEAST_DECIBELS <= snr < math.inf else None


def _worst_snr(run: Run) -> float:
    figures = (error.snr_db for trial in run.trials for error in trial.errors.values())
    return min((-math.inf if snr is None else snr for snr in figures), default=-math.inf)


def _float_outputs(snapshot: Snapshot) -> list[ValueHandle]:
    inlined = Inlined(snapshot.source, snapshot.inference)
    model = Model.of(Source(inlined.inference.tree.text), inlined.inference)
    return list(
        filter(_may_hold_floats, (model.value(model.top_level[0], each.name) for each in inlined.graph.outputs))
    )


def _may_hold_floats(value: ValueHandle) -> bool:
    element = (value.type.inner or value.type).element
    return not element or rtol_of([element]) is not None


def _is_reached_by_float16(output: ValueHandle) -> bool:
    """Follows only floats, since a size or a mask carries no rounding error."""
    pending, seen = [output], {output}
    while pending:
        value = pending.pop()
        if value.type.element == "float16":
            return True
        if node := value.producer:
            at = node.syntax.outputs.index(value.name)
            results = slice(at, at + 1) if node.operator == "If" else slice(None)  # a loop's results mix
            inner = (
                node.model.value(body, each.name) for body in node.bodies for each in list(body.graph.outputs)[results]
            )
            pending += (sources := set(filter(_may_hold_floats, (*node.inputs, *inner))) - seen)
            seen |= sources
    return False
