"""The marks inside local functions, which also stand on the nodes that call them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from onnx_lsp.ide.graph_view.marks import Mark, marks_in
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Callee


def marks_of_calls(sites: Sequence[Site], functions: Mapping[Callee, Site], marks: Sequence[Mark]) -> Iterator[Mark]:
    """A call gets one mark for each status in its function, and in those that the function calls in turn."""
    inside = _marks_inside(functions, marks)
    callers = (site for site in sites if inside and not inside.keys().isdisjoint(site.graph.callees))
    for site in (body for caller in callers for body in caller.walk()):
        for index, node in enumerate(site.graph.nodes):
            for status, message in inside.get(node.operation.callee, {}).items():
                yield Mark(site.node_start(index), status, message)


def _marks_inside(functions: Mapping[Callee, Site], marks: Sequence[Mark]) -> dict[Callee, dict[str, str]]:
    """Returns the first message of each status, for the functions that have any."""
    inside: dict[Callee, dict[str, str]] = {}
    for callee, site in functions.items():
        for mark in map(Mark.from_afar, marks_in(marks, Span(site.origin, site.origin + site.graph.length))):
            inside.setdefault(callee, {}).setdefault(mark.status, f"in the function `{callee}`: {mark.message}")
    callers: dict[Callee, list[Callee]] = {}
    for caller, site in functions.items() if inside else ():
        for callee in site.graph.callees:
            callers.setdefault(callee, []).append(caller)
    waiting = list(inside)
    for callee in waiting:
        for caller in callers.get(callee, ()):
            if not inside[callee].keys() <= (own := inside.get(caller, {})).keys():
                inside[caller] = inside[callee] | own
                waiting.append(caller)
    return inside
