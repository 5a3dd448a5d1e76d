"""Extract the selected nodes, or everything that a value needs, into a model file of its own."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.api.extracting import Extracted, extract_cut
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.detaching import detached
from onnx_lsp.files.workspace.host import require_readable
from onnx_lsp.files.workspace.safe_writes import data_files_for
from onnx_lsp.graph.model.handles import NodeHandle, ValueHandle
from onnx_lsp.graph.model.selection import chosen_nodes
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.registry import provides
from onnx_lsp.ide.blocks import NamedNodes, blocks_at
from onnx_lsp.ide.view import View
from onnx_lsp.passes.extraction.cuts import Cut, cut_between, cut_of_nodes
from onnx_lsp.text.proto.externals import externals_in
from onnx_lsp.text.syntax.sites import Site, site_at
from onnx_lsp.text.syntax.text import Span

KIND = "refactor.extract.model"
REPORT = "onnx-lsp.reportExtraction"
WRITE = "onnx-lsp.writeExtraction"


@provides(KIND)
def extract_model(view: View, selection: Span) -> list[Action]:
    titles = {}
    if selected := view.selected_nodes(selection):
        nodes = len(selected[1])
        titles[False] = f"Extract {'this node' if nodes == 1 else f'{nodes:,} nodes'} into a new model"
    if found := _value_at(view, selection):
        titles[True] = f"Extract everything that `{found[1].name}` needs into a new model"
    place: dict[str, Any] = {"range": view.range(selection)}
    return [
        *(_action(view, title, place | {"upstream": upstream}) for upstream, title in titles.items()),
        *(block_extraction(view, block) for block in blocks_at(view, selection)),
    ]


def block_extraction(view: View, block: NamedNodes) -> Action:
    what = {"range": view.range(Span(0, 0)), "nodes": block.names, "scope": block.scope}
    return _action(view, f"Extract {block.title} into a new model", what)


def _action(view: View, title: str, what: dict[str, Any]) -> Action:
    argument = {"uri": view.uri, "version": view.version, "target": _new_uri(view), **what}
    if view.client.creates_files and view.client.takes_action_literals and not _is_too_large_for_an_edit(view):
        edit = partial(_creation, view, view.span(what["range"]), argument)
        return Action(title, KIND, edit, lsp.Command("Show the new model", REPORT, arguments=[argument]))
    return Action(title, KIND, command=lsp.Command(title, WRITE, arguments=[argument]))


def _is_too_large_for_an_edit(view: View) -> bool:
    """The new text's checksums take a read of its weights, and some clients want each edit along with its offer."""
    if len(view.snapshot.tree.text) > 2 * limits.EDITED_NUMBERS:  # it may spell out large weights
        return True
    externals = () if view.client.resolves("edit") else externals_in(view.snapshot.tree)
    return sum(external.length for external, _ in externals) > limits.VERIFIED_BYTES


def extracted(view: View, selection: Span, argument: Mapping[str, Any]) -> Extracted:
    require_readable(view.snapshot, None)
    return extract_cut(view.snapshot, _cut(view, selection, argument), view.path)


def _cut(view: View, selection: Span, argument: Mapping[str, Any]) -> Cut:
    if names := argument.get("nodes"):
        return cut_of_nodes(chosen_nodes(view.snapshot.model, list(map(str, names)), scope=argument.get("scope")))
    upstream = argument.get("upstream")
    if upstream and (found := _value_at(view, selection)):
        return cut_between(found[0], [], [found[1]])
    if not upstream and (selected := view.selected_nodes(selection)):
        return cut_of_nodes(view.snapshot.model.nodes_of(*selected))
    raise OnnxLspError("there is no node here")


def _value_at(view: View, selection: Span) -> tuple[Site, ValueHandle] | None:
    """The computed value that is named at the cursor, or else the first result of the node there."""
    model, tree, offset = view.snapshot.model, view.snapshot.tree, selection.start
    named: list[ValueHandle] = []
    if (selected := view.selected_nodes(selection)) and len(selected[1]) == 1:
        site, index = selected[0], selected[1][0]
        results, operands = NodeHandle(model, site, index).outputs, enumerate(site.graph.nodes[index].inputs)
        named += (value for value in results if value.definition and value.definition.span.touches(offset))
        named += (
            model.value(site, name, index) for at, name in operands if site.operand_span(index, at).touches(offset)
        )
        named += results
    elif (around := site_at(tree, offset)) and (
        at := around.graph.outputs.index_at(offset - around.origin)
    ) is not None:
        named.append(model.value(around, around.graph.outputs[at].name))
    return next(((value.producer.site, value) for value in named if value.name and value.producer), None)


def _creation(view: View, selection: Span, argument: Mapping[str, Any]) -> lsp.WorkspaceEdit:
    start, target = lsp.Position(0, 0), argument["target"]
    path = folder / Path(unquote(urlsplit(target).path)).name if (folder := _folder(view)) else None
    weights = view.snapshot.inference.environment.weights
    text = extracted(view, selection, argument).text_in(folder)
    text = detached(text, weights, path).text
    return lsp.WorkspaceEdit(
        document_changes=[
            lsp.CreateFile(target, options=lsp.CreateFileOptions(overwrite=False, ignore_if_exists=False)),
            lsp.TextDocumentEdit(
                lsp.OptionalVersionedTextDocumentIdentifier(uri=target, version=None),
                [lsp.TextEdit(lsp.Range(start, start), text)],
            ),
        ]
    )


def _folder(view: View) -> Path | None:
    """Beside the model, so that the locations of its external data hold."""
    return view.snapshot.host.folder or view.client.root or (None if view.uri.startswith("untitled:") else Path.cwd())


def _new_uri(view: View) -> str:
    stem = view.path.stem if view.path else Path(unquote(urlsplit(view.uri).path)).stem or "model"
    if (folder := _folder(view)) is None:
        return f"untitled:part_{uuid.uuid4().hex[:6]}.onnxtxt"
    paths = (folder / f"{stem}_part{number if number > 1 else ''}.onnxtxt" for number in count(1))
    return next(path for path in paths if not any(map(os.path.lexists, (path, next(data_files_for(path)))))).as_uri()
