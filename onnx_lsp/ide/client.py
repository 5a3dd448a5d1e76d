"""What a client has declared. Nothing that needs a capability is sent without asking here."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.text.syntax.text import Encoding


@dataclass(frozen=True)
class Client:
    capabilities: lsp.ClientCapabilities = field(default_factory=lsp.ClientCapabilities)
    encoding: Encoding = "utf-16"
    root: Path | None = None  # of its workspace
    name: str = ""

    def capability(self, path: str) -> Any:
        """Such as "text_document.hover.content_format". None if the client does not declare it."""
        value: Any = self.capabilities
        for name in path.split("."):
            value = getattr(value, name, None)
        return value

    def for_commands(self) -> Client:
        """Returns a client like this one, to which each code action is offered as a command."""
        workspace = lsp.WorkspaceClientCapabilities(apply_edit=self.applies_edits)
        return replace(self, capabilities=lsp.ClientCapabilities(workspace))

    @property
    def takes_action_literals(self) -> bool:
        """Otherwise a code action can only be a command."""
        return self.capability("text_document.code_action.code_action_literal_support") is not None

    def resolves(self, part: str) -> bool:
        """Whether it asks for that part of a code action only once the user has chosen it."""
        can_tell_which = self.takes_action_literals and self.capability("text_document.code_action.data_support")
        parts = self.capability("text_document.code_action.resolve_support.properties") or ()
        return bool(can_tell_which) and part in parts and (part == "edit" or not self.reads_only_a_resolved_edit)

    @property
    def reads_only_a_resolved_edit(self) -> bool:
        """Helix 25.07 declares more, but drops the command of a resolved action, and an error in its place."""
        return self.name == "helix"

    @property
    def applies_edits(self) -> bool:
        """Whether a command may change its documents."""
        return bool(self.capability("workspace.apply_edit"))

    @property
    def takes_document_changes(self) -> bool:
        return bool(self.capability("workspace.workspace_edit.document_changes"))

    @property
    def creates_files(self) -> bool:
        operations = self.capability("workspace.workspace_edit.resource_operations") or ()
        return self.takes_document_changes and lsp.ResourceOperationKind.Create in operations

    @property
    def pulls_diagnostics(self) -> bool:
        """One that cannot be told to pull again, such as Neovim 0.11, would miss a run's or a reference's news."""
        can_refresh = self.capability("workspace.diagnostics.refresh_support")
        return bool(can_refresh) and self.capability("text_document.diagnostic") is not None

    def diagnostic_capability(self, path: str) -> Any:
        """LSP 3.17 declares these once; from 3.18 a client may declare them for pulled diagnostics alone."""
        pulled = self.capability(f"text_document.diagnostic.{path}") if self.pulls_diagnostics else None
        return pulled or self.capability(f"text_document.publish_diagnostics.{path}")
