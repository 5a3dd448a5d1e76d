"""Commands that write a document's settings into it, and the request that lists its dimensions."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.pinned_settings import pin_settings
from onnx_lsp.graph.text_edits.directives import set_directive
from onnx_lsp.ide.dimensions import checked, dimensions, reference_text, shared_sizes
from onnx_lsp.ide.target_choices import chosen_targets, target_choices
from onnx_lsp.ide.verdicts import CHOOSE_TARGETS, SET_THRESHOLD
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server
from onnx_lsp.server.dialogs import Dialogs
from onnx_lsp.server.uris import path_of


def register(server: Server) -> None:
    async def write(view: View, values: dict[str, Any], label: str) -> None:
        if not view.is_own_text:
            document = server.documents[view.uri]
            document.host.pinned = {k: v for k, v in {**document.host.pinned, **values}.items() if v}
            document.refresh()
            if view.path:
                await asyncio.to_thread(pin_settings, view.path, document.host.pinned)
            return
        source, tree = view.snapshot.source, view.snapshot.tree
        if edits := [edit for key, value in values.items() for edit in set_directive(source, tree, key, value)]:
            await server.apply_edit(view, view.workspace_edit(edits), label)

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
        server.documents[view.uri].host.asked = {}
        if path:  # the user chose it, wherever it lies
            server.confirmed_paths.add((view.snapshot.host.folder or Path()) / values["reference"])
            server.documents[view.uri].refresh()
        if mode := arguments.get("compare"):
            values["compare"] = checked("compare", mode)
        elif not path:  # these would hold for the next reference too, and a binary model's are not in sight
            values |= {"compare": "", "min-snr": ""} if not view.is_own_text else {"compare": ""}
        await write(view, values, "Set the reference")

    async def choose_targets(arguments: dict[str, Any]) -> None:
        view = await server.view(arguments["uri"])
        if (chosen := arguments.get("targets")) is None:
            choices, present = target_choices(view), chosen_targets(view)
            chosen = await Dialogs(server, view).pick_many("The runtimes that the model must run on", choices, present)
        if chosen is not None:
            await write(await server.view(view.uri), {"target": checked("target", chosen or [])}, "Choose the targets")

    async def set_threshold(arguments: dict[str, Any]) -> None:
        view = await server.view(arguments["uri"])
        decibels = arguments["min-snr"] and checked("min-snr", arguments["min-snr"])
        await write(view, {"min-snr": decibels}, "Set a threshold")
        held_to = f"be within {decibels} dB of the reference's (`min-snr`)" if decibels else "meet the usual tolerance"
        server.show(f"Each output must now {held_to}.")

    server.commands |= {CHOOSE_TARGETS: choose_targets, SET_THRESHOLD: set_threshold}
    server.commands["onnx-lsp.bindDimensions"] = bind_dimensions
    server.commands["onnx-lsp.setReference"] = set_reference
    server.document_feature("onnx/dimensions", lambda view, _: dimensions(view), complete=True)
