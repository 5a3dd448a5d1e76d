"""A declared element type that is right, while the node that should give it is wrong.

A float16 converter leaves that behind when it rewrites all declarations and misses the `to` of a Cast.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.shapes.scope import Outcome, Scope
from onnx_lsp.lint.findings.finding import Fix
from onnx_lsp.lint.rules.stale_causes import PARAMETER, Stale
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_TYPE_ATTRIBUTES = ("to", "dtype")
_FLOATS = {"float", "float16", "bfloat16", "double"}
_FOLLOWED = 64  # nodes below a value


def type_attribute(stale: Stale) -> str | None:
    """The attribute of the value's node that names another element type than the declared one."""
    if stale.node == PARAMETER or stale.declared.element in ("", stale.inferred.element):
        return None
    operation = stale.site.graph.nodes[stale.node].operation
    written = (each for each in operation.attributes if each.name in _TYPE_ATTRIBUTES)
    number = ELEMENT_TYPES.get(stale.inferred.element)
    return next((each.name for each in written if each.values == (number,)), None)


def is_needed_as_declared(stale: Stale, scope: Scope) -> bool:
    """Whether a node below fails for want of the declared element type, and none joins it with the inferred one."""
    declared, inferred, graph = stale.declared.element, stale.inferred.element, scope.graph
    reached, pending, others, is_needed = {stale.name}, [stale.name], set[str](), False
    while pending and len(reached) < _FOLLOWED:
        for index in graph.chunks.readers(pending.pop()):
            node, outcome = graph.nodes[index], scope.outcomes[index]
            if declared in _mismatched_elements(outcome):
                is_needed = True
            elif new := [name for name in node.outputs if scope.fact(name).element == inferred and name not in reached]:
                others.update(name for name in node.inputs if scope.fact(name).element == inferred)
                reached.update(new)
                pending += new
    promised = (fact.element for name, fact, _ in scope.declarations.outputs.values if name in reached - {stale.name})
    return is_needed and others <= reached and inferred not in promised


def is_a_missed_conversion(stale: Stale) -> bool:
    """From one float type to another, where declarations count. No runtime holds a function to its own."""
    return not stale.site.is_function and {stale.declared.element, stale.inferred.element} <= _FLOATS


def _mismatched_elements(outcome: Outcome) -> set[str]:
    blamed = {blame for problem in outcome.problems if problem.code == "type-mismatch" for blame in problem.blame}
    return {fact.element for position, fact in enumerate(outcome.inputs) if fact and position in blamed}


def giving_declared_types(casts: Sequence[Stale], *, safe: bool) -> Fix:
    element = casts[0].declared.element
    title = f"Change `{type_attribute(casts[0])}` to {ELEMENT_TYPES[element]}, which is {element}"
    if len({(one.site, one.node) for one in casts}) > 1:
        title = "Have the nodes give the declared element types"
    return Fix(title, partial(_rewrite, casts), safe)


def _rewrite(casts: Sequence[Stale], edit: Editor) -> None:
    for one in casts:
        if name := type_attribute(one):
            edit.graph(one.site).as_read[one.node].attributes[name] = ELEMENT_TYPES[one.declared.element]
