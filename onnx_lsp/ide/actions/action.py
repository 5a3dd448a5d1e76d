"""What a code action is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from lsprotocol import types as lsp

from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.text import Span


@dataclass(frozen=True)
class Action:
    """Editors ask for actions whenever the cursor moves, so all real work belongs in `edit`.

    `edit` may raise OnnxLspError, whose message the user then sees. The title must be unique at its place.
    """

    title: str
    kind: str
    edit: Callable[[], lsp.WorkspaceEdit] | None = None
    command: lsp.Command | None = None  # runs after the edit; both together only if the client takes literals
    diagnostics: Sequence[lsp.Diagnostic] = ()
    preferred: bool = False
    is_incidental: bool = False  # it is offered nearly everywhere, so its edit is not made unless asked for


Provider = Callable[[View, Span], Iterable[Action]]
