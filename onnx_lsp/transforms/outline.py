"""Moves selected nodes into a model-local function, and puts a call in their place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.pieces import Written, imports_text, new_declaration, new_node
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.cuts import exposed_values, free_values, require_convex
from onnx_lsp.model.dependencies import callees_of, domains_of, references_in
from onnx_lsp.model.handles import Model, NodeHandle, ir_version, opsets_at
from onnx_lsp.model.names import Names
from onnx_lsp.model.selection import selected_nodes
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tokens import is_identifier, quote, spell
from onnx_lsp.syntax.tree import Callee
from onnx_lsp.transforms.occurrences import Occurrence, may_recur, other_occurrences
from onnx_lsp.transforms.registry import Offer, transformation

_KIND = "refactor.extract.function"
_DOMAIN = "local"
_FIRST_IR_WITH_FUNCTIONS = 8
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
    model, site = edit.model, selected[0].site
    if site.root.graph.header is None:
        raise OnnxLspError('a function needs opsets; add a header, such as `<ir_version: 10, opset_import: ["" : 21]>`')
    require_convex(selected)
    inputs = [value.name for value in free_values(selected)]
    results = [value.name for node in selected for value in node.outputs]
    exposed = {value.name for value in exposed_values(selected)}.union(*(other.exposed for other in others))
    if not (outputs := [name for name in results if name in exposed]):
        raise OnnxLspError("these nodes have no result")
    callee, references = _new_callee(model, selected), references_in(node.syntax for node in selected)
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
        _import(edit, home)
    used = domains_of(callees_of(node.syntax for node in selected))
    opsets = imports_text({domain: version for domain, version in opsets_at(site).items() if domain in used})
    name = callee.name + (f" <{', '.join(map(spell, references))}>" if references else "")
    takes, gives = ([new_declaration(None, name) for name in names] for names in (inputs, outputs))
    header = f"<domain: {quote(_DOMAIN)}, opset_import: {opsets}>"
    edit.add_function(edit.text.style.graph([header, name], takes, gives, types, body))
    if model.main:
        _import(edit, model.main)
        _allow_functions(edit, model.main)


def _import(edit: Editor, site: Site) -> None:
    if _DOMAIN not in opsets_at(site):
        versions = (opsets_at(other).get(_DOMAIN) for other in edit.model.top_level)
        edit.set_import(site, _DOMAIN, next(filter(None, versions), 1))


def _new_callee(model: Model, selected: Sequence[NodeHandle]) -> Callee:
    """Not one that is called, since that may be a runtime's own operator."""
    operators = [node.callee.name for node in selected if node.callee.name != "Constant"]
    wanted = "".join(operators) if 1 < len(operators) <= _NAMED_AFTER else "Block"
    callees = chain.from_iterable((graph.callee, *graph.mentions) for graph in model.tree.graphs)
    taken = Names(callee.name for callee in callees if isinstance(callee, Callee) and callee.domain == _DOMAIN)
    return Callee(_DOMAIN, taken.fresh(wanted if is_identifier(wanted) else "Block"))


def _allow_functions(edit: Editor, main: Site) -> None:
    if (version := ir_version(main)) and version < _FIRST_IR_WITH_FUNCTIONS:
        edit.set_header(main, "ir_version", _FIRST_IR_WITH_FUNCTIONS)
        for index, given in enumerate(main.graph.inputs if version < 4 else ()):
            if not given.tensor and edit.model.value(main, given.name).initializer:
                edit.undeclare(main, "inputs", index)  # it was a constant, and would now be an input with a default
