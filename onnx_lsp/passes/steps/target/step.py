"""The step that makes a model fit for a target. An installed runtime has the last word."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Change, Editor, RuntimeAnswer
from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.selection import results_named
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.expand.search import tidy
from onnx_lsp.passes.steps.expand.step import room_of
from onnx_lsp.passes.steps.registry import Choice, step, step_named
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.passes.steps.target.mending import Mender, kind_of
from onnx_lsp.passes.steps.target.refusals import listed_obstacles, place_of
from onnx_lsp.targets.catalog import RUNTIMES, Target
from onnx_lsp.targets.checking import judge
from onnx_lsp.targets.problems import UNKNOWN_SUPPORT
from onnx_lsp.targets.sorting import Sorted
from onnx_lsp.text.syntax.spelling import listed

_WAYS_PER_NODE = 3


@step("target", "Rewrite the model for a target", offers=lambda *_: (), choices=lambda _: map(Choice, RUNTIMES))
def fit_to_target(edit: Editor, target: Target, *, only: Sequence[str] = ()) -> None:
    """`only` names the nodes or operators to rewrite, and then the others may stay refused."""
    require_sound(before := edit.model)
    mender = Mender(edit, target)
    mender.run(results_named(before, only) if only else None)
    answer = None if only else _last_word(edit, target, has_obstacles=bool(mender.obstacles))
    if mender.obstacles and (answer is None or answer.fault):
        raise listed_obstacles(before, edit.model, target, mender)
    if answer and answer.fault:
        fault = f"{answer.runtime} {answer.fault}, and no rewrite that is known here helps"
        raise OnnxLspError(fault + place_of(before, answer.results[-1:])).at(answer.results[-1:])
    unname_shared_placeholders(edit, before)
    edit.has_narrowed = _count_of_doubles(edit.model) < _count_of_doubles(before)
    edit.notes += ["it now computes in float where it had doubles"] * edit.has_narrowed
    edit.notes += _notes(edit.model, target, mender, answer, is_whole=not only)


def _last_word(edit: Editor, target: Target, *, has_obstacles: bool) -> RuntimeAnswer | None:
    """Runs the model on the target itself, and rewrites what fails there, for as long as that leads further."""
    ask = partial(edit.runner.answer_of, target.spelt) if edit.runner and not target.path else lambda *_, **__: None
    answer, deadline = ask(edit.model, finds_nodes=not has_obstacles), time.monotonic() + limits.MENDING_SECONDS
    while answer and answer.fault and not has_obstacles:
        for title, change in _cures(edit.model, target, answer.results):
            trial = edit.trial()
            change(trial)
            if trial.commit().source.text == edit.model.source.text or Mender(trial, target).obstacles_of(trial.model):
                continue
            if time.monotonic() > deadline:
                return answer
            now = ask(trial.model, finds_nodes=True)
            if now and (not now.fault or _position(trial.model, now) > _position(trial.model, answer)):
                edit.adopt(trial)
                edit.notes.append(f"{title}, since {answer.runtime} {answer.fault}")
                answer = now
                break
        else:
            break
    return answer


def _position(model: Model, answer: RuntimeAnswer) -> int:
    """Returns where the last of the blamed nodes stands. The search for them goes from the front."""
    producers = model.top_level[0].graph.producers
    return max((producers[name] for name in answer.results if name in producers), default=-1)


def _cures(model: Model, target: Target, blamed: Sequence[str]) -> Iterator[tuple[str, Change]]:
    """Yields changes that may get past a fault which the target's data does not know of."""

    def rewrite_alike(name: str, way: int, edit: Editor) -> None:
        if node := edit.main.value(name).producer:
            speller = Mender(edit, target).speller([kind_of(node)])
            for each in [each for each in edit.main.nodes(node.operator) if _is_like(each, node)]:
                speller.rewrite(each, passing_over=way)
            tidy(edit.main, room_of(edit))

    main = model.top_level[0]
    for way in range(_WAYS_PER_NODE):
        for name in reversed(blamed):
            if producer := model.value(main, name).producer:
                yield f"wrote {producer.callee} in another way", partial(rewrite_alike, name, way)
        if not way:
            yield "took out the declared types of inner values", step_named("strip-types").run
            yield "simplified the model", step_named("simplify").run


def _is_like(node: Node, other: Node) -> bool:
    def sources(each: Node) -> list[str]:
        return [value.producer.operator if value.producer else value.role for value in each.inputs]

    return node.operation == other.operation and sources(node) == sources(other)


def _count_of_doubles(model: Model) -> int:
    kinds = Sorted(model).kinds.items()
    is_double = (
        (places, any(f and f.element == "double" for f in k.results)) for k, places in kinds if k.key != "Cast"
    )
    return sum(len(places) for places, holds in is_double if holds)


def _notes(
    model: Model, target: Target, mender: Mender, answer: RuntimeAnswer | None, *, is_whole: bool
) -> Iterator[str]:
    if rewritten := [each for each in mender.rewritten if all(each != left.subject for left in mender.obstacles)]:
        yield f"rewrote for {target}: {', '.join(rewritten)}"
    if mender.approximated:
        yield f"approximated, as the threshold allows: {', '.join(sorted(mender.approximated))}"
    if answer:
        yield f"{answer.runtime} runs the result here, {answer.agreement}"
    elif is_whole:
        doubts = (each.subject for each in judge(model, Sorted(model), target) if each.problem.code == UNKNOWN_SUPPORT)
        unknown = f", and cannot tell for {listed(list(names))}" if (names := dict.fromkeys(doubts)) else ""
        yield f"the result was not run on {target}; its {'file' if target.path else 'data'} refuses nothing{unknown}"
