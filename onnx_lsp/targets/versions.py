"""Whether a target loads a model's IR version and opsets."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.graph.model.handles import Model, ir_version
from onnx_lsp.graph.model.ir_versions import least_ir_version
from onnx_lsp.graph.traits import supported_opsets
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.problems import UNKNOWN_SUPPORT, Remedy, TargetProblem
from onnx_lsp.text.spec import schemas


def version_complaints(model: Model, target: Target) -> Iterator[PlacedProblem]:
    for site in model.top_level:
        if (header := site.graph.header) is None:
            continue
        entry, newest = header.get("ir_version"), target.ir_version
        if entry and newest and (ir_version(site) or 0) > newest:
            step = Remedy("ir-version", newest) if least_ir_version(model)[0] <= newest else None
            problem = TargetProblem("unsupported-version", f"loads IR versions only up to {newest}", step=step)
            yield PlacedProblem(problem, span=entry.value_span.shifted(site.origin), about=f"IR version {entry.value}")
        for pair in header.pairs("opset_import"):
            domain, opset = "" if pair.key == "ai.onnx" else pair.key, int(pair.value)
            if (nearest := target.nearest_opset(domain, opset)) != opset:
                bound = f"this domain only {'up to' if nearest < opset else 'from'} opset {nearest}"
                step = None if domain else opset_step(model, opset, nearest)
                problem = (
                    TargetProblem("unsupported-version", f"loads {bound}", step=step)
                    if target.refuses_later_opsets and nearest < opset
                    else TargetProblem(UNKNOWN_SUPPORT, f"is known to run {bound}", step=step)
                )
                yield PlacedProblem(
                    problem, span=pair.value_span.shifted(site.origin), about=f"{domain} opset {opset}".strip()
                )


def opset_step(model: Model, old: int, new: int) -> Remedy | None:
    """Unless it is plain that the step would be refused."""
    names = {
        callee.name for node in model.nodes() if not (callee := node.callee).domain and callee not in model.functions
    }
    is_possible = {old, new} <= set(supported_opsets()) and all(schemas.find("", name, new) for name in names)
    return Remedy("opset", new) if is_possible else None
