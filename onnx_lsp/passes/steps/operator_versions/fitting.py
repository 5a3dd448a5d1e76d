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
    with Builder.on_trial(node) as builder:
        results = [graph.new_value("trial") if each else OMITTED for each in node.outputs]
        copy = builder.node(node.callee, node.inputs, results)
        copy.operation = node.operation
        for result in (each for each, original in zip(results, node.outputs, strict=True) if each and original.is_used):
            builder.Identity(result)  # a change may hang on which results are used
        try:
            graph.root.opsets[""] = opset
            for source, target in versions.way_of(node.operator, own, opset):
                versions.step(copy, source, target)
            return _misfit_of_types(copy, opset)
        except OnnxLspError as error:
            return str(error)
        finally:
            graph.root.opsets[""] = own


def _misfit_of_types(node: Node, opset: int) -> str | None:
    schema = schemas.find("", node.callee.name, opset)
    for position, value in enumerate(node.inputs):
        parameter, type_ = schema and schema.input(position), value.fact.schema_type
        if value and parameter and type_ and type_ not in parameter.types:
            return f"at opset {opset} it takes no {value.fact.element or type_}"
    return None
