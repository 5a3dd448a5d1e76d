"""Edits to one text that may lie inside each other, as when a node moves and its operands change too."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from onnx_lsp.syntax.text import Edit, Source, Span, apply_edits

_COMMENT_AFTER = re.compile(r"[ \t]*(?:(?:#|//)[^\r\n]*)?(?=[\r\n]|\Z)")
_COMMA_AFTER = re.compile(r"(?:\s|#[^\n]*)*,[ \t]*")


class Edits:
    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.all: list[Edit] = []

    def replace(self, span: Span, text: str) -> None:
        if span.of(self.text) != text:
            self.all.append(Edit(span, text))

    def take(self, span: Span) -> str:
        """A piece of the text with the edits in it applied, which are then forgotten."""
        inside, outside = [], []
        for edit in self.all:
            is_inside = span.start <= edit.span.start < span.end and span.start < edit.span.end <= span.end
            if is_inside:
                inside.append(Edit(edit.span.shifted(-span.start), edit.text))
            else:
                outside.append(edit)
        self.all = outside
        return apply_edits(span.of(self.text), inside)

    def indent_at(self, offset: int) -> str | None:
        """None if something else stands before the offset on its line."""
        before = self.text[self.source.line_span(self.source.line_of(offset)).start : offset]
        return None if before.strip() else before

    def with_comment(self, span: Span) -> Span:
        """An item with the comment that ends its line."""
        after = _COMMENT_AFTER.match(self.text, span.end)
        return Span(span.start, after.end()) if after and self.indent_at(span.start) is not None else span

    def remove(self, span: Span) -> None:
        """With its line, if it has that to itself."""
        indent = self.indent_at(span.start)
        if indent is not None and _COMMENT_AFTER.match(self.text, span.end):
            line = self.source.line_of(span.end) + 1
            end = self.source.line_span(line).start if line < self.source.line_count else len(self.text)
            self.all.append(Edit(Span(span.start - len(indent), end), ""))
        else:
            self.all.append(Edit(Span(span.start, span.end + self.text.startswith(" ", span.end)), ""))

    def insert_before(self, offset: int, items: Sequence[str], *, deeper: str = "") -> None:
        """On lines of their own, if what stands at the offset starts its line."""
        indent = self.indent_at(offset)
        if indent is None:
            newline = self.source.newline
            self.replace(Span(offset, offset), "".join(item + (newline if "#" in item else " ") for item in items))
        else:
            lines = "".join(f"{indent}{deeper}{item}{self.source.newline}" for item in items)
            self.replace(Span(offset - len(indent), offset - len(indent)), lines)

    def change_list(
        self, brackets: Span, items: Sequence[Span], dropped: Collection[int], added: Mapping[int, Sequence[str]]
    ) -> None:
        """In a list with commas. `added` holds the new items that go before each index."""
        kept = [index for index in range(len(items)) if index not in dropped]
        if not kept:
            inside = ", ".join(text for index in sorted(added) for text in added[index])
            self.take(brackets)
            self.replace(Span(brackets.start + 1, brackets.end - 1), inside)
            return
        indent = self.indent_at(items[-1].start)
        separator = ", " if indent is None else f",{self.source.newline}{indent}"
        waiting: list[str] = []
        for index, item in enumerate(items[: kept[-1] + 1]):
            waiting += added.get(index, ())
            if index in dropped:
                self.take(item)
                comma = _COMMA_AFTER.match(self.text, item.end)
                whole = Span(item.start, comma.end() if comma else item.end)
                if self.indent_at(item.start) is None or not _COMMENT_AFTER.match(self.text, whole.end):
                    self.replace(whole, "")
                else:
                    self.remove(whole)
            elif waiting:
                self.replace(Span(item.start, item.start), "".join(text + separator for text in waiting))
                waiting = []
        tail = [text for index in sorted(added) if index > kept[-1] for text in added[index]]
        rest = Span(items[kept[-1]].end, items[-1].end)
        self.take(rest)
        self.replace(rest, "".join(separator + text for text in tail))
