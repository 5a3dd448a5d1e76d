"""Writes routines back: a graph in its place, and a function at the end of the file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from onnx_lsp.editing.comments import comments_in
from onnx_lsp.editing.copying import Copier
from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.pieces import Piece, Written, new_node
from onnx_lsp.model.dependencies import callees_of
from onnx_lsp.model.handles import NodeHandle
from onnx_lsp.model.names import Names, value_names
from onnx_lsp.spec import traits
from onnx_lsp.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tokens import spell
from onnx_lsp.syntax.tree import Callee
from onnx_lsp.transforms.decompiling.naming import Namer, function_name
from onnx_lsp.transforms.decompiling.program import Op, Routine, Wire
from onnx_lsp.transforms.decompiling.words import is_chosen, is_made_up
from onnx_lsp.transforms.local_functions import LocalFunctions


class Writer:
    def __init__(self, edit: Editor, graphs: Sequence[Routine], functions: Sequence[Routine]) -> None:
        self._edit, self._local, self._text = edit, LocalFunctions(edit), edit.text.for_a_copy()
        self._namer = Namer([*reversed(functions), *graphs])
        self.callees = {function: self._local.new_callee(function_name(function)) for function in functions}

    def write_function(self, function: Routine) -> None:
        ops = function.ops
        names = self._namer.names(function, {}, _names_in_bodies(ops))
        called = {self.callees[op.does] for op in ops if isinstance(op.does, Routine)} | {Callee("", "Constant")}
        called |= callees_of(op.does.syntax for op in ops if isinstance(op.does, NodeHandle))
        inputs, outputs = ([names[wire] for wire in wires] for wires in (function.inputs, function.outputs))
        body = [*_constants(ops, names), *(self._piece(op, names, is_in_function=True) for op in ops)]
        self._local.add(self.callees[function], function.site, function.attributes, inputs, outputs, [], body, called)

    def write_graph(self, graph: Routine, wires: Mapping[str, Wire]) -> None:
        edit, site, ops = self._edit, graph.site, graph.ops
        fixed = site.graph.captures if site.parent else (*site.graph.inputs.by_name, *site.graph.outputs.by_name)
        fixed = (*fixed, *(name for name in site.graph.outputs.by_name if name not in site.graph.producers))
        kept = {wires[name]: name for name in fixed if name in wires and wires[name].kind != "literal"}
        unread = (each.name for each in site.graph.values if each.tensor and each.name not in wires)
        names = self._namer.names(graph, kept, [*_names_in_bodies(ops), *_names_around(site), *unread])
        pieces, place = defaultdict[int, list[Piece]](list, {0: list(_constants(ops, names))}), 0
        for op in ops:
            place = max(place, op.place)
            pieces[place].append(self._piece(op, names, is_in_function=False))
        for node in edit.model.nodes_of(site):
            edit.replace(node, *pieces.get(node.at, ()))
        self._declare(site, wires, names)
        if any(isinstance(op.does, Routine) for op in ops):
            self._local.allow_calls(site)

    def _declare(self, site: Site, wires: Mapping[str, Wire], names: Mapping[Wire, str]) -> None:
        for role in DECLARATION_ROLES:
            for index, declaration in enumerate(site.declarations(role)):
                if (wire := wires.get(declaration.name)) is None:
                    continue
                is_clutter = not declaration.tensor and (wire.kind == "weight" or self._is_inferred(site, wire.name))
                if role == "values" and (wire.kind == "literal" or wire not in names or is_clutter):
                    self._edit.undeclare(site, role, index)
                elif names[wire] != declaration.name:
                    self._edit.replace_token(site.declared_name_span(role, index), spell(names[wire]))

    def _is_inferred(self, site: Site, name: str) -> bool:
        """Of an exporter's value."""
        node = None if is_chosen(name) else self._edit.model.value(site, name).producer
        return node is not None and traits.is_standard(node.callee)

    def _piece(self, op: Op, names: Mapping[Wire, str], *, is_in_function: bool) -> Piece:
        reads, results = ([names[wire] for wire in wires] for wires in (op.reads, op.results))
        remarks = tuple(remark for node in op.copies for remark in self._edit.take_remarks(node))
        if isinstance(op.does, Routine):
            return new_node(self.callees[op.does], reads, results, **op.settings)._replace(above=remarks)
        old, passed = op.does.syntax, {name: value for name, value in op.settings.items() if isinstance(value, Written)}
        captured = dict(zip(old.reads[len(old.inputs) :], reads[len(old.inputs) :], strict=True))
        label = None if is_made_up(old.label or "") else old.label
        copier = Copier(self._text, Names(), (), {} if is_in_function else None)
        piece = copier.copy(op.does, captured, results, label, operands=reads[: len(old.inputs)], attributes=passed)
        beside = comments_in(piece.beside, Span(0, len(piece.beside)))
        kept = (each.text for each in beside if each.kind != "item-carry" or each.changes_the_model)
        return piece._replace(beside="  ".join(kept))


def _constants(ops: Sequence[Op], names: Mapping[Wire, str]) -> Iterator[Piece]:
    for wire in dict.fromkeys(wire for op in ops for wire in op.reads if wire.kind == "literal"):
        yield new_node("Constant", [], [names[wire]], value=Written(wire.text))


def _names_in_bodies(ops: Sequence[Op]) -> set[str]:
    bodies = (body for op in ops if isinstance(op.does, NodeHandle) for body in op.does.bodies)
    return {name for body in bodies for name in value_names(body).difference(body.graph.captures)}


def _names_around(site: Site) -> Iterator[str]:
    if outer := site.parent:
        yield from (*outer.graph.producers, *outer.graph.inputs.by_name, *outer.graph.values.by_name)
        yield from _names_around(outer)
