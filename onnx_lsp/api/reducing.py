"""Cuts a failing model down to one that fits in a bug report."""

from __future__ import annotations

import math
import os
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx

from onnx_lsp.api import cut_samples, run_preparation
from onnx_lsp.errors import OnnxLspError, Terminated
from onnx_lsp.files.workspace.documents import Document, ModelLike, as_document
from onnx_lsp.files.workspace.host import analyze_document, arguments
from onnx_lsp.files.workspace.projects import real_path
from onnx_lsp.files.workspace.safe_writes import free_name
from onnx_lsp.files.workspace.saving import Saved, format_of_target, save_document, warnings_of
from onnx_lsp.graph.model.interface import names_of, pairs_of
from onnx_lsp.graph.text_edits.directives import toml_value
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.run_results import EVERY_OUTPUT, is_module
from onnx_lsp.lint.project.trust import require_trust
from onnx_lsp.processes import Monitor, StoppedError
from onnx_lsp.running.blame.divergence import Pairs
from onnx_lsp.running.blame.narrowing import rounding_of
from onnx_lsp.running.numbers.criteria import Criteria
from onnx_lsp.running.numbers.deviations import Tolerance
from onnx_lsp.running.reducing import privacy
from onnx_lsp.running.reducing.cases import Case, Watcher
from onnx_lsp.running.reducing.cutting import fed_alike
from onnx_lsp.running.reducing.search import Reducer
from onnx_lsp.running.reducing.shrinking import renamed
from onnx_lsp.running.reducing.symptoms import CommandTest, RunTest, Symptom, Test, harmless_nans, idle_case
from onnx_lsp.running.runtimes.backends import choose_engine
from onnx_lsp.running.runtimes.runnable import Runnable, main_graph
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.verdicts.trials import Trials
from onnx_lsp.text.proto.externals import externals_in
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.syntax.spelling import counted, first_few

Command = str | Sequence[str | os.PathLike[str]]
_ROUNDING = 1e-4  # the relative error up to which a part agrees with the reference's
_PATIENCE = 10  # a later test may take so many times as long as the first, and as many seconds more


@dataclass(frozen=True, eq=False)
class Reduced:
    """The smallest model that was found to fail in the same way."""

    _case: Case = field(repr=False)
    _inputs: tuple[Path, ...] = field(repr=False)  # the user's files, none of which may be written over
    failure: str  # in words
    tests: int  # how many models were tested
    nodes: tuple[int, int]  # before and after
    private: tuple[str, ...]  # the inputs and weights that still hold the user's numbers
    notes: tuple[str, ...]

    @property
    def sample(self) -> Mapping[str, Any]:
        return self._case.feeds

    def to_proto(self) -> onnx.ModelProto:
        return _loaded(self._case)

    def save(self, path: str | os.PathLike[str]) -> list[str]:
        """In the format of the suffix, with its sample and any reference beside it. Returns warnings about the file."""
        return warnings_of(self.saved_as(Path(path))[0])

    def saved_as(self, target: Path) -> tuple[Saved, list[str]]:
        """Also returns notes on the other files."""
        data, document = cut_samples.packed(dict(self.sample), is_plain=True), as_document(self.to_proto())
        if self._case.reference is None:
            return cut_samples.save_with_sample(document, target, data, self._inputs), []
        path = free_name(target, f"{target.stem}_reference", target.suffix)
        directive = f'# onnx-lsp: reference = {toml_value(path.name)}\n# onnx-lsp: compare = "numbers"\n'
        saved = cut_samples.save_with_sample(
            replace(document, text=directive + document.text), target, data, self._inputs
        )
        save_document(as_document(_loaded(self._case.reference)), path, inputs=self._inputs)
        return saved, [f"the same part of the reference is in {path}"]


def require_other_file(target: Path, *given: Path | None) -> None:
    """Refuses a file that could not be written, before the search is made in vain."""
    format_of_target(target)
    if not target.absolute().parent.is_dir():
        raise OnnxLspError(f"cannot write {target}: there is no such folder")
    if real_path(target) in {real_path(each) for each in given if each}:
        raise OnnxLspError(f"cannot write {target}: it is the model, or its reference")


def _loaded(case: Case) -> onnx.ModelProto:
    model = case.copy().model
    for tensor in tensor_data.tensors_in(model):
        tensor_data.load(tensor, case.weights)
    return model


