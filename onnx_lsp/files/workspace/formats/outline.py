"""Where each field stands in JSON or protobuf text that protobuf has read."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from onnx_lsp.text.syntax.text import Span

_TOKEN = re.compile(r"""(?:#|//)[^\n]*+|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|[\w.+-]++|[{}<>\[\]:]""")


@dataclass(slots=True)
class Entry:
    span: Span  # of its key; in a list, of its opening brace
    fields: dict[str, list[Entry]] = field(default_factory=dict)

    def all(self, name: str) -> list[Entry]:
        return self.fields.get(_plain(name), [])

    def get(self, name: str, index: int = 0) -> Entry:
        """The nearest that there is."""
        entries = self.all(name)
        return entries[index] if index < len(entries) else self


def _plain(key: str) -> str:
    """JSON may spell `op_type` as `opType`."""
    return key.strip('"').replace("_", "").lower()


def outline_of(text: str, *, is_json: bool) -> Entry:
    root = entry = Entry(Span(0, 0))
    outer: list[tuple[Entry, str, bool]] = []
    key, key_span, in_list, has_key = "", root.span, False, False
    for token in _TOKEN.finditer(text, text.find("{") + 1 if is_json else 0):
        mark = text[token.start()]
        if mark in "#/:":
            continue
        if mark in "[]":
            in_list, has_key = mark == "[", False
        elif mark in "{<":
            inner = Entry(Span(*token.span()) if in_list else key_span)
            entry.fields.setdefault(key, []).append(inner)
            outer.append((entry, key, in_list))
            entry, in_list, has_key = inner, False, False
        elif mark in "}>":
            if outer:
                entry, key, in_list = outer.pop()
        elif has_key:
            entry.fields.setdefault(key, [Entry(key_span)])
            has_key = False
        elif not in_list and (is_json or mark not in "\"'"):  # in protobuf text, strings in a row are one value
            key, key_span, has_key = _plain(token[0]), Span(*token.span()), True
    return root
