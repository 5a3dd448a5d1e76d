"""Comments, and what each kind of them is about."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from onnx_lsp.text.syntax.lines import starts_line
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import STRING

_COMMENT_OR_STRING = re.compile(rf"{STRING}|(?P<comment>(?:#|//)[^\r\n]*+)")
_MARK = r"(?:#|//)[ \t]*onnx-lsp:[ \t]*"
_DIRECTIVE = re.compile(rf"{_MARK}(?:(?P<ignore>ignore\[)|carry\b[ \t]*(?:v[0-9]+[ \t]+(?P<carried>[a-z]+)[ \t]+)?)?")
_NEXT_DIRECTIVE = re.compile(_MARK)
_NEXT_COMMENT = re.compile(r"#|//")


class Comment(NamedTuple):
    span: Span
    text: str
    # A remark is a person's. `ignore` is about a line, `carry` about an item or a graph, and a setting about the file.
    kind: Literal["remark", "ignore", "item-carry", "graph-carry", "setting"]

    @property
    def changes_the_model(self) -> bool:
        """Whether it is a `carry` of more than what an exporter attaches for people."""
        if not self.kind.endswith("carry"):
            return False
        try:
            patch = json.loads(self.text[self.text.index("{") :])
        except ValueError:
            return True
        match patch:  # Paddle names the tensor of each Constant
            case {"attribute": {"value": {"t": dict(tensor), **more}, **others}} if not (more or others):
                patch = {key: each for key, each in (patch | tensor).items() if key not in ("attribute", "name")}
        # An empty domain means the same as none.
        return not {key for key in patch if key != "domain" or patch[key]} <= {"doc_string", "metadata_props"}

    @property
    def can_be_owned(self) -> bool:
        return self.kind not in ("graph-carry", "setting")


def comments_in(text: str, span: Span) -> Iterator[Comment]:
    """One for each directive and each remark, also where several share a line."""
    if text.find("#", *span) >= 0 or text.find("//", *span) >= 0:
        for match in _COMMENT_OR_STRING.finditer(text, *span):
            start, stop = match.span()
            while match["comment"] and start < stop:
                comment = _first_comment(text, start, stop)
                yield comment._replace(span=Span(start, start + len(part := comment.text.rstrip())), text=part)
                start = comment.span.end


def _first_comment(text: str, start: int, stop: int) -> Comment:
    def until(following: re.Pattern[str], offset: int) -> tuple[Span, str]:
        found = following.search(text, offset, stop)
        span = Span(start, found.start() if found else stop)
        return span, span.of(text)

    directive = _DIRECTIVE.match(text, start, stop)
    if directive is None:
        is_commented_out = "onnx-lsp: carry" in text[start:stop] and starts_line(text, start)
        return Comment(*until(_NEXT_DIRECTIVE, stop if is_commented_out else start + 1), "remark")
    end = directive.end()
    if directive["ignore"]:
        return Comment(*until(_NEXT_COMMENT, end), "ignore")
    if directive["carried"] is None:
        return Comment(Span(start, stop), text[start:stop], "setting")
    with suppress(ValueError, RecursionError):
        end += json.JSONDecoder().raw_decode(text[end:stop])[1] if _NEXT_COMMENT.search(text, end, stop) else 0
    carried, found = directive["carried"], until(_NEXT_COMMENT, end)
    return Comment(*found, "setting" if carried == "model" else "graph-carry" if carried == "graph" else "item-carry")
