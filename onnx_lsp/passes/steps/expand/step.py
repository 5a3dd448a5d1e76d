"""The step that spells operators out, and what `--opset` needs of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.graph.rewriting.rules import Room
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.expand.search import Speller, can_be_spelt_out, tidy
from onnx_lsp.passes.steps.operator_versions.fitting import misfit_at
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.text.syntax.spelling import counted, did_you_mean
from onnx_lsp.text.syntax.text import Span


def _is_offered(node: NodeHandle) -> bool:
    is_plain = node.callee not in node.model.functions and not node.syntax.operation.bodies
    return is_plain and can_be_spelt_out(str(node.callee), opsets_at(node.site).get("", 0))


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := selected_nodes(model.tree, selection)) and len(found[1]) == 1:
        (node,) = model.nodes_of(*found)
        if node.site.operator_span(node.at).touches(selection.start) and _is_offered(node):
            yield Offer(f"Spell out every {node.callee} in other operators", [str(node.callee)], is_incidental=True)


def _operators(model: Model) -> Iterator[Choice]:
    nodes = list(model.nodes())
    examples = {str(node.callee): node for node in nodes}
    counts = Counter(str(node.callee) for node in nodes)
    return (Choice(name, counted(counts[name], "node")) for name in sorted(counts) if _is_offered(examples[name]))


@step(
    "expand",
    "Spell operators out in simpler ones",
    kind="refactor.rewrite.expand",
    offers=_offers,
    choices=_operators,
    words="OPERATOR...",
)
def expand(edit: Editor, operators: list[str]) -> None:
    require_sound(before := edit.model)
    present = {str(node.callee) for node in before.nodes()}
    if absent := next((name for name in operators if name not in present), None):
        raise OnnxLspError(f"the model has no `{absent}`{did_you_mean(absent, present)}")

    def objection(node: Node) -> str | None:
        return "that is to be spelt out too" if node.operator in operators else misfit_at(node, node.graph.opset)

    speller = Speller(objection)
    if left := spell_out(edit, speller, [edit.node(each) for each in before.nodes() if str(each.callee) in operators]):
        raise OnnxLspError(refusal_of(left[0], speller)).at(left[0].origin.syntax.outputs)
    edit.commit()
    unname_shared_placeholders(edit, before)


def room_of(edit: Editor, growth: float = 0) -> Room:
    return Room(limits.FOLDED_BYTES, growth, has_a_store=edit.keep is not None)


def spell_out(edit: Editor, speller: Speller, nodes: list[Node]) -> list[Node]:
    """Replaces the nodes by others that the speller allows, and returns those that had to stay."""
    left = [node for node in nodes if not node.is_removed and not speller.rewrite(node)]
    for root in dict.fromkeys(node.graph.root for node in nodes) if len(left) < len(nodes) else ():
        tidy(root, room_of(edit))
        for node in root.nodes():  # tidying may bring back what was not allowed
            if node.at < 0 and not node.is_removed and node.operator != "Constant" and speller.objection_to(node):
                speller.rewrite(node)
    return [node for node in left if not node.is_removed]


def refusal_of(node: Node, speller: Speller) -> str:
    line = node.graph.model.source.line_number(node.origin.span.start)
    return f"the {node.operator} on line {line} cannot be spelt out, since {speller.reasons[node]}"
