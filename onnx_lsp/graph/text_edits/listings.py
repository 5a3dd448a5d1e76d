"""The lists that a text is made of, and which of their items owns a comment.

An item owns the comment lines right above it, and the comment that ends the line on which it is the last to end. A
comment beside an opening bracket, a setting, and what a graph or the model carries belong to no item.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.text_edits.comments import Comment, comments_in
from onnx_lsp.graph.text_edits.pieces import Piece, Style
from onnx_lsp.text.syntax.lines import indent_at
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.spacing import INDENT
from onnx_lsp.text.syntax.text import Edit, Source, Span, apply_edits
from onnx_lsp.text.syntax.tokens import BYTE_ORDER_MARK
from onnx_lsp.text.syntax.tree import Items, Tree

_BLANK_LINE = re.compile(r"\n[ \t\r]*+(?=\n)")
_REST_OF_LINE = re.compile(r"[^\r\n]*+")
_AFTER_NODES = re.compile(r"[ \t}]++((?:#|//)[^\r\n]*+)")
_AFTER_DECLARATIONS = re.compile(r"[ \t)>{]++((?:#|//)[^\r\n]*+)")


@dataclass(frozen=True, eq=False)
class Listing:
    source: Source
    count: int
    span: Callable[[int], Span]
    inside: Span  # between the brackets; if those are left out, the place for them
    brackets: str
    is_optional: bool = False  # it is written only if it has items
    is_written: bool = True
    closing: re.Pattern[str] | None = None  # what may stand between the last item and its directives

    @property
    def separator(self) -> str:
        return "" if self.brackets in ("{}", "") else ","

    def gap_before(self, index: int) -> Span:
        """With the index past the last item, the gap before the closing bracket."""
        start = self.span(index - 1).end if index else self.inside.start
        return Span(start, self.span(index).start if index < self.count else self.inside.end)

    def is_bare(self, index: int) -> bool:
        """Says quickly whether an item has no comment in it or near it, as nearly all have not."""
        if index + 1 == self.count:
            return False
        start, end = self.span(index - 1).end if index else self.inside.start, self.span(index + 1).start
        return self.source.text.find("#", start, end) < 0 and self.source.text.find("//", start, end) < 0

    def above(self, index: int) -> list[Comment]:
        text, (start, end) = self.source.text, self.gap_before(index)
        if index or self.brackets:
            start = _end_of_line(text, start, end)
        blank = max((match.end() for match in _BLANK_LINE.finditer(text, start, end)), default=start)
        # An `ignore` covers the next line of code, however far that is.
        found = comments_in(text, Span(start, end))
        return [each for each in found if each.can_be_owned and (each.span.start >= blank or each.kind == "ignore")]

    def beside(self, index: int) -> list[Comment]:
        text, (start, end) = self.source.text, self.gap_before(index + 1)
        found = [each for each in comments_in(text, Span(start, _end_of_line(text, start, end))) if each.can_be_owned]
        return found + self.past_the_end if index + 1 == self.count else found

    @property
    def past_the_end(self) -> list[Comment]:
        """The last item's directives, where the list closes before them on the same line."""
        text = self.source.text
        match = self.closing.match(text, self.span(self.count - 1).end) if self.closing and self.count else None
        found = comments_in(text, Span(*match.span(1))) if match and match.start(1) > self.inside.end else ()
        return [each for each in found if each.kind == "item-carry" or (each.kind == "ignore" and not self.separator)]

    def piece(self, index: int, code: str | None = None) -> Piece:
        """A copy of an item with its comments, or other code with them. Settings stay behind."""
        text, span = self.source.text, self.span(index)
        code = span.of(text) if code is None else code
        if "onnx-lsp:" in code:
            settings = (each for each in comments_in(code, Span(0, len(code))) if each.kind == "setting")
            code = apply_edits(code, (Edit(each.span, "") for each in settings))
        above, beside = ([each.text for each in found] for found in (self.above(index), self.beside(index)))
        indent = indent_at(self.source, span.start) if "\n" in code else ""
        return Piece(
            code, tuple(above), "  ".join(beside), indent, bool(_BLANK_LINE.search(text, *self.gap_before(index)))
        )


