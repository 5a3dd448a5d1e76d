"""Constants that become infinite in float16, followed from where they are written."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.graph import traits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import NodeHandle, Use
from onnx_lsp.graph.shapes import elements
from onnx_lsp.graph.shapes.declared import fact_of_tensor
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact
from onnx_lsp.graph.shapes.scope import Outcome, Scope
from onnx_lsp.graph.text_edits.numbers import values_text
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related
from onnx_lsp.lint.rules.checks import slow_check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.text.spec import halves, tensors
from onnx_lsp.text.syntax.chunks import CHUNK_SIZE, Chunk
from onnx_lsp.text.syntax.sites import Definition, Site
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.text.syntax.tree import Node, Tensor

_TOO_LARGE = "does not fit in float16, which ends at 65,504"
_WRITTEN = {"Constant", "ConstantOfShape"}
# By operator, the operands whose large numbers reach the result.
_CARRIED = {
    **dict.fromkeys((*traits.MOVE_ELEMENTS, *traits.CASTS, "Trilu"), slice(1)),
    **dict.fromkeys(("Add", "Concat", "Sum"), slice(None)),
    "Pad": slice(0, 3, 2),
    "Sub": slice(1),
    "Where": slice(1, 3),
}
_SUMS = {"Add", "Sub", "Sum"}
_BOUNDED = traits.ORDERINGS | {"Max", "Min"}


def _masked(fill: str) -> str:
    return f"""
    g (float16[N] scores, float16[N] dropped) => (float16[N] y) <float fill = {{{fill}}}> {{
      half = Cast <to = 10> (fill)
      bias = Mul (dropped, half)
      y = Add (scores, bias)
    }}
    """


rule(
    "float16-overflow",
    "warning",
    """
    A constant is too large for float16, and becomes infinite.

    float16 ends at 65,504, and attention masks are often filled with -1e9 or the lowest float. Infinity times 0 is
    NaN, and so is the Softmax of a row that is all masked. Fill masks with a number such as -30,000, and keep nodes
    that need a large number in float; `onnx-lsp edit --float16` does both. onnxruntime's CPU provider may hide the
    fault, since it computes many float16 nodes in float.

    An infinity that is stored as such is reported only where it is a factor. A mere bound, as of a Clip, is not
    reported, and constants of more than 64 floats are not read.
    """,
    bad=_masked("-1e9"),
    good=_masked("-30000"),
)


class _Large(NamedTuple):
    """A number beyond float16 that a tensor holds."""

    number: float
    origin: Definition


class _Seen(NamedTuple):
    """This is what is known of the values that a node can read."""

    large: dict[str, _Large]
    flags: set[str]  # made of integers or booleans, as the 0s and 1s that switch a mask are


def _may_hold_halves(context: Context) -> bool:
    graphs = context.tree.graphs
    chunks = [chunk for graph in graphs for _, chunk in graph.chunks]
    return "float16" in context.tree.text or any(context.derived("casts to float16", chunks, _casts_to_half).values)


def _casts_to_half(chunk: Chunk) -> bool:
    wanted = (ELEMENT_TYPES["float16"],)
    inner = (inner for each in chunk.operations for body in each.bodies.values() for _, inner in body.chunks)
    attributes = (attribute for each in chunk.operations for attribute in each.attributes)
    return any(each.name == "to" and each.values == wanted for each in attributes) or any(map(_casts_to_half, inner))


@slow_check(_may_hold_halves)
def overflowing_constants(context: Context) -> Iterator[Finding]:
    walk = _Walk(context)
    for index, scope in enumerate(context.top_scopes):
        walk.through(context.top_site(index), scope, _Seen({}, set()))
    for first, *others in (found.values() for found in walk.found.values()):
        also = f" ({counted(len(others), 'more node')} too)" if others else ""
        yield replace(first, cause=first.message + also)


class _Walk:
    def __init__(self, context: Context) -> None:
        self._context, self._called = context, set[Scope]()
        self._indexes = {graph: index for index, graph in enumerate(context.tree.graphs)}
        self.found: dict[Span, dict[Span, Finding]] = {}  # by the constant, and then by the node

    def through(self, site: Site, scope: Scope, outer: _Seen) -> None:
        seen = _Seen(dict(outer.large), set(outer.flags))
        for name, fact in scope.initial.items():
            if fact and (number := _largest(fact)) and (origin := site.parameter(name)):
                seen.large[name] = _Large(number, origin)
        for index, (node, outcome) in enumerate(zip(site.graph.nodes, scope.outcomes, strict=True)):
            if not index % CHUNK_SIZE:
                self._context.checkpoint()
            if outcome.bodies:
                for position, body in outcome.bodies.items():
                    self.through(site.body(index, position), body, seen)
            elif callee := outcome.callee:
                if callee not in self._called and callee.graph in self._indexes:
                    self._called.add(callee)
                    self.through(self._context.top_site(self._indexes[callee.graph]), callee, _Seen({}, set()))
            elif len(node.outputs) == 1 and not (node.broken or node.operation.callee.domain):
                if held := self._held_by(NodeHandle(self._context.model, site, index), outcome, seen):
                    seen.large[node.outputs[0]] = held
                elif _gives_flags(node, outcome, seen.flags):
                    seen.flags.add(node.outputs[0])

    def _held_by(self, node: NodeHandle, outcome: Outcome, seen: _Seen) -> _Large | None:
        """The large number in a node's result, unless the node is reported."""
        operator, names, result = node.callee.name, node.syntax.inputs, outcome.outputs[0]
        is_half, number = result.element == "float16", _largest(result)
        if operator in _WRITTEN:
            number = number or _fill_of(node.syntax)
            return _Large(number, Definition(node.site, "nodes", node.at)) if number else None
        if operator == "Mul" and len(names) == 2 and sum(name in seen.large for name in names) == 1 and not number:
            return self._factor(node, outcome, seen)
        carried = next(
            (seen.large[name] for name in names[_CARRIED.get(operator, slice(0))] if name in seen.large), None
        )
        if carried and operator in _SUMS and abs(carried.number) < halves.HUGE:  # the other operand may cancel it
            carried = None
        if carried and is_half and math.isfinite(carried.number):
            infinity = math.copysign(math.inf, carried.number)
            self._overflows(node, f"{carried.number:g} {_TOO_LARGE}, so this {operator} gives {infinity}", carried)
            return None
        if not number:
            is_known = result.contents is not None and UNKNOWN not in result.contents
            return carried if not is_known and result.element in ("float", "double", "float16") else None
        if carried and carried.number == number:
            return carried
        computed = _Large(number, Definition(node.site, "nodes", node.at))
        if is_half and not any(fact and _largest(fact) for fact in outcome.inputs):
            self._overflows(node, f"the result of this {operator} {_TOO_LARGE}, so it is {number}", computed)
        return None if is_half else computed

    def _factor(self, node: NodeHandle, outcome: Outcome, seen: _Seen) -> _Large | None:
        """For a Mul with one large operand. Unless the other is a flag, it may be small enough to make up for it."""
        names = node.syntax.inputs
        at = int(names[1] in seen.large)
        own, other = (outcome.inputs[position] or ANYTHING for position in (at, 1 - at))
        factor, is_masking = seen.large[names[at]], names[1 - at] in seen.flags and not other.contents
        if own.element != "float16":
            return factor if is_masking else None
        if is_masking or (own.contents and not other.contents):
            message = (
                f"`{names[at]}` holds {factor.number:g}, as a number beyond 65,504 does in float16, "
                f"so this Mul gives NaN wherever `{names[1 - at]}` is 0"
            )
            self._report(node.site.operand_span(node.at, at), message, factor)
        return None

    def _overflows(self, node: NodeHandle, message: str, cause: _Large) -> None:
        if any(value.is_graph_output or not all(map(_is_a_bound, value.uses)) for value in node.outputs):
            self._report(
                node.site.operator_span(node.at), f"{message}, which turns into NaN when multiplied by 0", cause
            )

    def _report(self, span: Span, message: str, cause: _Large) -> None:
        number, origin = cause
        is_mask = abs(number) >= halves.HUGE and _is_written(origin)
        fill = math.copysign(halves.MASK_FILL, number)
        advice = f"; fill a mask with {fill:,.0f}" if is_mask else "; keep these nodes in float"
        fixes = (Fix(f"Change the constant to {fill:,.0f}", partial(_cut_down, origin)),) if is_mask else ()
        related = (Related(origin.span, f"{number:g} comes from here"),)
        finding = Finding("float16-overflow", span, message + advice, related, fixes)
        self.found.setdefault(origin.span, {}).setdefault(span, finding)


