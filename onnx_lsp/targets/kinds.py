"""Sorts the nodes that a model can run into kinds, which a target treats alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from onnx_lsp.model.handles import Model, opsets_at
from onnx_lsp.shapes.evaluator import with_arguments
from onnx_lsp.shapes.expressions import UNKNOWN, Expr
from onnx_lsp.shapes.facts import ANYTHING, Fact, Shape
from onnx_lsp.shapes.problems import Blame, operand_name
from onnx_lsp.shapes.scope import Outcome, Scope
from onnx_lsp.shapes.turns import turns_of
from onnx_lsp.spec import schemas, traits
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.tree import Callee, Node, Operation

_IDENTITY, _IF, _LOOP = (Callee("", name) for name in ("Identity", "If", "Loop"))


class Origin(IntEnum):
    """How early a value is known."""

    WRITTEN = 0  # an initializer or a Constant
    FOLDABLE = 1  # computed from those, or from fixed sizes
    SIZED = 2  # computed from the sizes of the inputs
    COMPUTED = 3


class Untold(Exception):
    """The text does not tell this of an operand, or of an attribute that a caller passes."""

    def __init__(self, blame: Blame, what: str) -> None:
        self.blame, self.what = blame, what


class Kind(NamedTuple):
    operation: Operation
    opset: int
    operands: tuple[Fact | None, ...]
    results: tuple[Fact | None, ...]
    origins: tuple[Origin, ...]  # of the operands, and then of what its bodies capture
    bodies: tuple[Scope, ...]  # in the order of the attributes, and then a Loop's first turn if that differs
    is_idle: bool  # in a branch that is never taken, which an optimiser may drop

    @property
    def callee(self) -> Callee:
        return self.operation.callee

    @property
    def key(self) -> str:
        """As the data spells the operator."""
        return f"{self.callee.domain}.{self.callee.name}".lstrip(".")

    @property
    def schema(self) -> schemas.Schema | None:
        return schemas.find(self.callee.domain, self.callee.name, self.opset)

    def has(self, operand: int) -> bool:
        return operand < len(self.operands) and self.operands[operand] is not None

    def gives(self, result: int) -> bool:
        return result < len(self.results) and self.results[result] is not None

    def fact(self, operand: int) -> Fact:
        return (self.operands[operand] if self.has(operand) else None) or ANYTHING

    def shape(self, operand: int) -> Shape:
        if (shape := self.fact(operand).shape) is None:
            raise Untold(operand, f"the rank of {operand_name(operand)}")
        return shape

    def values(self, operand: int) -> tuple[Any, ...]:
        """Numbers, or expressions over sizes."""
        contents = self.fact(operand).contents
        if contents is None or any(value is UNKNOWN for value in contents):
            raise Untold(operand, f"what {operand_name(operand)} holds")
        return contents

    def attribute(self, name: str, default: Any = None) -> Any:
        if (position := self.operation.index_of(name)) is None:
            return default
        attribute = self.operation.attributes[position]
        if attribute.reference is not None:
            raise Untold(name, f"the value of `{name}`")
        return attribute.values if attribute.is_list else attribute.values[0]

    def describe(self, operand: int) -> str:
        return f"{operand_name(operand)} is {self.fact(operand)}"


class Place(NamedTuple):
    site: Site
    at: int


def kinds_in(model: Model, checkpoint: Callable[[], None]) -> dict[Kind, list[Place]]:
    """A function counts where it is called. A node with an error is left out, and so is a Constant."""
    walk = _Walk(model, checkpoint)
    if model.top_level and (scope := model.inference.scope_of(top := model.top_level[0])):
        walk.visit(top, scope, {}, is_idle=False)
    return walk.kinds


class _Walk:
    def __init__(self, model: Model, checkpoint: Callable[[], None]) -> None:
        self.kinds: dict[Kind, list[Place]] = {}
        self._functions = {site.graph: site for site in model.top_level}
        self._local, self._checkpoint = model.functions, checkpoint
        self._called: set[object] = set()

    def visit(self, site: Site, scope: Scope, outer: Mapping[str, Origin], *, is_idle: bool) -> None:
        """`outer` has the values from outside that are known before a run."""
        own = dict.fromkeys(scope.declarations.initializers, Origin.WRITTEN)
        if not site.is_function or site.parent:
            own |= {
                given.name: Origin.WRITTEN if given.tensor else Origin.COMPUTED
                for given in site.graph.inputs
                if given.name not in own
            }
        opsets = opsets_at(site)

        def origin_of(name: str) -> Origin:
            return own.get(name, outer.get(name, Origin.COMPUTED)) if name else Origin.WRITTEN

        for index, (node, outcome) in enumerate(zip(site.graph.nodes, scope.outcomes, strict=True)):
            if not index % 1024:
                self._checkpoint()
            callee, origins = node.operation.callee, tuple(map(origin_of, node.reads))
            own.update(zip(node.outputs, _origins_after(node, outcome, origins), strict=False))
            for position, body in (outcome.bodies or {}).items():
                inside, idle = site.body(index, position), is_idle or _is_never_taken(node, outcome, position)
                self.visit(inside, body, {name: origin_of(name) for name in node.reads}, is_idle=idle)
            if outcome.callee and outcome.callee.graph in self._functions:
                self._call(outcome.callee, origins, is_idle=is_idle)
            is_sound = not (node.broken or (outcome.problems and any(p.is_error for p in outcome.problems)))
            if is_sound and callee != traits.CONSTANT and callee not in self._local and callee.domain in opsets:
                results = tuple(
                    fact if name else None for name, fact in zip(node.outputs, outcome.outputs, strict=True)
                )
                operation, bodies = with_arguments(node.operation, scope.basis), _bodies_of(node, outcome)
                kind = Kind(operation, opsets[callee.domain], outcome.inputs, results, origins, bodies, is_idle)
                self.kinds.setdefault(kind, []).append(Place(site, index))

    def _call(self, scope: Scope, origins: tuple[Origin, ...], *, is_idle: bool) -> None:
        if (scope, origins, is_idle) not in self._called:
            self._called.add((scope, origins, is_idle))
            passed = dict(zip((given.name for given in scope.graph.inputs), origins, strict=False))
            self.visit(self._functions[scope.graph], scope, passed, is_idle=is_idle)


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
    if callee in traits.RANDOM or node.operation.bodies:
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
