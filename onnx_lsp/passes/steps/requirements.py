"""What a model must be like before a step rewrites its nodes."""

from __future__ import annotations

from onnx_lsp.errors import OnnxLspError, UnsoundError
from onnx_lsp.graph.model.handles import Model, opsets_at
from onnx_lsp.graph.text_edits.sorting import is_unsorted
from onnx_lsp.text.syntax.sites import Site


def require_sound(model: Model) -> None:
    if not model.main or "" not in opsets_at(model.main):
        raise OnnxLspError("the model names no opset for ONNX's own operators, which the change may need")
    if any(map(is_unsorted, model.graphs())):
        raise UnsoundError("its nodes are not in order; --fix before it sorts them")
    if undefined := model.undefined_names:
        raise UnsoundError(f"`{undefined[0]}` is not defined; put that right first")
    for site in model.graphs():
        results = [name for node in site.graph.nodes for name in node.outputs if name]
        scope = model.inference.scope_of(site)
        if len(set(results)) < len(results) or (site == model.main and scope and scope.has_errors):
            raise UnsoundError("the model has errors, which `onnx-lsp check` shows")


def require_opset(main: Site, first: int) -> None:
    if (opset := opsets_at(main)[""]) < first:
        raise OnnxLspError(f"opset {opset} is too old; put `--opset 13` first")
