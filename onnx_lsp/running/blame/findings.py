"""What a run measured, as findings on the model's lines."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from onnx_lsp.lint.findings.finding import Finding, OtherFile, Related
from onnx_lsp.lint.project.run_results import Accused, Summary, number
from onnx_lsp.running.blame.divergence import Parting
from onnx_lsp.running.numbers.deviations import Deviation
from onnx_lsp.running.regions.sweep import Doubt
from onnx_lsp.running.runtimes.backends import runtime_in_words, version_limit
from onnx_lsp.running.runtimes.inlined import Inlined, Origin
from onnx_lsp.running.runtimes.other_runtimes import OTHER_RUNTIMES
from onnx_lsp.running.runtimes.tasks import Failure, node_named_in
from onnx_lsp.text.syntax.text import Span

# What onnxruntime puts around a cause: status codes, our names for nodes, and places in its C++.
_NOISE = re.compile(
    r"^.*(?:Status Message:|was false\.(?= \S))|\[ONNXRuntimeError\] : \d+ : \w+ :|\[\w+Error\]"
    r"|Stack backtrace:.*|Exception from \S+:\d+:|Check '.*?' failed at \S+:\d+:"  # of the others
    r"|OpenCV\(\S+\) \S+:\d+: error:"
    r"|Node \([^)]*\) Op \(\w+\)|(?: node)? with name '[^']*'|\S*@\d+@\S*"
    r"|\S+\.(?:cc|h|cpp):\d+ (?:[^()]*::[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with[^]]*\])?|\w+)",
    re.DOTALL,
)
_LONGEST_CAUSE = 400
_AS_GOOD_AS_0 = 1e-30
_SHOWN_NODES = 12
_SHOWN_SUSPECTS = 3


def plain_cause(message: str) -> str:
    return " ".join(_NOISE.sub("", message).split())[:_LONGEST_CAUSE].rstrip(".")


def _operator(origin: Origin) -> Span:
    return origin.node.site.operator_span(origin.node.at)


def calls_of(origin: Origin | None) -> tuple[Related, ...]:
    return tuple(
        Related(_operator(Origin(call)), "it was reached from here") for call in (origin.calls if origin else ())
    )


def operands_of(model: Inlined, index: int, values: Mapping[str, Summary]) -> tuple[Related, ...]:
    node = model.origin(index).node
    return tuple(
        Related(node.site.operand_span(node.at, position), f"was {values[name]}")
        for position, name in enumerate(model.graph.nodes[index].inputs[: len(node.syntax.inputs)])
        if name in values
    )


def failure_finding(model: Inlined, failure: Failure, runtime: str, values: Mapping[str, Summary]) -> Finding:
    if limit := version_limit(failure.message):
        message = f"the installed onnxruntime {limit}; try a later one, or the runtime `reference`"
        return Finding("run-failure", model.original.top_level[0].name_span, message)
    origin = model.origin(failure.node)
    related = (*calls_of(origin), *operands_of(model, failure.node, values))
    offset = node_named_in(failure.message)
    if offset and (inner := model.origin_at(offset)) and inner.node.site.graph is not origin.node.site.graph:
        origin, related = inner, (*calls_of(Origin(inner.node, (origin.node,))), *related)
    message = f"{origin.node.callee} failed on {runtime_in_words(runtime)}: {plain_cause(failure.message)}"
    return Finding("run-failure", _operator(origin), message, related)


def session_failure(model: Inlined, nodes: Sequence[int], runtime: str, message: str) -> Finding:
    session = "a default session of onnxruntime" if runtime == "onnxruntime" else runtime_in_words(runtime)
    where = f" on {_these(nodes)}" if nodes else ""
    elsewhere = "onnxruntime runs the model" if runtime in OTHER_RUNTIMES else "each node runs by itself"
    return _on_nodes(model, nodes, "run-failure", f"{elsewhere}, but {session} fails{where}: {plain_cause(message)}")


def runtime_difference(
    model: Inlined, nodes: Sequence[int], runtime: str, output: str, deviation: Deviation
) -> Finding:
    where = f"; they part at {_these(nodes)}" if nodes else ""
    message = f"on {runtime_in_words(runtime)}, {describe(output, 'what onnxruntime gives', deviation)}{where}"
    return _on_nodes(model, nodes, "numeric-difference", message)


def session_difference(model: Inlined, nodes: Sequence[int], output: str, deviation: Deviation) -> Finding:
    where = f", because of {_these(nodes)}" if nodes else ""
    message = f"in a default session, {describe(output, 'what the nodes give one by one', deviation)}{where}"
    return _on_nodes(model, nodes, "optimiser-difference", message)


def magnified_rounding(output: str, deviation: Deviation) -> str:
    return (
        f"on this sample, `{output}` of a default session is up to {number(deviation.max_error or 0, 3)} from "
        "what the nodes give one by one; no few nodes cause that, so the model probably magnifies rounding"
    )


def _these(nodes: Sequence[int]) -> str:
    return "this node" if len(nodes) == 1 else f"this node together with {len(nodes) - 1:,} before it"


def _on_nodes(model: Inlined, nodes: Sequence[int], code: str, message: str) -> Finding:
    if not nodes:
        return Finding(code, model.original.top_level[0].name_span, message)
    *others, last = map(model.origin, nodes[-_SHOWN_NODES:])
    related = tuple(Related(_operator(origin), "this is one of them") for origin in others)
    return Finding(code, _operator(last), message, (*calls_of(last), *related))


def difference_finding(
    model: Inlined, reference: Inlined, path: Path, parting: Parting, lead: str | None, accused: Sequence[Accused] = ()
) -> Finding:
    """`lead` speaks of the outputs, and is None if they agree. If it is empty, the parting says all."""
    here, there = model.place(parting.value), reference.place(parting.reference_value)
    other = "the reference" if there.name == here.name else f"the reference's `{there.name}`"
    message, file = describe(here.name, other, parting.deviation), OtherFile(path, reference.original.source)
    related = (*calls_of(here.origin), Related(there.span, "the reference computes it here", file))
    if lead is None:
        return Finding("inner-difference", here.span, f"{message}; the outputs agree", related)
    related += tuple(
        Related(span, f"suspect {rank}: this adds {suspect.share_text} of the error")
        for rank, (suspect, span, _) in enumerate(accused[:_SHOWN_SUSPECTS], 1)
        if len(accused) > 1 or span != here.span
    )
    message = f"{lead}; {message}" if lead else message
    return Finding("numeric-difference", here.span, message, related, label=_worst(parting.deviation))


def region_finding(model: Inlined, reference: Inlined, path: Path, doubt: Doubt) -> Finding:
    """Returns the finding for a region that differs when it is run alone."""
    here, there, result = model.place_at(*doubt.spot), reference.place_at(*doubt.reference_spot), doubt.result
    other = "the reference" if there.name == here.name else f"the reference's `{there.name}`"
    if result.failure:
        message = f"`{here.name}` cannot be computed where {other} can: {plain_cause(result.failure)}"
    else:
        message = (
            describe(here.name, other, result.deviation) if result.deviation else f"`{here.name}` differs from {other}"
        )
        message += f", when it is run alone on {result.words}" if result.words else ""
    file = OtherFile(path, reference.original.source)
    related = (*calls_of(here.origin), Related(there.span, "the reference computes it here", file))
    return Finding(
        "numeric-difference", here.span, message, related, label=_worst(result.deviation) if result.deviation else ""
    )


def describe(name: str, other: str, deviation: Deviation) -> str:
    if deviation.mismatch:
        return f"`{name}` is {deviation.mismatch[0]}, but {other} has {deviation.mismatch[1]}"
    size = "" if deviation.max_error is None else f" by up to {number(deviation.max_error, 3)}"
    if not deviation.outside:
        return f"`{name}` differs from {other}{size}"
    rtol, atol = deviation.tolerance
    allowed = f" (rtol {rtol:.2g}, atol {atol if atol and atol > _AS_GOOD_AS_0 else 0:.2g})" if rtol or atol else ""
    detail = f"; {_worst(deviation)}" if deviation.max_error is None else ""
    return (
        f"`{name}` differs from {other}{size}, in {deviation.outside:,} of {deviation.size:,} elements{allowed}{detail}"
    )


def _worst(deviation: Deviation) -> str:
    if deviation.worst is None:
        return ""
    index, *elements = deviation.worst
    ours, theirs = (number(element, 7) if isinstance(element, float) else repr(element) for element in elements)
    return f"{f'element {list(index)}' if index else 'it'} is {ours}, not {theirs}"
