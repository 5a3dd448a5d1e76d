"""Lists every obstacle that is left, each with what would remove it."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.passes.steps.target.mending import Mender
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.value_limits import hangs_on_free_sizes
from onnx_lsp.text.syntax.spelling import counted

_BY_HAND = "`--replace` puts nodes of your own in the place of one, and `--outputs` ends the model before it"


def place_of(model: Model, results: Sequence[str]) -> str:
    """Returns the line in the user's own model, if that has such a value."""
    span = model.operator_of(results)
    return f", at `{results[0]}` on line {model.source.line_number(span.start)}" if span else ""


def _results_of(obstacle: PlacedProblem) -> list[str]:
    return [name for site, at in obstacle.nodes[:1] for name in site.graph.nodes[at].outputs if name]


def _needs_sizes(model: Model, obstacle: PlacedProblem) -> bool:
    """Says whether the node computes with free sizes, which only the user can fix."""
    site, at = obstacle.nodes[0]
    scope = model.inference.scope_of(site)
    facts = (*scope.outcomes[at].inputs, *scope.outcomes[at].outputs) if scope else ()
    return any(fact and fact.contents and hangs_on_free_sizes(fact) for fact in facts)


def listed_obstacles(before: Model, after: Model, target: Target, mender: Mender) -> OnnxLspError:
    has_nodes, lines = any(each.nodes for each in mender.obstacles), []
    for each in mender.obstacles:
        step, reason = each.problem.step, mender.reasons.get(each.subject)
        if step and step.name == "opset" and not each.nodes and has_nodes and not reason:
            continue  # the nodes that keep the model from that opset are listed
        line = each._replace(problem=each.problem._replace(step=None)).message(target).removeprefix(f"{target} ")
        line += place_of(before, _results_of(each))
        if step and (step.before or step.words):
            line += f"; put `{step.before or step}` first"
        elif each.nodes and _needs_sizes(after, each) and "--dim" not in (reason or ""):
            line += "; it computes with free sizes, so `--dim` may remove it"
        elif reason:
            line += f"; it cannot be rewritten, since {reason}"
        lines.append(f"  it {line}")
    head = f"{target} still refuses the model, for {counted(len(lines), 'reason')}:"
    error = OnnxLspError("\n".join([head, *lines, *[_BY_HAND] * has_nodes]))
    return error.at(next(filter(None, map(_results_of, mender.obstacles)), ()))
