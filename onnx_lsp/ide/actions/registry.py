"""What a code action is, and how providers of them are found."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from lsprotocol import types as lsp

from onnx_lsp.embedded.snippets import EmbeddedSource
from onnx_lsp.ide.view import View
from onnx_lsp.plugins import import_modules_of
from onnx_lsp.syntax.text import Span


@dataclass(frozen=True)
class Action:
    """Editors ask for actions whenever the cursor moves, so all real work belongs in `edit`.

    `edit` may raise OnnxLspError, whose message the user then sees. The title must be unique at its place.
    """

    title: str
    kind: str
    edit: Callable[[], lsp.WorkspaceEdit] | None = None
    command: lsp.Command | None = None  # runs after the edit
    diagnostics: Sequence[lsp.Diagnostic] = ()
    preferred: bool = False


CONVERT = "refactor.rewrite.convert"
Provider = Callable[[View, Span], Iterable[Action]]
_providers: list[tuple[tuple[str, ...], Provider]] = []


def provides(*kinds: str) -> Callable[[Provider], Provider]:
    def register(provider: Provider) -> Provider:
        _providers.append((kinds, provider))
        return provider

    return register


@cache
def providers() -> list[tuple[tuple[str, ...], Provider]]:
    import_modules_of("onnx_lsp.ide.actions")
    return _providers


def is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    return not only or any(not wanted or f"{kind}.".startswith(f"{wanted}.") for wanted in only)


def actions_at(view: View, selection: Span, only: Sequence[str] | None = None) -> Iterator[Action]:
    for kinds, provider in providers():
        if view.origin and CONVERT not in kinds:  # the others speak of text that the editor does not have
            continue
        if any(is_wanted(kind, only) and _suits(kind, view) for kind in kinds):
            yield from (action for action in provider(view, selection) if is_wanted(action.kind, only))


def _suits(kind: str, view: View) -> bool:
    """In a string, a `source` action would be about the host, and a refactoring needs all of the text."""
    source = view.snapshot.source
    if not isinstance(source, EmbeddedSource):
        return True
    return kind == "quickfix" or (kind.startswith("refactor") and kind != CONVERT and not source.snippet.holes)
