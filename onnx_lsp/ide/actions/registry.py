"""Finds the code actions at a place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from onnx_lsp.embedded.snippets import EmbeddedSource
from onnx_lsp.ide.actions import transformations
from onnx_lsp.ide.actions.action import Action, Provider
from onnx_lsp.ide.view import View
from onnx_lsp.plugins import import_modules_of
from onnx_lsp.syntax.text import Span

CONVERT = "refactor.rewrite.convert"
_CHANGE_NOTHING = ("refactor.extract.model", "source.compare", "source.find", "source.open")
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
    return [*_own_providers(), *transformations.providers()]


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
    if view.reading:
        return kind in _CHANGE_NOTHING
    if not isinstance(source, EmbeddedSource):
        return True
    return kind == "quickfix" or (kind.startswith("refactor") and kind != CONVERT and not source.snippet.holes)
