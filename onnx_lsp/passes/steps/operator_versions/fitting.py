"""Whether a node can be written at some opset."""

from __future__ import annotations

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Node
from onnx_lsp.passes.steps.operator_versions import versions
from onnx_lsp.text.spec import schemas


def misfit_at(node: Node, opset: int) -> str | None:
    """Says why the node cannot be carried to the opset, if so. That is tried on a copy."""
    if node.callee.domain or node.schema is None or node.bodies:
        return None
    graph, own = node.graph, node.graph.opset
    results = [graph.new_value("trial") if each else OMITTED for each in node.outputs]
    copy = Builder.before(node).node(node.callee, node.inputs, results)
    copy.operation = node.operation
    for result, original in zip(results, node.outputs, strict=True):
        result.is_pinned |= original.is_used and bool(result)
    try:
        graph.root.opsets[""] = opset
        for source, target in versions.way_of(node.operator, own, opset):
            versions.step(copy, source, target)
        return _misfit_of_types(copy, opset)
    except OnnxLspError as error:
        return str(error)
    finally:
        graph.root.opsets[""] = own
        for result in results:
            result.is_pinned = False
        graph.prune([*results, *copy.results])


def _misfit_of_types(node: Node, opset: int) -> str | None:
    schema = schemas.find("", node.callee.name, opset)
    for position, value in enumerate(node.inputs):
        parameter, type_ = schema and schema.input(position), value.fact.schema_type
        if value and parameter and type_ and type_ not in parameter.types:
            return f"at opset {opset} it takes no {value.fact.element or type_}"
    return None
