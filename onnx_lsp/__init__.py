"""A language server and linter for ONNX models.

The names here and in `onnx_lsp.testing` are the public API; every other module is private. They load on first use, so
that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx_lsp.errors import OnnxLspError as OnnxLspError
    from onnx_lsp.execution.pytorch.inputs import infer_input_info as infer_input_info
    from onnx_lsp.rules.evidence import Summary as Summary
    from onnx_lsp.workspace.comparing import Comparison as Comparison
    from onnx_lsp.workspace.comparing import Difference as Difference
    from onnx_lsp.workspace.comparing import Match as Match
    from onnx_lsp.workspace.comparing import compare as compare
    from onnx_lsp.workspace.comparing import find as find
    from onnx_lsp.workspace.diagnostics import Diagnostic as Diagnostic
    from onnx_lsp.workspace.diagnostics import check as check
    from onnx_lsp.workspace.extracting import Extracted as Extracted
    from onnx_lsp.workspace.extracting import extract as extract
    from onnx_lsp.workspace.running import NumericDifference as NumericDifference
    from onnx_lsp.workspace.running import RunResult as RunResult
    from onnx_lsp.workspace.running import load_sample as load_sample
    from onnx_lsp.workspace.running import run as run
    from onnx_lsp.workspace.running import save_sample as save_sample
    from onnx_lsp.workspace.shape_report import Shapes as Shapes
    from onnx_lsp.workspace.shape_report import ValueType as ValueType
    from onnx_lsp.workspace.shape_report import infer_shapes as infer_shapes

_HOMES = {
    "Comparison": "workspace.comparing",
    "Diagnostic": "workspace.diagnostics",
    "Difference": "workspace.comparing",
    "Extracted": "workspace.extracting",
    "Match": "workspace.comparing",
    "NumericDifference": "workspace.running",
    "OnnxLspError": "errors",
    "RunResult": "workspace.running",
    "Shapes": "workspace.shape_report",
    "Summary": "rules.evidence",
    "ValueType": "workspace.shape_report",
    "check": "workspace.diagnostics",
    "compare": "workspace.comparing",
    "extract": "workspace.extracting",
    "find": "workspace.comparing",
    "infer_input_info": "execution.pytorch.inputs",
    "infer_shapes": "workspace.shape_report",
    "load_sample": "workspace.running",
    "run": "workspace.running",
    "save_sample": "workspace.running",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
