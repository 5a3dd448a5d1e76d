"""Outline, workspace symbols, folding, selection ranges and links."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.folding import folding_ranges
from onnx_lsp.ide.links import document_links
from onnx_lsp.ide.outline import outline
from onnx_lsp.ide.selection import selection_range
from onnx_lsp.ide.workspace_symbols import SymbolIndex
from onnx_lsp.server.core import Server


def register(server: Server) -> None:
    index, one_search = SymbolIndex(), asyncio.Lock()

    async def search(params: lsp.WorkspaceSymbolParams) -> list[lsp.SymbolInformation]:
        async with one_search:
            views = []
            for uri in list(server.documents):
                with suppress(OnnxLspError, JsonRpcException):  # it was closed or changed meanwhile
                    views.append(await server.view(uri))
            texts = [view for view in views if not view.origin]
            return await asyncio.to_thread(index.search, params.query, server.client, texts, server.folders)

    answer = server.document_feature
    answer(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, lambda view, _: outline(view), complete=True, can_wait=lambda _: True)
    answer(lsp.TEXT_DOCUMENT_FOLDING_RANGE, lambda view, _: folding_ranges(view), can_wait=lambda _: True)
    answer(
        lsp.TEXT_DOCUMENT_DOCUMENT_LINK,
        lambda view, _: document_links(view),
        lsp.DocumentLinkOptions(),
        can_wait=lambda _: True,
    )
    answer(
        lsp.TEXT_DOCUMENT_SELECTION_RANGE, lambda view, params: [selection_range(view, at) for at in params.positions]
    )
    server.request(lsp.WORKSPACE_SYMBOL, search)
