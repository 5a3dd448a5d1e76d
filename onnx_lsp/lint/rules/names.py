"""Values that are undefined, defined twice, or used before they are defined."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from onnx_lsp import limits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.shapes.declared import Declarations
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related, replacement
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context, key_of, with_bodies
from onnx_lsp.lint.rules.node_problems import NodeProblem, words
from onnx_lsp.text.syntax.sites import DeclarationRole, Definition, Site
from onnx_lsp.text.syntax.spelling import Misspelling, nearest
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell

_GUESSES = 20  # for this many names a file
_GUESS_FROM = 700  # nodes above the use

rule(
    "undefined-name",
    "error",
    """
    A value is used, but nothing defines it.

    Values come from inputs, initializers and earlier nodes. A body also sees the values of the graphs around it, but
    must compute its outputs itself, and only those leave it. In a bare list of nodes, free names are inputs.
    """,
    bad="g (float[2] image) => (float[2] y) { y = Relu (imag) }",
    good="g (float[2] image) => (float[2] y) { y = Relu (image) }",
)
rule(
    "used-before-definition",
    "error",
    """
    A value is used above the node that defines it.

    ONNX needs nodes in an order in which they can run, although onnxruntime sorts them itself.
    """,
    bad="g (float[2] x) => (float[2] y) {\n  y = Neg (t)\n  t = Abs (x)\n}",
    good="g (float[2] x) => (float[2] y) {\n  t = Abs (x)\n  y = Neg (t)\n}",
)
rule(
    "duplicate-name",
    "error",
    """
    A name is defined twice.

    Every value is assigned once. A node in a body may not reuse a name of the graphs around it either.
    """,
    bad="g (float[2] x) => (float[2] y) {\n  y = Abs (x)\n  y = Neg (y)\n}",
    good="g (float[2] x) => (float[2] y) {\n  t = Abs (x)\n  y = Neg (t)\n}",
)


@words("undefined-name")
def undefined_operands(context: Context, occurrences: list[NodeProblem]) -> Iterator[Finding]:
    guesses: dict[str, str | None] = {}
    reported = 0
    for occurrence in occurrences:
        site, node = occurrence.site, occurrence.node
        name = node.inputs[occurrence.position]
        if node.broken or context.may_be_defined_unread(name):
            continue
        if later := _later_definition(context, site, name):
            own = later.site == site and later.item == occurrence.at
            where = (
                "is this node's own result"
                if own
                else f"is defined only later, on line {context.line(later.span.start)}"
            )
            related = (Related(later.span, f"`{name}` is defined here"),)
            sort = Fix("Sort the nodes", partial(Editor.sort_nodes, site=later.site), safe=True)
            fixes = () if own or context.tree.has_errors else (sort,)
            yield Finding("used-before-definition", occurrence.span, f"`{name}` {where}", related, fixes)
        elif context.tree.kind != "nodes":
            if name not in guesses and len(guesses) < _GUESSES:
                guesses[name] = nearest(name, _names_above(site, occurrence.at))
            hidden = _inside_a_body(context, site, name, occurrence.span) if name in guesses else None
            yield hidden or _undefined(name, occurrence.span, guesses.get(name), site)
        else:
            continue
        if (reported := reported + 1) > limits.FINDINGS:
            return


def _later_definition(context: Context, site: Site | None, name: str) -> Definition | None:
    while site:
        scope = context.inference.scope_of(site)
        if (scope is None or name in scope.facts) and (index := site.producer(name)) is not None:
            return Definition(site, "nodes", index, site.graph.nodes[index].outputs.index(name))
        site = site.parent
    return None


def _names_above(site: Site, index: int) -> Iterator[str]:
    graph = site.graph
    yield from graph.inputs.by_name
    yield from (value.name for value in graph.values.items[: 4 * _GUESS_FROM] if value.tensor)
    yield from chain.from_iterable(node.outputs for node in graph.nodes.items[max(index - _GUESS_FROM, 0) : index])
    if site.parent:
        yield from _names_above(site.parent, site.holder[0])


def _inside_a_body(context: Context, site: Site, name: str, span: Span) -> Finding | None:
    """For a name that only a body defines, out of sight of its use."""

    def lacks_it(scope: Scope) -> bool:
        return not any(name in names for names in scope.graph.mention_sets)

    top = context.inference.scope_of(site.root)
    for body, _ in with_bodies(site.root, top, lacks_it) if top else ():
        if body.parent and (index := body.producer(name)) is not None:
            made = body.result_span(index, body.graph.nodes[index].outputs.index(name))
            holder = body.parent.graph.nodes[body.holder[0]].operation
            part, line = holder.attributes[body.holder[1]].name, context.line(body.parent.node_start(body.holder[0]))
            giver = "both branches" if holder.callee.name == "If" else "the body"
            message = (
                f"`{name}` is computed on line {context.line(made.start)}, inside `{part}` of the {holder.callee} "
                f"on line {line}, and is not visible outside it; make it an output of {giver}"
            )
            return Finding("undefined-name", span, message, (Related(made, f"`{name}` is computed here"),))
    return None


def _undefined(name: str, span: Span, guess: str | None, site: Site, what: str = "") -> Finding:
    cause = Misspelling(what or f"`{name}` is not defined", name, guess)
    if not what and name in site.graph.values.by_name:
        cause = Misspelling(f"{cause.complaint}; it has a declared type, but no values and no node")
    return Finding("undefined-name", span, cause, fixes=replacement(span, spell(guess) if guess else None))


def _declares_an_operator(context: Context, site: Site) -> bool:
    """Says whether a function only declares an operator, as those of a `schemas` file do."""
    graph = site.graph
    is_bare = site.is_function and context.tree.main is None and not len(graph.nodes)
    return is_bare and all(result.type for result in graph.outputs)


@check
def undefined_outputs(context: Context) -> Iterator[Finding]:
    for site, scope in context.scopes:
        if _declares_an_operator(context, site):
            continue
        for index, result in enumerate(site.graph.outputs):
            name = result.name
            if (
                result.broken
                or (name in scope.facts and name not in scope.initial)
                or context.may_be_defined_unread(name)
            ):
                continue
            span = site.declared_name_span("outputs", index)
            if name not in scope.facts:
                guess = nearest(name, _names_above(site, len(site.graph.nodes))) if index < _GUESSES else None
                if site.graph.nodes.span:  # else the nodes are yet to be typed
                    hidden = _inside_a_body(context, site, name, span) if index < _GUESSES else None
                    yield hidden or _undefined(name, span, guess, site, f"no node computes the output `{name}`")
            elif site.parent and not site.parameter(name) and site.producer(name) is None:
                message = f"a body must compute its outputs itself; pass `{name}` through an Identity node"
                fix = Fix("Add an Identity node", partial(_pass_through, site, index), safe=True)
                yield Finding("undefined-name", span, message, fixes=(fix,) if site.graph.nodes.span else ())


def _pass_through(site: Site, index: int, edit: Editor) -> None:
    graph = edit.graph(site)
    graph.outputs[index] = Builder(graph).Identity(graph.outputs[index], name=f"{graph.outputs[index]}_out")


@words("duplicate-name")
def reassignments(context: Context, occurrences: list[NodeProblem]) -> Iterator[Finding]:
    for occurrence in occurrences[: limits.FINDINGS + 1]:
        name = occurrence.node.outputs[occurrence.position]
        first = occurrence.site.definition(name, occurrence.at)
        earlier = (
            first.span if first else occurrence.site.result_span(occurrence.at, occurrence.node.outputs.index(name))
        )
        if not occurrence.node.broken:
            can_rename = first and first.site == occurrence.site and first.role == "nodes"
            fix = Fix(f"Rename the earlier `{name}`", partial(_rename_earlier, occurrence))
            yield replace(_duplicate(context, name, occurrence.span, earlier), fixes=(fix,) if can_rename else ())


def _rename_earlier(again: NodeProblem, edit: Editor) -> None:
    """Renames the first of two definitions. Uses up to the second mean the first, as with reassignment."""
    first = edit.model.value(again.site, again.node.outputs[again.position], again.at)
    assert first.producer and first.definition
    value = edit.node(first.producer).outputs[first.definition.position]
    value.name = value.graph.root.names.fresh(value.name)


def _duplicate(context: Context, name: str, span: Span, earlier: Span) -> Finding:
    message = f"`{name}` is already defined on line {context.line(earlier.start)}"
    return Finding("duplicate-name", span, message, (Related(earlier, f"`{name}` is first defined here"),))


@check
def duplicate_declarations(context: Context) -> Iterator[Finding]:
    for site, scope in context.scopes:
        declarations = scope.declarations
        inputs = (declarations.inputs, declarations.outputs, declarations.values)
        repeats = context.remember(("repeats", key_of(site)), inputs, partial(_repeats, declarations, site))
        for name, again, first in repeats:
            yield _duplicate(context, name, site.declared_name_span(*again), site.declared_name_span(*first))


_Place = tuple[DeclarationRole, int]


def _repeats(declarations: Declarations, site: Site) -> list[tuple[str, _Place, _Place]]:
    """An input may have an initializer of its name, as its default. A function's output is a name of its own."""
    inputs: list[tuple[str, _Place]] = [(d.name, ("inputs", i)) for i, d in enumerate(declarations.inputs.values)]
    initializers: list[tuple[str, _Place]] = [
        pair for pair, d in zip(inputs, declarations.inputs.values, strict=True) if d.defines
    ]
    initializers += [(d.name, ("values", i)) for i, d in enumerate(declarations.values.values) if d.defines]
    if site.is_function:
        inputs += [(d.name, ("outputs", i)) for i, d in enumerate(declarations.outputs.values)]
    repeats = []
    for group in (inputs, initializers):
        first: dict[str, _Place] = {}
        repeats += [
            (name, place, first[name]) for name, place in group if name and first.setdefault(name, place) != place
        ]
    return list(dict.fromkeys(repeats))
