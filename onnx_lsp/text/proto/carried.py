"""`# onnx-lsp: carry v1 KIND {…}` comments, which hold what the syntax cannot say.

A stored format that every later release must read: docs/formats.md specifies it. A comment stands at the end of the
line on which its item ends, so whatever moves an item with its trailing comment keeps what it carries.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from onnx_lsp.text.proto.patches import Patch
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.lines import starts_line
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site, top_level_sites
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Items, Tree

VERSION = 1
COMMENT_START = "  # onnx-lsp: carry "  # as it is printed
_MARK = re.compile(r"onnx-lsp:[ \t]*carry\b")
_HEAD = re.compile(r"[ \t]+v([0-9]{1,9})[ \t]+([a-z]+)[ \t]+")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_SPARSE = re.compile(r'[^\n]*?onnx-lsp:[ \t]*carry v[0-9]+ tensor \{"\$sparse"')
_JUST_BEFORE = re.compile(r",? *# ")
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)
_DECODER = json.JSONDecoder()
_OWNERS = {
    "model": "model",
    "graph": "graph",
    "node": "node",
    "value": "input, output or declared type",
    "tensor": "initializer",
}
# A step down from a function to the default of one of its attributes, in `Site.holder`.
DEFAULT = -1


class Carried(NamedTuple):
    span: Span  # of the JSON, or of all that follows the keyword if it cannot be read
    kind: str  # one of _OWNERS
    patch: Patch
    site: Site  # the innermost graph around it
    role: str  # "nodes", a declaration role, or "" for the graph and the model
    item: int
    fault: str = ""
    is_stray: bool = False  # it can be read, but has no item


def payload(patch: Patch) -> str:
    # The escapes keep a model's own strings from being read as directives, or as the end of the line.
    text = _ENCODER.encode(patch).replace("onnx-lsp:", "onnx-lsp\\u003a")
    return text if text.isascii() else re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def comment(kind: str, patch: Patch) -> str:
    """To append to a line; nothing for an empty patch."""
    return f"{COMMENT_START}v{VERSION} {kind} {payload(patch)}" if patch else ""


def without_carried(line: str) -> str:
    """A printed line without its `carry` comment."""
    return line.partition(COMMENT_START)[0]


def is_sparse_stand_in(text: str, end: int) -> bool:
    """Whether the initializer that ends there stands for a sparse one."""
    return _SPARSE.match(text, end) is not None


def carried_in(tree: Tree, within: Span | None = None) -> Iterator[Carried]:
    """In the order of the text."""
    text, tops = tree.text, top_level_sites(tree)
    for mark in _MARK.finditer(text, *(within or ())) if tops else ():
        offset = mark.start()
        site = _innermost(tops[max(tree.graphs.index_before(offset), 0)], offset)
        role, index, span = _nearest_item(site, offset)
        anchor = span.end if span.end <= offset else span.start
        is_next = anchor == span.end and _JUST_BEFORE.fullmatch(text, anchor, offset)
        opening = offset - 2 if is_next else _comment_start(text, anchor if anchor <= offset else 0, offset)
        if opening is None or not text[opening:offset].rstrip(" \t").endswith(("#", "//")):
            continue
        rest = _REST_OF_LINE.match(text, mark.end())
        assert rest
        found = _read(rest[0], rest.start(), site)
        if found.fault or found.kind in ("model", "graph"):
            is_commented_out = bool(text[opening:offset].strip("#/ \t")) and starts_line(text, opening)
            if not is_commented_out:
                yield found
        elif role and text.find("\n", span.end, offset) < 0 and _kind_of(site, role, index) == found.kind:
            yield found._replace(role=role, item=index)
        elif not text[opening:offset].strip("#/ \t"):  # otherwise its item is commented out
            fault = f"this comment belongs at the end of the line of its {_OWNERS[found.kind]}, and is ignored here"
            yield found._replace(fault=fault, is_stray=True)


def carrying(tree: Tree, field: str) -> Iterator[Carried]:
    """Finds the comments that may set a field at some depth, without reading those that every node may have."""
    text, end = tree.text, 0
    while (found := text.find(f'"{field}"', end)) >= 0:
        end = len(text) if (line_end := text.find("\n", found)) < 0 else line_end
        on_the_line = carried_in(tree, Span(text.rfind("\n", 0, found) + 1, end))
        yield from (each for each in on_the_line if not each.fault)


def _read(rest: str, start: int, site: Site) -> Carried:
    def broken(fault: str) -> Carried:
        return Carried(Span(start, start + len(rest)), "", {}, site, "", 0, fault)

    head = _HEAD.match(rest)
    if head and int(head[1]) > VERSION:
        return broken(f"this comment is of version {head[1]}, which needs a newer onnx-lsp")
    if not head or head[2] not in _OWNERS:
        return broken(f"expected `v{VERSION}`, one of {', '.join(_OWNERS)}, and a JSON object after `carry`")
    try:
        patch, end = _DECODER.raw_decode(rest, head.end())
    except (ValueError, RecursionError) as error:
        return broken(f"the JSON of this comment cannot be read: {getattr(error, 'msg', 'it is too large')}")
    if not isinstance(patch, dict):
        return broken("this comment must hold a JSON object")
    return Carried(Span(start + head.end(), start + end), head[2], patch, site, "", 0)


def _comment_start(text: str, anchor: int, offset: int) -> int | None:
    """Where the comment around an offset starts, reading from a place between two tokens."""
    for token in tokens.tokenize(text, anchor):
        if token.end > offset:
            return token.start if token.kind == "comment" else None
    return None


def _innermost(site: Site, offset: int) -> Site:
    while True:
        node = site.graph.nodes.index_at(offset - site.origin)
        if node is None and not site.graph.attributes:
            return site
        bodies = [] if node is None else [site.body(node, at) for at in site.graph.nodes[node].operation.bodies]
        inner = next((b for b in (*bodies, *defaults_of(site)) if b.origin <= offset < b.origin + b.graph.length), None)
        if inner is None:
            return site
        site = inner


def defaults_of(site: Site) -> Iterator[Site]:
    """The graphs that a function has as defaults of its attributes."""
    for position, (attribute, span) in enumerate(zip(site.graph.attributes, site.graph.attribute_spans, strict=True)):
        if body := attribute.body:
            origin = site.origin + span.start + attribute.spans[0].start
            yield Site(body, origin, parent=site, holder=(DEFAULT, position))


def _nearest_item(site: Site, offset: int) -> tuple[str, int, Span]:
    """The last item of a graph that starts before the offset."""
    for role in ("nodes", *reversed(DECLARATION_ROLES)):
        items: Items[Any] = getattr(site.graph, role)
        if (index := items.index_before(offset - site.origin)) >= 0:
            return role, index, items.span_of(index).shifted(site.origin)
    return "", 0, Span(site.origin, site.origin)


def _kind_of(site: Site, role: str, index: int) -> str:
    if role == "nodes":
        return "node"
    return "tensor" if getattr(site.graph, role)[index].tensor and role == "values" else "value"
