"""The facts that hold at every size that a model takes. docs/shapes.md lists where inference can be off."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.model.handles import Model
from onnx_lsp.model.names import Names
from onnx_lsp.shapes.declared import dimension_names
from onnx_lsp.shapes.expressions import UNKNOWN, Dim, Expr, Opaque, Symbol, bounds_of, lone_atom
from onnx_lsp.shapes.facts import ANYTHING, Fact
from onnx_lsp.shapes.scope import Outcome, Scope
from onnx_lsp.syntax.sites import DECLARATION_ROLES
from onnx_lsp.syntax.text import Edit
from onnx_lsp.syntax.tree import Node
from onnx_lsp.transforms.dimensions import written_sizes

_ELEMENTWISE = ("Add", "Cast", "Ceil", "Div", "Floor", "Mul", "Pow", "Reciprocal", "Sqrt", "Sub", "Where")
_POOLS = ("AveragePool", "LpPool", "MaxPool")


def without_claims(model: Model) -> Model:
    """With no declared sizes but the inputs' numbers and names, since no runtime holds a model to the rest."""
    names, edits = model.inference.evaluator.names, list[Edit]()
    fresh = Names(dimension_names(model.main.graph.inputs.items) if model.main else ())
    for site in model.graphs():
        for role in DECLARATION_ROLES:
            for _, _, size, span in written_sizes(site, role):
                if site != model.main or role != "inputs":
                    edits += [] if size is None else [Edit(span, "?")]
                elif isinstance(size, str) and not isinstance(lone_atom(names.dim(size)), Symbol):
                    edits.append(Edit(span, fresh.fresh("size")))
    return model.edited(edits) if edits else model


def certain_facts(scope: Scope, outer: dict[str, Fact]) -> dict[str, Fact]:
    """A size that is not certain is UNKNOWN. `outer` has those of the graphs around this one."""
    facts = dict(outer)
    facts |= {name: _cleaned(fact) for name, fact in scope.initial.items() if fact and name not in scope.graph.captures}
    doubted = {name for name in scope.graph.captures if facts.get(name) is not scope.initial.get(name)}
    rounded: set[str] = set()  # whose contents, and only those, are in doubt
    for node, outcome in zip(scope.graph.nodes, scope.outcomes, strict=True):
        has_contents = any(fact.contents for fact in outcome.outputs)
        reads_rounded = not rounded.isdisjoint(node.reads)
        is_shaped_by_them = reads_rounded and node.operation.callee.name not in _ELEMENTWISE
        if is_shaped_by_them or not doubted.isdisjoint(node.reads) or _may_be_off(node, outcome):
            doubted.update(node.outputs)
        elif has_contents and (reads_rounded or _rounds(node, outcome)):
            rounded.update(node.outputs)
        for name, fact in zip(node.outputs, outcome.outputs, strict=False):
            shape = None if fact.shape is None else (UNKNOWN,) * len(fact.shape)
            if name in doubted or name in rounded:
                facts[name] = Fact(fact.kind, fact.element, shape if name in doubted else _cleaned(fact).shape)
            else:
                facts[name] = _cleaned(fact)
    return facts


def _may_be_off(node: Node, outcome: Outcome) -> bool:
    name, result = node.operation.callee.name, outcome.outputs[0] if outcome.outputs else ANYTHING
    if outcome.bodies or outcome.callee or outcome.has_errors:
        return True
    if name == "Reshape" and outcome.inputs[1:] and (target := outcome.inputs[1]):
        sizes = (size for size in target.contents or () if isinstance(size, Expr) and size is not UNKNOWN)
        return any(bounds_of(size)[0] < 0 and size not in target.sizes for size in sizes)
    return name in _POOLS and not all(isinstance(size, int) for size in (result.shape or ())[2:])


def _rounds(node: Node, outcome: Outcome) -> bool:
    result = outcome.outputs[0]
    is_computed = any(not isinstance(each, int | float) for each in result.contents or ())
    return node.operation.callee.name in ("Cast", "CastLike") and result.element != "int64" and is_computed


def _cleaned(fact: Fact) -> Fact:
    if fact.kind != "tensor":
        return Fact(fact.kind)
    is_whole = fact.element in ("int64", "int32", "bool") and fact.contents is not None
    contents = [_certain(each) if isinstance(each, int | Expr) else UNKNOWN for each in fact.contents or ()]
    return Fact("tensor", fact.element, fact.shape and map(_certain, fact.shape), contents if is_whole else None)


def _certain(size: Dim) -> Dim:
    return UNKNOWN if any(atom.function == "max" for atom in _opaque_in(size)) else size


def _opaque_in(size: Dim) -> Iterator[Opaque]:
    for atom in (atom for monomial in (size.terms if isinstance(size, Expr) else ()) for atom in monomial):
        if isinstance(atom, Opaque):
            yield atom
            yield from (inner for argument in atom.arguments for inner in _opaque_in(argument))
