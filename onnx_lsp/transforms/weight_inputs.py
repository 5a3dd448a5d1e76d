"""Takes weights out of a model's inputs."""

from __future__ import annotations

from onnx_lsp.editing.editor import Editor
from onnx_lsp.model.interface import weights_among_inputs
from onnx_lsp.transforms.registry import transformation


# The finding `weights-as-inputs` offers it.
@transformation("freeze-weights", "Take weights out of the inputs", offers=lambda *_: ())
def freeze_weights(edit: Editor) -> None:
    if (main := edit.model.main) is None:
        return
    for index in weights_among_inputs(edit.model):
        if main.graph.inputs[index].tensor:
            edit.declare(main, "values", edit.text.take(edit.declarations(main, "inputs"), index))
        edit.undeclare(main, "inputs", index)
