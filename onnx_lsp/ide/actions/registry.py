"""Finds the code actions at a place."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from lsprotocol import types as lsp

from onnx_lsp.discovery import import_modules_of
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.embedded.snippets import EmbeddedSource
from onnx_lsp.ide.actions import steps
from onnx_lsp.ide.actions.action import Action, Provider
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.text import Span

_log = logging.getLogger(__name__)
CONVERT = "refactor.rewrite.convert"
_providers: list[tuple[tuple[str, ...], Provider]] = []


def provides(*kinds: str) -> Callable[[Provider], Provider]:
    def register(provider: Provider) -> Provider:
        _providers.append((kinds, provider))
        return provider

    return register


@cache
def _own_providers() -> list[tuple[tuple[str, ...], Provider]]:
    import_modules_of("onnx_lsp.ide.actions")
    return _providers


def providers() -> list[tuple[tuple[str, ...], Provider]]:
    """Each with the kinds of its actions."""
    return [*_own_providers(), *steps.providers()]


def is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    return not only or any(not wanted or f"{kind}.".startswith(f"{wanted}.") for wanted in only)


def actions_at(view: View, selection: Span, only: Sequence[str] | None = None) -> Iterator[Action]:
    for kinds, provider in () if view.snapshot.host.obstacle else providers():
        if view.origin and CONVERT not in kinds:  # the others speak of text that the editor does not have
            continue
        if any(is_wanted(kind, only) and _suits(kind, view) for kind in kinds):
            yield from (action for action in _provided(provider, view, selection) if is_wanted(action.kind, only))


def _provided(provider: Provider, view: View, selection: Span) -> Iterator[Action]:
    """A provider's exception costs only its own actions, whether it comes while they are offered or made."""
    try:
        for action in provider(view, selection):
            yield replace(action, edit=partial(_made, action.edit)) if action.edit else action
    except Exception:
        _log.exception("a provider of code actions failed")


def _made(edit: Callable[[], lsp.WorkspaceEdit]) -> lsp.WorkspaceEdit:
    try:
        return edit()
    except OnnxLspError:
        raise
    except Exception as error:
        _log.exception("a code action failed")
        raise OnnxLspError(f"onnx-lsp failed to make this change ({type(error).__name__}: {error})") from error


def _suits(kind: str, view: View) -> bool:
    """In a string, a `source` action would be about the host, and a refactoring needs all of the text."""
    source = view.snapshot.source
    if not isinstance(source, EmbeddedSource):
        return True
    return kind == "quickfix" or (kind.startswith("refactor") and kind != CONVERT and not source.snippet.holes)
