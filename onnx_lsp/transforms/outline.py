"""Moves selected nodes into a model-local function, and puts a call in their place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.pieces import Written, new_node
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.cuts import exposed_values, free_values, require_convex
from onnx_lsp.model.dependencies import callees_of, references_in
from onnx_lsp.model.handles import Model, NodeHandle
from onnx_lsp.model.selection import selected_nodes
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tokens import is_identifier
from onnx_lsp.transforms.local_functions import LocalFunctions
from onnx_lsp.transforms.occurrences import Occurrence, may_recur, other_occurrences
from onnx_lsp.transforms.registry import Offer, transformation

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


@transformation("outline", "Move nodes into a function", kind=_KIND, offers=_offers)
def outline(edit: Editor, nodes: list[NodeHandle]) -> None:
    _outline(edit, nodes, ())


@transformation(
    "outline-all", "Move nodes into a function, and call it wherever they occur", kind=_KIND, offers=_offers_everywhere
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
    body, types = [edit.take(node) for node in selected], []
    for each in (Occurrence(selected, {name: name for name in (*inputs, *results)}, frozenset()), *others):
        home, (given, made) = each.nodes[0].site, ([each.names[n] for n in names] for names in (inputs, outputs))
        remarks = tuple(
            remark for node in each.nodes if each.nodes is not selected for remark in edit.take_remarks(node)
        )
        edit.replace(each.nodes[-1], new_node(callee, given, made, **passed)._replace(above=remarks))
        for node in each.nodes[:-1]:
            edit.replace(node)
        hidden = {value.name for node in each.nodes for value in node.outputs}.difference(made)
        for index in sorted(home.graph.values.by_name[name] for name in hidden if name in home.graph.values.by_name):
            # With several calls, the types of one need not hold for the others.
            types += [] if others else [edit.text.take(edit.declarations(home, "values"), index)]
            edit.undeclare(home, "values", index)
        functions.allow_calls(home)
    called = callees_of(node.syntax for node in selected)
    functions.add(callee, site, references, inputs, outputs, types, body, called)


def _name_for(selected: Sequence[NodeHandle]) -> str:
    operators = [node.callee.name for node in selected if node.callee.name != "Constant"]
    return name if 1 < len(operators) <= _NAMED_AFTER and is_identifier(name := "".join(operators)) else "Block"
