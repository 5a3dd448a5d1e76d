"""Writing and removing `# onnx-lsp:` comments."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterator, Mapping

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.text.syntax import lines
from onnx_lsp.text.syntax.directives import Directive, directives
from onnx_lsp.text.syntax.text import Edit, Source, Span
from onnx_lsp.text.syntax.tokens import BYTE_ORDER_MARK, STRING, is_identifier
from onnx_lsp.text.syntax.tree import Tree

IGNORE = re.compile(r"ignore\[([^\]]*)\]")
_WHOLE_TOKENS = re.compile(rf'(?:[^"#/]++|(?:#|//)[^\n]*+|/|{STRING})*+')
_LONG_LINE = 160


def set_directive(source: Source, tree: Tree, key: str, value: object) -> list[Edit]:
    """Leaves one directive for the setting, or none if the value is empty."""
    existing = [directive for directive in directives(tree) if key in settings_in(directive)]
    if not value:
        return [removal(source, directive) for directive in existing]
    text = f"{key} = {toml_value(value)}"
    if not existing:
        return [lines.insertion(int(source.text.startswith(BYTE_ORDER_MARK)), f"# onnx-lsp: {text}{source.newline}")]
    first, *others = existing
    changed = [] if settings_in(first) == {key: value} else [Edit(first.span, text + _remark(first.text))]
    return [*changed, *(removal(source, other) for other in others)]


def settings_in(directive: Directive) -> dict[str, object]:
    return _read(directive.text) or {}


def _read(text: str) -> dict[str, object] | None:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return None


def _remark(text: str) -> str:
    """The TOML comment at the end of a directive."""
    return next((text[mark.start() :] for mark in re.finditer(r"\s*#", text) if _read(text[: mark.start()])), "")


def toml_value(value: object) -> str:
    if not isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    pairs = (f"{key if is_identifier(key) else toml_value(key)} = {toml_value(item)}" for key, item in value.items())
    return f"{{ {', '.join(pairs)} }}"


def removal(source: Source, directive: Directive) -> Edit:
    """A remark after it stays."""
    text, (start, end), ignored = source.text, directive.comment, IGNORE.match(directive.text)
    remark = re.search("(?:#|//).*|$", directive.text[ignored.end() :]) if ignored else None
    if kept := remark[0] if remark else _remark(directive.text).lstrip():
        return Edit(directive.comment, kept)
    if not lines.starts_line(text, start):
        return Edit(Span(lines.before_blanks(text, start), end), "")
    line = source.line_of(start) + 1
    return Edit(
        Span(lines.before_blanks(text, start), source.line_span(line).start if line < source.line_count else end), ""
    )


def covered_line(directive: Directive, source: Source) -> int:
    """An `ignore` comment covers its own line or, if it stands alone, the next line of code."""
    after = lines.next_token(source.text, directive.comment.end) if directive.alone else directive.span.start
    return source.line_of(after)


def ignored_codes(directive: Directive) -> Iterator[tuple[str, Span]]:
    if match := IGNORE.match(directive.text):
        for word in re.finditer(r"[^,\s]+", match[1]):
            yield word[0], Span(*word.span()).shifted(directive.span.start + match.start(1))


def ignore(source: Source, tree: Tree, offset: int, code: str) -> Edit:
    """Behind the line; above it if it is long or has a comment."""
    number, text = source.line_of(offset), source.text
    for directive in directives(tree):
        if (codes := list(ignored_codes(directive))) and covered_line(directive, source) == number:
            return lines.insertion(codes[-1][1].end, f", {code}")
    line, comment = source.line_span(number), f"# onnx-lsp: ignore[{code}]"
    if _is_in_string(text, line.start):
        raise OnnxLspError("this line starts inside a string, so no comment can stand for it")
    is_plain = line.end - line.start < _LONG_LINE and not re.search("#|//", line.of(text))
    if is_plain and not _is_in_string(text, line.end):
        return Edit(Span(lines.before_blanks(text, line.end), line.end), f"  {comment}")
    start = line.start + text.startswith(BYTE_ORDER_MARK, line.start)
    return lines.insertion(start, f"{lines.indent_at(source, start)}{comment}{source.newline}")


def _is_in_string(text: str, offset: int) -> bool:
    before = _WHOLE_TOKENS.match(text, 0, offset)
    return before is None or before.end() < offset


def unignore(source: Source, directive: Directive, code: Span) -> Edit:
    """Takes one code out of an `ignore` comment, and the comment with its last one."""
    spans = [span for _, span in ignored_codes(directive)]
    index = spans.index(code)
    if index + 1 < len(spans):
        return Edit(Span(code.start, spans[index + 1].start), "")
    return Edit(Span(spans[index - 1].end, code.end), "") if index else removal(source, directive)
