"""What a graph's inputs, outputs and other declarations must say."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from onnx_lsp import limits
from onnx_lsp.graph.editing.types import Declared, retype
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, replacement
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context, key_of
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import TYPE_WORDS
from onnx_lsp.text.syntax.tree import Declaration, TypeExpr

_HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'

rule(
    "missing-type",
    "error",
    """
    An input or output of the main graph has no complete type.

    Bodies and functions may leave types out.
    """,
    bad=f"{_HEADER}g (float[2] x) => (y) {{ y = Relu (x) }}",
    good=f"{_HEADER}g (float[2] x) => (float[2] y) {{ y = Relu (x) }}",
)
rule(
    "unknown-rank",
    "warning",
    """
    An input or output of the main graph has an unknown rank.

    `float[]` is a tensor of any rank, and plain `float` is a scalar. onnx's checker refuses it.
    """,
    bad=f"{_HEADER}g (float[2] x) => (float[] y) {{ y = Relu (x) }}",
    good=f"{_HEADER}g (float[2] x) => (float[2] y) {{ y = Relu (x) }}",
)
rule(
    "negative-dimension",
    "warning",
    """
    A declared dimension is negative.

    Some exporters write -1 for a size that is not known. onnx computes with the number; write `?` or a name.
    """,
    bad="g (float[-1,2] x) => (float[?,2] y) { y = Relu (x) }",
    good="g (float[N,2] x) => (float[N,2] y) { y = Relu (x) }",
)
rule(
    "empty-name",
    "error",
    """
    A graph, an input, an output or an initializer has an empty name.

    `""` is only for an omitted operand or result of a node.
    """,
    bad='"" (float[2] x) => (float[2] y) { y = Relu (x) }',
    good="g (float[2] x) => (float[2] y) { y = Relu (x) }",
)


def _faults(declaration: Declaration, *, is_interface: bool, in_function: bool) -> list[tuple[str, Span, str]]:
    if declaration.broken:
        return []
    name, type_, faults = declaration.name, declaration.type, []
    if not name:
        faults.append(("empty-name", declaration.name_span, "a declaration needs a name"))
    if declaration.tensor and in_function:
        faults.append(("syntax-error", declaration.name_span, "a function has no initializers; use a Constant node"))
    if type_ is None:
        if name in TYPE_WORDS and declaration.length == len(name) and not in_function:
            faults.append(("syntax-error", declaration.name_span, f"expected a name after the type `{name}`"))
        elif is_interface:
            faults.append(("missing-type", declaration.name_span, f"`{name}` needs a type"))
        return faults
    if is_interface and not _is_complete(type_):
        faults.append(("missing-type", Span(0, type_.length), f"the type of `{name}` needs an element type"))
    elif is_interface and type_.kind in ("tensor", "sparse_tensor") and type_.dims is None:
        message = f"`{name}` has an unknown rank, which onnx's checker refuses; a scalar is plain `{type_.element}`"
        faults.append(("unknown-rank", Span(0, type_.length), message))
    if len(type_.dims or ()) > limits.RANK and not declaration.tensor:
        faults.append(
            ("limit-exceeded", Span(0, type_.length), f"this has more than the limit of {limits.RANK} dimensions")
        )
    for dim, span in zip(type_.dims or (), type_.dim_spans, strict=True):
        if isinstance(dim, int) and dim < 0 and not declaration.tensor:
            faults.append(("negative-dimension", span, f"a size cannot be {dim}; write `?` if it is not known"))
    return faults


def _is_complete(type_: TypeExpr) -> bool:
    return type_.element != "undefined" and (type_.inner is not None or type_.kind not in ("seq", "optional", "map"))


@check
def declaration_faults(context: Context) -> Iterator[Finding]:
    for site, scope in context.scopes:
        graph = site.graph
        if not graph.name and graph.name_span.end:
            yield Finding("empty-name", site.name_span, "a graph or function needs a name")
        is_main = not site.parent and not site.is_function
        for role in DECLARATION_ROLES:
            # A bare graph is often meant as a body, which needs no types.
            is_interface = is_main and role != "values" and graph.header is not None
            derive = partial(_faults, is_interface=is_interface, in_function=site.is_function)
            faults = context.derived((role, is_interface, key_of(site)), site.declarations(role).items, derive).values
            for index in indexes_of_true(faults):
                for code, span, message in faults[index]:
                    span = span.shifted(site.declaration_start(role, index))
                    yield Finding(code, span, message, fixes=_fixes(code, span, (site, role, index), scope))


def _fixes(code: str, span: Span, place: Declared, scope: Scope) -> tuple[Fix, ...]:
    site, role, index = place
    if code == "negative-dimension":
        return replacement(span, "?")
    name = site.declarations(role)[index].name
    fact = scope.fact(name)
    is_known = fact.declaration() and (fact.shape is not None or fact.kind != "tensor")
    if code in ("missing-type", "unknown-rank") and role == "outputs" and is_known:
        return (Fix(f"Give `{name}` its inferred type", lambda edit: retype(edit, [place]), safe=True),)
    return ()
