"""The step that spells operators out, and what `--opset` needs of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.rules import Match, Refusal, Result, Room, Rule, rules_of
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.expand.definitions import by_definition, has_a_definition
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.text.syntax.spelling import counted, did_you_mean
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES


def _own_spellings() -> dict[str, Rule]:
    return {rule.pattern.operator: rule for rule in rules_of("spelling") if rule.pattern}


def can_be_spelt_out(operator: str, opset: int) -> bool:
    return operator in _own_spellings() or has_a_definition(operator, opset)


def _is_offered(node: NodeHandle) -> bool:
    is_plain = not node.callee.domain and traits.is_standard(node.callee) and not node.syntax.operation.bodies
    return is_plain and can_be_spelt_out(node.operator, opsets_at(node.site).get("", 0))


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := selected_nodes(model.tree, selection)) and len(found[1]) == 1:
        (node,) = model.nodes_of(*found)
        if node.site.operator_span(node.at).touches(selection.start) and _is_offered(node):
            yield Offer(f"Spell out every {node.operator} in simpler operators", [node.operator], is_incidental=True)


def _operators(model: Model) -> Iterator[Choice]:
    nodes = list(model.nodes())
    examples = {node.operator: node for node in nodes}
    counts = Counter(node.operator for node in nodes)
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
    present = {node.operator for node in before.nodes()}
    if absent := next((name for name in operators if name not in present), None):
        raise OnnxLspError(f"the model has no `{absent}`{did_you_mean(absent, present)}")
    spell_out(edit, operators)
    unname_shared_placeholders(edit, before)


def spell_out(edit: Editor, operators: Collection[str]) -> None:
    """Replaces every node of these operators, also those that a spelling brings, and commits. Refuses if one stays."""
    reasons, own = dict[str, str](), _own_spellings()

    def spelt_out(match: Match, graph: Builder) -> Result:
        node = match.node
        if node.operator not in operators:
            return None
        rule = own.get(node.operator)
        bound = next(rule.pattern.matches(node, {}, lambda _: True), None) if rule and rule.pattern else None
        match.values = bound or {}
        if any(each.fact.element not in ELEMENT_TYPES for each in node.inputs if each):
            result: Result = Refusal("the type of an operand is not known")
        else:
            result = rule.rewrite(match, graph) if rule and bound else by_definition(node, graph)
        if isinstance(result, Refusal):
            reasons[node.operator] = result.reason
        return result

    # Definitions compute sizes and cast constants at run time. Only the new nodes are tidied.
    room = Room(limits.FOLDED_BYTES, has_a_store=edit.keep is not None)
    speller, tidier = Driver([Rule(None, spelt_out, "")]), Driver(rules_of("folding", "exact", "last"), (), room)
    for root in map(edit.graph, edit.model.top_level):
        for driver in (speller, tidier, speller):
            driver.run(root)
        if left := next(root.nodes(*operators), None):
            usual = "it has a body, draws random numbers, or takes an attribute from its function's caller"
            cause = reasons.get(left.operator, usual if traits.is_standard(left.callee) else "onnx does not define it")
            line = edit.model.source.line_number(left.origin.span.start) if left.at >= 0 else None
            which = f"the {left.operator} on line {line}" if line else f"a new {left.operator}"
            raise OnnxLspError(f"{which} cannot be spelt out, since {cause}").at([each.name for each in left.results])
    edit.commit()
