"""The completion list at a position, and an item's documentation once it is looked at."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import islice

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide import callees
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.completion import comments, declarations, operators, values
from onnx_lsp.ide.completion.offer import Blank, Kind, Offer, Template, as_plain, as_snippet
from onnx_lsp.ide.cursor import Cursor, cursor_at
from onnx_lsp.ide.markup import Markup, one_line
from onnx_lsp.ide.view import View
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.text import Edit, Span

TRIGGERS = (".", '"', "@", "<", "(", "[", "/")
# Elsewhere a number or a line break often follows the bracket, and Enter would take an item instead.
_OPENED_BY_A_BRACKET = ("operand", "attribute", "import")
_ITEM = "text_document.completion.completion_item"
_PROVIDERS: dict[str, Callable[[View, Cursor], Iterable[Offer]]] = {
    "top": declarations.skeletons,
    "header-key": declarations.header_keys,
    "header-value": declarations.header_values,
    "import": declarations.domains,
    "import-version": declarations.versions,
    "declaration": declarations.types,
    "type": declarations.types,
    "dimension": declarations.dimensions,
    "location": comments.data_files,
    "outputs": values.output_names,
    "values": values.output_names,
    "result": values.results,
    "operand": values.operands,
    "callee": operators.callees_in_reach,
    "attribute": operators.attributes,
    "annotation": operators.attribute_kinds,
    "attribute-value": operators.attribute_values,
    "reference": operators.references,
}


def completions(view: View, position: lsp.Position, trigger: str | None = None) -> lsp.CompletionList:
    """`trigger` is the character that made the client ask, if the user did not."""
    cursor = cursor_at(view.snapshot, view.offset(position))
    provider = comments.directive_parts if cursor.in_comment else _PROVIDERS.get(cursor.slot.kind)
    if trigger in ("(", "<", "[") and not cursor.in_comment and cursor.slot.kind not in _OPENED_BY_A_BRACKET:
        provider = None
    if provider is None or "\n" in cursor.typed:
        return lsp.CompletionList(is_incomplete=False, items=[])
    offers = list(islice(provider(view, cursor), limits.COMPLETIONS))
    markup, snippets = Markup.of(view.client, f"{_ITEM}.documentation_format"), _takes_snippets(view.client)
    end = comments.end_of_word(view, cursor) if cursor.in_comment else cursor.word.end
    kinds = view.client.capability("text_document.completion.completion_item_kind.value_set") or range(Kind.Folder)
    indent = _indent(view, cursor)

    def item(rank: int, offer: Offer) -> lsp.CompletionItem | None:
        template = offer.template or (offer.label,)
        is_snippet = snippets and any(isinstance(part, Blank) for part in template)
        plain = offer.plain if offer.plain and not snippets else as_plain(template)
        replaced = Span(cursor.word.start if offer.start is None else offer.start, end)
        try:
            (edit,) = view.text_edits([Edit(replaced, plain.replace("\n", f"\n{indent}"))])
            edit.new_text = as_snippet(_spelt(view, replaced, template)) if is_snippet else edit.new_text
        except OnnxLspError:  # it cannot be written in this kind of string
            return None
        return lsp.CompletionItem(
            one_line(offer.label),
            kind=offer.kind if offer.kind in kinds else Kind.Text,
            detail=offer.detail or None,
            documentation=markup.documentation([offer.documentation]) if offer.documentation else None,
            sort_text=f"{rank:04}",
            filter_text=offer.filter_text or None,
            insert_text_format=lsp.InsertTextFormat.Snippet if is_snippet else None,
            text_edit=edit,
            data=offer.data,
        )

    # Values and paths are chosen by what is typed, so the client must ask again as it grows.
    again = cursor.in_comment or cursor.slot.kind in ("operand", "callee", "location", "outputs", "values")
    items = [made for ranked in enumerate(offers) if (made := item(*ranked))]
    return lsp.CompletionList(is_incomplete=again or len(offers) == limits.COMPLETIONS, items=items)


def _spelt(view: View, span: Span, template: Template) -> Template:
    """A host's escapes go on the text, and not on the snippet's own marks."""

    def spelt(text: str) -> str:
        return view.snapshot.source.spelt(Edit(span, text))

    return tuple(spelt(part) if isinstance(part, str) else part._replace(text=spelt(part.text)) for part in template)


def _takes_snippets(client: Client) -> bool:
    return bool(client.capability(f"{_ITEM}.snippet_support"))


def _indent(view: View, cursor: Cursor) -> str:
    source = view.snapshot.source
    start = source.line_span(source.line_of(cursor.offset)).start
    return re.split(r"[^ \t]", source.text[start : min(cursor.offset, start + 200)], maxsplit=1)[0]


def resolved(client: Client, item: lsp.CompletionItem) -> lsp.CompletionItem:
    """The documentation of all operators together would be too much to send with every key."""
    match item.data:
        case [str(domain), str(name), int(since)] if schema := schemas.find(domain, name, since):
            markup = Markup.of(client, f"{_ITEM}.documentation_format")
            item.documentation = markup.documentation(callees.documentation(callees.operator_signature(schema), markup))
    return item
