"""Rename: values, dimension names, graphs, functions and their attributes, and nodes' labels."""

from __future__ import annotations

import re
from collections.abc import Iterator
from operator import attrgetter

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.dimension_mentions import is_expression, meanings_in, written
from onnx_lsp.ide.occurrences import Search, function_of, is_definition, occurrences
from onnx_lsp.ide.targets import VALUE_KINDS, Target, target_at
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.parse_attributes import is_misread_as_body_name
from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.text import Edit, Span

_QUOTED = re.compile(tokens.LINE_STRING)


def prepare_rename(view: View, position: lsp.Position) -> lsp.PrepareRenamePlaceholder | None:
    """Raises OnnxLspError for a name that cannot be renamed."""
    target = _renamable(view.snapshot, view.offset(position))
    return lsp.PrepareRenamePlaceholder(view.range(target.span), target.name) if target else None


def rename(view: View, position: lsp.Position, new_name: str) -> lsp.WorkspaceEdit | None:
    """The new name may be given with quotes or without. Raises OnnxLspError if it would change the model's meaning."""
    snapshot = view.snapshot
    if (target := _renamable(snapshot, view.offset(position))) is None:
        return None
    name = tokens.unquote(new_name) if _QUOTED.fullmatch(new_name) else new_name
    if not name.strip() or "\n" in name or "\r" in name:
        raise OnnxLspError("a name must be one line that is not blank")
    if name == target.name:
        return view.workspace_edit([])
    _refuse_misreading(snapshot, target, name)
    if clash := next(_clashes(snapshot, target, name), None):
        raise OnnxLspError(f"`{name}` is already in use on line {view.position(clash.start).line + 1}")
    if (hidden := next(_unread_mentions(snapshot, target), None)) is not None:
        line = view.position(hidden).line + 1
        raise OnnxLspError(f"a syntax error hides what `{target.name}` means on line {line}; fix that first")
    edits = [Edit(each.span, _spelling(each, name)) for each in occurrences(snapshot, target)]
    return view.workspace_edit(sorted([*edits, *_in_carried_uses(snapshot, target, name)]))


def _in_carried_uses(snapshot: Snapshot, target: Target, name: str) -> Iterator[Edit]:
    """Makes the annotations and the training information follow a value."""
    uses, definition = snapshot.model.carried_uses, target.definition
    if target.kind not in VALUE_KINDS or definition is None:
        return
    if name in uses.taken_names:
        raise OnnxLspError(f"`{name}` is already in use in the training information, a list of graphs or a sharding")
    for site in definition.site.walk() if target.name in uses.names_in(definition.site) else ():
        if site.definition(target.name) == definition:
            yield from uses.renamings_in(site, {target.name: name})


def _renamable(snapshot: Snapshot, offset: int) -> Target | None:
    target = target_at(snapshot, offset)
    if target is None or target.kind in (*VALUE_KINDS, "dimension", "graph", "label"):
        return target
    if target.kind not in ("callee", "attribute", "parameter", "reference"):
        return None
    function = function_of(snapshot, target)
    if function is None:
        raise OnnxLspError(f"`{target.name}` does not belong to a function of this file, so it cannot be renamed")
    if function not in snapshot.tree.functions:
        raise OnnxLspError(f"`{function.callee}` is declared in a `schemas` file, which other models may use")
    return target


def _unread_mentions(snapshot: Snapshot, target: Target) -> Iterator[int]:
    """Where the name stands in text that cannot be made out, so that a rename might miss it."""
    root, word = target.site.root, re.escape(tokens.quote(target.name)[1:-1])
    is_local = target.kind in (*VALUE_KINDS, "dimension")
    for span in snapshot.tree.unread if target.kind != "label" else ():
        if not is_local or root.origin <= span.start <= root.origin + root.graph.length:
            found = re.compile(rf'"{word}"|(?<![\w"/]){word}(?![\w/])').finditer(snapshot.text, *span)
            yield from (each.start() for each in found if target_at(snapshot, each.start()) is None)


def _spelling(target: Target, name: str) -> str:
    if target.kind in (*VALUE_KINDS, "callee") and name in tokens.TYPE_WORDS:
        return tokens.quote(name)
    return written(name, target.notation)


def _refuse_misreading(snapshot: Snapshot, target: Target, name: str) -> None:
    if target.kind == "graph" and target.site.parent and is_misread_as_body_name(tokens.spell(name)):
        raise OnnxLspError("onnx.parser misreads a body with this name; use a plain word that is no type or number")
    if target.kind == "dimension" and (
        name == "?" or is_expression(name, meanings_in(snapshot.inference, target.site))
    ):
        raise OnnxLspError(f"`{name}` would be read as a size, not as a name")
    function = function_of(snapshot, target) if target.kind in ("callee", "graph") else None
    if function and function.callee in snapshot.model.carried_uses.training_callees:
        raise OnnxLspError(f"the training information calls `{function.callee}` by this name")
    if (
        function
        and function.callee.domain in schemas.STANDARD_DOMAINS
        and schemas.history(function.callee.domain, name)
    ):
        raise OnnxLspError(f"`{name}` is an operator, which the calls would then mean")


def _clashes(snapshot: Snapshot, target: Target, name: str) -> Iterator[Span]:
    site, function = target.site, function_of(snapshot, target)
    if target.kind in VALUE_KINDS:
        yield from _value_clashes(snapshot, target, name)
    elif target.kind == "label":
        labelled = indexes_of_true(map(name.__eq__, map(str, map(attrgetter("label"), site.graph.nodes))))
        yield from (site.node_span(index) for index in labelled if site.graph.nodes[index].label)
    elif function and target.kind in ("callee", "graph"):
        callee = function.callee._replace(name=name)
        yield from (top.name_span for top in top_level_sites(snapshot.tree)[1:] if top.graph.callee == callee)
        yield from (call.span for call in Search(snapshot).calls(target._replace(kind="callee", callee=callee)))
    elif target.kind != "graph":
        yield from (other.span for other in occurrences(snapshot, target._replace(name=name)))


def _value_clashes(snapshot: Snapshot, target: Target, name: str) -> Iterator[Span]:
    """A value may take a name that is used but not defined: that is how a typing slip is put right."""
    definition = target.definition
    site = definition.site if definition else target.site.root
    any_use_clashes = definition is None or snapshot.tree.kind == "nodes"
    yield from (other.span for other in Search(snapshot).values(site, name) if any_use_clashes or is_definition(other))
    outer: Site | None = site.parent
    while outer:
        if found := outer.definition(name):
            yield found.span
        outer = outer.parent
