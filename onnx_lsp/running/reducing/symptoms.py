"""The ways in which a case can fail, and whether two failures are the same."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.processes import CrashError, OutOfTimeError, kill_children
from onnx_lsp.running.blame.findings import plain_cause
from onnx_lsp.running.numbers.criteria import Criteria
from onnx_lsp.running.numbers.deviations import deviation_of, is_beyond
from onnx_lsp.running.reducing.cases import Case, Watcher, graphs_in, has_nan, nodes_in, reads_of
from onnx_lsp.running.runtimes.backends import runtime_in_words
from onnx_lsp.running.runtimes.other_runtimes import write_with_weights
from onnx_lsp.running.runtimes.tasks import Engine
from onnx_lsp.running.runtimes.whole_runs import Results
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.sample_files import write_sample

_POLL_SECONDS = 0.05
_TAIL_BYTES = 4000
_AN_ERROR = re.compile(r"E: |(?=\S).*\b(error|fatal|assertion)\b.*:", re.IGNORECASE)
_WORD = re.compile(r"[^\s'\"`()\[\]{}<>,;=]+")


class Symptom(NamedTuple):
    kind: str  # in words; two failures must have the same
    message: str = ""  # and the same words here, but for numbers, paths and the names in their models
    names: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"{self.kind}: {plain_cause(self.message)}" if self.message else self.kind

    def is_like(self, other: Symptom) -> bool:
        words = [self._words(), other._words()]
        if self.kind != other.kind or words[0] == words[1]:
            return self.kind == other.kind
        # A name may also be a plain word, and only one of the models may have it.
        names = {word.strip(".:") for name in self.names | other.names for word in _WORD.findall(name)}
        ours, theirs = ([word for word in each if not names.issuperset(word.split(":"))] for each in words)
        return ours == theirs

    def _words(self) -> list[str]:
        words = (word.strip(".:") for word in _WORD.findall(self.message))
        return [word for word in words if re.search(r"[^\W_]", word) and not re.search(r"[0-9/\\]", word)]


Test = Callable[[Case], Symptom | None]  # None if the case does not fail


def _names_in(case: Case) -> frozenset[str]:
    def names() -> Iterable[str]:
        for graph in graphs_in(case.model.graph):
            yield from (graph.name, *(each.name for each in graph.input), *(each.name for each in graph.initializer))
            yield from (name for node in graph.node for name in (node.name, *node.output))
            yield from (size.dim_param for each in graph.input for size in each.type.tensor_type.shape.dim)

    return frozenset(names())


@dataclass
class CommandTest:
    """The user's command fails if it ends with a status other than 0, or does not end."""

    words: Sequence[str]
    folder: Path | None  # in which it runs
    worker: WorkerClient  # for its time limit, and for the user's wish to stop

    def __call__(self, case: Case) -> Symptom | None:
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            tempfile.TemporaryFile() as printed,
            tempfile.TemporaryFile() as complaints,
        ):
            files = {"{}": Path(scratch, "model.onnx"), "{sample}": Path(scratch, "sample.npz")}
            write_with_weights(case.copy().model, case.weights, files["{}"])
            with files["{sample}"].open("wb") as file:
                write_sample(dict(case.feeds), file, ".npz", is_plain=True)
            words = [re.sub(r"\{(sample)?\}", lambda found: str(files[found[0]]), each) for each in self.words]
            if (status := self._status_of(words, printed, complaints)) is None:
                return Symptom("the command does not end in time")
            message = (_last_words(complaints) or _last_words(printed)).replace(scratch, ".")
        kind = f"the command {f'dies of signal {-status}' if status < 0 else f'ends with status {status}'}"
        return Symptom(kind, message, _names_in(case)) if status else None

    def _status_of(self, words: Sequence[str], printed: IO[bytes], complaints: IO[bytes]) -> int | None:
        try:
            child = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=complaints,
                cwd=self.folder,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise OnnxLspError(f"the command cannot be started: {error}") from None
        start, seconds = time.monotonic(), self.worker.seconds
        try:
            while not seconds or time.monotonic() - start < seconds:
                with suppress(subprocess.TimeoutExpired):
                    return child.wait(_POLL_SECONDS)
                self.worker.checkpoint()
            return None
        finally:
            if child.poll() is None:
                kill_children(child.pid)
            if sys.platform != "win32":  # the children that it has left behind are still in its group
                with suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)
            child.kill()
            child.wait()


