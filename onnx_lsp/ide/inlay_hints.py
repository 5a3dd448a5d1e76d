"""Inlay hints: each value's inferred type, and optionally the names of operands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache, reduce

from lsprotocol import types as lsp

from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, join
from onnx_lsp.graph.shapes.scope import Outcome
from onnx_lsp.ide.callees import signature_of
from onnx_lsp.ide.calls import scopes_per_call
from onnx_lsp.ide.hover_values import contents_text
from onnx_lsp.ide.markup import one_line
from onnx_lsp.ide.run_results import run_note
from onnx_lsp.ide.view import View
from onnx_lsp.ide.visible import items_in
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import shortened
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES

_LONGEST = 80
_SHOWN_CONTENTS = 8
_OPERATOR_COLUMN = 51  # beside the graph, a window of 1,600 px has about 66
_FOLDED_NAME = 18
_Hint = tuple[int, str, lsp.InlayHintKind]


def inlay_hints(view: View, range_: lsp.Range) -> list[lsp.InlayHint]:
    within, hints = view.span(range_), list[_Hint]()
    types, operands = view.prefers("inlayHints.types", default=True), view.prefers("inlayHints.operands", default=False)
    for site, role, indexes in items_in(view.snapshot.tree, within):
        if types and indexes and role in ("inputs", "nodes"):
            hints += (_results if role == "nodes" else _inputs)(view, site, indexes)
        if types and role == "nodes" and not view.reading:
            hints += _element_types(view, site, indexes)
        if operands and role == "nodes":
            hints += _operands(view, site, indexes)
    return [
        lsp.InlayHint(
            view.range(Span(max(offset - 1, 0), offset)).end if label[0] == " " else view.position(offset),
            label,
            kind,
            padding_right=kind == lsp.InlayHintKind.Parameter or None,
        )
        for offset, label, kind in sorted(hints)
        if within.touches(offset)
    ]


def _fact_finder(view: View, site: Site) -> Callable[[str, Fact], Fact]:
    """In a function that is called, a value's type is what all the calls agree on."""
    calls = [scope for _, scope in scopes_per_call(view.snapshot, site)]

    def fact_of(name: str, alone: Fact) -> Fact:
        facts = [fact for scope in calls if (fact := scope.facts.get(name))]
        is_enough = alone.shape is not None and alone.element
        return reduce(join, facts) if facts and not is_enough else alone

    return fact_of


def _inputs(view: View, site: Site, indexes: range) -> Iterator[_Hint]:
    if untyped := [index for index in indexes if not site.graph.inputs[index].type and site.graph.inputs[index].name]:
        fact_of = _fact_finder(view, site)
        for index in untyped:
            name = site.graph.inputs[index].name
            if label := _label(fact_of(name, view.snapshot.inference.fact(site, name)), with_contents=True):
                yield site.declared_name_span("inputs", index).end, shortened(label, _LONGEST), lsp.InlayHintKind.Type


def _results(view: View, site: Site, indexes: range) -> Iterator[_Hint]:
    """Nothing may push the operator out of sight, so what does not fit before it stands after the node."""
    scope, fact_of, source = view.snapshot.inference.scope_of(site), _fact_finder(view, site), view.snapshot.source
    for index in indexes:
        node, types, notes = site.graph.nodes[index], list[tuple[Span, str]](), list[str]()
        facts = scope.outcomes[index].outputs if scope else (ANYTHING,) * len(node.outputs)
        for position, name in enumerate(node.outputs):
            fact = fact_of(name, facts[position])
            # Of a node that is still being typed, `float[]` would only come and go.
            is_unfinished = node.broken or (scope and fact.shape is None and _is_faulty(scope.outcomes[index]))
            if name and not is_unfinished and source.shows(span := site.result_span(index, position)):
                label = _label(fact, with_contents=node.operation.callee.name != "Constant")
                types.append((span, shortened(view.size_names.applied(label, fact, _size_names(view)), _LONGEST)))
                notes += filter(None, [run_note(view, site, name)])
        if _width(view, types) > _OPERATOR_COLUMN and not node.operation.bodies:
            types, notes = [], [": " + ", ".join(label.removeprefix(": ") or "?" for _, label in types), *notes]
        yield from ((span.end, label, lsp.InlayHintKind.Type) for span, label in types if label)
        if notes:
            end = site.result_span(index, len(node.outputs) - 1) if node.operation.bodies else site.node_span(index)
            yield end.end, f" {' '.join(notes)}", lsp.InlayHintKind.Type


def _width(view: View, types: list[tuple[Span, str]]) -> int:
    """Returns about how many columns some results take with their hints."""
    names = (view.reading.shown_text(span) if view.reading else span.of(view.snapshot.text) for span, _ in types)
    widths = (len(name) if view.reading else _folded_width(name) for name in names)
    return sum(widths) + sum(len(label) + 2 for _, label in types) if any(label for _, label in types) else 0


def _folded_width(written: str) -> int:
    """Our clients fold a long quoted name to the end of its last part, between two ellipses."""
    if len(written) <= _FOLDED_NAME or not written.endswith('"'):
        return len(written)
    return min(len(written.rpartition("/")[2].partition("_output_")[0]) + 4, _FOLDED_NAME)


def _size_names(view: View) -> Collection[str]:
    return view.snapshot.inference.evaluator.names.in_use


def _is_faulty(outcome: Outcome) -> bool:
    return any(problem.is_error or problem.code == "undefined-name" for problem in outcome.problems)


@lru_cache(maxsize=1024)
def _label(fact: Fact, *, with_contents: bool) -> str:
    if not fact.kind or (fact.kind == "tensor" and not fact.element and fact.shape is None):
        return ""
    contents = contents_text(fact) if with_contents and len(fact.contents or ()) <= _SHOWN_CONTENTS else ""
    return one_line(f": {fact} {contents}".rstrip())


def _element_types(view: View, site: Site, indexes: range) -> Iterator[_Hint]:
    for index in indexes:
        node = site.graph.nodes[index]
        for position, attribute in enumerate(node.operation.attributes):
            number = attribute.values[0] if attribute.kind == "int" and attribute.name != "axis" else None
            if isinstance(number, int) and number in ELEMENT_NAMES:
                signature = signature_of(view.snapshot, site, node.operation.callee)
                if signature and signature.takes_element_type(attribute.name):
                    end = site.node_start(index) + layout_of(node).attributes[position].end
                    yield end, f" ({ELEMENT_NAMES[number]})", lsp.InlayHintKind.Type


def _operands(view: View, site: Site, indexes: range) -> Iterator[_Hint]:
    """Not where the hint would say nothing: for an only operand, or one that has the parameter's name."""
    for index in indexes:
        node = site.graph.nodes[index]
        signature = signature_of(view.snapshot, site, node.operation.callee)
        parameters = signature.inputs if signature and len(signature.inputs) > 1 else ()
        for position, (name, parameter) in enumerate(zip(node.inputs, parameters, strict=False)):
            if name and name.casefold() != parameter.name.casefold():
                label = shortened(one_line(parameter.name), _LONGEST) + ":"
                yield site.operand_span(index, position).start, label, lsp.InlayHintKind.Parameter
