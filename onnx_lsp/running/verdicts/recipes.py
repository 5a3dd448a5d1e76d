"""Holds a changed model against a recipe: other models, run one after the other, that must give what it gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from onnx_lsp.errors import DisprovedError, UnprovedError
from onnx_lsp.graph.editing.editor import Stage
from onnx_lsp.graph.model.interface import names_of
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.running.blame.findings import describe, plain_cause
from onnx_lsp.running.numbers.criteria import criteria_of
from onnx_lsp.running.runtimes.backends import cause_of, choose_engine
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.sessions import session_of
from onnx_lsp.running.runtimes.tasks import Note, Progress, Whole
from onnx_lsp.running.runtimes.whole_runs import Case, RunWhole
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.verdicts.evidence import Evidence, dead_outputs
from onnx_lsp.running.verdicts.trials import Sample, Trials
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.syntax.spelling import counted


class _Run(NamedTuple):
    """A `Stage`, as the worker gets it."""

    whole: Whole
    inputs: Mapping[str, str]
    outputs: Sequence[str]
    values: Mapping[str, Any]


@dataclass
class Follow:
    """The task that returns, for each sample, the named values at the recipe's end, or why it fails."""

    runs: Sequence[_Run]
    samples: Sequence[Mapping[str, Any]]

    def run(self, note: Note) -> list[dict[str, Any] | str]:
        note(Progress("Running the parts"))
        known: list[dict[str, Any] | str] = [dict(each) for each in self.samples]
        for whole, inputs, outputs, values in self.runs:
            model = onnx.ModelProto.FromString(whole.model)
            weights = _overwrite(model.graph, values)
            session, types = (
                session_of(whole, model, optimised=True),
                {i.name: i.type.tensor_type.elem_type for i in model.graph.input},
            )
            for at, given in enumerate(known):
                if isinstance(given, dict):
                    feeds = {own: given[name] for own, name in inputs.items() if name in given}
                    feeds |= {name: value for name, value in values.items() if name not in weights}
                    try:
                        results = session({name: _as(value, types[name]) for name, value in feeds.items()})
                        given.update(zip(outputs, results, strict=True))
                    except Exception as error:
                        known[at] = cause_of(error)
        return known


def _overwrite(graph: onnx.GraphProto, values: Mapping[str, Any]) -> set[str]:
    """Gives the initializers and Constants of these names the values, in bodies too, and returns their names."""
    found = set[str]()
    for tensor in (each for each in graph.initializer if each.name in values):
        tensor.CopyFrom(tensor_data.tensor_of(values[tensor.name], tensor.name))
        found.add(tensor.name)
    for node in graph.node if values else ():
        if node.op_type == "Constant" and node.output[0] in values:
            node.attribute[0].CopyFrom(
                onnx.helper.make_attribute("value", tensor_data.tensor_of(values[node.output[0]]))
            )
            found.add(node.output[0])
        found.update(name for each in node.attribute if each.HasField("g") for name in _overwrite(each.g, values))
    return found


def _as(value: Any, type_: int) -> Any:
    return (
        value.astype(onnx.helper.tensor_dtype_to_np_dtype(type_), copy=False)
        if type_ and isinstance(value, np.ndarray)
        else value
    )


def prove_by_recipe(changed: Snapshot, recipe: Sequence[Stage], samples: Sequence[Sample], worker: WorkerClient) -> str:
    """Says in words what was shown. Raises DisprovedError or UnprovedError."""
    engine, worker.seconds = choose_engine(None, changed.settings), changed.settings.timeout
    model, runs, drawn = Runnable(changed.source, changed.inference, engine), [], 0
    for stage in recipe:
        runnable = Runnable(stage.model.source, stage.model.inference, engine)
        runnable.seeds = {start: seed + drawn for start, seed in runnable.seeds.items()}  # as they count in the whole
        drawn += len(runnable.seeds)
        outputs = [stage.outputs[name] for name in names_of(runnable.graph, "output")]
        runs.append(_Run(runnable.whole, stage.inputs, outputs, stage.values))
    trials, names = Trials(changed.inference, changed.settings.dims).of(samples, 0), names_of(model.graph, "output")
    try:
        ends = worker.do(Follow(runs, [each.feeds.values for each in trials]))
    except (CrashError, OutOfTimeError) as error:
        raise UnprovedError(f"the model before this step does not run: {error}") from None
    failures = [end for trial, end in zip(trials, ends, strict=True) if isinstance(end, str)]
    if failures and (samples or len(failures) == len(ends)):
        raise UnprovedError(f"what it is held against does not run here: {plain_cause(failures[0])}")
    elements = [model.scope.fact(name).element for name in names]
    cases = [
        Case(
            trial.feeds.values,
            {},
            [_in_type(end[name], element) for name, element in zip(names, elements, strict=True)],
        )
        for trial, end in zip(trials, ends, strict=True)
        if isinstance(end, dict)
    ]
    criteria = replace(
        criteria_of(changed.settings, names, interface=False),
        rtols=dict(zip(names, model.output_tolerances(), strict=True)),
    )
    pairs = {at: at for at in range(len(names))}
    tried = worker.run_whole(RunWhole(model.whole, names, cases, criteria, None, model.rounded_values(), pairs)).tried
    if (last := tried[-1]).failure:
        raise DisprovedError(f"the result fails: {plain_cause(last.failure)}")
    if last.rejected:
        name, deviation = names[last.rejected[0]], last.deviations[last.rejected[0]]
        raise DisprovedError(f"the result is not as it should be: {describe(name, 'what it must be', deviation)}").at(
            [name]
        )
    dead = dead_outputs(model.graph, pairs, [each.summaries for each in tried])
    # Faint numbers are evidence too, if they vary and every bit agrees.
    is_exact = not any(deviation.max_error for each in tried for deviation in each.deviations.values())
    if len(dead) == len(names) and not (is_exact and any(s.min != s.max for each in tried for s in each.summaries)):
        raise UnprovedError(Evidence(dead=dead).dead_in_words)
    what = "its parts give one after the other" if recipe[1:] else "the old model gives with that change"
    return f"gives what {what}, on {counted(len(tried), 'sample')}"


def _in_type(value: Any, element: str) -> Any:
    with np.errstate(all="ignore"):
        return value.astype(dtype_of(element), copy=False) if isinstance(value, np.ndarray) and element else value
