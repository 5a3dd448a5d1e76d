"""What an editor draws into the text: inlay hints, lenses and semantic tokens."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.ide.code_lens import code_lenses
from onnx_lsp.ide.inlay_hints import inlay_hints
from onnx_lsp.ide.semantic_tokens import legend_for, semantic_tokens
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server

_SCREEN_LINES = 1000
_REFRESHES = {
    "inlay_hint": lsp.WORKSPACE_INLAY_HINT_REFRESH,
    "code_lens": lsp.WORKSPACE_CODE_LENS_REFRESH,
    "semantic_tokens": lsp.WORKSPACE_SEMANTIC_TOKENS_REFRESH,
}


def register(server: Server) -> None:
    latest: dict[str, int | None] = {}

    def after_analysis(view: View) -> None:
        """A client asks after each edit by itself, but cannot know of a second result for the same text."""
        if view.snapshot.complete and latest.get(view.uri, -1) == view.version:
            refresh_annotations(server)
        latest[view.uri] = view.version

    def forget(uri: str) -> None:
        latest.pop(uri, None)

    def announce_tokens() -> None:
        legend = legend_for(server.client)
        whole, part = lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE
        answer(whole, lambda view, _: semantic_tokens(view), legend, can_wait=lambda _: True)
        answer(part, lambda view, params: semantic_tokens(view, params.range), legend, can_wait=_is_long)

    answer = server.document_feature
    answer(lsp.TEXT_DOCUMENT_INLAY_HINT, lambda view, params: inlay_hints(view, params.range), can_wait=_is_long)
    answer(lsp.TEXT_DOCUMENT_CODE_LENS, lambda view, _: code_lenses(view), complete=True, can_wait=lambda _: True)
    server.on_initialize.append(announce_tokens)
    server.on_snapshot.append(after_analysis)
    server.on_close.append(forget)


def refresh_annotations(server: Server) -> None:
    """Have the client ask again for all that it can be told to."""

    async def send(method: str) -> None:
        await server.protocol.send_request_async(method, None)

    for name, method in _REFRESHES.items():
        if server.client.capability(f"workspace.{name}.refresh_support"):
            server.start(send(method))


def _is_long(params: lsp.InlayHintParams | lsp.SemanticTokensRangeParams) -> bool:
    return params.range.end.line - params.range.start.line > _SCREEN_LINES
