"""Text for hovers and documentation, in Markdown or plain as the client takes it. Users' names stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from lsprotocol import types as lsp

from onnx_lsp.ide.client import Client

_SPECIAL = re.compile(r"[\\`*_\[\]<>&|#~!$:@(.+=-]")
_BACKTICKS = re.compile(r"`+")


@dataclass(frozen=True)
class Markup:
    markdown: bool
    is_declared: bool = True  # whether the client names a kind that we know

    @classmethod
    def of(cls, client: Client, formats: str) -> Markup:
        """`formats` is the capability that lists them, the preferred one first."""
        kind = next((kind for kind in client.capability(formats) or () if isinstance(kind, lsp.MarkupKind)), None)
        return cls(kind == lsp.MarkupKind.Markdown, kind is not None)

    def text(self, text: str) -> str:
        return _SPECIAL.sub(r"\\\g<0>", one_line(text)) if self.markdown else text

    def code(self, text: str) -> str:
        text = one_line(text)
        if not self.markdown or not text:
            return text
        fence, space = _fence(text, 1), " " if "`" in text else ""
        return f"{fence}{space}{text}{space}{fence}"

    def block(self, text: str) -> str:
        fence = _fence(text, 3)
        return f"{fence}onnxtxt\n{text}\n{fence}" if self.markdown else text

    def heading(self, text: str) -> str:
        return f"**{text}**" if self.markdown else f"{text}:"

    def link(self, text: str, address: str) -> str:
        return f"[{text}]({address})" if self.markdown else f"{text}: {address}"

    def listing(self, title: str, items: Iterable[str]) -> str:
        """Empty if there are no items."""
        lines = [f"- {item}" for item in items]
        return "\n".join([self.heading(title), *lines]) if lines else ""

    def content(self, paragraphs: Iterable[str]) -> lsp.MarkupContent:
        kind = lsp.MarkupKind.Markdown if self.markdown else lsp.MarkupKind.PlainText
        return lsp.MarkupContent(kind, "\n\n".join(filter(None, paragraphs)))

    def documentation(self, paragraphs: Iterable[str]) -> lsp.MarkupContent | str:
        """Not for a hover, where a bare string would be read as Markdown."""
        content = self.content(paragraphs)
        return content if self.is_declared else content.value


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, _BACKTICKS.findall(text)), default=0))


def one_line(text: str) -> str:
    return " ".join(text.splitlines())