def _largest(fact: Fact) -> float:
    """The first known element that is infinite as a float16, or else 0."""
    numbers = (each for each in fact.contents or () if isinstance(each, int | float) and abs(each) > halves.LARGEST)
    return next((each for each in numbers if elements.convert(each, "float16") in (math.inf, -math.inf)), 0)


def _literal_of(node: Node) -> Tensor | None:
    values = (value for attribute in node.operation.attributes for value in attribute.values)
    return next((value for value in values if isinstance(value, Tensor)), None)


def _fill_of(node: Node) -> float:
    literal = _literal_of(node)
    return _largest(fact_of_tensor(literal, None)) if literal and literal.external is None else 0


def _gives_flags(node: Node, outcome: Outcome, flags: set[str]) -> bool:
    operator, first = node.operation.callee.name, outcome.inputs[0] if outcome.inputs else None
    if first is None:
        return False
    if operator == "Sub":
        return first.contents == (1,) and node.inputs[-1] in flags
    is_converted = operator in traits.CASTS and (first.element == "bool" or elements.is_integer_type(first.element))
    return is_converted or (node.inputs[0] in flags and (operator in traits.CASTS or operator in traits.MOVE_ELEMENTS))


def _is_a_bound(use: Use) -> bool:
    return use.node.operator in _BOUNDED or (use.node.operator in ("Clip", "CastLike") and use.operand > 0)


def _is_written(origin: Definition) -> bool:
    if origin.role == "nodes":
        return origin.site.graph.nodes[origin.item].operation.callee.name in _WRITTEN
    return origin.site.declarations(origin.role)[origin.item].tensor is not None


def _cut_down(origin: Definition, edit: Editor) -> None:
    site, weights = origin.site, edit.model.environment.weights
    if origin.role == "nodes":
        attributes = edit.graph(site).as_read[origin.item].attributes
        name, value = next(iter(attributes.items()))
        numbers = _smaller(tensors.tensor_to_array(value, weights) if isinstance(value, Tensor) else np.array(value))
        attributes[name] = numbers if isinstance(value, Tensor) else numbers.tolist()
    elif literal := site.declarations(origin.role)[origin.item].tensor:
        span = literal.data_span.shifted(site.declaration_start(origin.role, origin.item))
        edit.replace_token(span, values_text(_smaller(tensors.tensor_to_array(literal, weights))))


def _smaller(array: NDArray[Any]) -> NDArray[Any]:
    return np.where(abs(array) > halves.LARGEST, np.sign(array) * halves.MASK_FILL, array).astype(array.dtype)
