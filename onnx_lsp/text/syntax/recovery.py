"""Where an item with a syntax error most likely ends."""

from __future__ import annotations

import re

from onnx_lsp.text.syntax.tokens import FUNCTION_KEYS, IDENTIFIER, LINE_STRING, NAME, TRIVIA, TYPE_WORDS

_TYPE = rf"(?:{'|'.join(sorted(TYPE_WORDS))})\b"
_FLAT = rf'[^()"]++|{LINE_STRING}'
_PARAMETERS = rf"\((?:{_FLAT}|\((?:{_FLAT}|\((?:{_FLAT}|\([^()]*+\))*+\))*+\))*+\)"
_LABEL = rf"\[[ \t]*{NAME}?[ \t]*\]"
_TARGETS = rf"(?:{_LABEL}\s*)?(?:\w++|{LINE_STRING}|[, \t])*+=(?!>)[ \t]*"

SIGNATURE = re.compile(rf"(?P<name>{NAME})\s*(?:<[^<>]*+>\s*)?(?:{_PARAMETERS}\s*)?=>")
FUNCTION_HEADER = re.compile(rf"<{TRIVIA}(?:{'|'.join(FUNCTION_KEYS)})\s*:\s*[\"\[]")
_NO_BODY = rf"(?!{NAME}\s*(?:{_PARAMETERS}\s*)?=>)"
NODE_START = re.compile(rf"{_TARGETS}{_NO_BODY}(?!{_TYPE}){NAME}(?:[.:]{NAME})*+[ \t]*[<(]")
HALF_NODE_START = re.compile(rf"{_LABEL}[ \t]*[A-Za-z_\"]|{_TARGETS}{_NO_BODY}(?!{_TYPE})(?:[A-Za-z_]|\r?\n|\Z)")

_LANDMARK = re.compile(rf"{LINE_STRING}|#[^\n]*+|=>|[{{}}]|\n[ \t]*+")
_IN_ATTRIBUTES = re.compile(r"\s*[,>]")
_INDENT = re.compile(r"[ \t]*")
_NEXT_DECLARATION = rf",(?={TRIVIA}{_TYPE}(?:\[|\(|\s+{NAME}))"
_NODES_OPEN = rf"(?<=\n)[ \t]*(?:\{{|{NODE_START.pattern})|(?<![=\s])\s*\{{[ \t]*\r?\n"
_DECLARATION_END = {
    ")": re.compile(rf"{_NEXT_DECLARATION}|\)(?={TRIVIA}(?:=>|<|\{{|\Z))|=>|{_NODES_OPEN}"),
    ">": re.compile(rf"{_NEXT_DECLARATION}|>(?={TRIVIA}(?:\{{|\Z))|{_NODES_OPEN}"),
}
_SIGNATURE_PART = re.compile(rf"=>|(?<![=\s])\s*+(?P<nodes>\{{)|(?<=\n)[ \t]*(?P<node>{NODE_START.pattern})")
_NEXT_FUNCTION = re.compile(rf"(?<=\n)[ \t]*(?:{FUNCTION_HEADER.pattern}|(?={IDENTIFIER}){SIGNATURE.pattern})")
_STRAY_ABOVE_HEADER = re.compile(
    rf"(?!<)(?:(?!=>)[^{{]){{1,2000}}?(?<=\n)[ \t]*(?={FUNCTION_HEADER.pattern}|<{TRIVIA}ir_version\s*:)"
)


def end_of_node(text: str, start: int, limit: int) -> int:
    """The start of the next node, or the brace that closes the list."""
    indent = _INDENT.match(text, text.rfind("\n", 0, start) + 1, start)
    own_indent = len(indent[0]) if indent else 0
    bodies, literals, arrow = 0, 0, False
    runs_on = False  # it spreads over lines on purpose, so all that is indented under it is part of it
    for landmark in _LANDMARK.finditer(text, start, limit):
        mark, after = landmark[0], landmark.end()
        if mark == "=>":
            arrow = runs_on = True
        elif mark == "{":
            if arrow and not text[max(start, after - 20) : after - 1].rstrip().endswith("="):
                bodies, arrow = bodies + 1, False
            else:
                literals += 1
        elif mark == "}":
            if literals:
                literals -= 1
            elif bodies:
                bodies -= 1
            elif after - 1 > start and not _closes_something_inside(text, after, runs_on):
                return after - 1
        elif mark[0] == "\n":
            outdented = len(mark) - 1 <= own_indent
            runs_on = runs_on or text[max(start, landmark.start() - 20) : landmark.start()].rstrip().endswith("<")
            if (bodies or runs_on) and not outdented:
                continue
            if NODE_START.match(text, after, limit) or FUNCTION_HEADER.match(text, after, limit):
                return after
            if outdented and HALF_NODE_START.match(text, after, limit):
                return after
            if text.startswith("}", after) and (len(mark) - 1 < own_indent or not runs_on):
                return after
    return limit


def _closes_something_inside(text: str, after: int, runs_on: bool) -> bool:
    """Whether a brace ends a tensor or a body that lost its opening one."""
    return (runs_on or text[after - 2].isdigit()) and _IN_ATTRIBUTES.match(text, after) is not None


def end_of_declaration(text: str, start: int, limit: int, closer: str) -> int:
    """The comma before the next declaration, or the end of the list."""
    found = _DECLARATION_END[closer].search(text, start, limit)
    return found.start() if found else limit


def next_signature_part(text: str, start: int, limit: int) -> int:
    """The next `=>`, the brace that opens the nodes, or the first node."""
    found = _SIGNATURE_PART.search(text, start, limit)
    return max(found.start(), found.start("nodes"), found.start("node")) if found else limit


def header_below(text: str, start: int, limit: int) -> int | None:
    """The first header, if all that stands above it is stray text, such as a title or a prompt."""
    found = _STRAY_ABOVE_HEADER.match(text, start, limit)
    return found.end() if found else None


def next_function(text: str, start: int, limit: int) -> int:
    found = _NEXT_FUNCTION.search(text, start, limit)
    return found.start() if found else limit
