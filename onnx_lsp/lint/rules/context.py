"""What a check is given."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import is_
from typing import TYPE_CHECKING, Any, TypeVar

from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.inference import Inference
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.project.host import Host
from onnx_lsp.lint.project.run_results import LastRun
from onnx_lsp.lint.project.settings import Configuration, Settings
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.splice import Derived
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tokens import spell
from onnx_lsp.text.syntax.tree import Node, Tree

if TYPE_CHECKING:  # slow to import, and seldom needed
    from onnx_lsp.passes.steps.flattened import FlatComparison

T = TypeVar("T")
R = TypeVar("R")


class Cancelled(BaseException):
    """A newer edit made this work useless. Not an Exception, so that no handler of failures swallows it."""


@dataclass(eq=False)
class Memory:
    """What the checks of one analysis leave for the next. Only that one analysis writes to it."""

    clean_scopes: frozenset[Scope] = frozenset()  # those with no finding
    derived: dict[Hashable, Derived[Any, Any]] = field(default_factory=dict)
    results: dict[Hashable, tuple[tuple[object, ...], Any]] = field(default_factory=dict)
    shared_labels: dict[Hashable, tuple[list[Node], set[str | None]]] = field(default_factory=dict)
    last_run: LastRun | None = None
    is_reference_exported: bool = False
    # Of a slow check, so it outlives the snapshots that skip those.
    comparison: tuple[object, FlatComparison] | None = None  # with what it was made from


@dataclass(frozen=True, eq=False)
class Context:
    source: Source
    inference: Inference
    configuration: Configuration
    host: Host
    should_stop: Callable[[], bool] = lambda: False
    earlier: Memory = field(default_factory=Memory)  # of the previous snapshot, and only to be read
    memory: Memory = field(default_factory=Memory)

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
        is_clean = self.earlier.clean_scopes.__contains__
        tops = ((self.top_site(index), scope) for index, scope in enumerate(self.top_scopes) if not is_clean(scope))
        return [pair for site, scope in tops for pair in with_bodies(site, scope, is_clean)]

    @cached_property
    def top_scopes(self) -> list[Scope]:
        main = self.inference.main
        return [*([main] if main else []), *map(self.inference.functions.alone, self.tree.functions)]

    def top_site(self, index: int) -> Site:
        graphs = self.tree.graphs
        return Site(graphs[index], graphs.start(index), graphs[index] is not self.tree.main)

    @property
    def main(self) -> Site | None:
        return self.top_site(0) if self.tree.main else None

    def checkpoint(self) -> None:
        """A slow check calls this now and then."""
        if self.should_stop():
            raise Cancelled

    def line(self, offset: int) -> int:
        """Returns the line of an offset, counted from 1."""
        return self.source.line_number(offset)

    def setting_span(self, key: str) -> Span:
        """The directive that gives a setting, or else the start of the model."""
        layer = next(self.configuration.layers_with(key), None)
        return layer.span if layer and layer.span else self.file_span

    @cached_property
    def file_span(self) -> Span:
        """Where a finding about the whole file stands."""
        if self.tree.graphs and self.tree.graphs[0].name_span.end:
            return self.top_site(0).name_span
        return Span(0, min(1, len(self.tree.text)))

    def derived(self, key: Hashable, items: Sequence[T], derive: Callable[[T], R]) -> Derived[T, R]:
        """A value for each item, computed only for items that are new since the previous snapshot."""
        before: Derived[T, R] = self.memory.derived.get(key) or self.earlier.derived.get(key) or Derived()
        self.memory.derived[key] = result = before.updated(items, derive)
        return result

    def remember(self, key: Hashable, inputs: tuple[object, ...], compute: Callable[[], R]) -> R:
        """The previous snapshot's result, if the inputs are the same objects. It must hold no absolute position."""
        known = self.memory.results.get(key) or self.earlier.results.get(key)
        if not (known and len(known[0]) == len(inputs) and all(map(is_, known[0], inputs))):
            known = inputs, compute()
        self.memory.results[key] = known
        result: R = known[1]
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
