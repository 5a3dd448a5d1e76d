"""Moves selected nodes into a model-local function, and puts a call in their place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.graph import Graph
from onnx_lsp.graph.model.dependencies import references_in
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.graph.text_edits.pieces import Written
from onnx_lsp.passes.extraction.cuts import exposed_values, free_values, require_convex
from onnx_lsp.passes.steps.local_functions import Copy, LocalFunctions, call_in_place_of
from onnx_lsp.passes.steps.occurrences import Occurrence, may_recur, other_occurrences
from onnx_lsp.passes.steps.registry import Offer, step
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import is_identifier

_KIND = "refactor.extract.function"
_NAMED_AFTER = 3  # operators; a longer function is a Block


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if found := selected_nodes(model.tree, selection):
        title = f"Extract {'this node' if len(found[1]) == 1 else f'{len(found[1]):,} nodes'} into a function"
        yield Offer(title, model.nodes_of(*found), is_incidental=selection.start == selection.end)


def _offers_everywhere(model: Model, selection: Span) -> Iterator[Offer]:
    for offer in _offers(model, selection):
        if selection.start < selection.end and may_recur(offer.argument):
            yield offer._replace(title=f"{offer.title}, and replace every other occurrence")


@step(
    "outline",
    "Move nodes into a function",
    kind=_KIND,
    offers=_offers,
    on_a_block="Move {} into a function",
    moves_text=True,
)
def outline(edit: Editor, nodes: list[NodeHandle]) -> None:
    _outline(edit, nodes, ())


@step(
    "outline-all",
    "Move nodes into a function, and call it wherever they occur",
    kind=_KIND,
    offers=_offers_everywhere,
    moves_text=True,
)
def outline_all(edit: Editor, nodes: list[NodeHandle]) -> None:
    if not (others := other_occurrences(edit, nodes)):
        raise OnnxLspError("these nodes occur nowhere else where a call could replace them")
    _outline(edit, nodes, others)


def _outline(edit: Editor, selected: Sequence[NodeHandle], others: Sequence[Occurrence]) -> None:
    """The function takes all that the nodes read, weights too, so that it can serve with other weights."""
    functions, site = LocalFunctions(edit), selected[0].site
    if site.root.graph.header is None:
        raise OnnxLspError('a function needs opsets; add a header, such as `<ir_version: 10, opset_import: ["" : 21]>`')
    require_convex(selected)
    inputs = [value.name for value in free_values(selected)]
    results = [value.name for node in selected for value in node.outputs]
    exposed = {value.name for value in exposed_values(selected)}.union(*(other.exposed for other in others))
    if not (outputs := [name for name in results if name in exposed]):
        raise OnnxLspError("these nodes have no result")
    callee, references = functions.new_callee(_name_for(selected)), references_in(node.syntax for node in selected)
    passed = {name: Written.referring_to(name, kind) for name, kind in references.items()}
    function, types = Graph(edit.model, site), []
    for each in (*others, Occurrence(selected, {name: name for name in (*inputs, *results)}, frozenset())):
        home, nodes = edit.graph(each.nodes[0].site), list(map(edit.node, each.nodes))
        if any(node.slot < 0 for node in nodes):  # an earlier call has moved some
            nodes = [node for node in home if node in nodes]
        given = [home.value(each.names[name]) for name in inputs]
        made = [home.value(each.names[n]) if n in each.names else home.new_value(f"{n}_unused") for n in outputs]
        hidden = {value.name for node in nodes for value in node.results if value not in made}
        # With several calls, the types of one need not hold for the others.
        for index in sorted(
            site.graph.values.by_name[n] for n in hidden if n in site.graph.values.by_name and not others
        ):
            types.append(edit.text.take(edit.declarations(site, "values"), index))
        call_in_place_of(Copy(nodes, given, made), callee, passed, function if each.nodes is selected else None)
        functions.allow_calls(home.site)
    function.inputs = given
    functions.add(callee, function, references, types)


def _name_for(selected: Sequence[NodeHandle]) -> str:
    operators = [node.callee.name for node in selected if node.callee.name != "Constant"]
    return name if 1 < len(operators) <= _NAMED_AFTER and is_identifier(name := "".join(operators)) else "Block"
