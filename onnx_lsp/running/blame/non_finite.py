"""Where the NaNs and infinities of a run arise."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from onnx_lsp.lint.findings.finding import Finding, Related
from onnx_lsp.lint.project.run_results import Summary
from onnx_lsp.running.blame.findings import calls_of, operands_of
from onnx_lsp.running.runtimes.inlined import Inlined
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.tree import Node

_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Pow", "Exp", "Cast")
_CONSTANTS = ("Constant", "ConstantOfShape")


def non_finite_findings(
    model: Inlined, values: Mapping[str, Summary], whole_run: Mapping[str, Summary], sample: str
) -> list[Finding]:
    """The first overflow, and the first NaN or the overflow behind it.

    An infinity from a constant or an input is meant. `values` are of the nodes one by one, and `whole_run` the
    outputs of a default session.
    """
    sources: dict[str, str] = {}  # for each value with an infinity that is not meant, where that arose
    nan = None
    for node in model.graph.nodes:
        name = next((n for n in node.outputs if n in values and _is_tainted(values[n])), None)
        if name is None or node.operation.callee.name in _CONSTANTS:
            continue
        infinite = [read for read in node.reads if read in values and values[read].infinities]
        inherited = [sources[read] for read in infinite if read in sources]
        if inherited or not (values[name].nans or _explain(infinite, name, node, values)):
            sources[name] = inherited[0] if inherited else name
        if values[name].nans:
            nan = name
            break
    outputs = [name for name in model.graph.outputs.by_name if name in sources]
    harmful = sources.get(nan, nan) if nan else sources[outputs[0]] if outputs else None
    findings = {name: _finding(model, name, values, sample) for name in filter(None, (*list(sources)[:1], harmful))}
    if harmful:
        found = findings[harmful]
        follows = (Related(model.place(nan).span, "the first NaN follows here"),) if nan and nan != harmful else ()
        findings[harmful] = replace(
            found, cause=found.message + _hidden(values, whole_run), related=found.related + follows
        )
    return list(findings.values())


def _explain(operands: list[str], result: str, node: Node, values: Mapping[str, Summary]) -> bool:
    """Whether a mask's infinities account for the result's. Arithmetic adds none to them unless it overflows."""

    def share(name: str) -> float:
        return values[name].infinities / math.prod(values[name].shape or ())

    is_arithmetic = node.operation.callee.name in _ARITHMETIC
    return bool(operands) and (not is_arithmetic or share(result) <= sum(map(share, dict.fromkeys(operands))) + 1e-9)


def _is_tainted(summary: Summary) -> bool:
    return bool(summary.nans or summary.infinities)


def _finding(model: Inlined, name: str, values: Mapping[str, Summary], sample: str) -> Finding:
    index, place, summary = model.graph.producers[name], model.place(name), values[name]
    what = "is NaN" if summary.nans else "leaves the range of float16" if summary.type == "float16" else "is infinite"
    message = f"`{place.name}` {what} in {counted(summary.nans or summary.infinities, 'element')} on {sample}"
    if source := next((read for read in model.graph.nodes[index].reads if read in values and values[read].nans), None):
        message += f", since `{model.place(source).name}` holds NaN"
    return Finding("not-finite", place.span, message, (*calls_of(place.origin), *operands_of(model, index, values)))


def _hidden(values: Mapping[str, Summary], whole_run: Mapping[str, Summary]) -> str:
    name = next(
        (n for n, own in whole_run.items() if n in values and _is_tainted(values[n]) and not _is_tainted(own)), None
    )
    if name is None or not any(summary.type == "float16" for summary in values.values()):
        return ""
    what = "NaN" if values[name].nans else "infinite"
    return f"; the CPU hides that, but where each node rounds to float16, as on a GPU, `{name}` is {what}"