def _end_of_line(text: str, start: int, limit: int) -> int:
    rest = _REST_OF_LINE.match(text, start, limit)
    return rest.end() if rest else limit


def _whole_text(source: Source) -> Span:
    return Span(source.text.startswith(BYTE_ORDER_MARK), len(source.text))


def _inside(brackets: Span | None, origin: int) -> Span:
    if brackets is None:
        raise OnnxLspError("put the syntax errors right first")
    return Span(origin + brackets.start + 1, origin + brackets.end - 1)


def _of_spans(source: Source, spans: Sequence[Span], origin: int, inside: Span, brackets: str, **more: bool) -> Listing:
    return Listing(source, len(spans), lambda index: spans[index].shifted(origin), inside, brackets, **more)  # type: ignore[arg-type]


def graphs_of(source: Source, tree: Tree) -> Listing:
    return Listing(source, len(tree.graphs), tree.graphs.span_of, _whole_text(source), "")


def items_of(source: Source, site: Site, role: DeclarationRole | Literal["nodes"]) -> Listing:
    items: Items[Any] = getattr(site.graph, role)

    def span(index: int) -> Span:
        return items.span_of(index).shifted(site.origin)

    if items.span is None and role in ("inputs", "values"):
        place = site.name_span.end if role == "inputs" else _inside(site.graph.nodes.span, site.origin).start - 1
        return Listing(source, 0, span, Span(place, place), "()" if role == "inputs" else "<>", is_written=False)
    inside = _inside(items.span, site.origin)
    if role != "nodes":
        brackets = "<>" if role == "values" else "()"
        return Listing(source, len(items), span, inside, brackets, role == "values", closing=_AFTER_DECLARATIONS)
    if site.graph.outputs.span is None and source.text[inside.start - 1] != "{":
        return Listing(source, len(items), span, _whole_text(source), "")
    end = inside.end + (source.text[inside.end] != "}")  # its end is yet to be typed
    return Listing(source, len(items), span, Span(inside.start, end), "{}", closing=_AFTER_NODES)


def operands_of(source: Source, site: Site, index: int) -> Listing:
    layout, start = layout_of(site.graph.nodes[index]), site.node_start(index)
    return _of_spans(source, layout.inputs, start, _inside(layout.operand_list, start), "()")


def attributes_of(source: Source, site: Site, index: int) -> Listing:
    layout, start = layout_of(site.graph.nodes[index]), site.node_start(index)
    if layout.attribute_list is None:
        end = site.operator_span(index).end
        return _of_spans(source, (), start, Span(end, end), "<>", is_written=False)
    return _of_spans(source, layout.attributes, start, _inside(layout.attribute_list, start), "<>", is_optional=True)


def header_entries_of(source: Source, site: Site) -> Listing:
    assert site.graph.header
    spans = [Span(entry.key_span.start, entry.value_span.end) for entry in site.graph.header.entries]
    return _of_spans(source, spans, site.origin, _inside(site.graph.header.span, site.origin), "<>")


def imports_of(source: Source, site: Site) -> Listing | None:
    entry = site.graph.header.get("opset_import") if site.graph.header else None
    if entry is None or not isinstance(entry.value, tuple):
        return None
    spans = [Span(pair.key_span.start, pair.value_span.end) for pair in entry.value]
    return _of_spans(source, spans, site.origin, _inside(entry.value_span, site.origin), "[]")


def style_of(source: Source, site: Site) -> Style:
    root = site.root
    inner = indent_at(source, root.node_start(0)) if root.graph.nodes else ""
    return Style(source.newline, inner.removeprefix(indent_at(source, root.name_span.start)) or INDENT)
