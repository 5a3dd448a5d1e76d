"""One thing that could be typed, before it is fitted to a client."""

from __future__ import annotations

import re
from itertools import count
from typing import Any, NamedTuple

from lsprotocol import types as lsp

Kind = lsp.CompletionItemKind
_SPECIAL = re.compile(r"[\\$}]")


class Blank(NamedTuple):
    """A place that the user fills in next. A client without snippets gets its text only if that is a real value."""

    text: str = ""
    is_value: bool = False


Template = tuple[str | Blank, ...]


class Offer(NamedTuple):
    label: str
    kind: Kind
    template: Template = ()  # the label, if empty
    detail: str = ""
    documentation: str = ""  # in the client's markup
    filter_text: str = ""  # the label, if empty
    plain: str = ""  # for a client without snippets, if the template will not do
    start: int | None = None  # where the replaced text starts, if not at the cursor's word
    data: Any = None


def as_snippet(template: Template) -> str:
    numbers = count(1)
    return "".join(
        _escaped(part)
        if isinstance(part, str)
        else f"${{{next(numbers)}{':' if part.text else ''}{_escaped(part.text)}}}"
        for part in template
    )


def as_plain(template: Template) -> str:
    """Up to the first blank that has no value, which leaves the cursor there."""
    text = ""
    for part in template:
        if isinstance(part, Blank) and not part.is_value:
            break
        text += part if isinstance(part, str) else part.text
    return text


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
