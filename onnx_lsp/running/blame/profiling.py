"""The time that each node takes, and the provider that runs it."""

from __future__ import annotations

import json
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.running.blame.findings import plain_cause
from onnx_lsp.running.runtimes.backends import OnnxRuntime, cause_of, choose_engine
from onnx_lsp.running.runtimes.providers import short_name_of
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.tasks import Loaded, Note, Progress, Whole, node_named_in
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.feeding import Feeds
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import counted

_RUNS = 7
_ENOUGH_SECONDS = 2.0


class Times(NamedTuple):
    """In seconds."""

    whole: float  # of a default session
    by_node: Mapping[Site, Mapping[int, float]]  # without optimisations, which would fuse nodes of different blocks


@dataclass
class Timing:
    whole_run: Whole
    marked: Whole
    feeds: Mapping[str, Any]

    def run(self, note: Note) -> tuple[float, dict[int, float]] | str:
        """Returns the time of the whole, and that of each node by its offset."""
        note(Progress("Timing the model"))
        try:
            whole = median(self._timed(_loaded(self.whole_run, optimised=True)))
            with tempfile.TemporaryDirectory() as folder:
                session = _loaded(self.marked, folder, optimised=False)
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
        return whole, {offset: median(each) * len(each) / runs for offset, each in durations.items()}

    def _timed(self, session: Loaded) -> list[float]:
        session(self.feeds)
        seconds: list[float] = []
        while len(seconds) < _RUNS and sum(seconds) < _ENOUGH_SECONDS:
            start = time.perf_counter()
            session(self.feeds)
            seconds.append(time.perf_counter() - start)
        return seconds


@dataclass
class Placing:
    """The task that counts the nodes which each provider runs in a default session."""

    model: Whole
    feeds: Mapping[str, Any]

    def run(self, note: Note) -> dict[str, int]:
        note(Progress("Finding where the nodes run"))
        with tempfile.TemporaryDirectory() as folder:
            _loaded(self.model, folder, optimised=True)(self.feeds)  # the profile is written when the session ends
            events = json.loads(next(Path(folder).iterdir()).read_bytes())
        providers = {
            event["name"]: event["args"]["provider"] for event in events if "provider" in event.get("args", ())
        }
        return Counter(map(short_name_of, providers.values()))


def placement(model: Runnable, feeds: Feeds, worker: WorkerClient) -> dict[str, int]:
    """Returns how many nodes each provider ran. Raises OnnxLspError if the one that was asked for ran none."""
    asked = short_name_of(model.engine.provider or "cpu")
    counts = {} if asked == "cpu" else worker.do(Placing(model.whole, feeds.values))
    if counts and asked not in counts:
        raise OnnxLspError(f"no node ran on the provider `{asked}`: {placement_in_words(counts)}")
    return counts


def placement_in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counted(count, 'node')} on {provider}" for provider, count in counts.items())


def _loaded(whole: Whole, profile_in: str = "", *, optimised: bool) -> Loaded:
    runtime = OnnxRuntime(whole.engine, is_timed=True, profile_in=profile_in)
    return runtime.load(onnx.ModelProto.FromString(whole.model), whole.weights, optimised=optimised)


def profile(snapshot: Snapshot, feeds: Feeds, worker: WorkerClient) -> Times:
    """By the nodes of the main graph and of its bodies: a call or a Loop has the time of all that is in it."""
    model = Runnable(snapshot.source, snapshot.inference, choose_engine("onnxruntime", snapshot.settings))
    worker.seconds = snapshot.settings.timeout
    try:
        times = worker.do(Timing(model.whole, model.program(feeds), feeds.values))
    except (CrashError, OutOfTimeError) as error:
        times = str(error)
    if isinstance(times, str):
        raise OnnxLspError(f"the model cannot be timed: {plain_cause(times)}; `onnx-lsp run` finds the node")
    whole, by_offset = times
    by_node: dict[Site, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for offset, seconds in by_offset.items():
        # onnxruntime's own time for an If or a Loop includes that of profiling its body.
        if (origin := model.origin_at(offset)) and not origin.node.syntax.operation.bodies:
            node: NodeHandle | None = origin.calls[0] if origin.calls else origin.node
            while node:
                by_node[node.site][node.at] += seconds
                node = node.holder
    return Times(whole, dict(by_node))
