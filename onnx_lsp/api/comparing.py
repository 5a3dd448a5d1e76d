"""Comparison and search for the command line and the Python API: from files, texts and protos to lines and words."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from onnx_lsp.api.checking import Location, Note, locate
from onnx_lsp.files.workspace.documents import Document, ModelLike, as_document
from onnx_lsp.files.workspace.host import FileHost, overrides
from onnx_lsp.files.workspace.models import require_no_syntax_errors
from onnx_lsp.files.workspace.origins import Origin
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.interface import InterfaceChange
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.graph.shapes.inference import Environment
from onnx_lsp.lint.analysis.snapshot import configuration_of
from onnx_lsp.lint.project.run_results import is_module
from onnx_lsp.lint.project.settings import Configuration
from onnx_lsp.lint.rules.plugins.handles import Node
from onnx_lsp.lint.rules.reference import options_of
from onnx_lsp.passes.comparison.differences import DifferenceKind
from onnx_lsp.passes.comparison.options import Options, Side
from onnx_lsp.passes.comparison.patterns import find_pattern, near_miss
from onnx_lsp.passes.comparison.wildcards import parsable
from onnx_lsp.passes.comparison.wording import ONLY_FUNCTIONS, account_of, verdict
from onnx_lsp.passes.steps.flattened import compare_flattened
from onnx_lsp.text.proto.carried import without_carried
from onnx_lsp.text.syntax.directives import directives
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source, Span


@dataclass(frozen=True)
class Difference:
    """One edit's worth of difference. A line is None on a side that has no such node, or no text."""

    kind: DifferenceKind
    message: str
    line: int | None
    reference_line: int | None
    location: Location  # the nearest place if the model lacks the node; in a binary model, of its printing
    reference: Note  # the same for the reference, with what stands there

    def __str__(self) -> str:
        here, there = _place(self.location, "model"), _place(self.reference.location, "reference")
        return f"{here}: {self.kind}: {self.message} ({there})"


@dataclass(frozen=True)
class Comparison:
    """True if the models are isomorphic. As a string, the verdict and the differences with their places."""

    isomorphic: bool | None  # None if weights that would decide it cannot be read, or the search ran out of its budget
    differences: tuple[Difference, ...]
    values: Mapping[str, str] = field(repr=False)  # each value of the main graph that has a counterpart, to its name
    not_compared: tuple[str, ...]  # which weights were left out, and why
    differs_only_in_functions: bool = False  # with `inline_functions`, they would be isomorphic
    interface: tuple[InterfaceChange, ...] = ()  # what a caller of the reference would notice

    def __bool__(self) -> bool:
        return bool(self.isomorphic)

    def __str__(self) -> str:
        lines = [verdict(self.isomorphic, len(self.differences), "the reference", self.not_compared, self.interface)]
        return "\n".join([*lines, *map(str, self.differences), *(f"note: {note}" for note in self.notes)])

    @property
    def notes(self) -> list[str]:
        hint = f"{ONLY_FUNCTIONS}; --inline-functions, or the setting of that name, accepts that"
        changes = (change.message for change in self.interface)
        return [*changes, *self.not_compared, *([hint] if self.differs_only_in_functions else ())]

    def to_json(self) -> dict[str, Any]:
        keys = ("kind", "message", "line", "reference_line")
        return {
            "isomorphic": self.isomorphic,
            "differences": [{key: getattr(difference, key) for key in keys} for difference in self.differences],
            "values": dict(self.values),
            "not_compared": list(self.not_compared),
            "interface": list(map(asdict, self.interface)),
        }


@dataclass(frozen=True)
class Match:
    """One occurrence of a pattern. `lines`, `locations` and `nodes` follow the order of the pattern's nodes."""

    lines: tuple[int | None, ...]  # None in a model that has no text
    values: Mapping[str, str]  # the model's name for each name of the pattern
    locations: tuple[Location, ...] = field(repr=False)
    nodes: tuple[Node, ...] = field(default=(), repr=False, compare=False)  # with attributes, types and constants


def compare(
    model: ModelLike,
    reference: ModelLike,
    *,
    strict_names: bool | None = None,
    ignore_weights: bool | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    inline_functions: bool | None = None,
) -> Comparison:
    """Whether two models are equal up to names and the order of nodes, and if not, where they differ.

    Each is ONNX text, a path, or a model, graph or function proto. Inputs and outputs pair by name, and the rest by
    position. With `strict_names`, names count too; with `ignore_weights`, only the types of weights; with `rtol` or
    `atol`, numbers may differ as in `numpy.isclose`; with `inline_functions`, a call stands for its function's nodes.
    An option that is None comes from the model's settings.
    """
    given = {"strict-names": strict_names, "ignore-weights": ignore_weights, "rtol": rtol, "atol": atol}
    return compare_given(model, reference, given | {"inline-functions": inline_functions})


