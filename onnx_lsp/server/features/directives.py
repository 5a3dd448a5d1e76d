"""Commands that write a document's settings into it, and the request that lists its dimensions."""

from __future__ import annotations

import asyncio
from typing import Any

from onnx_lsp.editing.directives import set_directive
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.dimensions import checked, dimensions, reference_text, shared_sizes
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server
from onnx_lsp.server.uris import path_of
from onnx_lsp.syntax.text import Edit
from onnx_lsp.workspace.formats.kinds import format_of_name
from onnx_lsp.workspace.pinned_settings import pin_settings


def _is_own_text(view: View) -> bool:
    """Not our view of a binary model, nor JSON or protobuf text."""
    return view.origin is None and format_of_name(view.path) != "binary"


async def apply(server: Server, view: View, edits: list[Edit], label: str) -> None:
    if not _is_own_text(view):
        raise OnnxLspError("only ONNX text can be edited; convert the model first")
    await server.apply_edit(view, view.workspace_edit(edits), label)


def register(server: Server) -> None:
    async def write(view: View, values: dict[str, Any], label: str) -> None:
        if not _is_own_text(view):
            document = server.documents[view.uri]
            document.host.pinned = {k: v for k, v in {**document.host.pinned, **values}.items() if v}
            document.refresh()
            if view.path:
                await asyncio.to_thread(pin_settings, view.path, document.host.pinned)
            return
        source, tree = view.snapshot.source, view.snapshot.tree
        if edits := [edit for key, value in values.items() for edit in set_directive(source, tree, key, value)]:
            await apply(server, view, edits, label)

    async def bind_dimensions(arguments: dict[str, Any]) -> None:
        dims = given = arguments["dims"] or {}  # Lua sends an empty table as a list
        if isinstance(dims, dict):
            dims = {name: size for name, size in dims.items() if size is not None}
        await write(view := await server.view(arguments["uri"]), {"dims": checked("dims", dims)}, "Bind dimensions")
        for name, origin in shared_sizes(layer for layer in view.snapshot.configuration.layers if layer.shared).items():
            if name in given and name not in dims:
                server.show(f"`{name}` still has a size from {origin}; to free it, remove it there.")

    async def set_reference(arguments: dict[str, Any]) -> None:
        view, path = await server.view(arguments["uri"]), checked("reference", arguments.get("path") or "")
        if path.startswith("file:"):
            if (local := path_of(path)) is None:
                raise OnnxLspError(f"{path} names no file")
            path = str(local)
        values = {"reference": reference_text(path, view.snapshot.host.folder)}
        if mode := arguments.get("compare"):
            values["compare"] = checked("compare", mode)
        elif not path and not _is_own_text(view):  # nothing else could take it back
            values["compare"] = ""
        await write(view, values, "Set the reference")

    server.commands["onnx-lsp.bindDimensions"] = bind_dimensions
    server.commands["onnx-lsp.setReference"] = set_reference
    server.document_feature("onnx/dimensions", lambda view, _: dimensions(view), complete=True)
