"""Code actions. Their edits are made when one is chosen, if the client can wait for that."""

from __future__ import annotations

import asyncio

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.actions.registry import actions_at, providers
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server
from onnx_lsp.server.documents import content_modified
from onnx_lsp.syntax.text import Span


def register(server: Server) -> None:
    async def offer(params: lsp.CodeActionParams) -> list[lsp.CodeAction] | None:
        if params.text_document.uri not in server.documents:
            return None
        view = await server.view(params.text_document.uri, complete=not server.client.resolves_edits)
        here = view.at(params.range.start)
        offered = await asyncio.to_thread(_offer, server, here, params) if here else None
        if any(action.edit for action in offered or ()):
            server.require_current(view)
        return offered

    async def resolve(chosen: lsp.CodeAction) -> lsp.CodeAction:
        match chosen.data:
            case {"uri": str(uri), "version": version, "span": [int(start), int(end)], **more} if not chosen.edit:
                view = await server.view(uri, complete=True)
                here = view.at(server.structure(more["at"], lsp.Position)) if "at" in more else view
                if view.version != version or here is None:
                    raise content_modified()
                chosen = await asyncio.to_thread(_resolved, here, Span(start, end), chosen)
                server.require_current(view)
        return chosen

    kinds = sorted({kind for provided, _ in providers() for kind in provided})
    server.request(
        lsp.TEXT_DOCUMENT_CODE_ACTION, offer, lsp.CodeActionOptions(code_action_kinds=kinds, resolve_provider=True)
    )
    server.request(lsp.CODE_ACTION_RESOLVE, resolve)


def _offer(server: Server, view: View, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    selection, offered, refusals = view.span(params.range), [], []
    for action in actions_at(view, selection, params.context.only):
        result = lsp.CodeAction(
            action.title,
            kind=action.kind,
            diagnostics=list(action.diagnostics) or None,
            is_preferred=action.preferred or None,
            command=action.command,
        )
        if action.edit and server.client.resolves_edits:
            result.data = {"uri": view.uri, "version": view.version, "span": list(selection), "at": params.range.start}
            if "command" in view.client.capability("text_document.code_action.resolve_support.properties"):
                result.command = None  # it comes with the edit, or clients would run it after a refusal too
        elif action.edit:
            try:
                result.edit = action.edit()
            except OnnxLspError as error:
                if not view.client.capability("text_document.code_action.disabled_support"):
                    refusals.append(error)
                    continue
                result.disabled, result.command = lsp.CodeActionDisabled(str(error)), None
        offered.append(result)
    if refusals and not offered and params.context.only:
        raise refusals[0]  # the user asked for just this, and should hear why not
    return offered


def _resolved(view: View, selection: Span, chosen: lsp.CodeAction) -> lsp.CodeAction:
    kind = getattr(chosen.kind, "value", chosen.kind)
    for action in actions_at(view, selection, [kind] if kind else None):
        if action.title == chosen.title and action.edit:
            chosen.edit, chosen.command = action.edit(), action.command
            return chosen
    raise content_modified()
