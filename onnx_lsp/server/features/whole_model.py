"""Whole-model changes to any size or opset, for clients that can ask the user for a number."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from onnx_lsp.editing.composition import coarse
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.dimensions import checked
from onnx_lsp.rules.sizes import unknown_dimensions
from onnx_lsp.server.core import Server
from onnx_lsp.server.features.directives import apply
from onnx_lsp.transforms import dimensions, opset
from onnx_lsp.transforms.draft import Draft


def register(server: Server) -> None:
    async def change(uri: str, label: str, transform: Callable[[Draft], Draft]) -> None:
        view = await server.view(uri, complete=True)
        edits = await asyncio.to_thread(lambda: coarse(view.snapshot.text, transform(Draft.of(view.snapshot)).edits))
        await apply(server, view, list(edits), label)

    async def change_opset(arguments: dict[str, Any]) -> None:
        if type(version := arguments["opset"]) is not int:
            raise OnnxLspError("`opset` must be a whole number")
        await change(arguments["uri"], "Change the opset", lambda draft: opset.with_opset(draft, version))

    async def fix_dimensions(arguments: dict[str, Any]) -> None:
        sizes = dict(checked("dims", arguments["dims"]))

        def transform(draft: Draft) -> Draft:
            if message := next(unknown_dimensions(sizes, draft.inference.evaluator.names.on_inputs), None):
                raise OnnxLspError(message)
            return dimensions.fixed(draft, sizes)

        await change(arguments["uri"], "Fix dimensions", transform)

    server.commands["onnx-lsp.changeOpset"] = change_opset
    server.commands["onnx-lsp.fixDimensions"] = fix_dimensions
