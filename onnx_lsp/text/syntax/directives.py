"""`# onnx-lsp:` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from onnx_lsp.text.syntax.text import Span, find_word
from onnx_lsp.text.syntax.tokens import LINE_STRING
from onnx_lsp.text.syntax.tree import Tree

# `carry` comments hold what the syntax cannot say. There may be one for every node, and they are no settings.
_MARK = re.compile(r"onnx-lsp:(?![ \t]*carry\b)[ \t]*([^\r\n]*)")
_CODE = re.compile(rf'(?:[^"#/]++|/(?!/)|{LINE_STRING})*+')


class Directive(NamedTuple):
    text: str  # what follows `onnx-lsp:`
    span: Span  # of that text
    comment: Span  # from its `#` to the end of the line
    alone: bool  # no code stands before it on its line


def directives(tree: Tree) -> Iterator[Directive]:
    return directives_in(tree.text)


def directives_in(text: str) -> Iterator[Directive]:
    position = 0
    while (position := find_word(text, "onnx-lsp:", position)) >= 0:
        mark = _MARK.match(text, position)
        if mark is None:
            position += 1  # an `ignore` may follow on the same line
            continue
        line_start = text.rfind("\n", 0, position) + 1
        code = _CODE.match(text, line_start, position)
        before = text[code.end() if code else line_start : position].rstrip(" \t")
        if before.startswith(("#", "//")) and before.endswith(("#", "//")):
            body = mark[1].rstrip()
            opening = text.rfind("#" if before.endswith("#") else "//", line_start, position)
            alone = not (code and code[0].strip(" \t\ufeff"))
            yield Directive(body, Span(mark.start(1), mark.start(1) + len(body)), Span(opening, mark.end()), alone)
            position = mark.end()
        else:
            position += 1
