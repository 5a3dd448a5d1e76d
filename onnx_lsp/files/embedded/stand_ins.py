"""Text in the place of holes that claims nothing.

A hole in a type leaves that part of the type unknown. One that stands for whole nodes is left out. Any other stays as
a character that is no syntax, so that the parser gives up on just that item, and nothing is inferred from it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import onnx

from onnx_lsp.files.embedded.snippets import HOLE, Reach, Snippet
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.text import Span

_WORD = rf"[\w{HOLE}]"
_BLOT = rf"(?<!{_WORD})\w*+{HOLE}{_WORD}*+"  # a hole with the letters that cling to it
_ELEMENT = "|".join(tokens.ELEMENT_TYPES)
_TOKEN = re.compile(
    rf"(?P<comment>#[^\n]*+)|(?P<string>{tokens.LINE_STRING})"
    rf"|(?P<element>{_BLOT}|\b(?:{_ELEMENT})\b)[ \t]*+\[(?P<dims>[^\[\]{{}}<>=]*+)\](?![ \t]*+{tokens.NAME}\s*+=\s*+\w)"
    rf"|(?<==)[ \t]*+(?P<callee>[\w.:]*+{HOLE}[\w.:{HOLE}]*+)(?=\s*+[<(])"
    rf"|(?P<blot>{_BLOT})|\w++|=>|\S"
)
_NAME_FOLLOWS = re.compile(rf"\s++(?={tokens.NAME}\s*+[,)>=])")
_SIGNATURE_FOLLOWS = re.compile(r"\s*+\([^=]*=>")
_CONTINUES_A_NODE = re.compile(r"[ \t]*+[,=]")
_ENDS_A_VALUE = re.compile(r"\s*+[,\]>]")
_BLANKS = re.compile(r"[ \t]*+")
_ENDS_LINE = re.compile(r"[ \t\r]*+\n")
_BARE_NODES = re.compile(r"[^=(<{]*+=")
_CLOSERS = {"(": ")", "[": "]", "<": ">", "{": "}", "data": "}"}


def with_stand_ins(snippet: Snippet) -> Snippet:
    if not snippet.holes:
        return snippet
    reader = _Reader(snippet.text)
    filled = snippet.rewritten(reader.stand_ins(), as_holes=True)
    return replace(filled, reach=Reach.ANYTHING if reader.brackets != reader.outermost else reader.reach)


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._before, self._last = "", ""  # the two tokens before this one
        self._last_end = 0
        self.outermost = ["{"] if _BARE_NODES.match(text) else []
        self.brackets = self.outermost.copy()
        self.reach = Reach.ITEM

    def stand_ins(self) -> Iterator[tuple[Span, str]]:
        for token in _TOKEN.finditer(self._text):
            found = list(self._for_token(token)) if HOLE in token[0] else []
            yield from found
            if token["comment"] or (token["blot"] and found and not found[0][1]):
                continue
            self._follow_brackets(token[0])
            self._before, self._last, self._last_end = self._last, token[0], token.end()

    def _follow_brackets(self, mark: str) -> None:
        if mark in ("(", "[", "<", "{"):
            is_data = mark == "{" and (self._last in ("=", *tokens.ELEMENT_TYPES) or self._last.endswith("]"))
            self.brackets.append("data" if is_data else mark)
        elif mark in (")", "]", ">", "}"):
            if not self.brackets or _CLOSERS[self.brackets.pop()] != mark:
                self.reach = Reach.ANYTHING
        elif mark == "=" and self.brackets[-2:] == ["{", "("]:  # a hole has closed these operands
            self.reach = Reach.ANYTHING

    def _for_token(self, token: re.Match[str]) -> Iterator[tuple[Span, str]]:
        span, inside = Span(*token.span()), self.brackets[-1] if self.brackets else ""
        in_node = self.brackets[-2:] in (["{", "("], ["{", "<"])
        starts_item = inside in ("(", "<") and not in_node and self._last in ("(", "<", ",")
        is_contained = True
        if token["comment"]:
            yield from ((Span(at, at + 1), "") for at in range(*span) if self._text[at] == HOLE)
        elif token["element"]:
            yield from [(Span(*token.span("element")), "undefined")] if HOLE in token["element"] else []
            if HOLE in token["dims"]:  # it may be any number of them
                yield Span(*token.span("dims")), ""
            is_contained = starts_item or self._last == "=" or HOLE not in token["element"]
        elif token["callee"]:  # it must still look like a node, for the parser to take up again there
            is_contained = inside in ("", "{")
            yield Span(*token.span("callee")), f"Op<{HOLE}>" if is_contained else HOLE
        elif (self._before, self._last) == ("ir_version", ":") and _ENDS_A_VALUE.match(self._text, span.end):
            yield span, str(onnx.IR_VERSION)
        elif token["blot"] and starts_item and (gap := _NAME_FOLLOWS.match(self._text, span.end)):
            is_contained = False
            yield Span(span.start, gap.end()), ""  # a whole type
        elif not inside and self._last in ("", ">", "}") and _SIGNATURE_FOLLOWS.match(self._text, span.end):
            is_contained = self._last == ">"
            yield span, "graph"
        else:
            is_value = self._last in (":", "=") and _ENDS_A_VALUE.match(self._text, span.end) is not None
            is_contained = (
                is_value or inside in ("data", "[") or (in_node and not _ENDS_LINE.match(self._text, span.end))
            )
            stand_in = self._between_nodes(token) if inside in ("", "{") else HOLE
            # On the line of the next node it may be more results of that node, so it must touch it.
            gap = None if stand_in else _BLANKS.match(self._text, span.end)
            yield Span(span.start, gap.end()) if gap else span, stand_in
        self.reach = max(self.reach, Reach.ITEM if is_contained else Reach.NAMES)

    def _between_nodes(self, token: re.Match[str]) -> str:
        is_alone = not token[0].strip(HOLE) and not _CONTINUES_A_NODE.match(self._text, token.end())
        if not is_alone or self._last not in ("", "{", "}", ")", ">"):
            return HOLE
        is_after_operands = (
            self._last == ")" and self.brackets and "\n" not in self._text[self._last_end : token.start()]
        )
        return f"<{HOLE}" if is_after_operands else ""  # attributes may follow the operands