def _last_words(file: IO[bytes]) -> str:
    """Returns the last line, after the last other that tells of an error, since a compiler ends with a mere count."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = [line for line in file.read().decode(errors="replace").splitlines() if re.search(r"\w", line)]
    return " ".join([*list(filter(_AN_ERROR.match, lines[:-1]))[-1:], *lines[-1:]])


@dataclass
class RunTest:
    """A default session fails, gives NaN, or differs from the reference or else from onnxruntime's plain nodes."""

    engine: Engine
    criteria: Criteria
    rounding: float  # the relative error that is no difference
    worker: WorkerClient
    harmless: Collection[str] = ()  # the values whose NaNs never reach an output of the whole model
    obstacle: Symptom | None = None  # how the other side of a comparison has last failed

    def __call__(self, case: Case) -> Symptom | None:
        title, other = runtime_in_words(self.engine.runtime), case.reference or case
        if isinstance(outputs := self._outputs(case, self.engine, is_plain=False), Symptom):
            return outputs
        wanted = self._outputs(other, self.engine.for_a_reference, is_plain=not case.reference)
        if isinstance(wanted, Symptom):
            self.obstacle = wanted
            return None
        draws = any(traits.draws(node.op_type, node.input) for node in nodes_in(case.model.graph))
        for name in (name for name in outputs if name in wanted and not (draws and self.engine.is_another)):
            deviation = deviation_of(outputs[name], wanted[name], self.criteria.tolerance)
            if not self.criteria.accepts(name, deviation) and is_beyond(deviation, self.rounding):
                what = "shapes" if deviation.mismatch else "numbers"
                whose = "the reference" if case.reference else "onnxruntime does node by node"
                return Symptom(f"{title} gives other {what} than {whose}")
        gives, is_given = (
            any(has_nan(value) and name not in self.harmless for name, value in each.items())
            for each in (outputs, case.feeds)
        )
        return Symptom("the model makes a NaN") if gives and not is_given else None

    def _outputs(self, case: Case, engine: Engine, *, is_plain: bool) -> dict[str, object] | Symptom:
        title = runtime_in_words(engine.runtime)
        try:
            (results,) = self.worker.do(Results(case.whole(engine), [case.feeds], is_plain))
        except CrashError as error:
            return Symptom(f"{title} crashes ({str(error).partition(':')[0]})")
        except OutOfTimeError:
            return Symptom(f"{title} does not end in time")
        if isinstance(results, str):
            return Symptom(f"{title} fails", results, _names_in(case))
        return dict(zip((each.name for each in case.model.graph.output), results, strict=False))


def harmless_nans(watcher: Watcher) -> set[str]:
    """Returns the values whose NaNs the model masks on purpose."""
    graph, nans = watcher.case.model.graph, watcher.seen.nans
    harmful = nans.intersection(each.name for each in graph.output)
    for node in reversed(graph.node):
        harmful |= set() if harmful.isdisjoint(node.output) else nans.intersection(reads_of(node))
    return nans - harmful


def idle_case(unlike: Case) -> Case:
    """Returns a trivial model that shares no operator with the case."""
    used = {node.op_type for node in nodes_in(unlike.model.graph)}
    operator = next((each for each in ("Relu", "Neg", "Abs", "Exp", "Floor") if each not in used), "Identity")
    graph = f"idle (float[1,2] x) => (float[1,2] y) {{ y = {operator} (x) }}"
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : 13]> {graph}')
    return Case(model, {"x": np.ones((1, 2), np.float32)}, None)
