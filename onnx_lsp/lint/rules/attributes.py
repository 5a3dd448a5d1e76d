"""Attributes that are wrong whatever the operator: repeated, dropped, or references to nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from onnx_lsp import limits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import schema_at
from onnx_lsp.graph.text_edits.listings import attributes_of
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related, Severity, replacement
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context, key_of
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import Misspelling
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell
from onnx_lsp.text.syntax.tree import Attribute, Node, Reference

rule(
    "duplicate-attribute",
    "error",
    """
    A node or a function has the same attribute twice.

    onnx's checker and onnxruntime both refuse it.
    """,
    bad="g (float[2] x) => (float[2] y) { y = Softmax <axis = 0, axis = -1> (x) }",
    good="g (float[2] x) => (float[2] y) { y = Softmax <axis = 0> (x) }",
)
rule(
    "undefined-reference",
    "error",
    """
    `@name` refers to an attribute that the enclosing function does not have.

    onnx's checker refuses it. onnxruntime passes over such a reference, and the attribute does not get the value that
    was meant. Outside a function there is nothing to refer to; the checker lets that pass, so it is a warning.
    """,
    bad="F <along> (a) => (b) { b = Softmax <axis: int = @alon> (a) }",
    good="F <along> (a) => (b) { b = Softmax <axis: int = @along> (a) }",
)
rule(
    "dropped-list",
    "warning",
    """
    A list of tensors, graphs or types is silently dropped.

    `onnx.parser` reads such a list, but keeps only numbers and strings, so the attribute ends up empty. With no type
    after its name it is not even a valid attribute, which is an error.
    """,
    bad="g (float[2] x) => (float[2] y) { y = my.Op <tables: tensors = [float {1}, float {2}]> (x) }",
    good="g (float[2] x) => (float[2] y) { y = my.Op <table = float[2] {1, 2}> (x) }",
)


def _is_suspect(node: Node) -> bool:
    attributes = node.operation.attributes
    if not attributes:
        return False
    repeats = len(attributes) > 1 and len({attribute.name for attribute in attributes}) < len(attributes)
    return repeats or node.operation.has_references or any(map(_drops_values, attributes))


def _drops_values(attribute: Attribute) -> bool:
    return attribute.is_list and bool(attribute.values) and not isinstance(attribute.values[0], int | float | str)


@check
def attribute_faults(context: Context) -> Iterator[Finding]:
    for site, _ in context.scopes:
        graph = site.graph
        yield from _repeats(graph.attributes, [site.origin + span.start for span in graph.attribute_spans])
        suspects = context.derived(("attributes", key_of(site)), graph.nodes.items, _is_suspect)
        for index in islice(indexes_of_true(suspects.values), 4 * limits.FINDINGS):
            attributes = graph.nodes[index].operation.attributes
            starts = [site.attribute_start(index, position) for position in range(len(attributes))]
            yield from _repeats(attributes, starts, None if graph.nodes[index].broken else (site, index))
            for attribute, start in zip(attributes, starts, strict=True):
                if _drops_values(attribute):
                    holds_references = isinstance(attribute.values[0], Reference)
                    what = "references" if holds_references else "anything but numbers and strings"
                    message = f"onnx.parser drops {what} from a list, so `{attribute.name}` ends up empty"
                    severity: Severity | None = None if attribute.kind else "error"
                    yield Finding("dropped-list", attribute.name_span.shifted(start), message, severity=severity)
                elif attribute.reference is not None and context.tree.kind != "nodes":
                    yield from _reference_faults(site, index, attribute, start)


def _repeats(
    attributes: tuple[Attribute, ...], starts: list[int], node: tuple[Site, int] | None = None
) -> Iterator[Finding]:
    first: dict[str, Span] = {}
    for position, (attribute, start) in enumerate(zip(attributes, starts, strict=True)):
        span = attribute.name_span.shifted(start)
        if (earlier := first.setdefault(attribute.name, span)) != span:
            related = (Related(earlier, "it is first given here"),)
            title = f"Remove this `{attribute.name}`"
            fixes = (Fix(title, partial(_remove_attribute, *node, position)),) if node else ()
            yield Finding("duplicate-attribute", span, f"`{attribute.name}` is given twice", related, fixes)


def _remove_attribute(site: Site, index: int, position: int, edit: Editor) -> None:
    edit.text.remove(attributes_of(edit.model.source, site, index), position)


def _reference_faults(site: Site, index: int, attribute: Attribute, start: int) -> Iterator[Finding]:
    root = site.root
    name, span = attribute.reference or "", attribute.value_span.shifted(start)
    known = [declared.name for declared in root.graph.attributes]
    if root.graph.broken:
        return
    if not root.is_function:
        yield Finding("undefined-reference", span, f"`@{name}` means something only in a function", severity="warning")
    elif name not in known:
        slip = Misspelling.of(f"`{root.graph.name}` has no attribute `{name}`", name, known)
        fixes = replacement(span, f"@{spell(slip.guess)}" if slip.guess else None)
        yield Finding("undefined-reference", span, slip, fixes=fixes)
    elif not attribute.annotation and root.graph.header:
        schema, span = schema_at(site, index), attribute.name_span.shifted(start)
        kind = schema.attributes[attribute.name].kind if schema and attribute.name in schema.attributes else None
        message = f"a reference needs a type, as in `{spell(attribute.name)}: {kind or 'int'} = @{spell(name)}`"
        fixes = (
            (Fix.replacing(f"Add the type `{kind}`", f": {kind}", Span(span.end, span.end), safe=True),) if kind else ()
        )
        yield Finding("attribute-type", span, message, fixes=fixes)
