"""Times models against each other."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from onnx_lsp.running.runtimes.backends import OnnxRuntime
from onnx_lsp.running.runtimes.tasks import Loaded, Note, Progress, Whole

_LEAST_TURNS, _MOST_TURNS = 3, 50


@dataclass
class Race:
    """The task that returns each model's seconds for a sample, in a default session.

    onnxruntime gets one thread, where the times vary the least. The models take turns, and the best time of each
    counts. So whatever else the machine does slows all alike, and mostly not at all.
    """

    models: Sequence[Whole]
    samples: Sequence[Sequence[Mapping[str, Any]]]  # as many for each model
    enough: float  # seconds

    def run(self, note: Note) -> list[float]:
        note(Progress(""))
        sessions = list(map(_loaded, self.models))
        best, first = np.full((len(sessions), len(self.samples[0])), math.inf), time.perf_counter()
        for turn in range(_MOST_TURNS):
            if turn >= _LEAST_TURNS and time.perf_counter() - first > self.enough:
                break
            for at, number in np.ndindex(best.shape):
                start = time.perf_counter()
                sessions[at](self.samples[at][number])
                best[at, number] = min(best[at, number], time.perf_counter() - start)
        return list(map(float, best.mean(axis=1)))


def _loaded(whole: Whole) -> Loaded:
    runtime = OnnxRuntime(whole.engine, is_timed=True, threads=1)
    return runtime.load(onnx.ModelProto.FromString(whole.model), whole.weights, optimised=True)
