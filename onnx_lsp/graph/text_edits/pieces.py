"""Text that is about to be put somewhere: new nodes, declarations and graphs, and copies with their comments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp.graph.text_edits.numbers import tensor_text
from onnx_lsp.text.syntax.tokens import STRING, quote, spell
from onnx_lsp.text.syntax.tree import Attribute

_LINE_START = re.compile(rf"{STRING}|(?:#|//)[^\r\n]*+|\n([ \t]*+)(?![\r\n])")
_SHORT_LIST = 60  # characters


class Piece(NamedTuple):
    code: str  # empty if it is only comments. Its later lines are still indented as they were, under `indent`
    above: tuple[str, ...] = ()
    beside: str = ""
    indent: str = ""
    spaced: bool = False  # a blank line stands before it

    @property
    def is_plain(self) -> bool:
        return not (self.above or self.beside or "\n" in self.code)

    def labelled(self, label: str | None) -> Piece:
        """Gives a label to the text of a node that has none."""
        return self._replace(code=f"[{spell(label)}] {self.code}") if label else self

    def code_under(self, indent: str) -> str:
        """Indented for another place. A string may hold line breaks, and stays as it is."""
        if self.indent == indent or "\n" not in self.code:
            return self.code
        return _LINE_START.sub(
            lambda m: m[0] if m[1] is None else f"\n{indent}{m[1].removeprefix(self.indent)}", self.code
        )


class Written(NamedTuple):
    """The value of an attribute, as text."""

    text: str
    annotation: str = ""
    reference: str | None = None  # the function's attribute that it stands for

    @classmethod
    def of(cls, attribute: Attribute, start: int, text: str) -> Written:
        """Returns the value of the attribute that starts there in the text."""
        return cls(attribute.value_span.shifted(start).of(text), attribute.annotation, attribute.reference)

    @classmethod
    def referring_to(cls, name: str, annotation: str) -> Written:
        return cls(f"@{spell(name)}", annotation, name)


def attribute_text(name: str, value: Any) -> str:
    """The value is a number, a string, a list of those, an array for a tensor, or Written."""

    def single(item: Any) -> str:
        return quote(item) if isinstance(item, str) else str(np.float32(item) if isinstance(item, float) else item)

    if isinstance(value, np.ndarray):
        value = Written(tensor_text(value))
    elif type(value) in (tuple, list):
        value = Written(f"[{', '.join(map(single, value))}]", "" if value else "ints")
    text, annotation, _ = value if isinstance(value, Written) else Written(single(value))
    return f"{spell(name)}{f': {annotation}' if annotation else ''} = {text}"


def new_declaration(type_: str | None, name: str) -> Piece:
    return Piece(f"{type_} {spell(name)}" if type_ else spell(name))


def imports_text(opsets: Mapping[str, int]) -> str:
    return f"[{', '.join(f'{quote(domain)} : {version}' for domain, version in opsets.items())}]"


class Style(NamedTuple):
    """How a file is laid out."""

    newline: str
    indent: str  # one level

    def lines(self, pieces: Sequence[Piece], indent: str, separator: str = "") -> Iterable[str]:
        for number, piece in enumerate(pieces, 1):
            end = (separator if number < len(pieces) else "") + (f"  {piece.beside}" if piece.beside else "")
            yield from [""] if piece.spaced and number > 1 else ()
            yield from (indent + line for line in (*piece.above, piece.code_under(indent) + end))

    def bracketed(self, pieces: Sequence[Piece], brackets: str) -> str:
        """On one line if it is short, else one piece a line."""
        if all(piece.is_plain for piece in pieces) and sum(len(piece.code) + 2 for piece in pieces) <= _SHORT_LIST:
            return brackets[0] + ", ".join(piece.code for piece in pieces) + brackets[1]
        return self.newline.join([brackets[0], *self.lines(pieces, self.indent, ","), brackets[1]])

    def graph(
        self,
        opening: Sequence[str],
        inputs: Sequence[Piece],
        outputs: Sequence[Piece],
        values: Sequence[Piece],
        nodes: Sequence[Piece],
        comment: str = "",
    ) -> str:
        """A graph or a function. `opening` is the lines up to its inputs, and `comment` follows its `{`."""
        lists = [self.bracketed(inputs, "()"), "=>", self.bracketed(outputs, "()")]
        lists += [self.bracketed(values, "<>")] if values else []
        signature = " ".join([opening[-1], *lists, "{"]) + comment
        return self.newline.join([*opening[:-1], signature, *self.lines(nodes, self.indent), "}"])
