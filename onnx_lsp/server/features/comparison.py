"""The commands and the request that compare a document with its reference."""

from __future__ import annotations

import asyncio
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.ide.actions.compare import COMPARE, FIND
from onnx_lsp.ide.comparison import aligned_reference, find_selection, reference_verdict
from onnx_lsp.ide.view import View
from onnx_lsp.server.consent import view_with_reference
from onnx_lsp.server.core import Server
from onnx_lsp.server.jobs import export_if_needed


def register(server: Server) -> None:
    async def compare(argument: dict[str, Any]) -> dict[str, Any] | None:
        view = await view_with_reference(server, argument["uri"])
        if not await export_if_needed(server, view.uri, view.snapshot):
            return None
        if view.snapshot.settings.compare != "structure":  # its differences are wanted now, beside the numbers
            server.documents[view.uri].compare_structure()
        async with server.working_on("Comparing with the reference"):
            verdict = await asyncio.to_thread(reference_verdict, await server.view(argument["uri"], complete=True))
        kind = lsp.MessageType.Info if verdict.isomorphic else lsp.MessageType.Warning
        server.show(f"{'; '.join((verdict.message, *verdict.notes))}.", kind)
        return {"isomorphic": verdict.isomorphic, "differences": verdict.differences}

    async def find(argument: dict[str, Any]) -> list[lsp.Location]:
        view, in_reference = await server.view(argument["uri"]), argument.get("in") == "reference"
        selection = view.span(server.structure(argument["range"], lsp.Range))
        async with server.working_on("Searching for the selection"):
            found = await asyncio.to_thread(find_selection, view, selection, in_reference=in_reference)
        server.show(f"{found.message}.")
        return found.locations

    server.commands.update({COMPARE: compare, FIND: find})
    server.document_feature("onnx/reference", _reference)
    server.document_feature("onnx/alignedReference", _aligned, complete=True)


def _reference(view: View, _: Any) -> str | None:
    reference = view.snapshot.settings.reference
    return reference.absolute().as_uri() if reference else None


def _aligned(view: View, _: Any) -> dict[str, str] | None:
    if view.snapshot.settings.reference is None:
        return None
    text, path = aligned_reference(view)
    return {"text": text, "reference": path.absolute().as_uri()}
