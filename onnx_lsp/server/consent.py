"""The questions that a command asks in a workspace that is not trusted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.run_results import is_module
from onnx_lsp.lint.project.settings import Refusal
from onnx_lsp.server.core import Server


async def confirm_paths(server: Server, refusals: Sequence[Refusal]) -> None:
    """Asks about each path that leads out of the project. Raises OnnxLspError at the first that the user declines."""
    for refusal in refusals:
        if not await _agrees(server, f"`{refusal.key}` in {refusal.layer.origin}: {refusal.cause}.", "Read it"):
            raise OnnxLspError(str(refusal))
        server.confirmed_paths.add(refusal.path)
        for document in server.documents.values():
            document.refresh()


async def view_with_reference(server: Server, uri: str) -> View:
    """Gives the document for a command that needs its reference, which may lie outside the project."""
    refusals = (await server.view(uri)).snapshot.configuration.refusals
    await confirm_paths(server, [refusal for refusal in refusals if refusal.key == "reference"])
    return await server.view(uri, complete=True)


async def with_python_confirmed(server: Server, snapshot: Snapshot, *, is_new_code: bool) -> Snapshot | None:
    """Gives the snapshot with leave to run its reference, or None if the user declines. A yes holds for that code."""
    reference = snapshot.settings.reference
    if not is_module(reference) or server.is_trusted:
        return snapshot
    if is_new_code or reference not in server.confirmed_modules:
        question = f"The reference {reference} is Python code, and this workspace is not trusted."
        if not await _agrees(server, question, "Run it"):
            server.confirmed_modules.discard(reference)
            return None
        server.confirmed_modules.add(reference)
    return replace(snapshot, configuration=replace(snapshot.configuration, may_run_python=True))


async def _agrees(server: Server, question: str, yes: str) -> bool:
    return await server.ask(question, lsp.MessageType.Warning, [yes, "Cancel"]) == yes
