"""The time that each node takes."""

from __future__ import annotations

import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import onnx

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.runtime.feeding import Feeds
from onnx_lsp.runtime.findings import plain_cause
from onnx_lsp.runtime.jobs import Note, Progress, Whole
from onnx_lsp.runtime.programs import Runnable, node_named_in
from onnx_lsp.runtime.runs import choose_engine
from onnx_lsp.runtime.runtimes import Loaded, OnnxRuntime, cause_of

_RUNS = 7
_ENOUGH_SECONDS = 2.0


class Times(NamedTuple):
    """In seconds."""

    whole: float  # of a default session
    by_node: Mapping[int, float]  # without optimisations, which would fuse nodes of different blocks


@dataclass
class Timing:
    shipped: Whole
    marked: Whole
    feeds: Mapping[str, Any]

    def run(self, note: Note) -> Times | str:
        """Its nodes go by their offsets."""
        note(Progress("Timing the model"))
        try:
            whole = median(self._timed(_loaded(self.shipped)))
            with tempfile.TemporaryDirectory() as folder:
                session = _loaded(self.marked, folder)
                runs = len(self._timed(session)) + 1
                del session  # which writes the profile
                events = json.loads(next(Path(folder).iterdir()).read_bytes())
        except OnnxLspError:
            raise
        except Exception as error:
            return cause_of(error)
        durations = defaultdict(list)
        for event in events:
            if event.get("name", "").endswith("_kernel_time") and (offset := node_named_in(event["name"])):
                durations[offset].append(event["dur"] / 1e6)
        return Times(whole, {offset: median(each) * len(each) / runs for offset, each in durations.items()})

    def _timed(self, session: Loaded) -> list[float]:
        session(self.feeds)
        seconds: list[float] = []
        while len(seconds) < _RUNS and sum(seconds) < _ENOUGH_SECONDS:
            start = time.perf_counter()
            session(self.feeds)
            seconds.append(time.perf_counter() - start)
        return seconds


def _loaded(whole: Whole, profile_in: str = "") -> Loaded:
    runtime = OnnxRuntime(whole.engine.provider, is_timed=True, profile_in=profile_in)
    return runtime.load(onnx.ModelProto.FromString(whole.model), whole.weights, optimised=not profile_in)


def profile(snapshot: Snapshot, feeds: Feeds, bench: Bench) -> Times:
    """By the nodes of the main graph: a call or a Loop has the time of all that is in it."""
    model = Runnable(snapshot.source, snapshot.inference, choose_engine("onnxruntime", snapshot.settings.provider))
    bench.seconds = snapshot.settings.timeout
    try:
        times = bench.do(Timing(model.whole, model.program(feeds), feeds.values))
    except (CrashError, OutOfTimeError) as error:
        times = str(error)
    if isinstance(times, str):
        raise OnnxLspError(f"the model cannot be timed: {plain_cause(times)}; `onnx-lsp run` finds the node")
    by_node: dict[int, float] = defaultdict(float)
    for index in range(len(model.graph.nodes)):
        node, calls = model.origin(index)
        by_node[(calls[0] if calls else node).at] += times.by_node.get(model.site.node_start(index), 0.0)
    return Times(times.whole, dict(by_node))
