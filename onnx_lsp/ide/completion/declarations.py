"""Offers outside nodes: skeletons, headers, types and dimension names."""

from __future__ import annotations

import re
from collections.abc import Iterator

import onnx

from onnx_lsp.graph.shapes.declared import dimension_names
from onnx_lsp.ide import glossary
from onnx_lsp.ide.completion.offer import Blank, Kind, Offer, Template
from onnx_lsp.ide.cursor import Cursor
from onnx_lsp.ide.occurrences import Search
from onnx_lsp.ide.view import View
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import quote, spell

DOCUMENTATION_FORMAT = "text_document.completion.completion_item.documentation_format"
# What runtimes of the last years all load, which the newest versions are not.
_IR_VERSION, _OPSET = 10, 21
_COMMON_TYPES = ("float", "int64", "bool", "float16", "int32")
_NAMES_READ = 2000
_CHARACTERS_READ = 10_000
_VALUE_FOLLOWS = re.compile(r"\w*[ \t]*:")


def _value(text: object) -> Blank:
    return Blank(str(text), is_value=True)


def skeletons(view: View, cursor: Cursor) -> Iterator[Offer]:
    """A model where there is none yet, and a function after one."""
    tree = view.snapshot.tree
    graph: Template = (
        *(_value("main"), " (", _value("float[N] x"), ") => (", _value("float[N] y"), ") {\n\t"),
        *(_value("y = Identity (x)"), "\n}\n"),
    )
    has_header = bool(cursor.site and cursor.site.graph.header and cursor.site.origin < cursor.word.start)
    if not any(each.nodes.span and each.outputs.span for each in tree.graphs):
        header = (f'<ir_version: {_IR_VERSION}, opset_import: ["" : ', _value(_OPSET), "]>\n")
        yield Offer("model", Kind.Snippet, graph if has_header else (*header, *graph), "A model with one node")
    elif cursor.site and cursor.offset > tree.graphs.span_of(0).end and (not has_header or cursor.site.graph.nodes):
        opset = (schemas.opsets_of(tree.graphs[0].header) or {}).get("", _OPSET)
        function = (
            *('<domain: "', _value("local"), f'", opset_import: ["" : {opset}]>\n', _value("Name")),
            *(" (", _value("x"), ") => (", _value("y"), ") {\n\t", _value("y = Identity (x)"), "\n}\n"),
        )
        yield Offer("function", Kind.Snippet, function, "A local function")


def header_keys(view: View, cursor: Cursor) -> Iterator[Offer]:
    site, tree = cursor.site, view.snapshot.tree
    is_later = bool(site and cursor.offset > tree.graphs.span_of(0).end and tree.graphs[0].nodes.span)
    header = site.graph.header if site else None
    given = {*cursor.slot.earlier, *(entry.key for entry in (header.entries if header else ()))} - {cursor.typed}
    values: dict[str, Template] = {
        "ir_version": (_value(_IR_VERSION),),
        "model_version": (_value(1),),
        "opset_import": ('["" : ', _value(_OPSET), "]"),
        "metadata_props": ('["', Blank("key"), '" : "', Blank("value"), '"]'),
    }
    bare = _VALUE_FOLLOWS.match(view.snapshot.text, cursor.offset)
    for key in tokens.FUNCTION_KEYS if is_later or (site and site.is_function) else tokens.MODEL_KEYS:
        if key not in given:
            template = () if bare else (f"{key}: ", *values.get(key, ('"', Blank(), '"')))
            yield Offer(key, Kind.Property, template, glossary.HEADER_KEYS[key])


def header_values(_: View, cursor: Cursor) -> Iterator[Offer]:
    if cursor.slot.name == "ir_version" and not cursor.typed:
        yield from (Offer(str(version), Kind.Value) for version in range(onnx.IR_VERSION, 2, -1))


def domains(view: View, cursor: Cursor) -> Iterator[Offer]:
    local = [callee.domain for callee in view.snapshot.inference.functions.by_callee]
    bare = _VALUE_FOLLOWS.match(view.snapshot.text, cursor.word.end)
    for domain in dict.fromkeys(("", *local, *schemas.domains())):
        if domain not in cursor.slot.earlier:
            version = (schemas.newest_opset(domain) or 1) if domain else _OPSET
            template = () if bare else (f"{quote(domain)} : ", _value(version))
            filter_text = "" if cursor.typed.startswith('"') else domain
            yield Offer(quote(domain), Kind.Module, template, "" if domain else "ai.onnx", filter_text=filter_text)


def versions(_: View, cursor: Cursor) -> Iterator[Offer]:
    newest = 0 if cursor.typed else schemas.newest_opset(cursor.slot.name) or 1
    yield from (Offer(str(version), Kind.Value) for version in range(newest, 0, -1))


def types(_: View, cursor: Cursor) -> Iterator[Offer]:
    if cursor.slot.kind == "declaration" and cursor.site and cursor.site.is_function and not cursor.typed:
        return  # a function's parameters are mostly bare names
    for name in dict.fromkeys((*_COMMON_TYPES, *tokens.ELEMENT_TYPES)):
        if name != "undefined":
            yield Offer(name, Kind.Class, detail=glossary.describe_type(name))
    for name in tokens.TYPE_CONSTRUCTORS if cursor.slot.kind != "attribute-value" else ():
        yield Offer(name, Kind.Class, (f"{name}(", Blank(), ")"), glossary.describe_type(name))


def dimensions(view: View, cursor: Cursor) -> Iterator[Offer]:
    """The inputs' names first."""
    if cursor.site is None or cursor.typed[:1].isdigit() or cursor.slot.name == "value":
        return
    graph = cursor.site.root.graph
    on_inputs = dimension_names(graph.inputs.items)
    others = dimension_names([*graph.outputs.items[:_NAMES_READ], *graph.values.items[-_NAMES_READ:]])
    for name in (*sorted(on_inputs), *sorted(others - on_inputs)):
        if name not in ("", "?") and (name != cursor.prefix or _stands_elsewhere(view, cursor.site.root, name)):
            filter_text = quote(name) if cursor.typed.startswith('"') else ""
            yield Offer(name, Kind.Unit, (spell(name),), filter_text=filter_text)


def _stands_elsewhere(view: View, root: Site, name: str) -> bool:
    """The name that is being typed is in the tree too, which alone is no reason to offer it."""
    start = Span(root.origin, root.origin + _CHARACTERS_READ)
    return len([*Search(view.snapshot, start).dimensions(root, name)]) > 1
