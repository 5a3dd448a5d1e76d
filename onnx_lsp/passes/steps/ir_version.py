"""Changes the IR version, for a runtime that loads only older ones."""

from __future__ import annotations

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import ir_version
from onnx_lsp.graph.model.ir_versions import least_ir_version
from onnx_lsp.passes.steps.registry import Choice, step

_OLDEST = 4  # before it, initializers mean something else
_VERSIONS = [Choice(str(version)) for version in range(onnx.IR_VERSION, _OLDEST - 1, -1)]


# The finding `unsupported-version` offers it.
@step("ir-version", "Change the IR version", offers=lambda *_: (), choices=lambda _: _VERSIONS)
def change_ir_version(edit: Editor, version: int) -> None:
    main = edit.model.main
    if main is None or (old := ir_version(main)) is None:
        raise OnnxLspError("there is no `ir_version` to change")
    if old < _OLDEST or not _OLDEST <= version <= onnx.IR_VERSION:
        raise OnnxLspError(f"the IR version can be changed only from and to versions {_OLDEST} to {onnx.IR_VERSION}")
    least, cause = least_ir_version(edit.model)
    if version < min(least, old):
        raise OnnxLspError(f"cannot change to IR version {version}: the model has {cause}, which came with {least}")
    edit.set_header(main, "ir_version", version)
