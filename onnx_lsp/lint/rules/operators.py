"""Operators that do not exist as written, and missing imports."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.lint.rules.node_problems import NodeProblem, words
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tokens import quote

_DOUBLING = '\n<domain: "lib", opset_import: ["lib" : 1]> F{0} (a) => (c) {{ b = lib.F{1} (a) c = lib.F{1} (b) }}'
_TWICE = '\n<domain: "lib", opset_import: ["" : 21]>\nTwice (a) => (b) { b = Add (a, a) }'


def _model(node: str, opsets: str = '"" : 21') -> str:
    return (
        f"<ir_version: 10, opset_import: [{opsets}]>\ng (float[2,4] x, float[4] w) => (float[2,4] y) {{\n  {node}\n}}"
    )


rule(
    "unknown-operator",
    "error",
    """
    There is no such operator in one of onnx's own domains.

    An operator of any other domain is no error. Its results have their declared types, and the `schemas` setting can
    declare it. For what converters leave of TensorFlow, such as `Erfc`, the fix writes the formula, `1 - Erf`.
    """,
    bad=_model("y = Reloo (x)"),
    good=_model("y = Relu (x)"),
)
rule(
    "operator-not-in-opset",
    "error",
    """
    The operator exists, but not in the opset that is imported.

    The message names the opset that added or removed it.
    """,
    bad=_model("y = Gelu (x)", '"" : 17'),
    good=_model("y = Gelu (x)", '"" : 20'),
)
rule(
    "unknown-function",
    "warning",
    """
    A call is close to, but not quite, the name of a local function or of a known custom operator.

    onnx takes it for an operator that some runtime may have, so its checker is silent.
    """,
    bad=_model("y = lib.Twise (x)", '"lib" : 1') + _TWICE,
    good=_model("y = lib.Twice (x)", '"lib" : 1') + _TWICE,
)
rule(
    "missing-import",
    "error",
    """
    A node's domain is not in the `opset_import` of its model or function.

    It is reported once for each domain. A function has imports of its own. Text with no header needs none.
    """,
    bad=_model("y = ai.onnx.ml.Binarizer (x)"),
    good=_model("y = ai.onnx.ml.Binarizer (x)", '"" : 21, "ai.onnx.ml" : 5'),
)
rule(
    "runtime-operator",
    "warning",
    """
    The model uses an operator that onnxruntime, but not onnx, has in the default domain.

    onnxruntime's optimiser writes these. The model runs there, while onnx's checker and other runtimes refuse it. It
    is reported once a file.
    """,
    bad=_model("y = LayerNormalization (x, w)", '"" : 14'),
    good=_model("y = LayerNormalization (x, w)", '"" : 17'),
)
rule(
    "not-checked",
    "warning",
    """
    A node, or one of the checks, was skipped.

    A function is too deep or too large to expand, onnx's native code crashed or hung on the node, or onnx-lsp itself
    failed. The node's results are unknown, and everything else is still checked.
    """,
    bad=_model("y = lib.F0 (x)", '"lib" : 1') + "".join(_DOUBLING.format(n, n + 1) for n in range(20)),
    good=_model("y = Relu (x)"),
)


@words("missing-import")
def missing_imports(context: Context, occurrences: list[NodeProblem]) -> Iterator[Finding]:
    seen = set()
    for occurrence in occurrences:
        domain, root = occurrence.node.operation.callee.domain, occurrence.site.root
        if (key := (root.graph, domain)) not in seen:
            seen.add(key)
            owner = f"the function `{root.graph.name}`" if root.is_function else "the model"
            named = f"the domain `{domain}`" if domain else "the default domain"
            version, is_certain = _version_to_import(context, domain)
            entry = f"{quote(domain)} : {version}"
            fix = Fix(
                f"Import `{entry}`", partial(Editor.set_import, site=root, domain=domain, version=version), is_certain
            )
            message = f"{owner} does not import {named}; add `{entry}` to its `opset_import`"
            yield Finding("missing-import", occurrence.span, message, fixes=(fix,))


def _version_to_import(context: Context, domain: str) -> tuple[int, bool]:
    """And whether it is more than a guess: the version of an operator decides what it computes."""
    imports = (schemas.opsets_of(graph.header) or {} for graph in context.tree.graphs)
    if elsewhere := {opsets[domain] for opsets in imports if domain in opsets}:
        return max(elsewhere), len(elsewhere) == 1
    is_local = any(function.callee.domain == domain for function in context.tree.functions)
    return schemas.newest_opset(domain) or 1, is_local and domain not in schemas.STANDARD_DOMAINS


@words("runtime-operator")
def runtime_operators(context: Context, occurrences: list[NodeProblem]) -> Iterator[Finding]:
    names = list(dict.fromkeys(occurrence.node.operation.callee.name for occurrence in occurrences))
    message = f"only onnxruntime has {', '.join(f'`{name}`' for name in names)} here; onnx's checker refuses it"
    yield Finding("runtime-operator", occurrences[0].span, message)
