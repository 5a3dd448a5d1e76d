"""Sorts the nodes that a model can run into kinds, which a target treats alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import repeat
from typing import NamedTuple

from onnx_lsp.graph import traits
from onnx_lsp.graph.model.handles import Model, opsets_at
from onnx_lsp.graph.shapes.evaluator import with_arguments
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Expr
from onnx_lsp.graph.shapes.scope import Outcome, Scope
from onnx_lsp.graph.shapes.turns import turns_of
from onnx_lsp.targets.kinds import Kind, Need, Origin
from onnx_lsp.text.syntax.chunks import CHUNK_SIZE
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.tree import Callee, Graph, Node

_IDENTITY, _IF, _LOOP = (Callee("", name) for name in ("Identity", "If", "Loop"))
_UNCHECKED = ("unknown-version", "not-checked")


class Place(NamedTuple):
    site: Site
    at: int


class Sorted:
    """A function counts where it is called. A Constant is left out, and so is a node that may be faulty."""

    def __init__(self, model: Model, checkpoint: Callable[[], None] = lambda: None) -> None:
        self.kinds: dict[Kind, list[Place]] = {}
        self.has_faulty_nodes = False
        self._functions = {site.graph: site for site in model.top_level}
        self._local, self._checkpoint = model.functions, checkpoint
        self._called: set[object] = set()
        if model.top_level and (scope := model.inference.scope_of(top := model.top_level[0])):
            self._visit(top, scope, {}, Need.NEEDED)

    def _visit(self, site: Site, scope: Scope, outer: Mapping[str, Origin], need: Need) -> None:
        origins_by_name = dict(outer) | _declared_origins(site, scope) | {"": Origin.WRITTEN}
        opsets, unused = opsets_at(site), _unused_nodes(site.graph)
        results, computed = site.graph.outputs.by_name.keys(), repeat(Origin.COMPUTED)
        # Most nodes repeat an earlier one in all but their names, and take its results' origins and its kind.
        known: dict[object, tuple[tuple[Origin, ...], list[Place]]] = {}
        for index, (node, outcome) in enumerate(zip(site.graph.nodes, scope.outcomes, strict=True)):
            if not index % CHUNK_SIZE:
                self._checkpoint()
            callee, own_need = node.operation.callee, Need.UNUSED if index in unused else need
            origins = tuple(map(origins_by_name.get, node.reads, computed))
            gives_an_output = not results.isdisjoint(node.outputs)
            key = node.operation, outcome, origins, own_need, gives_an_output, len(node.outputs)
            is_plain = not (node.broken or node.operation.bodies or "" in node.outputs or "" in node.inputs)
            after, places = (is_plain and known.get(key)) or (tuple(_origins_after(node, outcome, origins)), [])
            origins_by_name.update(zip(node.outputs, after, strict=False))
            origins_by_name[""] = Origin.WRITTEN
            if places:
                places.append(Place(site, index))
                continue
            for position, body in (outcome.bodies or {}).items():
                inner = max(own_need, Need.UNTAKEN) if _is_never_taken(node, outcome, position) else own_need
                self._visit(site.body(index, position), body, dict(zip(node.reads, origins, strict=True)), inner)
            if outcome.callee and outcome.callee.graph in self._functions:
                self._call(outcome.callee, origins, own_need)
            if node.broken or any(problem.is_error or problem.code in _UNCHECKED for problem in outcome.problems):
                self.has_faulty_nodes = True
            elif callee != traits.CONSTANT:
                kind = Kind(
                    with_arguments(node.operation, scope.basis),
                    opsets.get(callee.domain, 0),
                    outcome.inputs,
                    tuple(fact if name else None for name, fact in zip(node.outputs, outcome.outputs, strict=True)),
                    origins,
                    _bodies_of(node, outcome),
                    own_need,
                    callee in self._local,
                    gives_an_output,
                )
                places = self.kinds.setdefault(kind, [])
                places.append(Place(site, index))
            if is_plain:
                known[key] = after, places

    def _call(self, scope: Scope, origins: tuple[Origin, ...], need: Need) -> None:
        if (scope, origins, need) not in self._called:
            self._called.add((scope, origins, need))
            passed = dict(zip((given.name for given in scope.graph.inputs), origins, strict=False))
            self._visit(self._functions[scope.graph], scope, passed, need)


def _declared_origins(site: Site, scope: Scope) -> dict[str, Origin]:
    """A function's inputs have the origins of the call's operands."""
    inputs = site.graph.inputs if site.parent or not site.is_function else ()
    given = {each.name: Origin.WRITTEN if each.tensor else Origin.COMPUTED for each in inputs}
    return given | dict.fromkeys(scope.declarations.initializers, Origin.WRITTEN)


def _unused_nodes(graph: Graph) -> set[int]:
    wanted, unused = set(graph.outputs.by_name), set[int]()
    for index, node in reversed(list(enumerate(graph.nodes))):
        if wanted and wanted.isdisjoint(node.outputs):
            unused.add(index)
        else:
            wanted.update(filter(None, node.reads))
    return unused


def _bodies_of(node: Node, outcome: Outcome) -> tuple[Scope, ...]:
    if not outcome.bodies:
        return ()
    first_turn = turns_of(outcome).get(0) if node.operation.callee == _LOOP else None
    return (*outcome.bodies.values(), *filter(None, [first_turn]))


def _is_never_taken(node: Node, outcome: Outcome, position: int) -> bool:
    condition = outcome.inputs[0] if node.operation.callee == _IF and outcome.inputs else None
    never = (0,) if node.operation.attributes[position].name == "then_branch" else (1,)
    return condition is not None and condition.contents == never


def _origins_after(node: Node, outcome: Outcome, origins: tuple[Origin, ...]) -> Iterator[Origin]:
    callee = node.operation.callee
    latest = max(origins, default=Origin.WRITTEN)
    if not traits.can_be_folded(str(callee), node.inputs) or node.operation.bodies:
        latest = Origin.COMPUTED
    elif callee not in (traits.CONSTANT, _IDENTITY):
        latest = max(latest, Origin.FOLDABLE)
    for fact in outcome.outputs:
        if latest <= Origin.FOLDABLE or fact.contents is None:
            yield latest
        elif not fact.symbols and not any(isinstance(value, Expr) for value in fact.contents):
            yield Origin.FOLDABLE
        else:
            by_sizes = UNKNOWN not in fact.contents and all(symbol.kind == "model" for symbol in fact.symbols)
            yield Origin.SIZED if by_sizes else latest
