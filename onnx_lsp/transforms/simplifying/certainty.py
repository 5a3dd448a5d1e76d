"""The facts that hold at every size that a model takes. docs/shapes.md lists where inference can be off."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from onnx_lsp.editing.sorting import is_unsorted
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model, opsets_at, value_of
from onnx_lsp.model.names import Names
from onnx_lsp.shapes import dims
from onnx_lsp.shapes.declared import dimension_names
from onnx_lsp.shapes.expressions import UNKNOWN, Dim, Expr, Opaque, Symbol, bounds_of, from_atom, lone_atom, symbols_of
from onnx_lsp.shapes.facts import ANYTHING, Fact, Shape
from onnx_lsp.shapes.scope import Outcome, Scope
from onnx_lsp.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.syntax.text import Edit, Span
from onnx_lsp.syntax.tree import Node
from onnx_lsp.transforms.dimensions import written_sizes

_ELEMENTWISE = ("Add", "Cast", "Ceil", "Div", "Floor", "Mul", "Pow", "Reciprocal", "Sqrt", "Sub", "Where")
_POOLS = ("AveragePool", "LpPool", "MaxPool")


def require_sound(model: Model) -> None:
    if not model.main or "" not in opsets_at(model.main):
        raise OnnxLspError("the model names no opset for ONNX's own operators, which the change may need")
    if any(map(is_unsorted, model.graphs())):
        raise OnnxLspError("its nodes are not in order; --fix before it sorts them")
    for site in model.graphs():
        results = [name for node in site.graph.nodes for name in node.outputs if name]
        scope = model.inference.scope_of(site)
        if len(set(results)) < len(results) or (site == model.main and scope and scope.has_errors):
            raise OnnxLspError("the model has errors, which `onnx-lsp check` shows")


def require_opset(main: Site, first: int) -> int:
    """Returns the model's."""
    if (opset := opsets_at(main)[""]) < first:
        raise OnnxLspError(f"opset {opset} is too old; put `--opset 13` first")
    return opset


def without_claims(model: Model) -> Model:
    """With no declared shapes but the inputs' numbers and names, since no runtime holds a model to the rest."""
    names, edits = model.inference.evaluator.names, list[Edit]()
    fresh = Names(dimension_names(model.main.graph.inputs.items) if model.main else ())
    for site in model.graphs():
        for role in DECLARATION_ROLES:
            for _, axis, size, span in written_sizes(site, role):
                if site != model.main or role != "inputs":
                    edits.append(Edit(Span(edits.pop().span.start, span.end) if axis else span, ""))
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
    if any(each.relation == "broadcast" and _may_meet_as_0_and_1(each.left, each.right) for each in outcome.conditions):
        return True
    if name == "Reshape" and outcome.inputs[1:] and (data := outcome.inputs[0]) and (target := outcome.inputs[1]):
        entries = tuple(each if isinstance(each, int | Expr) else UNKNOWN for each in target.contents or ())
        sizes = (size for size in entries if isinstance(size, Expr) and size is not UNKNOWN)
        if any(bounds_of(size)[0] < 0 and size not in target.sizes for size in sizes):
            return True
        allows_zero = any(each.name == "allowzero" and value_of(each) for each in node.operation.attributes)
        return not allows_zero and _may_copy_another_size(entries, data.shape or (UNKNOWN,) * len(entries))
    return name in _POOLS and not all(isinstance(size, int) for size in (result.shape or ())[2:])


def _with_one_empty(*shapes: Shape) -> Iterator[tuple[Shape, ...]]:
    """With every symbol of the first above 0, and then with each in turn at 0."""
    symbols = frozenset[Symbol]().union(*(symbols_of(size) for shape in shapes for size in shape))
    for empty in (None, *frozenset[Symbol]().union(*map(symbols_of, shapes[0]))):
        values = {each: 0 if each == empty else dims.add(from_atom(each), 1) for each in symbols}
        yield tuple(tuple(dims.substitute(size, values.get) for size in shape) for shape in shapes)


def _is_positive(size: Dim) -> bool:
    return size is not UNKNOWN and bounds_of(size)[0] > 0


def _may_meet_as_0_and_1(left: Dim, right: Dim) -> bool:
    """Where inference knows which is larger, so that no `max` is left to give it away."""
    large = dims.maximum(left, right)
    if large not in (left, right) or isinstance(left, int) or isinstance(right, int) or dims.differ(large, 1):
        return False
    cases = _with_one_empty((right if large == left else left, large))
    return not all(_is_positive(small) or dims.differ(other, 1) for ((small, other),) in cases)


@lru_cache(256)
def _may_copy_another_size(entries: Shape, before: Shape) -> bool:
    """Whether a computed entry can be 0, which copies a size that is not, in a Reshape that still runs."""
    computed = [at for at, entry in enumerate(entries) if isinstance(entry, Expr) and entry is not UNKNOWN]
    for target, have in _with_one_empty(entries, before) if computed else ():
        unclear = [at for at in computed if not _is_positive(target[at]) and target[at] not in have[at : at + 1]]
        copied = [have[at] if entry == 0 and at < len(have) else entry for at, entry in enumerate(target)]
        is_past_the_rank = any(target[at] == 0 for at in unclear if at >= len(have))
        if unclear and not (is_past_the_rank or (0 in have and all(map(_is_positive, copied)))):
            return True
    return False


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
