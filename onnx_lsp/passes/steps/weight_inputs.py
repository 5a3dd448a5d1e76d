"""Takes weights out of a model's inputs."""

from __future__ import annotations

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import ir_version
from onnx_lsp.graph.model.interface import weights_among_inputs
from onnx_lsp.passes.steps.registry import step

_MANY = 16


# The finding `weights-as-inputs` offers it.
@step("freeze-weights", "Take weights out of the inputs", offers=lambda *_: ())
def freeze_weights(edit: Editor) -> None:
    if (main := edit.model.main) is None:
        return
    for index in weights_among_inputs(edit.model):
        if main.graph.inputs[index].tensor:
            edit.declare(main, "values", edit.text.take(edit.declarations(main, "inputs"), index))
        edit.undeclare(main, "inputs", index)


def freeze_exported_weights(edit: Editor) -> None:
    """Takes the weights out of the inputs if an exporter has listed them all there, as PyTorch once did.

    A few inputs with defaults, or some among other weights, are there for a caller to override. They stay.
    """
    listed, main = weights_among_inputs(edit.model), edit.model.main
    if not main or len(listed) < _MANY or edit.model.carried_uses.trained:
        return
    weights = {each.name for each in (*main.graph.inputs, *main.graph.values) if each.tensor}
    if len(listed) == len(weights):
        freeze_weights(edit)
        edit.commit()
        edit.notes.append(f"its exporter listed all {len(listed):,} weights as inputs; they are now constants")


def raise_ir_version(edit: Editor, least: int) -> None:
    main = edit.model.main
    if main and (version := ir_version(main)) and version < least:
        edit.set_header(main, "ir_version", least)
        for index, given in enumerate(main.graph.inputs if version < 4 else ()):
            if not given.tensor and edit.model.value(main, given.name).initializer:
                edit.undeclare(main, "inputs", index)  # it was a constant, and would now be an input with a default