def compare_given(
    model: ModelLike, reference: ModelLike, settings: Mapping[str, Any], *, by_position: bool = False
) -> Comparison:
    document = as_document(model)
    if isinstance(reference, str | os.PathLike) and is_module(path := Path(reference)) and "\n" not in str(path):
        from onnx_lsp.api.run_preparation import exported_for

        reference = exported_for(document, path)
    return Aligned(document, as_document(reference), settings, "the call", by_position=by_position).comparison()


def find(
    pattern: ModelLike, model: ModelLike, *, ignore_weights: bool = False, rtol: float = 0.0, atol: float = 0.0
) -> list[Match]:
    """Every occurrence of a pattern, in the order of the model's text, also in bodies and functions.

    The pattern is a list of nodes, a graph, a function or a model. Its inputs and undefined names stand for any value,
    its constants for equal ones, and `<...>` for any attributes.
    """
    overrides({"ignore-weights": ignore_weights, "rtol": rtol, "atol": atol}, "the call")
    return find_in_document(as_document(pattern), as_document(model), Options(False, ignore_weights, rtol, atol))


class Aligned:
    """These are two documents, with what a comparison makes of them."""

    def __init__(
        self,
        model: Document,
        reference: Document,
        settings: Mapping[str, Any],
        origin: str,
        *,
        by_position: bool = False,
    ) -> None:
        layers = overrides(settings, origin)
        self._ours, self._theirs = ours, theirs = _Text(model), _Text(reference)
        around = configuration_of(list(directives(ours.model.tree)), FileHost(model.path))
        options = replace(options_of(Configuration.of((*around.layers, *layers)).settings), by_position=by_position)
        self.outcome, self._mine, self._other, self._only_functions = compare_flattened(
            ours.model, theirs.model, options
        )

    def comparison(self) -> Comparison:
        outcome, differences = self.outcome, []
        for account in sorted((account_of(outcome, found) for found in outcome.differences), key=lambda a: a.span):
            here = self._ours.place(self._mine.origin(account.span))
            there = self._theirs.place(self._other.origin(account.reference_span))
            line = None if account.kind == "removed" else here.line
            reference_line = None if account.kind == "inserted" else there.line
            note = Note(there.location, account.reference_note)
            differences.append(Difference(account.kind, account.message, line, reference_line, here.location, note))
        return Comparison(
            outcome.isomorphic,
            tuple(differences),
            outcome.values,
            tuple(outcome.not_compared),
            self._only_functions,
            tuple(outcome.interface),
        )


def find_in_document(pattern: Document, model: Document, options: Options) -> list[Match]:
    wanted, text = _pattern_text(pattern), _Text(model)
    matches = []
    for occurrence in find_pattern(wanted.side, text.side, options):
        lines, locations = zip(*map(text.place, occurrence.nodes), strict=True)
        places = filter(None, (selected_nodes(text.model.tree, Span(s.start, s.start)) for s in occurrence.nodes))
        nodes = tuple(Node(text.model.nodes_of(*place)[0]) for place in places)
        matches.append(Match(lines, occurrence.values, locations, nodes))
    return matches


def why_not_found(pattern: Document, model: Document, options: Options) -> str:
    """Empty unless an attribute is the cause."""
    return near_miss(_pattern_text(pattern).side, _Text(model).side, options)


def _pattern_text(pattern: Document) -> _Text:
    return _Text(replace(pattern, text=parsable(pattern.text)))


class _Place(NamedTuple):
    line: int | None
    location: Location


class _Text:
    """A document, parsed. A verdict needs all of it, so a syntax error is refused."""

    def __init__(self, document: Document) -> None:
        self._document, self._source = document, Source(document.text)
        tree = parse(document.text, kind=document.kind)
        require_no_syntax_errors(tree, document.path)
        self.side = Side(tree, document.weights_or_folder())
        self.model = Model(self._source, tree, Environment(weights=self.side.weights))

    @cached_property
    def _origin(self) -> Origin:
        return Origin(self._document)

    def place(self, span: Span) -> _Place:
        path = str(self._document.path) if self._document.path else None
        if self._document.original is not None:
            location = locate(self._origin.source, self._origin.span(self.model.tree, span.start), path)
        else:
            location = locate(self._source, span, path)
            if self._document.format != "text":
                return _Place(None, replace(location, excerpt=without_carried(location.excerpt), is_printed=True))
        return _Place(location.line, location)


def _place(location: Location, side: str) -> str:
    return f"{location.path or side}:{location.line}{' as text' if location.is_printed else ''}"
