"""Values that nothing uses, and labels that two nodes share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, filterfalse, islice
from operator import attrgetter
from typing import TypeVar

from onnx_lsp import limits
from onnx_lsp.editing.editor import Editor
from onnx_lsp.findings.catalog import rule
from onnx_lsp.findings.finding import Finding, Fix, Related
from onnx_lsp.model.handles import NodeHandle
from onnx_lsp.rules.checks import check
from onnx_lsp.rules.context import Context, key_of
from onnx_lsp.shapes.scope import Scope
from onnx_lsp.syntax.parser import layout_of
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.splice import common_ends, indexes_of_true
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Node

T = TypeVar("T")
_KINDS = {"nodes": "", "inputs": "the input ", "values": "the initializer "}
_NAME_FAULTS = frozenset(("undefined-name", "duplicate-name", "wrong-arity"))

rule(
    "unused-value",
    "hint",
    """
    Nothing uses this value.

    Editors show it faded. An unused optional result can be left out, or written `""`.
    """,
    bad="g (float[2] x) => (float[2] y) {\n  t = Abs (x)\n  y = Neg (x)\n}",
    good="g (float[2] x) => (float[2] y) {\n  y = Neg (x)\n}",
)
rule(
    "duplicate-label",
    "error",
    """
    Two nodes of one graph have the same label.

    onnx's checker lets this pass, but onnxruntime refuses to load the model.
    """,
    bad="g (float[2] x) => (float[2] y) {\n  [step] t = Abs (x)\n  [step] y = Neg (t)\n}",
    good="g (float[2] x) => (float[2] y) {\n  [first] t = Abs (x)\n  [second] y = Neg (t)\n}",
)


@dataclass
class _Tally:
    """How often a graph's nodes read each name and bear each label."""

    nodes: list[Node] = field(default_factory=list)
    reads: Counter[str] = field(default_factory=Counter)
    labels: Counter[str | None] = field(default_factory=Counter)
    unread: set[str] = field(default_factory=set)  # defined names that no node reads
    shared_labels: set[str | None] = field(default_factory=set)

    def update(self, scope: Scope) -> None:
        nodes = scope.graph.nodes.items
        head, tail = common_ends(self.nodes, nodes)
        gone, added = self.nodes[head : len(self.nodes) - tail], nodes[head : len(nodes) - tail]
        lost = _recount(self.reads, _all("reads", gone), _all("reads", added))
        new_labels = list(map(attrgetter("label"), added))
        _recount(self.labels, list(map(attrgetter("label"), gone)), new_labels)
        results = set(_all("outputs", added))
        undefined = {name for name in (lost | set(_all("outputs", gone))) - results if name not in scope.facts}
        self.unread = set(filterfalse(self.reads.__contains__, (results | self.unread | lost) - undefined))
        self.shared_labels = {x for x in chain(self.shared_labels, new_labels) if x and self.labels[x] > 1}
        self.nodes = nodes


def _all(names: str, nodes: list[Node]) -> list[str]:
    return list(chain.from_iterable(map(attrgetter(names), nodes)))


def _recount(counts: Counter[T], gone: list[T], added: list[T]) -> set[T]:
    """Returns the keys that dropped out."""
    counts.update(added)
    counts.subtract(gone)
    lost = {key for key in gone if not counts[key]}
    for key in lost:
        del counts[key]
    return lost


@check
def usage(context: Context) -> Iterator[Finding]:
    for site, scope in context.scopes:
        key = ("tally", key_of(site))
        # Copying the counts would take longer than all the rest, so one analysis takes them over from the last.
        tally: _Tally = context.earlier.pop(key, None) or _Tally()
        tally.update(scope)
        context.memory[key] = tally
        yield from _shared_labels(context, site, tally)
        if site.graph.outputs.span and not site.graph.broken:
            yield from _unused(context, site, scope, tally)


def _unused(context: Context, site: Site, scope: Scope, tally: _Tally) -> Iterator[Finding]:
    graph = site.graph
    # Who calls a body or a function decides what its inputs are.
    parameters = {
        *scope.declarations.initializers,
        *(graph.inputs.by_name if not (site.parent or site.is_function) else ()),
    }
    names = {*tally.unread, *filterfalse(tally.reads.__contains__, parameters)}
    names -= {"", *graph.outputs.by_name}
    definitions = []
    for name in sorted(names)[: limits.FINDINGS + 1]:
        definition = site.definition(name)
        if definition and definition.site is site and (definition.role == "nodes" or name in parameters):
            definitions.append((name, definition))
    is_sound = bool(definitions) and _names_are_sound(context)
    for name, definition in definitions:
        if context.may_be_used_unread(name):
            continue
        fixes: tuple[Fix, ...] = ()
        if definition.role == "values":
            fixes = (Fix(f"Remove the initializer `{name}`", partial(_remove, site, name), is_sound),)
        elif definition.role == "nodes":
            node = graph.nodes[definition.item]
            if all(result in names for result in node.outputs if result):
                is_safe = is_sound and NodeHandle(context.model, site, definition.item).is_known
                fixes = (Fix(f"Remove the node of `{name}`", partial(_remove, site, name), is_safe),)
        message = f"{_KINDS[definition.role]}`{name}` is never used"
        yield Finding("unused-value", definition.span, message, fixes=() if context.tree.has_errors else fixes)


def _names_are_sound(context: Context) -> bool:
    """Otherwise a value may be unused only because its use is misspelt, or yet to be typed."""
    for site, scope in context.scopes:
        codes = (problem.code for index in scope.reportable for problem in scope.outcomes[index].problems)
        if not _NAME_FAULTS.isdisjoint(codes) or any(name not in scope.facts for name in site.graph.outputs.by_name):
            return False
    return all(graph.outputs for graph in context.tree.graphs)


def _shared_labels(context: Context, site: Site, tally: _Tally) -> Iterator[Finding]:
    if not tally.shared_labels:
        return
    nodes = site.graph.nodes
    first: dict[str | None, Span] = {}
    labelled = indexes_of_true(map(tally.shared_labels.__contains__, map(attrgetter("label"), nodes)))
    for index in islice(labelled, 2 * limits.FINDINGS + 2):
        label = nodes[index].label
        span = (layout_of(nodes[index]).label or Span(0, 1)).shifted(site.node_start(index))
        if (earlier := first.setdefault(label, span)) != span:
            message = f"the node on line {context.line(earlier.start)} is already labelled `{label}`"
            related = (Related(earlier, "the label is first used here"),)
            fix = Fix("Give the node a label of its own", partial(_relabel, site, index), safe=True)
            yield Finding("duplicate-label", span, message, related, (fix,))


def _relabel(site: Site, index: int, edit: Editor) -> None:
    draft = edit.draft(NodeHandle(edit.model, site, index))
    draft.label = edit.fresh_label(site, draft.label or "")


def _remove(site: Site, name: str, edit: Editor) -> None:
    edit.remove_unused(edit.model.value(site, name))
