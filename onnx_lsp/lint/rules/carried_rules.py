"""`carry` comments: whether they can be used, and the faults of the model that only they show."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.rules.checks import slow_check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.text.proto import patches, restoring
from onnx_lsp.text.proto.carried import Carried, carried_in
from onnx_lsp.text.proto.externals import externals_carried
from onnx_lsp.text.proto.patches import Patch
from onnx_lsp.text.proto.printer import VALUE_FIELDS
from onnx_lsp.text.spec.weights import WeightsError, available
from onnx_lsp.text.syntax.text import Span, find_word

_NODE = "g (float[2] x) => (float[2] y) {\n  y = Relu (x)  # onnx-lsp: carry v1 node %s\n}"
rule(
    "carry-comment",
    "error",
    """
    A `carry` comment cannot be used.

    `onnx-lsp convert` writes these comments for what the syntax cannot say, such as a node's doc string. Each holds
    one JSON object, at the end of the line of its item. One that has lost its item is ignored, which is a warning.
    """,
    bad=_NODE % '{"doc": "the activation"}',
    good=_NODE % '{"doc_string": "the activation"}',
)

_MESSAGES = {
    "model": onnx.ModelProto,
    "graph": onnx.GraphProto,
    "node": onnx.NodeProto,
    "value": onnx.ValueInfoProto,
    "tensor": onnx.TensorProto,
}


@slow_check(lambda context: find_word(context.tree.text, "onnx-lsp: carry") >= 0 and not context.tree.has_errors)
def carry_comments(context: Context) -> Iterator[Finding]:
    weights = context.inference.environment.weights
    for found in carried_in(context.tree):
        context.checkpoint()
        if found.fault:
            yield Finding("carry-comment", found.span, found.fault, severity="warning" if found.is_stray else None)
            continue
        if len(found.patch) == 1 and patches.is_plain_metadata(found.patch.get("metadata_props")):
            continue
        try:
            for external, _ in externals_carried(found) if weights else ():
                available(weights).require(external)
        except WeightsError as error:
            yield Finding("external-data", found.span, str(error))
        message = onnx.FunctionProto if found.kind == "graph" and found.site.is_function else _MESSAGES[found.kind]
        try:
            restoring.apply_carried(found, message())
            yield from _hidden_faults(found, context)
        except restoring.MALFORMED as error:
            yield Finding("carry-comment", found.span, f"this comment cannot be used: {restoring.describe(error)}")


def _hidden_faults(found: Carried, context: Context) -> Iterator[Finding]:
    site, patch = found.site, found.patch
    if found.kind == "graph" and site.parent and isinstance(name := patch.get("name"), dict):
        if not name["$real"] and name["$shown"] == site.graph.name:
            yield Finding("empty-name", site.name_span, "this body has no name of its own, and needs one")
    elif found.kind == "tensor":
        yield from _tensor_faults(patch, site.declared_name_span("values", found.item))
    elif found.kind == "node" and isinstance(patch.get("attribute"), dict):
        attributes = site.graph.nodes[found.item].operation.attributes
        header = context.tree.main and context.tree.main.header
        version = header and header.get("ir_version")
        for selector, inner in patch["attribute"].items():
            if (position := patches.select(attributes, selector)) is not None:
                attribute = attributes[position]
                span = attribute.name_span.shifted(site.attribute_start(found.item, position))
                yield from _attribute_faults(inner, span, attribute.kind, needs_type=not version or version.value != 1)


def _attribute_faults(patch: Patch, span: Span, kind: str, *, needs_type: bool) -> Iterator[Finding]:
    others = [name for name in VALUE_FIELDS.values() if patch.get(name) is not None and name != VALUE_FIELDS.get(kind)]
    if "$sparse" in patch:
        yield from _tensor_faults({"$sparse": patch["$sparse"]["sparse_tensor"]}, span)
    elif needs_type and isinstance(patch.get("type"), dict) and patch["type"]["$real"] is None:
        yield Finding("attribute-type", span, "this attribute's `type` field is not set")
    elif others:
        yield Finding("attribute-type", span, f"this attribute is of type `{kind}`, but has a value in `{others[0]}`")
    elif isinstance(patch.get("t"), dict):
        yield from _tensor_faults(patch["t"], span)


def _tensor_faults(patch: Patch, span: Span) -> Iterator[Finding]:
    if "$sparse" in patch:
        sparse = onnx.SparseTensorProto()
        patches.decode_into(sparse, patch["$sparse"])
        try:
            if not (sparse.values.external_data or sparse.indices.external_data):
                onnx.checker.check_sparse_tensor(sparse)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            yield Finding("tensor-literal", span, f"this sparse tensor is not valid: {str(error).splitlines()[0]}")
        except UnicodeDecodeError:  # onnx's message quotes the name
            yield Finding("tensor-literal", span, "this sparse tensor is not valid")
        return
    for name, value in patch.items():
        is_added = "$base64" in value if isinstance(value, dict) else bool(value)
        if name.endswith("_data") and name != "external_data" and is_added:
            yield Finding("tensor-literal", span, f"this tensor has values in `{name}`, where they do not belong")
