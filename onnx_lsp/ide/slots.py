"""What belongs at a place in the text, told from the brackets and tokens before it.

The tree ends at an item's first syntax error. This reads on, so it serves where the user is typing.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.text.syntax.tokens import TYPE_CONSTRUCTORS, TYPE_WORDS, Token, tokenize, unquote
from onnx_lsp.text.syntax.tree import Callee, Tree

SlotKind = Literal[
    "", "top", "header-key", "header-value", "import", "import-version", "location",
    "parameter", "declaration", "type", "dimension", "inputs", "outputs", "values",
    "label", "result", "callee", "operand", "attribute", "annotation", "attribute-value", "reference",
]  # fmt: skip
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_NUMBERS = re.compile(r"[-+0-9.eE,\s]*,")
_MOST_TOKENS = 20_000


class Slot(NamedTuple):
    kind: SlotKind = ""
    name: str = ""  # the attribute, header key or domain whose value this is
    callee: Callee | None = None  # inside a node's attributes or operands
    in_operands: bool = False
    earlier: tuple[str, ...] = ()  # the first token of each item before this one in the list


@dataclass(slots=True)
class _List:
    """An open bracket."""

    kind: str
    closer: str
    callee: Callee | None = None
    name: str = ""
    item: list[str] = field(default_factory=list)  # the tokens since the last comma; a closed bracket is its closer
    earlier: list[str] = field(default_factory=list)


class SlotReader:
    def __init__(self, text: str, start: int, lists: list[_List], skips: Mapping[int, int]) -> None:
        self._text, self._position, self._lists, self._skips = text, start, lists, skips
        self._last_end = start
        self.defined: list[str] = []  # by the whole nodes and the parameters that were read

    @classmethod
    def before(cls, tree: Tree, site: Site | None, offset: int) -> SlotReader:
        """Starts at the item that holds the offset, or at the last one before it."""
        top = _List("top", "")
        if site is None:
            return cls(tree.text, 0, [top], {})
        graph, inside = site.graph, offset - site.origin
        index, span = graph.nodes.index_before(inside), graph.nodes.span
        lists = [top, _List("nodes", "}")]
        if index >= 0:
            node, (start, end) = graph.nodes[index], site.node_span(index)
            if offset > end and not node.broken:
                return cls(tree.text, end, lists, {})
            bodies = (site.body(index, position) for position in node.operation.bodies)
            return cls(tree.text, start, lists, {body.origin: body.origin + body.graph.length for body in bodies})
        if span and span.start < inside and tree.text.startswith("{", site.origin + span.start):
            return cls(tree.text, site.origin + span.start + 1, lists, {})
        for role in reversed(DECLARATION_ROLES):
            if (index := site.declarations(role).index_before(inside)) >= 0:
                top.item = ["name"] if role == "inputs" else ["name", ")", "=>"]
                lists = [top, _List(role, ">" if role == "values" else ")")]
                return cls(tree.text, site.declaration_start(role, index), lists, {})
        return cls(tree.text, site.origin, [top] if tree.kind != "nodes" else lists, {})

    def read(self, end: int) -> Iterator[Token]:
        """The tokens that start before `end`. While one is out, `slot` is the slot that it stands in."""
        for _ in range(_MOST_TOKENS):
            token = next(tokenize(self._text, self._position), None)
            if token is None or token.start >= end:
                return
            self.move_to(token.start, is_name=token.kind in ("word", "string", "unclosed"))
            yield token
            self._position = token.end
            if token.start in self._skips:
                self._position = self._skips[token.start]
                self._lists[-1].item.append("}")
            elif token.kind != "comment":
                self._take(token)
            self._last_end = self._position if token.kind != "comment" else self._last_end
        self._lists = [_List("", "")]

    def is_at_body(self, token: Token) -> bool:
        """Whether the token starts a body that the tree has, and that is passed over."""
        return token.start in self._skips

    def move_to(self, offset: int, *, is_name: bool = True) -> None:
        """A name may start the next node: after a whole one, or on the line after one that stops short."""
        current = self._lists[-1]
        if is_name and current.kind == "nodes" and "=" in current.item:
            on_new_line = self._text.find("\n", self._last_end, offset) >= 0
            if ")" in current.item or (on_new_line and current.item[-1] != "="):
                self.defined += (unquote(text) for text in current.item[: current.item.index("=")] if text not in ",]")
                current.item = []

    @property
    def slot(self) -> Slot:
        current = self._lists[-1]
        name = unquote(current.item[0]) if current.item else ""
        in_operands = current.kind == "operands"
        return Slot(_kind_in(current), current.name or name, current.callee, in_operands, tuple(current.earlier))

    def _take(self, token: Token) -> None:
        current, text = self._lists[-1], token.text
        if text in _CLOSERS:
            if text == "[" and current.kind == "nodes":
                current.item = []
            self._lists.append(opened := _open(current, text))
            if opened.kind == "data" and "string" not in current.item:
                self._position = self._text.find("}", token.end) % (len(self._text) + 1)
            elif opened.kind == "list" and (numbers := _NUMBERS.match(self._text, token.end)):
                self._position = numbers.end()
        elif text == "=>":
            if any(open_.kind == "inputs" for open_ in self._lists):
                self._close(")")
            self._lists[-1].item.append(text)
        elif text in _CLOSERS.values():
            self._close(text)
        elif text == "," and current.kind != "nodes":
            current.earlier.append(unquote(current.item[0]) if current.item else "")
            current.item = []
        else:
            if token.kind in ("word", "string") and _kind_in(current) in ("inputs", "values"):
                self.defined.append(unquote(text))
            current.item.append(text + ('"' if token.kind == "unclosed" else ""))

    def _close(self, closer: str) -> None:
        depths = [depth for depth, open_ in enumerate(self._lists) if open_.closer == closer]
        if depths:
            kind = self._lists[depths[-1]].kind
            del self._lists[depths[-1] :]
            outer = self._lists[-1]
            outer.item = [] if (outer.kind, kind) == ("top", "nodes") else [*outer.item, closer]


def _open(outer: _List, bracket: str) -> _List:
    item, closer = outer.item, _CLOSERS[bracket]
    last, name = item[-1] if item else "", outer.name or (unquote(item[0]) if item else "")
    if outer.kind == "nodes":
        kind = {"[": "label", "<": "attributes", "(": "operands"}.get(bracket, "data")
        return _List(kind, closer, _callee_in(item))
    if bracket == "{":
        kind = "nodes" if outer.kind == "top" or "=>" in item else "data"
    elif bracket == "<":
        kind = "values" if "=>" in item else "parameters" if item else "header"
    elif bracket == "(":
        kind = "outputs" if last == "=>" else "type" if last in TYPE_CONSTRUCTORS and outer.kind != "top" else "inputs"
    elif outer.kind == "header":
        kind = "imports" if name == "opset_import" else "pairs"
    elif last in TYPE_WORDS:
        kind = "dims"
    else:
        kind = (
            "list" if outer.kind in ("attributes", "parameters") and item.count("=") == 1 and last == "=" else "pairs"
        )
    if kind in ("nodes", *DECLARATION_ROLES) or outer.callee is None:
        return _List(kind, closer)
    return _List(kind, closer, outer.callee, name)


def _callee_in(node: list[str]) -> Callee | None:
    path = [text for text in node[node.index("=") + 1 :] if text not in (".", ")", ">")] if "=" in node else []
    overload = unquote(path.pop()) if len(path) > 2 and path[-2] == ":" else ""
    names = [unquote(text) for text in path if text != ":"]
    return Callee(".".join(names[:-1]), names[-1], overload) if names else None


def _kind_in(current: _List) -> SlotKind:
    item, kind = current.item, current.kind
    last = item[-1] if item else ""
    if kind == "nodes":
        if "=" in item:
            return "callee" if last in ("=", ".") else ""
        return "result" if last in ("", ",", "]") else ""
    if kind in ("attributes", "parameters"):
        if not item:
            return "attribute" if kind == "attributes" else "parameter"
        return "reference" if last == "@" else "" if item.count("=") > 1 else _AFTER_ATTRIBUTE.get(last, "")
    for role in DECLARATION_ROLES:
        if kind == role:
            return "declaration" if not item else role if last in (*TYPE_WORDS, "]", ")") and "=" not in item else ""
    if last == ":":
        if kind == "pairs":
            return "location" if item[0] == '"location"' else ""
        return "header-value" if kind == "header" else "import-version" if kind == "imports" else ""
    if kind == "top":
        return "top" if item in ([], [">"]) else ""
    return "" if item else _FIRST_IN.get(kind, "")


_AFTER_ATTRIBUTE: dict[str, SlotKind] = {":": "annotation", "=": "attribute-value"}
_FIRST_IN: dict[str, SlotKind] = {
    "header": "header-key",
    "imports": "import",
    "type": "type",
    "dims": "dimension",
    "label": "label",
    "operands": "operand",
    "list": "attribute-value",
}
