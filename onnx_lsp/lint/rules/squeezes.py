"""A Squeeze whose result has a rank that hangs on a dynamic size."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import schema_at
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Fix
from onnx_lsp.lint.rules.node_problems import NodeProblem, remedy
from onnx_lsp.passes.steps.operator_versions import operands
from onnx_lsp.text.spec.schemas import Schema

_HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'

rule(
    "ambiguous-squeeze",
    "warning",
    """
    A Squeeze without axes reads a dynamic size, and drops that axis too whenever the size is 1.

    This is what `x.squeeze()` exports to. With a batch of one, or a single box left after NonMaxSuppression, the
    result has one axis less, and the nodes below fail or broadcast in another way. Name the axes, as in `x.squeeze(1)`.
    """,
    bad=f"{_HEADER}g (float[N,1] x) => (float[N] y) {{ y = Squeeze (x) }}",
    good=f"{_HEADER}g (float[N,1] x) => (float[N] y) <int64[1] axes = {{1}}> {{ y = Squeeze (x, axes) }}",
)


@remedy("ambiguous-squeeze")
def _fixed_axes(occurrence: NodeProblem) -> Iterator[Fix]:
    fact, schema = occurrence.outcome.inputs[0], schema_at(occurrence.site, occurrence.at)
    if schema and fact and (axes := tuple(axis for axis, size in enumerate(fact.shape or ()) if size == 1)):
        title = f"Squeeze only {'axes' if axes[1:] else 'axis'} {', '.join(map(str, axes))}"
        yield Fix(title, partial(_name_axes, occurrence, schema, axes))


def _name_axes(occurrence: NodeProblem, schema: Schema, axes: tuple[int, ...], edit: Editor) -> None:
    node = occurrence.live_in(edit)
    node.attributes["axes"] = axes
    if "axes" not in schema.attributes:
        operands.to_operand(node, schema, "axes")
