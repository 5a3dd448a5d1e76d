"""Values that nothing uses, and labels that two nodes share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, filterfalse, islice
from operator import attrgetter

from onnx_lsp import limits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context, key_of
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.splice import differences, indexes_of_true
from onnx_lsp.text.syntax.text import Span

_label = attrgetter("label")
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


@check
def usage(context: Context) -> Iterator[Finding]:
    for site, scope in context.scopes:
        yield from _shared_labels(context, site)
        if site.graph.outputs.span and not site.graph.broken:
            yield from _unused(context, site, scope)


def _unused(context: Context, site: Site, scope: Scope) -> Iterator[Finding]:
    graph = site.graph
    # Who calls a body or a function decides what its inputs are.
    parameters = {
        *scope.declarations.initializers,
        *(graph.inputs.by_name if not (site.parent or site.is_function) else ()),
    }
    chunks = graph.chunks.chunks
    names = parameters.union(*(chunk.unread for chunk in chunks))
    names.difference_update(("",), graph.outputs.by_name, *(chunk.captures for chunk in chunks))
    # A name that is assigned twice may still be read, in the chunk of its other definition.
    unread = filterfalse(graph.chunks.readers, sorted(names))
    names = set(islice((name for name in unread if name not in context.model.pinned_names(site)), limits.FINDINGS + 1))
    definitions = []
    for name in sorted(names):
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


def _labels_borne_twice(context: Context, site: Site) -> set[str | None]:
    """Only a label that was shared before, or is on a new node, can be."""
    nodes, key = site.graph.nodes.items, key_of(site)
    old, shared = context.earlier.shared_labels.get(key, ([], set()))
    suspects = shared.union(*(map(_label, nodes[added]) for _, added in differences(old, nodes))) - {None, ""}
    bearers = (chunk.nodes for _, chunk in site.graph.chunks if suspects and not suspects.isdisjoint(chunk.labels))
    shared = {label for label, n in Counter(map(_label, chain.from_iterable(bearers))).items() if label and n > 1}
    context.memory.shared_labels[key] = nodes, shared
    return shared


def _shared_labels(context: Context, site: Site) -> Iterator[Finding]:
    if not (shared := _labels_borne_twice(context, site)):
        return
    nodes = site.graph.nodes
    first: dict[str | None, Span] = {}
    labelled = indexes_of_true(map(shared.__contains__, map(_label, nodes)))
    for index in islice(labelled, 2 * limits.FINDINGS + 2):
        label = nodes[index].label
        span = (layout_of(nodes[index]).label or Span(0, 1)).shifted(site.node_start(index))
        if (earlier := first.setdefault(label, span)) != span:
            message = f"the node on line {context.line(earlier.start)} is already labelled `{label}`"
            related = (Related(earlier, "the label is first used here"),)
            fix = Fix("Give the node a label of its own", partial(_relabel, site, index), safe=True)
            yield Finding("duplicate-label", span, message, related, (fix,))


def _relabel(site: Site, index: int, edit: Editor) -> None:
    node = edit.graph(site).as_read[index]
    node.label = node.graph.root.labels.fresh(node.label or "")


def _remove(site: Site, name: str, edit: Editor) -> None:
    graph = edit.graph(site)
    node = graph.value(name).producer
    if node and not node.is_removed and not any(each.is_used for each in node.outputs):  # also a custom operator
        graph.remove(node)
    graph.prune(node.reads if node else [graph.value(name)])
