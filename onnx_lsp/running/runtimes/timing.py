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

_MOST_TURNS = 50


def best_times(
    sessions: Sequence[Loaded], samples: Sequence[Mapping[str, Any]], enough: float, least_turns: int = 3
) -> list[float]:
    """Returns each session's seconds for a sample. They take turns for about `enough` seconds, and the best counts.

    So whatever else the machine does slows all alike, and mostly not at all.
    """
    best, first = np.full((len(sessions), len(samples)), math.inf), time.perf_counter()
    for turn in range(_MOST_TURNS):
        if turn >= least_turns and time.perf_counter() - first > enough:
            break
        for at, number in np.ndindex(best.shape):
            start = time.perf_counter()
            sessions[at](samples[number])
            best[at, number] = min(best[at, number], time.perf_counter() - start)
    return list(map(float, best.mean(axis=1)))


@dataclass
class Race:
    """The task that times default sessions of onnxruntime on one thread, where the times vary the least."""

    models: Sequence[Whole]
    samples: Sequence[Mapping[str, Any]]
    enough: float

    def run(self, note: Note) -> list[float]:
        note(Progress(""))
        runtime = OnnxRuntime(self.models[0].engine, is_timed=True, threads=1)
        protos = ((onnx.ModelProto.FromString(each.model), each.weights) for each in self.models)
        return best_times([runtime.load(*each, optimised=True) for each in protos], self.samples, self.enough)
