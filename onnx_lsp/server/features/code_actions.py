"""Code actions. Their edits are made when one is chosen, if the client can wait for that."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.models import require_no_syntax_errors
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.registry import actions_at, providers
from onnx_lsp.ide.graph_view.box_actions import actions_on_a_box
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server
from onnx_lsp.server.documents import content_modified
from onnx_lsp.text.syntax.text import Span

_APPLY = "onnx-lsp.applyAction"
_TICKET_KEYS = {"uri", "version", "range", "kind", "title"}  # what it takes to find an offered action again


def register(server: Server) -> None:
    async def offer(params: lsp.CodeActionParams) -> list[lsp.CodeAction] | list[lsp.Command] | None:
        if params.text_document.uri not in server.documents:
            return None
        view = await server.view(params.text_document.uri, complete=not server.client.resolves("edit"))
        if (here := view.at(params.range.start)) is None:
            return None
        offered = await asyncio.to_thread(_offer, here, params)
        if any(action.edit for action in offered):
            server.require_current(view)
        return offered if server.client.takes_action_literals else [each.command for each in offered if each.command]

    async def made(ticket: dict[str, Any]) -> tuple[View, lsp.WorkspaceEdit, lsp.Command | None] | None:
        """The edit of an action that was offered without it, and its command. None if the text has changed since."""
        view, range_ = (
            await server.view(str(ticket["uri"]), complete=True),
            server.structure(ticket["range"], lsp.Range),
        )
        if view.version != ticket["version"] or (here := view.at(range_.start)) is None:
            return None
        action = await asyncio.to_thread(_find, here, here.span(range_), str(ticket["kind"]), ticket["title"])
        return (view, await asyncio.to_thread(action.edit), action.command) if action and action.edit else None

    async def resolve(chosen: lsp.CodeAction) -> lsp.CodeAction:
        if chosen.edit or not isinstance(chosen.data, dict) or not chosen.data.keys() >= _TICKET_KEYS:
            return chosen
        try:
            result = await made(chosen.data)
        except OnnxLspError as error:
            if server.client.reads_only_a_resolved_edit:
                server.show(str(error), lsp.MessageType.Error)
            raise
        if result is None:
            raise content_modified()
        view, chosen.edit, chosen.command = result
        server.require_current(view)
        return chosen

    async def apply(ticket: dict[str, Any]) -> None:
        if (result := await made(ticket)) is None:
            raise OnnxLspError("the text has changed since this action was offered, so nothing was done; try again")
        view, edit, _ = result
        await server.apply_edit(view, edit, ticket["title"])

    def as_commands(view: View, params: dict[str, Any]) -> list[lsp.Command]:
        """Answers for a place where an editor has no menu of code actions: a read-only text, or the graph."""
        range_, view = server.structure(params["range"], lsp.Range), replace(view, client=view.client.for_commands())
        size = server.structure(params.get("size") or 0, int)
        if box := params.get("box"):
            return [each.command for each in actions_on_a_box(view, range_.start, str(box), size) if each.command]
        asked = lsp.CodeActionParams(lsp.TextDocumentIdentifier(view.uri), range_, lsp.CodeActionContext([]))
        return [each.command for each in _offer(view, asked) if each.command]

    def announce() -> None:
        kinds = sorted({kind for provided, _ in providers() for kind in provided})
        options = lsp.CodeActionOptions(code_action_kinds=kinds, resolve_provider=True)
        server.request(lsp.TEXT_DOCUMENT_CODE_ACTION, offer, options if server.client.takes_action_literals else None)

    server.on_initialize.append(announce)
    server.request(lsp.CODE_ACTION_RESOLVE, resolve)
    server.document_feature("onnx/actions", as_commands, complete=True)
    server.commands[_APPLY] = apply


def _offer(view: View, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    offered, refusals = list[lsp.CodeAction](), list[OnnxLspError]()
    for action in actions_at(view, view.span(params.range), params.context.only):
        try:
            offered += filter(None, [_fitted(view, action, params)])
        except OnnxLspError as error:
            if view.client.capability("text_document.code_action.disabled_support"):
                offered.append(_literal(view, action, disabled=lsp.CodeActionDisabled(str(error))))
            else:
                refusals.append(error)
    if refusals and not offered and params.context.only:
        raise refusals[0]  # the user asked for just this, and should hear why not
    if not offered and any(kind.startswith("refactor.") for kind in params.context.only or ()):
        require_no_syntax_errors(view.snapshot.tree, view.path and view.path.name)
    return offered


def _fitted(view: View, action: Action, params: lsp.CodeActionParams) -> lsp.CodeAction | None:
    """With its edit, or with a way to get that later. None if the client has neither."""
    client = view.client
    if action.edit is None:
        return _literal(view, action, command=action.command)
    place = {"uri": view.uri, "version": view.version, "range": params.range}
    ticket = place | {"kind": action.kind, "title": action.title}
    if client.resolves("edit"):
        # The command comes with the edit where it can, or clients would run it after a refusal too.
        return _literal(view, action, data=ticket, command=None if client.resolves("command") else action.command)
    if client.takes_action_literals and (params.context.only or not action.is_incidental):
        return _literal(view, action, edit=action.edit(), command=action.command)
    if client.applies_edits:
        return _literal(view, action, command=lsp.Command(action.title, _APPLY, arguments=[ticket]))
    return None


def _literal(view: View, action: Action, **fields: Any) -> lsp.CodeAction:
    is_preferred = action.preferred and view.client.capability("text_document.code_action.is_preferred_support")
    diagnostics = list(action.diagnostics) or None
    return lsp.CodeAction(action.title, action.kind, diagnostics, is_preferred=is_preferred or None, **fields)


def _find(view: View, selection: Span, kind: str, title: str) -> Action | None:
    return next((action for action in actions_at(view, selection, [kind]) if action.title == title), None)
