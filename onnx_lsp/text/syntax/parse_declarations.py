"""Inputs, outputs, initializers and declared types."""

from __future__ import annotations

import re

from onnx_lsp.text.syntax import recovery, tokens
from onnx_lsp.text.syntax.parse_items import ItemParser
from onnx_lsp.text.syntax.parse_types import parse_tensor, parse_type, unknown_type
from onnx_lsp.text.syntax.quick_declarations import read_plain_declaration
from onnx_lsp.text.syntax.reuse import LOOK_AHEAD, ItemsBuilder
from onnx_lsp.text.syntax.scanner import ParseError
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import (
    NOWHERE,
    Declaration,
    Items,
)

_MISTYPED = re.compile(rf"({tokens.IDENTIFIER})(?:\[|[ \t]+{tokens.NAME})")
_ELEMENT = "|".join(sorted(tokens.ELEMENT_TYPES, key=len, reverse=True))
_UNOPENED_DIMS = re.compile(rf"({_ELEMENT})\w*+(?:, ?(?:\w++|\?|{tokens.LINE_STRING})){{0,{LOOK_AHEAD}}}\]")
_BARE_TYPE_WORD = re.compile(rf"{tokens.IDENTIFIER}{tokens.TRIVIA}[,)]")


class DeclarationParser(ItemParser):
    def _declarations(self, role: str, origin: int, closer: str) -> Items[Declaration]:
        opening = self.take(self.position + 1).start
        builder = ItemsBuilder[Declaration](origin)
        more = not self.accept(closer)
        while more:
            self._item(role, builder, lambda: self._declaration(role, closer))
            problems = len(self.problems)
            if not self.accept(","):
                more = False
                if not self.accept(closer):
                    more = self.peek_word() in tokens.TYPE_WORDS and not builder.items[-1].broken
                    if not builder.items[-1].broken:
                        self._report(self.error(f"`,` or `{closer}`"))
            if len(self.problems) > problems:
                builder.fragile.append(len(builder.items) - 1)
        return builder.build(Span(opening, self.last.end))

    def _declaration(self, role: str, closer: str) -> Declaration:
        if plain := read_plain_declaration(self, closer, may_have_values=role != "outputs"):
            return plain
        start = self.position
        declaration = Declaration(None, "", NOWHERE, None, 0)
        try:
            if self.peek_word() in tokens.TYPE_WORDS:
                if not self.sees(_BARE_TYPE_WORD):
                    declaration.type = parse_type(self)
            elif unopened := self.sees(_UNOPENED_DIMS):
                raise ParseError(Span(*unopened.span(1)), f"expected `[` after `{unopened[1]}`")
            elif mistyped := self.sees(_MISTYPED):
                raise unknown_type(mistyped[1], Span(*mistyped.span(1)))
            declaration.name = self.name("a name" if declaration.type else "a type and a name")
            declaration.name_span = self.last.shifted(-start)
            # Among values, onnx reads `=>` as an empty initializer and the end of the list.
            if role != "outputs" and not (role == "inputs" and self.at("=>")) and self.accept("="):
                if declaration.type is None:
                    raise ParseError(
                        declaration.name_span.shifted(start), "an initializer needs a type before its name"
                    )
                declaration.tensor = parse_tensor(self, declaration.type, declaration.name, start)
            if not (self.at((",", closer, "=>", "<")) or self.peek_word() in tokens.TYPE_WORDS):
                self.fail(f"`,` or `{closer}`")
        except ParseError as error:
            self._report(error)
            declaration.broken = True
            end = start if self.text.startswith((",", closer), start) else None
            self.position = start
            self.take(end or recovery.end_of_declaration(self.text, start, self.limit, closer))
            self._unread.append((self.last, True))
            declaration.length = self.last.end - start
            # An unclosed quote may have led the reading past the end, into the next declarations.
            if declaration.name_span.end > declaration.length:
                declaration.name, declaration.name_span, declaration.tensor = "", NOWHERE, None
            if declaration.type and declaration.type.length > declaration.length:
                declaration.type = None
            self._give_up_if_hopeless()
            return declaration
        declaration.length = self.last.end - start
        return declaration
