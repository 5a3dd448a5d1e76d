"""Actions on the whole model: its declared types, its dimensions and its opset."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from lsprotocol import types as lsp

from onnx_lsp.editing import types
from onnx_lsp.editing.composition import coarse
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.rewriting import Names
from onnx_lsp.ide.actions.quick_fixes import findings_at
from onnx_lsp.ide.actions.registry import Action, provides
from onnx_lsp.ide.diagnostics import diagnostic
from onnx_lsp.ide.view import View
from onnx_lsp.shapes.expressions import Symbol, lone_atom
from onnx_lsp.syntax.sites import Site, top_level_sites
from onnx_lsp.syntax.text import Edit, Span
from onnx_lsp.transforms import declaring, dimensions, opset
from onnx_lsp.transforms.draft import Draft

_TYPES, _DIMENSION, _OPSET = "source.types", "refactor.rewrite.dimension", "refactor.rewrite.opset"
_COMMON_OPSETS = (13, 17, 18, 21, 23)
_NEEDED_OPSET = re.compile(r"(?:exists from|which needs|before) opset ([0-9]+)|opset ([0-9]+) allows")
_FORCED_SIZE = re.compile(r"`(.*)` is declared dynamic, but must be ([0-9]+) ", re.DOTALL)


def _action(view: View, title: str, kind: str, change: Callable[[Draft], list[Edit]], idle: str = "") -> Action:
    def edit() -> lsp.WorkspaceEdit:
        if not (edits := change(Draft.of(view.snapshot))):
            raise OnnxLspError(idle or "there is nothing to change")
        return view.workspace_edit(coarse(view.snapshot.text, edits))

    return Action(title, kind, edit)


@provides(f"{_TYPES}.refresh", f"{_TYPES}.declare", f"{_TYPES}.strip")
def declared_types(view: View, selection: Span) -> Iterator[Action]:
    main = view.snapshot.context.main
    if main is None or main.graph.nodes.span is None or view.snapshot.tree.has_errors:
        return
    # A client that cannot ask for the edit later would have the whole model rewritten at each move of the cursor.
    is_lazy = "edit" in (view.client.capability("text_document.code_action.resolve_support.properties") or ())
    if not is_lazy and selection.start > main.origin + main.graph.nodes.span.start:
        return
    yield _action(
        view,
        "Refresh all declared types",
        f"{_TYPES}.refresh",
        lambda draft: types.refreshed(draft.inference),
        "all declared types are up to date",
    )
    yield _action(
        view,
        "Declare the types of all values",
        f"{_TYPES}.declare",
        declaring.declarations,
        "every value whose type is known is declared",
    )
    yield _action(
        view,
        "Strip the declared types of inner values",
        f"{_TYPES}.strip",
        lambda draft: types.stripped(draft.tree),
        "no inner value has a declared type that could go",
    )


@provides(_DIMENSION)
def dimension_at_cursor(view: View, selection: Span) -> Iterator[Action]:
    main = view.snapshot.context.main
    if (
        main is None
        or view.snapshot.tree.has_errors
        or main.graph.inputs.index_at(selection.start - main.origin) is None
    ):
        return
    sizes = list(dimensions.written_sizes(main, "inputs"))
    for item, axis, size, span in sizes:
        if span.start <= selection.start and selection.end <= span.end:
            if isinstance(size, str):
                yield from _fixing(view, size)
            else:
                alike = [other for _, at, written, other in sizes if (at, written) == (axis, size)]
                yield from _freeing(view, main, main.graph.inputs[item].name, axis, span, alike)


def _fixing(view: View, name: str) -> Iterator[Action]:
    names = view.snapshot.inference.evaluator.names
    bound = {other: size for other, size in names.bound.items() if other in names.on_inputs}
    atom = lone_atom(names.dim(name))
    if name in bound or (isinstance(atom, Symbol) and atom.name == name):
        yield _fix_action(view, name, bound.get(name, 1), _DIMENSION)
    if len(bound) > 1:
        yield _action(view, "Fix all bound dimensions at their sizes", _DIMENSION, partial(_fixed, bound))


def _fix_action(view: View, name: str, size: int, kind: str) -> Action:
    return _action(view, f"Fix `{name}` at {size}", kind, partial(_fixed, {name: size}))


def _fixed(sizes: dict[str, int], draft: Draft) -> list[Edit]:
    return dimensions.fixed(draft, sizes).edits


def _freeing(view: View, main: Site, given: str, axis: int, span: Span, alike: list[Span]) -> Iterator[Action]:
    stem = re.sub(r"\W+", "_", given, flags=re.ASCII).strip("_0123456789") or "input"
    written = (size for role in ("inputs", "outputs") for _, _, size, _ in dimensions.written_sizes(main, role))
    name = Names(size for size in written if isinstance(size, str)).fresh(f"{stem}_{axis}" if axis else "batch")
    if len(alike) > 1:
        title = f"Make this size dynamic on all {len(alike)} inputs that have it, as `{name}`"
        yield _action(view, title, _DIMENSION, lambda draft: dimensions.dynamic(draft, alike, name).edits)
    title = f"Make this size dynamic, as `{name}`"
    yield _action(view, title, _DIMENSION, lambda draft: dimensions.dynamic(draft, [span], name).edits)


@provides(_OPSET)
def opset_at_cursor(view: View, selection: Span) -> Iterator[Action]:
    known = opset.supported_opsets()
    for site in top_level_sites(view.snapshot.tree)[: not view.snapshot.tree.has_errors]:
        entry, imports = site.graph.header and site.graph.header.get("opset_import"), opset.default_imports(site)
        whole = Span(entry.key_span.start, entry.value_span.end).shifted(site.origin) if entry else None
        if whole and imports and whole.touches(selection.start) and whole.touches(selection.end):
            for version in sorted({*_COMMON_OPSETS, known[-1]} - {imports[-1].value}):
                yield _opset_action(view, version, _OPSET)


def _opset_action(view: View, version: int, kind: str) -> Action:
    return _action(view, f"Change the opset to {version}", kind, lambda draft: opset.with_opset(draft, version).edits)


@provides("quickfix")
def as_quick_fixes(view: View, selection: Span) -> Iterator[Action]:
    """For findings whose messages name the opset or the size that would put them right."""
    actions: dict[str, Action] = {}
    for finding in () if view.snapshot.tree.has_errors else findings_at(view, selection):
        if finding.code == "fixed-dimension" and (forced := _FORCED_SIZE.match(finding.message)):
            action = _fix_action(view, forced[1], int(forced[2]), "quickfix")
        elif needed := _NEEDED_OPSET.search(finding.message):
            action = _opset_action(view, int(needed[1] or needed[2]), "quickfix")
        else:
            continue
        actions.setdefault(action.title, replace(action, diagnostics=[diagnostic(view, finding)]))
    yield from actions.values()
