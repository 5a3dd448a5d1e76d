"""Makes a model ready for quantising, and keeps every change to what the targets take."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Change, Editor
from onnx_lsp.graph.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.passes.steps.inline import inline_calls
from onnx_lsp.passes.steps.opset import change_opset
from onnx_lsp.passes.steps.simplify.step import apply_rules
from onnx_lsp.passes.steps.weight_inputs import freeze_exported_weights
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.checking import judge
from onnx_lsp.targets.sorting import Sorted

BY_CHANNEL = 13  # the first opset in which DequantizeLinear has a scale for each channel


def new_objection(before: Model, after: Model, targets: Sequence[Target], *, but: Sequence[str] = ()) -> str:
    """Returns in words what a target has against the second model only, or "". `but` has codes that do not count."""
    for target in targets:
        old, new = (judge(model, Sorted(model), target) for model in (before, after))
        known = {(each.problem.code, each.subject) for each in old}
        for each in new:
            if each.problem.code not in but and (each.problem.code, each.subject) not in known:
                return each.message(target)
    return ""


def prepared(edit: Editor, is_kept: Callable[[NodeHandle], bool], targets: Sequence[Target]) -> tuple[Model, Model]:
    """Returns the model with each weight at its layer, and the same at an opset in which it can compute in int8."""

    def changed(model: Model, change: Change) -> Model:
        trial = edit.trial(model)
        try:
            change(trial)
            trial.finish()
        except OnnxLspError:  # the search then has less to choose from
            return model
        if new_objection(model, trial.model, targets):
            return model
        edit.notes += trial.notes
        return trial.model

    def simplify(trial: Editor) -> None:
        nodes = trial.model.nodes_of(trial.model.top_level[0])
        if not any(map(is_kept, trial.model.nodes())):
            apply_rules(trial, keeps_rounding=False)
        elif others := [node for node in nodes if not is_kept(node) and not node.bodies]:
            apply_rules(trial, others, keeps_rounding=False)

    model = edit.model
    for change in (freeze_exported_weights, lambda trial: inline_calls(trial, but=is_kept), simplify):
        model = changed(model, change)
    is_old = opsets_at(model.top_level[0])[""] < BY_CHANNEL
    return model, changed(model, lambda trial: change_opset(trial, BY_CHANNEL)) if is_old else model
