"""The verdicts on a whole model, for a status line, and the way from one to its finding."""

from __future__ import annotations

from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.ide.actions.quick_fixes import step_commands
from onnx_lsp.ide.verdicts import SHOW_FINDING, verdicts
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server
from onnx_lsp.server.dialogs import Dialogs


def register(server: Server) -> None:
    def answer(view: View, _: Any) -> list[dict[str, Any]]:
        lines = [] if view.snapshot.host.obstacle or not view.snapshot.tree.graphs else verdicts(view)
        return [{"isGood": line.is_good, "command": line.as_command(view)} for line in lines]

    async def show_finding(arguments: dict[str, Any]) -> None:
        view = await server.view(arguments["uri"], complete=True)
        codes = server.structure(arguments["codes"] or [], list[str])
        findings = (
            each for each in view.snapshot.findings if (each.code in codes if codes else each.severity == "error")
        )
        if finding := next(findings, None):
            server.go_to(view, finding.span)
            message = f"Line {view.snapshot.context.line(finding.span.start)}: {finding.message}."
            Dialogs(server, view).tell(message, lsp.MessageType.Warning, step_commands(view, finding))

    def after_analysis(view: View) -> None:
        """A verdict may change although no diagnostic does, as after a run."""
        if view.snapshot.complete and server.client_has_dialogs:
            server.protocol.notify("onnx/verdictsChanged", {"uri": view.uri})

    server.on_snapshot.append(after_analysis)
    server.document_feature("onnx/verdicts", answer, complete=True, can_wait=lambda _: True)
    server.commands[SHOW_FINDING] = show_finding