def reduce_snapshot(
    snapshot: Snapshot,
    path: Path | None,
    monitor: Monitor,
    samples: Sequence[Any] = (),
    *,
    runtime: str | None = None,
    fails: Command | None = None,
    folder: Path | None = None,
) -> Reduced:
    """If the user stops it after the first test, it returns the smallest so far. The command runs in the `folder`."""
    settings = snapshot.settings
    run_preparation.require_runnable(snapshot, path, force=True, how_to_force="")
    require_trust(snapshot.configuration)
    if fails is not None and (runtime or settings.reference):
        raise OnnxLspError("a command decides by itself what fails, so it takes no runtime and no reference")
    if is_module(settings.reference):
        raise OnnxLspError("a PyTorch module cannot be cut; export it, and give that file as the reference")
    model = Runnable(snapshot.source, snapshot.inference, choose_engine(runtime, settings))
    with WorkerClient(monitor) as worker:
        worker.seconds = settings.timeout
        test = _test_for(snapshot, model, worker) if fails is None else CommandTest(_words_of(fails), folder, worker)
        case, symptom, seconds = _failing(_cases(snapshot, model, samples, worker), test, monitor)
        worker.seconds = min(settings.timeout or math.inf, _PATIENCE * (seconds + 1))
        watcher = Watcher(case, model.engine.for_a_reference, worker)
        if isinstance(test, RunTest):
            test.harmless = harmless_nans(watcher)
        reducer = Reducer(watcher, symptom, test, lambda message: monitor.report(message, None))
        caveats = _run(reducer)
    best, locations = reducer.best, {external.location for external, _ in externals_in(snapshot.tree)}
    own = [path, *(path.parent / each for each in locations)] if path else []
    inputs = (*own, *(each for each in (settings.reference, *samples, *settings.sample) if isinstance(each, Path)))
    nodes, failure = (case.node_count, best.node_count), str(reducer.symptom)
    summary = f"{nodes[1]:,} of {counted(nodes[0], 'node')} left after {counted(reducer.tests, 'test')}, and {failure}"
    notes = summary, *caveats, *_left_in(best)
    return Reduced(best, inputs, failure, reducer.tests, nodes, tuple(privacy.users_numbers(best)), notes)


def _failing(cases: Iterable[Case], test: Test, monitor: Monitor) -> tuple[Case, Symptom, float]:
    """Returns the first case that fails, how it does, and the seconds that its test took."""
    monitor.report("Looking for the failure", None)
    tried = 0
    for case in cases:
        start, tried = time.monotonic(), tried + 1
        if symptom := test(case):
            seconds = time.monotonic() - start
            if isinstance(test, CommandTest) and (idle := test(idle_case(case))) and idle.is_like(symptom):
                raise OnnxLspError(f"{symptom}; it does so on a trivial model too, so this model is not the cause")
            return case, symptom, seconds
    if isinstance(test, RunTest) and test.obstacle:
        raise OnnxLspError(f"the model runs, but what it is held against does not: {test.obstacle}")
    what = "the command ends with status 0" if isinstance(test, CommandTest) else "the model does not fail"
    raise OnnxLspError(f"{what} on {counted(tried, 'sample')}, so there is nothing to keep")


def _run(reducer: Reducer) -> list[str]:
    """Returns what the user must know of how the search ended. However it does, its best case is worth having."""
    try:
        reducer.run()
        is_steady = reducer.fails_again()
    except (StoppedError, KeyboardInterrupt, Terminated):
        return ["it was stopped early, so this is the smallest so far"]
    except Exception as error:
        return [f"this is the smallest so far, since the search could not go on ({type(error).__name__}: {error})"]
    return [] if is_steady else ["it did not fail when it was tested once more, so the failure comes and goes"]


def _left_in(case: Case) -> Iterator[str]:
    if private := privacy.users_numbers(case):
        yield f"some of your weights or data are left, in {first_few(private)}"
    else:
        yield "none of your weights or data are left, but for sizes, axes and attributes"
    if left := [word for word, has in (("names", privacy.has_names), ("metadata", privacy.has_metadata)) if has(case)]:
        yield f"it still has your {' and '.join(left)}"


