"""What a check is given."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import is_
from typing import Any, TypeVar

from onnx_lsp.model.handles import Model
from onnx_lsp.project.host import Host
from onnx_lsp.project.settings import Configuration, Settings
from onnx_lsp.shapes.inference import Inference
from onnx_lsp.shapes.scope import Scope
from onnx_lsp.syntax.sites import Site, top_level_sites
from onnx_lsp.syntax.splice import Derived
from onnx_lsp.syntax.text import Source, Span
from onnx_lsp.syntax.tokens import spell
from onnx_lsp.syntax.tree import Tree

T = TypeVar("T")
R = TypeVar("R")


class Cancelled(BaseException):
    """A newer edit made this work useless. Not an Exception, so that no handler of failures swallows it."""


@dataclass(frozen=True, eq=False)
class Context:
    source: Source
    inference: Inference
    configuration: Configuration
    host: Host
    should_stop: Callable[[], bool] = lambda: False
    # What checks remembered for the previous snapshot, and for this one.
    earlier: dict[Hashable, Any] = field(default_factory=dict)
    memory: dict[Hashable, Any] = field(default_factory=dict)
    # Scopes that had no finding in the previous snapshot, and those of them that `scopes` met and left out.
    quiet: frozenset[Scope] = frozenset()
    skipped: list[Scope] = field(default_factory=list)

    @property
    def tree(self) -> Tree:
        return self.inference.tree

    @cached_property
    def model(self) -> Model:
        return Model.of(self.source, self.inference)

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @cached_property
    def scopes(self) -> list[tuple[Site, Scope]]:
        """Every graph, body and function that may have a finding, with its inference. A function is taken alone."""

        def is_quiet(scope: Scope) -> bool:
            if scope in self.quiet:
                self.skipped.append(scope)
            return scope in self.quiet

        tops = ((site, self.inference.scope_of(site)) for site in self.top_sites)
        return [p for site, scope in tops if scope and not is_quiet(scope) for p in with_bodies(site, scope, is_quiet)]

    @cached_property
    def top_sites(self) -> list[Site]:
        return top_level_sites(self.tree)

    @property
    def main(self) -> Site | None:
        return Site(self.tree.main, self.tree.graphs.start(0)) if self.tree.main else None

    def checkpoint(self) -> None:
        """A slow check calls this now and then."""
        if self.should_stop():
            raise Cancelled

    def line(self, offset: int) -> int:
        """As people count."""
        return self.source.line_number(offset)

    def setting_span(self, key: str) -> Span:
        """The directive that gives a setting, or else the start of the model."""
        layer = next(self.configuration.layers_with(key), None)
        return layer.span if layer and layer.span else self.file_span

    @cached_property
    def file_span(self) -> Span:
        """Where a finding about the whole file stands."""
        for site in self.top_sites[:1]:
            if site.graph.name_span.end:
                return site.name_span
        return Span(0, min(1, len(self.tree.text)))

    def derived(self, key: Hashable, items: Sequence[T], derive: Callable[[T], R]) -> Derived[T, R]:
        """A value for each item, computed only for items that are new since the previous snapshot."""
        before: Derived[T, R] = self.memory.get(key) or self.earlier.get(key) or Derived()
        self.memory[key] = result = before.updated(items, derive)
        return result

    def remember(self, key: Hashable, inputs: tuple[object, ...], compute: Callable[[], R]) -> R:
        """The previous snapshot's result, if the inputs are the same objects. It must hold no absolute position."""
        before = self.memory.get(key) or self.earlier.get(key)
        same = before is not None and len(before[0]) == len(inputs) and all(map(is_, before[0], inputs))
        self.memory[key] = before if same else (inputs, compute())
        result: R = self.memory[key][1]
        return result

    def may_be_used_unread(self, name: str) -> bool:
        """Whether the name occurs in text that a syntax error kept from being read."""
        return self._occurs(name, self.tree.unread)

    def may_be_defined_unread(self, name: str) -> bool:
        return self._occurs(name, self.tree.unread_definitions)

    def _occurs(self, name: str, spans: list[Span]) -> bool:
        text, spelt = self.tree.text, spell(name).strip('"')
        spans = [span for span in spans if text.find(spelt, *span) >= 0]
        return any(re.compile(rf"(?<!\w){re.escape(spelt)}(?!\w)").search(text, *span) for span in spans)


def with_bodies(
    site: Site, scope: Scope, skip: Callable[[Scope], bool] = lambda _: False
) -> Iterator[tuple[Site, Scope]]:
    yield site, scope
    for index in scope.reportable:
        for position, body in (scope.outcomes[index].bodies or {}).items():
            if not skip(body):
                yield from with_bodies(site.body(index, position), body, skip)


def key_of(site: Site) -> Hashable:
    """Names a graph across edits."""
    if site.parent is None:
        return site.is_function, site.graph.callee
    return key_of(site.parent), site.parent.graph.nodes[site.holder[0]].outputs, site.holder[1]
