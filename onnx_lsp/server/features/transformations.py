"""Any registered transformation as a command, for clients that ask the user for its argument."""

from __future__ import annotations

import asyncio
from typing import Any

from onnx_lsp.analysis.reviewing import editor_of
from onnx_lsp.server.core import Server
from onnx_lsp.server.features.directives import apply
from onnx_lsp.transforms.registry import transformation_named


def register(server: Server) -> None:
    async def change(arguments: dict[str, Any], name: str, value: Any) -> None:
        view, step = await server.view(arguments["uri"], complete=True), transformation_named(name)
        edit = editor_of(view.snapshot, force=bool(arguments.get("force")))
        await asyncio.to_thread(step.run_as_asked, edit, value, arguments)
        await apply(server, view, await asyncio.to_thread(edit.finish), step.title)
        if edit.notes:
            server.show(f"{step.title}: {'; '.join(edit.notes)}.")

    server.commands |= {
        "onnx-lsp.edit": lambda arguments: change(arguments, str(arguments["step"]), arguments.get("value")),
        "onnx-lsp.changeOpset": lambda arguments: change(arguments, "opset", arguments["opset"]),
        "onnx-lsp.fixDimensions": lambda arguments: change(arguments, "dim", arguments["dims"] or {}),
    }
