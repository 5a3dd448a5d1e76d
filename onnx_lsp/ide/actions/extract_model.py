"""Extract the selected nodes, or everything that a value needs, into a model file of its own."""

from __future__ import annotations

import os
import uuid
from functools import partial
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lsprotocol import types as lsp

from onnx_lsp.api.extracting import Extracted, extract_cut
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.cuts import Cut, cut_between, cut_of_nodes
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.registry import provides
from onnx_lsp.ide.view import View
from onnx_lsp.model.handles import NodeHandle, Value
from onnx_lsp.syntax.sites import Site, site_at
from onnx_lsp.syntax.text import Span
from onnx_lsp.workspace.detaching import detached
from onnx_lsp.workspace.host import require_readable
from onnx_lsp.workspace.writing import data_files_for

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
    target = _new_uri(view) if titles else ""
    actions = []
    for upstream, title in titles.items():
        argument = {
            "uri": view.uri,
            "version": view.version,
            "range": view.range(selection),
            "upstream": upstream,
            "target": target,
        }
        if view.client.creates_files and view.client.takes_action_literals:
            edit = partial(_creation, view, selection, upstream, target)
            actions.append(Action(title, KIND, edit, lsp.Command("Show the new model", REPORT, arguments=[argument])))
        else:
            actions.append(Action(title, KIND, command=lsp.Command(title, WRITE, arguments=[argument])))
    return actions


def extracted(view: View, selection: Span, upstream: bool) -> Extracted:
    require_readable(view.snapshot, None)
    return extract_cut(view.snapshot, _cut(view, selection, upstream), view.path)


def _cut(view: View, selection: Span, upstream: bool) -> Cut:
    if upstream and (found := _value_at(view, selection)):
        return cut_between(found[0], [], [found[1]])
    if not upstream and (selected := view.selected_nodes(selection)):
        return cut_of_nodes(view.snapshot.model.nodes_of(*selected))
    raise OnnxLspError("there is no node here")


def _value_at(view: View, selection: Span) -> tuple[Site, Value] | None:
    """The computed value that is named at the cursor, or else the first result of the node there."""
    model, tree, offset = view.snapshot.model, view.snapshot.tree, selection.start
    named: list[Value] = []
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


def _creation(view: View, selection: Span, upstream: bool, target: str) -> lsp.WorkspaceEdit:
    start = lsp.Position(0, 0)
    path = folder / Path(unquote(urlsplit(target).path)).name if (folder := _folder(view)) else None
    weights = view.snapshot.inference.environment.weights
    text = extracted(view, selection, upstream).text_in(folder)
    text = detached(text, weights, path, thorough=view.client.resolves("edit")).text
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
