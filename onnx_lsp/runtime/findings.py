"""What a run measured, as findings on the model's lines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from onnx_lsp.findings.finding import Finding, OtherFile, Related
from onnx_lsp.project.host import OtherModel
from onnx_lsp.project.run_results import Summary, number
from onnx_lsp.rules.context import Context
from onnx_lsp.runtime.divergence import Parting
from onnx_lsp.runtime.jobs import Failure
from onnx_lsp.runtime.programs import node_named_in
from onnx_lsp.runtime.statistics import Gap
from onnx_lsp.syntax.sites import Site, site_at, top_level_sites
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Tree

_CONSTANTS = ("Constant", "ConstantOfShape")
_NEWEST_OPSET = re.compile(r"official support for domain (\S+) is till opset (\d+)")
_LACKING = re.compile("NOT_IMPLEMENTED|is not a registered|IR version")
# What onnxruntime puts around a cause: status codes, our names for nodes, and places in its C++.
_NOISE = re.compile(
    r"^.*(?:Status Message:|was false\.(?= \S))|\[ONNXRuntimeError\] : \d+ : \w+ :|\[\w+Error\]"
    r"|Node \([^)]*\) Op \(\w+\)|(?: node)? with name '[^']*'|\S*@\d+@\S*"
    r"|\S+\.(?:cc|h|cpp):\d+ (?:[^()]*::[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with[^]]*\])?|\w+)",
    re.DOTALL,
)
_LONGEST_CAUSE = 400


def value_span(site: Site, name: str) -> Span:
    """Where a node makes it, or else where it is an output."""
    if (index := site.graph.producers.get(name)) is not None:
        return site.result_span(index, site.graph.nodes[index].outputs.index(name))
    index = site.graph.outputs.by_name.get(name)
    return site.name_span if index is None else site.declared_name_span("outputs", index)


def failure_finding(tree: Tree, failure: Failure, runtime: str, values: Mapping[str, Summary]) -> Finding:
    site = top_level_sites(tree)[0]
    if newest := _NEWEST_OPSET.search(failure.message):
        message = f"onnxruntime has {newest[1]} only up to opset {newest[2]}; try the runtime `reference`"
        return Finding("run-failure", site.name_span, message)
    cause = " ".join(_NOISE.sub("", failure.message).split())[:_LONGEST_CAUSE].rstrip(".")
    node, span = site.graph.nodes[failure.node], site.operator_span(failure.node)
    related = tuple(
        Related(site.operand_span(failure.node, position), f"was {values[name]}")
        for position, name in enumerate(node.inputs)
        if name in values
    )
    offset = node_named_in(failure.message)
    inner = None if offset is None else site_at(tree, offset)
    if offset and inner and inner.graph is not site.graph:
        index = inner.graph.nodes.index_at(offset - inner.origin)
        if index is not None:
            related = (Related(span, "it was reached from here"), *related)
            node, span = inner.graph.nodes[index], inner.operator_span(index)
    named = "onnx's reference evaluator" if runtime == "reference" else runtime
    return Finding("run-failure", span, f"{node.operation.callee} failed on {named}: {cause}", related)


def is_about_loading(failure: Failure) -> bool:
    """No other sample would help."""
    return bool(_NEWEST_OPSET.search(failure.message) or _LACKING.search(failure.message))


def non_finite_findings(site: Site, values: Mapping[str, Summary], sample: str) -> Iterator[Finding]:
    """The first NaN, or the infinity before it. An infinity that comes from a constant or an input is meant."""
    overflow: Finding | None = None
    for index, node in enumerate(site.graph.nodes):
        name = next((n for n in node.outputs if n in values and (values[n].nans or values[n].infinities)), None)
        if name is None or node.operation.callee.name in _CONSTANTS:
            continue
        operands = {read: values[read] for read in node.reads if read in values}
        if not values[name].nans and (overflow or any(operand.infinities for operand in operands.values())):
            continue
        span, count = value_span(site, name), values[name].nans or values[name].infinities
        if values[name].nans and overflow and any(operand.infinities for operand in operands.values()):
            related = (*overflow.related, Related(span, "the first NaN follows here"))
            overflow = Finding(overflow.code, overflow.span, overflow.message, related)
            break
        what = "NaN" if values[name].nans else "infinite"
        message = f"`{name}` is {what} in {counted(count, 'element')} on {sample}"
        if source := next((read for read, operand in operands.items() if operand.nans), None):
            message += f", since `{source}` holds NaN"
        related = tuple(
            Related(site.operand_span(index, position), f"was {operands[read]}")
            for position, read in enumerate(node.inputs)
            if read in operands
        )
        if not values[name].nans:
            overflow = Finding("not-finite", span, message, related)
            continue
        yield Finding("not-finite", span, message, related)
        break
    if overflow:
        yield overflow


def difference_finding(context: Context, reference: OtherModel, parting: Parting, *, is_inner: bool) -> Finding:
    assert context.main
    name, other, gap = parting
    message = describe(name, "the reference" if other == name else f"the reference's `{other}`", gap)
    there = value_span(top_level_sites(reference.inference.tree)[0], other)
    related = (Related(there, "the reference computes it here", OtherFile(reference.path, reference.source)),)
    if is_inner:
        return Finding("inner-difference", value_span(context.main, name), f"{message}; the outputs agree", related)
    return Finding("numeric-difference", value_span(context.main, name), message, related, label=_worst(gap))


def describe(name: str, other: str, gap: Gap) -> str:
    if gap.mismatch:
        return f"`{name}` is {gap.mismatch[0]}, but {other} has {gap.mismatch[1]}"
    size = "" if gap.max_error is None else f" by up to {number(gap.max_error, 3)}"
    rtol, atol = gap.tolerance
    allowed = f" (rtol {rtol:.2g}, atol {atol:.2g})" if rtol or atol else ""
    detail = f"; {_worst(gap)}" if gap.max_error is None else ""
    return f"`{name}` differs from {other}{size}, in {gap.outside:,} of {gap.size:,} elements{allowed}{detail}"


def _worst(gap: Gap) -> str:
    if gap.worst is None:
        return ""
    index, *elements = gap.worst
    ours, theirs = (number(element, 7) if isinstance(element, float) else repr(element) for element in elements)
    return f"{f'element {list(index)}' if index else 'it'} is {ours}, not {theirs}"
