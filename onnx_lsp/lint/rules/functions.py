"""Local functions that no model can hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from operator import attrgetter

from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Related
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Opsets
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.tree import Callee, Graph


def _model(*functions: str, opset: int = 21, domain: str = "lib") -> str:
    main = '<ir_version: 10, opset_import: ["" : 21, "lib" : 1]>\ng (float[2] x) => (float[2] y) {'
    header = f'\n<domain: "{domain}", opset_import: ["" : {opset}, "lib" : 1]>\n'
    return f"{main} y = {domain}{'.' if domain else ''}F (x) }}" + "".join(header + function for function in functions)


_F = "F (a) => (b) { b = Softmax (a) }"

rule(
    "duplicate-function",
    "error",
    """
    Two functions have the same domain, name and overload.

    Give one an `overload` in its header, and call it as `domain.Name:overload`.
    """,
    bad=_model(_F, _F),
    good=_model(_F),
)
rule(
    "recursive-function",
    "error",
    """
    A function calls itself, directly or through others.

    Functions are expanded in place, so this would never end. Use Loop.
    """,
    bad=_model("F (a) => (b) { b = lib.F (a) }"),
    good=_model(_F),
)
rule(
    "function-domain",
    "error",
    """
    A function that is called has no domain of its own.

    In onnx's own domains, a call is looked up among the standard operators only.
    """,
    bad=_model(_F, domain=""),
    good=_model(_F),
)
rule(
    "function-opset",
    "error",
    """
    A function imports an opset in which one of its operators is another version than in the model's.

    The two imports may differ only as long as every operator in the function is the same in both.
    """,
    bad=_model(_F, opset=11),
    good=_model(_F),
)


@check
def function_faults(context: Context) -> Iterator[Finding]:
    sites: dict[Callee, Site] = {}
    main = context.tree.main
    model_opsets = context.inference.evaluator.opsets
    version = main.header.get("ir_version") if main and main.header else None
    functions, cycles = context.tree.functions, context.inference.functions.expansion.cycles
    key = ("opset", frozenset((model_opsets or {}).items()))
    conflicts = context.derived(key, functions, partial(_opset_conflict, model_opsets=model_opsets or {})).values
    counts = Counter(chain(map(attrgetter("callee"), functions), *cycles))
    for index, (function, conflict) in enumerate(zip(functions, conflicts, strict=True)):
        if not conflict and counts[function.callee] == 1 and function.callee.domain not in schemas.STANDARD_DOMAINS:
            continue
        site = context.top_site(index + bool(main))
        if function.broken or (function.header and function.header.broken):
            continue
        if (first := sites.setdefault(function.callee, site)) is not site:
            message = f"`{function.callee}` is already defined on line {context.line(first.name_span.start)}"
            yield Finding(
                "duplicate-function", site.name_span, message, (Related(first.name_span, "it is first defined here"),)
            )
        if model_opsets is None:
            continue
        if function.header is None and function.nodes:
            yield Finding(
                "missing-import",
                site.name_span,
                f"`{function.name}` needs a header with its `domain` and `opset_import`",
            )
        elif _is_hidden(function.callee) and any(function.callee in graph.mentions for graph in context.tree.graphs):
            message = f"`{function.name}` can be called only if it has a `domain` of its own"
            yield Finding("function-domain", site.name_span, message)
        if conflict and version and isinstance(version.value, int) and version.value >= 8:
            yield Finding("function-opset", site.operator_span(conflict[0]), conflict[1])
    for cycle in cycles:
        if start := min((callee for callee in cycle if callee in sites), key=lambda c: sites[c].origin, default=None):
            others = [f"`{callee}`" for callee in cycle if callee != start]
            through = f", through {', '.join(sorted(others)[:5])}" if others else ""
            yield Finding("recursive-function", sites[start].name_span, f"`{start}` calls itself{through}")


def _is_hidden(callee: Callee) -> bool:
    return callee.domain in schemas.STANDARD_DOMAINS and not schemas.history(callee.domain, callee.name)


def _opset_conflict(function: Graph, model_opsets: Opsets) -> tuple[int, str] | None:
    opsets = schemas.opsets_of(function.header) or {}
    for index, node in enumerate(function.nodes):
        domain, name, _ = node.operation.callee
        ours, theirs = opsets.get(domain), model_opsets.get(domain)
        if ours is None or theirs is None or ours == theirs or domain not in schemas.STANDARD_DOMAINS:
            continue
        schema = schemas.find(domain, name, ours)
        if schema and schema is not schemas.find(domain, name, theirs):
            return index, f"`{name}` at this function's opset {ours} is not the same as at the model's opset {theirs}"
    return None
