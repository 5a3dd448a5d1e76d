"""A language server and linter for ONNX models.

The names here, in `onnx_lsp.plugin` and in `onnx_lsp.testing` are the public API; every other module is private. They
load on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx_lsp.api.checking import Diagnostic as Diagnostic
    from onnx_lsp.api.checking import check as check
    from onnx_lsp.api.comparing import Comparison as Comparison
    from onnx_lsp.api.comparing import Difference as Difference
    from onnx_lsp.api.comparing import Match as Match
    from onnx_lsp.api.comparing import compare as compare
    from onnx_lsp.api.comparing import find as find
    from onnx_lsp.api.editing import Edited as Edited
    from onnx_lsp.api.editing import edit as edit
    from onnx_lsp.api.extracting import Extracted as Extracted
    from onnx_lsp.api.extracting import extract as extract
    from onnx_lsp.api.inferring import Shapes as Shapes
    from onnx_lsp.api.inferring import ValueType as ValueType
    from onnx_lsp.api.inferring import infer_shapes as infer_shapes
    from onnx_lsp.api.informing import BlockInfo as BlockInfo
    from onnx_lsp.api.informing import Info as Info
    from onnx_lsp.api.reducing import Reduced as Reduced
    from onnx_lsp.api.reducing import reduce as reduce
    from onnx_lsp.api.run_reports import NumericDifference as NumericDifference
    from onnx_lsp.api.running import RunResult as RunResult
    from onnx_lsp.api.running import load_sample as load_sample
    from onnx_lsp.api.running import run as run
    from onnx_lsp.api.running import save_sample as save_sample
    from onnx_lsp.api.size_conditions import SizeCondition as SizeCondition
    from onnx_lsp.errors import OnnxLspError as OnnxLspError
    from onnx_lsp.graph.model.interface import InterfaceChange as InterfaceChange
    from onnx_lsp.ide.graph_view.notebook import info as info
    from onnx_lsp.lint.analysis.error_growth import BlockError as BlockError
    from onnx_lsp.lint.project.run_results import OutputError as OutputError
    from onnx_lsp.lint.project.run_results import Summary as Summary
    from onnx_lsp.lint.project.run_results import Suspect as Suspect
    from onnx_lsp.running.pytorch.inputs import infer_input_info as infer_input_info

_HOMES = {
    "BlockError": "lint.analysis.error_growth",
    "BlockInfo": "api.informing",
    "Comparison": "api.comparing",
    "Diagnostic": "api.checking",
    "Difference": "api.comparing",
    "Edited": "api.editing",
    "Extracted": "api.extracting",
    "Info": "api.informing",
    "InterfaceChange": "graph.model.interface",
    "Match": "api.comparing",
    "NumericDifference": "api.run_reports",
    "OnnxLspError": "errors",
    "OutputError": "lint.project.run_results",
    "Reduced": "api.reducing",
    "RunResult": "api.running",
    "Shapes": "api.inferring",
    "SizeCondition": "api.size_conditions",
    "Summary": "lint.project.run_results",
    "Suspect": "lint.project.run_results",
    "ValueType": "api.inferring",
    "check": "api.checking",
    "compare": "api.comparing",
    "edit": "api.editing",
    "extract": "api.extracting",
    "find": "api.comparing",
    "infer_input_info": "running.pytorch.inputs",
    "infer_shapes": "api.inferring",
    "info": "ide.graph_view.notebook",
    "load_sample": "api.running",
    "reduce": "api.reducing",
    "run": "api.running",
    "save_sample": "api.running",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
