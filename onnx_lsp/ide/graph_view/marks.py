"""What marks a box: a finding, a runtime's refusal, or a change from another model."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from onnx_lsp.graph import traits
from onnx_lsp.ide.run_results import verdict_of
from onnx_lsp.ide.view import View
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.targets.problems import GPU_GAPS, REFUSALS
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span

STATUSES = ("error", "added", "removed", "changed", "difference", "target", "warning", "note")  # the gravest first
_DIFFERENCES = ("reference-mismatch", "numeric-difference", "interface-mismatch")
_MESSAGES = 20


class Mark(NamedTuple):
    offset: int
    status: str
    message: str
    former: tuple[str, ...] = ()  # the values that a changed node read in the other model, and no longer does

    def from_afar(self) -> Mark:
        """Returns the mark as it counts for what holds or reads the marked thing, which is itself only changed."""
        return Mark(self.offset, "changed" if self.status in ("added", "removed") else self.status, self.message)


def marks_of_findings(view: View) -> list[Mark]:
    return [
        Mark(span.start, status, finding.message)
        for finding in view.snapshot.findings
        if (status := _status_of_finding(finding))
        for span in (finding.span, *finding.repeats)
    ]


def _status_of_finding(finding: Finding) -> str:
    if finding.code in _DIFFERENCES:
        return "difference"
    if finding.code in (*REFUSALS, *GPU_GAPS.values()) and finding.severity != "error":
        return "target"
    return {"error": "error", "warning": "warning", "info": "note"}.get(finding.severity or "", "")


def marked(marks: Iterable[Mark]) -> dict[str, Any]:
    """Returns the fields of a box or a value that has these marks."""
    ordered = sorted(marks, key=lambda mark: STATUSES.index(mark.status))
    messages = list(dict.fromkeys(mark.message for mark in ordered))
    if len(messages) > _MESSAGES:
        messages[_MESSAGES:] = [f"and {len(messages) - _MESSAGES:,} more"]
    return {"status": ordered[0].status, "messages": messages} if ordered else {}


def marks_in(marks: Sequence[Mark], span: Span) -> Sequence[Mark]:
    """The marks are in the order of the text."""
    first, stop = (bisect_left(marks, end, key=lambda mark: mark.offset) for end in span)
    return marks[first:stop]


class PlacedMarks:
    """These are the marks and the suspects of one graph, by node. A constant's mark also stands on all that read it."""

    def __init__(self, view: View, site: Site, marks: Sequence[Mark], outer: Mapping[str, list[Mark]]) -> None:
        """`outer` has the marks of the constants in the graph around a body."""
        self._site, self._graph = site, site.graph
        self.of_nodes: dict[int, list[Mark]] = {}
        self.of_values: dict[str, list[Mark]] = {}
        self.shares: dict[int, float] = {}  # of the error that the last comparison of numbers found
        for mark in marks_in(marks, Span(site.origin, site.origin + site.graph.length)):
            self._place(mark)
        for name in filter(outer.__contains__, site.graph.captures if outer else ()):
            self.of_values[name] = outer[name]
            for index in site.graph.chunks.readers(name):
                self.of_nodes.setdefault(index, []).extend(map(Mark.from_afar, outer[name]))
        verdict = verdict_of(view)
        for suspect, own, calls in verdict.accused if verdict else ():
            for index in {index for span in (own, *calls) for index in self.nodes_at(span.start)[1][:1]}:
                self.shares[index] = self.shares.get(index, 0) + suspect.share

    @property
    def kept(self) -> set[int]:
        """The nodes that must have a box."""
        return {*self.of_nodes, *self.shares}

    def nodes_at(self, offset: int) -> tuple[str, list[int]]:
        """Returns the name of the constant that is there, if any, and the nodes that stand for that place."""
        graph, at, name = self._graph, offset - self._site.origin, ""
        if (declared := graph.values.index_at(at)) is not None:
            name = graph.values[declared].name
        elif (declared := graph.inputs.index_at(at)) is not None and graph.inputs[declared].tensor:
            name = graph.inputs[declared].name
        if (index := graph.producers.get(name) if name else graph.nodes.index_at(at)) is not None:
            node = graph.nodes[index]
            name = node.outputs[0] if node.operation.callee == traits.CONSTANT and node.outputs else ""
        readers = graph.chunks.readers(name) if name else []
        is_boxed = index is not None and (not readers or name in graph.outputs.by_name)
        return name, [index, *readers] if index is not None and is_boxed else readers

    def _place(self, mark: Mark) -> None:
        constant, indexes = self.nodes_at(mark.offset)
        if constant:
            self.of_values.setdefault(constant, []).append(mark)
        for index in indexes:
            is_own = mark.offset == self._site.node_start(index)
            self.of_nodes.setdefault(index, []).append(mark if is_own else mark.from_afar())

    def of_a_block(self, nodes: Sequence[int]) -> dict[str, Any]:
        """Returns the fields of a block's box. It counts as added or removed only if all of its nodes do."""
        own = [self.of_nodes[index] for index in filter(self.of_nodes.__contains__, nodes)]
        is_alike = len(own) == len(nodes) and len({status_of(marks) for marks in own}) == 1
        fields = marked(mark if is_alike else mark.from_afar() for marks in own for mark in marks)
        share = sum(map(self.shares.__getitem__, filter(self.shares.__contains__, nodes)))
        return fields | ({"share": share} if share else {})


def status_of(marks: Iterable[Mark]) -> str:
    return min((mark.status for mark in marks), key=STATUSES.index, default="")
