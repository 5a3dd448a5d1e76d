"""The findings that hold whatever fills a text's holes."""

from __future__ import annotations

from typing import Any

from onnx_lsp.files.embedded.snippets import HOLE, Reach, Snippet
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site, site_at
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import unquote
from onnx_lsp.text.syntax.tree import Items, Tree

# A hole that may hold whole items may define what these miss.
_ABOUT_NAMES = ("undefined-name", "used-before-definition", "undefined-reference", "unknown-function", "missing-import")
_ABOUT_CALLS = ("wrong-arity", "ignored-attribute", "call-fails", "type-mismatch")
_Item = tuple[int, str, int]  # the start of its graph, its role and its index


def certain_findings(snapshot: Snapshot, snippet: Snippet) -> list[Finding]:
    findings = [finding for finding in snapshot.findings if finding.code not in snippet.excused]
    tree, holes = snapshot.tree, snippet.holes
    if not holes:
        return findings
    given_up = (span.start for span in tree.unread if HOLE in span.of(tree.text))
    doubtful = {item for offset in (*(hole.start for hole in holes), *given_up) for item in _items_at(tree, offset)}

    def is_doubtful(span: Span) -> bool:
        near = any(span.start <= hole.end and hole.start <= span.end for hole in holes)
        return near or not doubtful.isdisjoint(_items_at(tree, span.start)[:1])

    stray = (problem for problem in tree.problems if problem.code == "syntax-error" and not is_doubtful(problem.span))
    is_open = snippet.reach > Reach.ITEM
    if snippet.reach == Reach.ANYTHING or (is_open and (any(stray) or any(graph.broken for graph in tree.graphs))):
        return []  # a fragment, which may make sense only with the rest
    functions = {tree.graphs.start(index) for index, graph in enumerate(tree.graphs) if graph is not tree.main}
    is_signature_open = is_open and any(origin in functions and role != "nodes" for origin, role, _ in doubtful)

    def may_be_answered(finding: Finding) -> bool:
        code = finding.code
        return (
            (is_open and code in _ABOUT_NAMES)
            or (is_signature_open and code in _ABOUT_CALLS)
            or (code == "undefined-name" and snapshot.context.may_be_used_unread(unquote(finding.span.of(tree.text))))
            or (finding.severity == "hint" and (is_open or HOLE in tree.text))
            or (code.startswith("duplicate") and any(is_doubtful(note.span) for note in finding.related))
        )

    return [finding for finding in findings if not is_doubtful(finding.span) and not may_be_answered(finding)]


def _items_at(tree: Tree, offset: int) -> list[_Item]:
    """The item at an offset, then the nodes whose bodies it is in."""
    site = site_at(tree, offset)
    found = [(site.origin, *place)] if site and (place := _place_in(site, offset)) else []
    while site and site.parent:
        found.append((site.parent.origin, "nodes", site.holder[0]))
        site = site.parent
    return found


def _place_in(site: Site, offset: int) -> tuple[str, int] | None:
    graph, offset = site.graph, offset - site.origin
    if graph.header and offset < graph.header.span.end:
        return "header", 0
    lists: dict[str, Items[Any]] = {
        "nodes": graph.nodes,
        **{role: site.declarations(role) for role in DECLARATION_ROLES},
    }
    for role, items in lists.items():
        if (index := items.index_at(offset)) is not None:
            return role, index
    return None
