"""Completion and signature help."""

from __future__ import annotations

import asyncio

from lsprotocol import types as lsp

from onnx_lsp.ide.completion.items import TRIGGERS, completions, resolved
from onnx_lsp.ide.signature_help import signature_help
from onnx_lsp.server.core import Server


def register(server: Server) -> None:
    async def resolve(item: lsp.CompletionItem) -> lsp.CompletionItem:
        return await asyncio.to_thread(resolved, server.client, item)

    def announce_signatures() -> None:
        can_retrigger = server.client.capability("text_document.signature_help.context_support")
        server.document_feature(
            lsp.TEXT_DOCUMENT_SIGNATURE_HELP,
            lambda view, params: signature_help(view, params.position),
            lsp.SignatureHelpOptions(["(", "<", ","], retrigger_characters=["=", ")", ">"] if can_retrigger else None),
        )

    server.document_feature(
        lsp.TEXT_DOCUMENT_COMPLETION,
        lambda view, params: completions(view, params.position, params.context and params.context.trigger_character),
        lsp.CompletionOptions(trigger_characters=list(TRIGGERS), resolve_provider=True),
    )
    server.request(lsp.COMPLETION_ITEM_RESOLVE, resolve)
    server.on_initialize.append(announce_signatures)
