"""New model-local functions, and what a model needs before it may call them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.model.dependencies import domains_of
from onnx_lsp.graph.model.handles import opsets_at
from onnx_lsp.graph.model.names import Names
from onnx_lsp.graph.text_edits.pieces import Piece, imports_text, new_declaration
from onnx_lsp.passes.steps.weight_inputs import raise_ir_version
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.tokens import TYPE_WORDS, quote, spell
from onnx_lsp.text.syntax.tree import Callee

_DOMAIN = "local"
_FIRST_IR_WITH_FUNCTIONS = 8


class LocalFunctions:
    def __init__(self, edit: Editor) -> None:
        self._edit, model = edit, edit.model
        mentions = chain.from_iterable((graph.callee, *graph.mentions) for graph in model.tree.graphs)
        self._names = Names([*TYPE_WORDS, *(m.name for m in mentions if isinstance(m, Callee) and m.domain == _DOMAIN)])
        self._version = next(filter(None, (opsets_at(site).get(_DOMAIN) for site in model.top_level)), 1)

    def new_callee(self, wanted: str) -> Callee:
        """Not one that is called, since that may be a runtime's own operator."""
        return Callee(_DOMAIN, self._names.fresh(wanted))

    def add(self, callee: Callee, function: Graph, attributes: Iterable[str], types: Sequence[Piece] = ()) -> None:
        """Writes a function that is finished. It has the opsets of the graph that its nodes come from."""
        used = domains_of(node.callee for node in function.nodes())
        versions = function.opsets | {_DOMAIN: function.opsets.get(_DOMAIN, self._version)}
        opsets = imports_text({domain: version for domain, version in versions.items() if domain in used})
        listed = ", ".join(map(spell, attributes))
        opening = [f"<domain: {quote(_DOMAIN)}, opset_import: {opsets}>", callee.name + (listed and f" <{listed}>")]
        takes, gives = ([new_declaration(None, v.name) for v in each] for each in (function.inputs, function.outputs))
        body = list(map(self._edit.writer.piece_of, function))
        self._edit.add_function(self._edit.text.style.graph(opening, takes, gives, types, body))

    def allow_calls(self, site: Site) -> None:
        edit, main = self._edit, self._edit.model.main
        for caller in filter(None, (site, main)):
            if _DOMAIN not in opsets_at(caller):
                edit.set_import(caller, _DOMAIN, self._version)
        raise_ir_version(edit, _FIRST_IR_WITH_FUNCTIONS)


class Copy(NamedTuple):
    """One place where the nodes of a function stand."""

    nodes: Sequence[Node]  # in order
    operands: Sequence[Value]  # for the function's inputs
    results: Sequence[Value]  # that the call must give; OMITTED for one that this place lacks


def can_be_one_call(nodes: Sequence[Node]) -> bool:
    """Says whether no path leaves these nodes, which are in order, and comes back."""
    return _readers_amid(nodes) is not None


def _readers_amid(nodes: Sequence[Node]) -> list[Node] | None:
    """Returns the other nodes that stand among them and need their results, or None if they need one of those too."""
    inside, amid, early, late = set(nodes), list[Node](), set[Value](), set[Value]()
    node, end = nodes[0], nodes[-1].next
    while node is not end:
        is_late = not late.isdisjoint(node.reads)
        if node in inside:
            if is_late:
                return None
            early.update(node.results)
        elif is_late or not early.isdisjoint(node.reads):
            amid.append(node)
            late.update(node.results)
        node = node.next
    return amid


def call_in_place_of(copy: Copy, callee: Callee, attributes: Mapping[str, Any], function: Graph | None) -> Node | None:
    """Puts a call where the last of the nodes stands, unless that would need a cycle.

    The nodes move into the `function`, whose results they then give. With none, they go, and leave their remarks.
    """
    if (amid := _readers_amid(copy.nodes)) is None:
        return None
    graph, builder = copy.nodes[0].graph, Builder.before(copy.nodes[-1])
    inner = {value: Value(value.name, function) for value in copy.results if value} if function else {}
    for node in copy.nodes if inner else ():
        node.set_outputs([inner.get(each, each) for each in node.outputs])
        node.replace_reads(inner)
    call = builder.node(callee, copy.operands, copy.results, attributes)
    for node in amid:
        builder.add(node)
    for node in copy.nodes:
        if function:
            function.insert(node, function.end)
        else:
            graph.remove(node, heir=call)
    if function:
        function.outputs = list(inner.values())
        for value in function.outputs:
            value.is_pinned = True
    return call