def _words_of(command: Command) -> list[str]:
    try:
        words = shlex.split(command, posix=os.name != "nt") if isinstance(command, str) else list(map(str, command))
    except ValueError as error:
        raise OnnxLspError(f"the command cannot be read: {error}") from None
    if not any("{}" in word for word in words):
        raise OnnxLspError("the command needs `{}` where the model's file goes")
    # On Windows a backslash is no escape, and shlex then leaves the quotes on.
    return [word.strip('"') for word in words] if os.name == "nt" and isinstance(command, str) else words


def _test_for(snapshot: Snapshot, model: Runnable, worker: WorkerClient) -> Test:
    """A part has other outputs, so only the thresholds for all outputs hold."""
    settings = snapshot.settings
    tables = settings.max_error, settings.min_cosine, settings.min_snr
    general = ({name: limit for name, limit in table.items() if name == EVERY_OUTPUT} for table in tables)
    criteria = Criteria(Tolerance(settings.rtol, settings.atol), *general)  # type: ignore[arg-type]
    return RunTest(model.engine, criteria, _ROUNDING if settings.reference else rounding_of(model), worker)


def _cases(snapshot: Snapshot, model: Runnable, samples: Sequence[Any], worker: WorkerClient) -> Iterator[Case]:
    given = run_preparation.samples_of(samples or snapshot.settings.sample)
    proto = onnx.ModelProto.FromString(model.whole.model)
    reference = _reference_of(snapshot, model, worker) if snapshot.settings.reference else None
    for trial in Trials(snapshot.inference, snapshot.settings.dims).of(given, 0):
        theirs = reference and replace(reference, feeds=fed_alike(reference.model, trial.feeds.values))
        yield Case(proto, trial.feeds.values, model.weights, theirs)


def _reference_of(snapshot: Snapshot, model: Runnable, worker: WorkerClient) -> Case:
    """Returns the reference with the model's name for each value that has a counterpart there."""
    assert snapshot.settings.reference and snapshot.tree.main
    ours, other = snapshot.tree.main, snapshot.host.model(snapshot.settings.reference)
    theirs = main_graph(other.inference.tree, "the reference")
    pairs = Pairs(
        snapshot.tree, other.inference.tree, pairs_of(ours, theirs, "output"), worker.checkpoint, by_position=False
    )
    counterparts = {own: found[0] for own, found in pairs.candidates.items()}
    counterparts |= {
        names_of(ours, "input")[i]: names_of(theirs, "input")[j] for i, j in pairs_of(ours, theirs, "input").items()
    }
    names, taken = {their: own for own, their in counterparts.items()}, {*ours.producers, *counterparts}
    whole = Runnable(other.source, other.inference, model.engine).whole
    case = Case(onnx.ModelProto.FromString(whole.model), {}, whole.weights)
    return renamed(case, lambda name: names.get(name) or (f"{name}_reference" if name and name in taken else name))


def reduce_document(
    document: Document,
    settings: Mapping[str, Any],
    origin: str,
    monitor: Monitor,
    samples: Sequence[Any],
    **options: Any,
) -> Reduced:
    # A reference in the settings is about another question than a command's or a runtime's failure.
    is_other = not settings.get("reference") and (options.get("runtime") or options.get("fails") is not None)
    given = {**settings, "compare": "numbers"} | ({"reference": ""} if is_other else {})
    return reduce_snapshot(
        analyze_document(document, arguments(given, origin)), document.path, monitor, samples, **options
    )


def reduce(
    model: ModelLike,
    sample: Any = None,
    *,
    reference: str | os.PathLike[str] | None = None,
    runtime: str | None = None,
    fails: Command | None = None,
    timeout: float | None = None,
    trust: bool = False,
) -> Reduced:
    """Returns the smallest model that fails as this one does. Raises OnnxLspError if it does not fail.

    The failure is that of a run on the `runtime`, of a comparison with the `reference`, or of the command `fails`, in
    which `{}` stands for a model's file and `{sample}` for its sample. `sample` and `trust` are as for `run`.
    """
    settings = {"reference": reference and os.fspath(reference), "timeout": timeout, "trust": trust}
    samples = [] if sample is None else [Path(sample).absolute() if isinstance(sample, str | os.PathLike) else sample]
    return reduce_document(as_document(model), settings, "the call", Monitor(), samples, runtime=runtime, fails=fails)
