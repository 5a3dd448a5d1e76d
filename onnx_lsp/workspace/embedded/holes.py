"""Holes as unknowns: text in their place that claims nothing, and the findings that still hold whatever fills them.

A hole in a type leaves that part of the type unknown. One that stands for whole nodes is left out. Any other stays as
a character that is no syntax, so that the parser gives up on just that item, and nothing is inferred from it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import onnx

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.graph.sites import DECLARATION_ROLES, Site, site_at
from onnx_lsp.rules.finding import Finding
from onnx_lsp.syntax import tokens
from onnx_lsp.syntax.parser import layout_of
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Tree
from onnx_lsp.workspace.embedded.snippets import HOLE, Snippet

_WORD = rf"[\w{HOLE}]"
_BLOT = rf"(?<!{_WORD})\w*+{HOLE}{_WORD}*+"  # a hole with the letters that cling to it
_ELEMENT = "|".join(tokens.ELEMENT_TYPES)
_TOKEN = re.compile(
    rf"(?P<comment>#[^\n]*+)|(?P<string>{tokens.LINE_STRING})"
    rf"|(?P<element>{_BLOT}|\b(?:{_ELEMENT})\b)[ \t]*+\[(?P<dims>[^\[\]{{}}<>=]*+)\](?![ \t]*+{tokens.NAME}\s*+=\s*+\w)"
    rf"|(?P<blot>{_BLOT})|\w++|=>|\S"
)
_NAME_FOLLOWS = re.compile(rf"\s++(?={tokens.NAME}\s*+[,)>=])")
_SIGNATURE_FOLLOWS = re.compile(r"\s*+\([^=]*=>")
_CONTINUES_A_NODE = re.compile(r"[ \t]*+[,=]")
_LISTED_LATER = frozenset(("undefined-name", "used-before-definition", "unknown-function", "missing-import"))
_Item = tuple[int, str, int]  # the start of its graph, its role and its index


def with_stand_ins(snippet: Snippet) -> Snippet:
    return snippet.rewritten(_stand_ins(snippet.text), as_holes=True) if snippet.holes else snippet


def _stand_ins(text: str) -> Iterator[tuple[Span, str]]:
    brackets: list[str] = []
    recent = ["", ""]
    last_end = 0
    for token in _TOKEN.finditer(text):
        span, inside = Span(*token.span()), brackets[-1] if brackets else ""
        if token["comment"]:
            yield from ((Span(at, at + 1), "") for at in range(*span) if text[at] == HOLE)
            continue
        if token["element"]:
            yield from [(Span(*token.span("element")), "undefined")] * (HOLE in token["element"])
            yield from [(Span(*token.span("dims")), "")] * (HOLE in token["dims"])  # it may be any number of them
        elif token["string"] and HOLE in token[0]:
            yield span, HOLE
        elif token["blot"]:
            starts_line = not last_end or "\n" in text[last_end : span.start]
            if (stand_in := _stand_in(text, token, inside, recent, starts_line)) is not None:
                yield Span(span.start, _end_of_type(text, token, inside, recent) or span.end), stand_in
                if not stand_in:
                    continue
        elif token[0] in "([{<":
            brackets.append(token[0])
        elif token[0] in ")]}>" and brackets:
            brackets.pop()
        recent, last_end = [recent[1], token[0]], span.end


def _stand_in(text: str, token: re.Match[str], inside: str, recent: list[str], starts_line: bool) -> str | None:
    is_bare, end = not token[0].strip(HOLE), token.end()
    if recent == ["ir_version", ":"]:
        return str(onnx.IR_VERSION)
    if _end_of_type(text, token, inside, recent):
        return ""
    if not inside and recent[1] in ("", ">", "}") and _SIGNATURE_FOLLOWS.match(text, end):
        return "graph"
    if (
        inside in ("", "{")
        and is_bare
        and recent[1] in ("", "{", "}", ")", ">")
        and not _CONTINUES_A_NODE.match(text, end)
    ):
        is_after_operands = recent[1] == ")" and inside == "{" and not starts_line
        return f"<{HOLE}" if is_after_operands else ""  # attributes may follow the operands
    return None


def _end_of_type(text: str, token: re.Match[str], inside: str, recent: list[str]) -> int | None:
    """Where the name starts, if the hole is the whole type of a declaration."""
    gap = inside in ("(", "<") and recent[1] in ("(", "<", ",") and _NAME_FOLLOWS.match(text, token.end())
    return gap.end() if gap else None


def certain_findings(snapshot: Snapshot, snippet: Snippet) -> list[Finding]:
    findings = [finding for finding in snapshot.findings if finding.code not in snippet.excused]
    if not snippet.holes:
        return findings
    tree = snapshot.tree
    doubtful: set[_Item] = set()
    is_open = False  # a hole may define names, or open and close brackets
    for hole in snippet.holes:
        items = _items_at(tree, hole.start)
        doubtful.update(items)
        is_open |= not _is_contained(tree, hole)
    doubtful.update(item for span in tree.unread for item in _items_at(tree, span.start) if HOLE in span.of(tree.text))

    def is_doubtful(span: Span) -> bool:
        near = any(span.start <= hole.end and hole.start <= span.end for hole in snippet.holes)
        return near or not doubtful.isdisjoint(_items_at(tree, span.start)[:1])

    if is_open and any(problem.code == "syntax-error" and not is_doubtful(problem.span) for problem in tree.problems):
        return []  # a fragment, which may make sense only with the rest
    return [
        finding
        for finding in findings
        if not is_doubtful(finding.span)
        and not (is_open and finding.code in _LISTED_LATER)
        and not (finding.severity == "hint" and (is_open or HOLE in tree.text))
        and not (finding.code.startswith("duplicate") and any(is_doubtful(r.span) for r in finding.related))
    ]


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
    lists = {"nodes": graph.nodes, **{role: site.declarations(role) for role in DECLARATION_ROLES}}
    for role, items in lists.items():
        if (index := items.index_at(offset)) is not None:
            return role, index
    return None


def _is_contained(tree: Tree, hole: Span) -> bool:
    """Whether it is part of a header, of a type, or of what a node calls and reads."""
    site = site_at(tree, hole.start)
    if site is None or (place := _place_in(site, hole.start)) is None:
        return False
    role, index = place
    if role == "nodes":
        callee = layout_of(site.graph.nodes[index]).callee
        is_inside = (
            callee is not None and site.node_start(index) + callee.start <= hole.start < site.node_span(index).end
        )
        return is_inside and not hole.of(tree.text).startswith("<")
    return role == "header" or HOLE not in hole.of(tree.text)
