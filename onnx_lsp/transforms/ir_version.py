"""Changes the IR version, for a runtime that loads only older ones."""

from __future__ import annotations

import onnx

from onnx_lsp.editing.editor import Editor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import ir_version
from onnx_lsp.model.ir_versions import least_ir_version
from onnx_lsp.transforms.registry import transformation

_OLDEST = 4  # before it, initializers mean something else


# The finding `unsupported-version` offers it.
@transformation("ir-version", "Change the IR version", offers=lambda *_: ())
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
