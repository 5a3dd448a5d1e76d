"""Markdown fences that are marked as ONNX, that start with a header, or that hold Python or C++ with ONNX in it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from onnx_lsp.files.embedded import cpp, python, templates
from onnx_lsp.files.embedded.snippets import Quoting, Snippet, Stretch
from onnx_lsp.text.syntax.text import Source, Span

SIGN = rf"(?:```|~~~)[ \t{{.]*(?i:onnx)|{python.SIGN}|{cpp.SIGN}"
_OURS = ("onnx", "onnxtxt", "onnxtext")
_LANGUAGE = re.compile(r"[\s{.]*([\w+]*)")
_ELISION = re.compile(r"\.\.\.|…")
_BLOCK = "if 1:\n"  # lets Python read indented code


def snippets_in(text: str) -> Iterator[Snippet]:
    from markdown_it import MarkdownIt

    source = Source(text)
    for token in MarkdownIt("commonmark").disable("inline").parse(text.replace("\ufeff", " ", 1)):
        if token.type != "fence" or token.map is None or not token.content:
            continue
        start, code = _contents(source, token.map[0] + 1, token.content)
        is_quoted = not text.startswith(code, start)
        language = _LANGUAGE.match(token.info.lower())[1]  # type: ignore[index]
        fence = Snippet((Stretch(code, Span(start, start + len(code)), Quoting(token.markup, is_one_line=is_quoted)),))
        if language in _OURS:
            found = [fence]
        elif language in ("python", "py", "python3") and re.search(python.SIGN, code):
            lead = _BLOCK * code.lstrip("\r\n").startswith((" ", "\t"))
            found = [snippet.shifted(start - len(lead)) for snippet in python.snippets_in(lead + code)]
        elif language in ("cpp", "c++", "cc", "c"):
            found = [snippet.shifted(start) for snippet in cpp.snippets_in(code)]
        else:
            found = list(filter(None, [templates.found_by_header(fence)]))
        yield from (templates.filled(snippet, _ELISION) for snippet in found)


def _contents(source: Source, first: int, content: str) -> tuple[int, str]:
    """The fence's lines as they stand in the file, with blanks for the marks of the quotes around it."""
    lines = []
    for number, inside in enumerate(content.removesuffix("\n").split("\n"), first):
        start, end = source.line_span(number)
        margin = max(end - len(inside.lstrip(" \t")), start)
        following = source.line_span(number + 1).start if number + 1 < source.line_count else end
        lines.append(source.text[start:margin].replace(">", " ") + source.text[margin:following])
    code = "".join(lines)
    return source.line_span(first).start, code.removesuffix("\n").removesuffix("\r")
