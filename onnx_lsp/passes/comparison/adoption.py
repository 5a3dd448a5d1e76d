"""Makes our text take the reference's version of some differences, in our names and our layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import opsets_at
from onnx_lsp.graph.text_edits.listings import items_of
from onnx_lsp.graph.text_edits.pieces import Piece
from onnx_lsp.passes.comparison.flow import NONE, ROOT, Flow
from onnx_lsp.passes.comparison.plan import Plan
from onnx_lsp.passes.comparison.rendering import Renderer
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, DeclarationRole


def adopt(plan: Plan, edit: Editor, *, with_opsets: bool = False) -> None:
    """Unless the plan is faithful, the result may not mean what the reference does."""
    ours, theirs, renderer = plan.pairing.ours, plan.pairing.theirs, Renderer(plan, edit)
    touched: dict[int, list[int]] = defaultdict(list)
    for vertex in sorted({*plan.dropped, *plan.changed, *plan.respelt}):
        is_own_scope = vertex in ours.sites and vertex not in plan.dropped
        touched[vertex if is_own_scope else ours.scopes[vertex]].append(vertex)
    added: dict[int, list[int]] = defaultdict(list)
    for vertex in sorted(plan.added):
        added[plan.home(vertex)].append(vertex)
    # A body is numbered after the graph around it, and its changes must be there when its node is replaced.
    for scope in sorted({scope for scope in (*touched, *added) if scope >= 0} - plan.dropped, reverse=True):
        for vertex in touched[scope]:
            if vertex not in plan.dropped:
                renderer.rewrite(vertex)
            elif ours.node(vertex) and ours.kind(vertex) != "result":
                edit.text.remove(items_of(edit.model.source, ours.sites[scope], "nodes"), ours.items[vertex])
        if nodes := [Piece(renderer.node(vertex)) for vertex in added[scope] if plan.becomes_node(vertex)]:
            edit.text.append(items_of(edit.model.source, ours.sites[scope], "nodes"), nodes)
        for role in DECLARATION_ROLES:
            _arrange_declarations(plan, edit, renderer, (scope, role), touched[scope], added[scope])
    for function in touched[NONE]:
        edit.remove_function(ours.sites[function])
    for function in (vertex for vertex in added[NONE] if vertex in theirs.sites):
        edit.add_function(renderer.graph(function))
    for scope, domain, version in _imports(plan, with_opsets):
        edit.set_import(ours.sites[scope], domain, version)


def _arrange_declarations(
    plan: Plan,
    edit: Editor,
    renderer: Renderer,
    listed: tuple[int, DeclarationRole],
    touched: list[int],
    added: list[int],
) -> None:
    (scope, role), ours, theirs = listed, plan.pairing.ours, plan.pairing.theirs
    site = ours.sites[scope]
    dropped = {ours.items[v] for v in touched if v in plan.dropped and ours.roles[v] == role}
    if role == "values":
        # Its declared type goes with a value, and its default with an input.
        gone = {
            ours.names[v] for v in touched if v in plan.new_names or (v in plan.dropped and ours.kind(v) != "output")
        }
        dropped.update(index for index, value in enumerate(site.graph.values if gone else ()) if value.name in gone)
        if constants := [v for v in added if theirs.kind(v) == "constant" and not plan.becomes_node(v)]:
            edit.declare(site, role, *(Piece(renderer.declaration(vertex)) for vertex in constants))
    elif scope in plan.changed or any(theirs.roles[vertex] == role for vertex in added):
        place = 0  # the list comes to be in the reference's order
        for vertex in (theirs.inputs if role == "inputs" else theirs.outputs)[plan.pairing.forth[scope]]:
            if (mine := plan.pairing.back[vertex]) == NONE:
                if vertex in plan.added:
                    edit.declare(site, role, Piece(renderer.declaration(vertex)), after=place - 1)
            elif ours.items[mine] >= place:
                place = ours.items[mine] + 1
            elif scope in plan.changed:
                dropped.add(ours.items[mine])
                edit.declare(
                    site, role, edit.text.take(edit.declarations(site, role), ours.items[mine]), after=place - 1
                )
    for index in dropped:
        edit.undeclare(site, role, index)


def _imports(plan: Plan, with_opsets: bool) -> Iterator[tuple[int, str, int]]:
    """For the domains that the adopted nodes bring with them and, if asked, the opsets at which nodes differ."""
    ours, theirs, forth = plan.pairing.ours, plan.pairing.theirs, plan.pairing.forth
    for vertex in (*plan.added, *(forth[vertex] for vertex in plan.changed)):
        if node := theirs.node(vertex):
            top, domain = _top_scope(theirs, vertex), node.operation.callee.domain
            version = opsets_at(theirs.sites[top]).get(domain)
            for scope in {plan.pairing.back[top], ROOT} - {NONE}:
                if version is not None and domain not in (opsets_at(ours.sites[scope]) or (domain,)):
                    yield scope, domain, version
    for vertex in plan.changed if with_opsets else ():
        mine, other, node = ours.forms[vertex], theirs.forms[forth[vertex]], theirs.node(forth[vertex])
        if node and other.opset is not None and mine.opset != other.opset and mine.operator == other.operator:
            yield _top_scope(ours, vertex), node.operation.callee.domain, other.opset


def _top_scope(flow: Flow, vertex: int) -> int:
    while flow.scopes[vertex] != NONE:
        vertex = flow.scopes[vertex]
    return vertex
