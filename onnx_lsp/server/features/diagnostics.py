"""Diagnostics: pushed, or pulled by clients that prefer that. Never both."""

from __future__ import annotations

import asyncio
from functools import partial

from lsprotocol import types as lsp

from onnx_lsp.ide.diagnostics import diagnostics
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server


def register(server: Server) -> None:
    server.on_initialize.append(lambda: _pull(server) if server.client.pulls_diagnostics else _push(server))


async def _report(
    server: Server, params: lsp.DocumentDiagnosticParams, *, complete: bool
) -> lsp.RelatedFullDocumentDiagnosticReport:
    if params.text_document.uri not in server.documents:
        return lsp.RelatedFullDocumentDiagnosticReport(items=[])
    view = await server.view(params.text_document.uri, complete=complete)
    return lsp.RelatedFullDocumentDiagnosticReport(items=await asyncio.to_thread(diagnostics, view))


def _push(server: Server) -> None:
    def publish(view: View) -> None:
        version = view.version if view.client.capability("text_document.publish_diagnostics.version_support") else None
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(view.uri, diagnostics(view), version))

    # Registered once the capabilities are sent: no editor is invited to pull, but a script that does gets its answer.
    report = partial(_report, server, complete=True)
    server.on_initialized.append(lambda: server.request(lsp.TEXT_DOCUMENT_DIAGNOSTIC, report))
    server.on_snapshot.append(publish)
    server.on_close.append(lambda uri: server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, [])))


def _pull(server: Server) -> None:
    latest: dict[str, int | None] = {}

    async def refresh() -> None:
        await server.workspace_diagnostic_refresh_async(None)

    def ask_again(view: View) -> None:
        """A client pulls after each edit by itself, but cannot know of a second result for the same text."""
        if view.snapshot.complete and latest.get(view.uri, -1) == view.version:
            server.start(refresh())
        latest[view.uri] = view.version

    def forget(uri: str) -> None:
        latest.pop(uri, None)

    options = lsp.DiagnosticOptions(inter_file_dependencies=True, workspace_diagnostics=False, identifier="onnx-lsp")
    server.request(lsp.TEXT_DOCUMENT_DIAGNOSTIC, partial(_report, server, complete=False), options)
    server.on_snapshot.append(ask_again)
    server.on_close.append(forget)
