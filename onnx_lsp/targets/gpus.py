"""Whether a target's GPU provider takes a node, or leaves it to the CPU."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.kernels import table_at, types_of, verdict_on
from onnx_lsp.targets.kinds import Kind, Origin
from onnx_lsp.targets.problems import GPU_GAPS, REFUSALS, TargetProblem
from onnx_lsp.targets.restrictions.registry import breaches


def is_on_gpu(target: Target, kind: Kind, opset: int) -> bool | None:
    """Returns None if the data or the node's types do not tell."""
    if not target.gpu or (table := table_at(target.gpu_operators, kind.key, opset)) in (None, "absent"):
        return False
    if not isinstance(table, Mapping):
        return None
    return verdict_on(table, kind) or (None if "" in types_of(table, kind) else False)


def gpu_objections(target: Target, kind: Kind) -> Iterator[TargetProblem]:
    """Yields what the provider has against a node that it takes."""
    if target.gpu_restrictions is None:
        reason = f"that holds on the CPU, and is not known of {target.gpu}"
        yield from (problem.as_doubt(reason) for problem in breaches(target.restrictions, kind))
    problems = list(breaches(target.gpu_restrictions or (), kind))
    for problem in [each for each in problems if each.code in REFUSALS] or problems:
        yield problem._replace(message=f"on {target.gpu} {problem.message}")


def gap(target: Target, kind: Kind, opset: int) -> Iterator[TargetProblem]:
    """Yields a note on a node that stays on the CPU, unless it is cheap there, folded or removed."""
    if not target.gpu or kind.key == "Identity" or max(kind.origins, default=Origin.COMPUTED) < Origin.COMPUTED:
        return
    table = table_at(target.gpu_operators, kind.key, opset)
    if isinstance(table, Mapping):
        case = f" on {' and '.join(dict.fromkeys(types_of(table, kind)))}"
    else:
        case = f" at opset {opset}" if kind.key in target.gpu_operators else ""
    message = f"has no {target.gpu} kernel for {kind.callee}{case}, so it would run on the CPU"
    yield TargetProblem(GPU_GAPS[target.gpu], message)
