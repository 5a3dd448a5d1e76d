"""The place where the user is typing."""

from __future__ import annotations

import re
from typing import NamedTuple

from onnx_lsp.ide.slots import Slot, SlotReader
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.text.syntax.sites import Site, site_at
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import Token

_LONGEST_WORD = 256
_WORD_BACKWARDS = re.compile(r"\w*")


class Cursor(NamedTuple):
    offset: int
    site: Site | None
    slot: Slot
    word: Span  # what a completion replaces
    typed: str  # the part of that before the cursor
    in_comment: bool
    passed: tuple[str, ...]  # values that the item at the cursor defines before it; the tree may lack them

    @property
    def prefix(self) -> str:
        return self.typed.removeprefix('"')


def cursor_at(snapshot: Snapshot, offset: int) -> Cursor:
    text, site = snapshot.text, site_at(snapshot.tree, offset)
    before = text[max(0, offset - _LONGEST_WORD) : offset][::-1]
    start = offset - len(_WORD_BACKWARDS.findall(before)[0])
    reader, word, in_comment = SlotReader.before(snapshot.tree, site, start), Span(start, offset), False
    path_start = None
    for token in reader.read(start):
        if _holds(token, offset):
            in_comment, word = token.kind == "comment", _replaced(text, token, offset)
            break
        path_start = (path_start or token.start) if reader.slot.kind == "callee" or token.text == "." else None
    else:
        reader.move_to(start, is_name=start < offset or text[offset - 1 : offset].isspace())
    slot = reader.slot
    if slot.kind == "callee" and path_start and text[word.start - 1] == "." and "\n" not in text[path_start:offset]:
        word = Span(path_start, word.end)
    return Cursor(offset, site, slot, word, text[word.start : offset], in_comment, tuple(reader.defined))


def _holds(token: Token, offset: int) -> bool:
    return token.kind in ("comment", "unclosed", "string", "number") and offset < token.end + (token.kind != "string")


def _replaced(text: str, token: Token, offset: int) -> Span:
    """A string goes with its closing quote, unless that quote really opens the next name."""
    rest = text[offset : token.end - 1]
    is_closed = token.kind == "string" and not re.search(r"[,()\n]", rest)
    return Span(token.start, token.end if is_closed else offset)
