"""The words and tokens of the text format."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

# Element types by name, with their numbers in onnx.TensorProto.DataType.
ELEMENT_TYPES = {
    name: number
    for number, name in enumerate(
        (
            *("undefined", "float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
            *("float16", "double", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
            *("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1"),
            *("float8e8m0", "uint2", "int2", "float6e2m3", "float6e3m2"),
        )
    )
}
ELEMENT_NAMES = {number: name for name, number in ELEMENT_TYPES.items()}
TYPE_CONSTRUCTORS = ("seq", "map", "optional", "sparse_tensor", "opaque")
TYPE_WORDS = frozenset((*ELEMENT_TYPES, *TYPE_CONSTRUCTORS))
SINGLE_KINDS = ("float", "int", "string", "tensor", "graph", "sparse_tensor", "type_proto")
ATTRIBUTE_KINDS = (*SINGLE_KINDS, *(f"{kind}s" for kind in SINGLE_KINDS))
MODEL_KEYS = (
    *("ir_version", "opset_import", "producer_name", "producer_version"),
    *("domain", "model_version", "doc_string", "metadata_props"),
)
FUNCTION_KEYS = ("domain", "opset_import", "overload", "doc_string")
BYTE_ORDER_MARK = "\ufeff"

IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*+"
LINE_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
NAME = rf"(?:{IDENTIFIER}|{LINE_STRING})"
NUMBER = r"-?(?:[0-9]++(?:\.[0-9]*+)?+(?:[eE][+-]?[0-9]++)?+|(?i:infinity|inf|nan))"
SPACE = r"[ \t\n\v\f\r]"
TRIVIA = rf"(?:{SPACE}++|#[^\n]*+)*+"
# A string that runs over lines counts only if what follows it could follow a string.
# Otherwise its closing quote is most likely the opening quote of another name.
STRING = rf'(?:{LINE_STRING}|"(?:[^"\\]++|\\[\s\S])*+"(?={TRIVIA}[,)=\]>:.<(}}]))'

_IDENTIFIER = re.compile(IDENTIFIER)
_ESCAPE = re.compile(r"\\([\s\S])")
_TOKEN = re.compile(
    rf"(?P<comment>(?:#|//)[^\n]*?(?=\r?\n|\Z))|(?P<word>{IDENTIFIER})|(?P<string>{STRING})|(?P<unclosed>\"[^\r\n]*)"
    rf"|(?P<number>{NUMBER})|(?P<mark>=>|[()\[\]{{}}<>,:=.@?])|(?P<other>[^ \t\n\v\f\r])"
)

TokenKind = Literal["comment", "word", "string", "unclosed", "number", "mark", "other"]


class Token(NamedTuple):
    kind: TokenKind
    text: str
    start: int
    end: int


def tokenize(text: str, start: int = 0, end: int | None = None) -> Iterator[Token]:
    for match in _TOKEN.finditer(text, start, len(text) if end is None else end):
        yield Token(match.lastgroup, match[0], *match.span())  # type: ignore[arg-type]


def is_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name) is not None


def unquote(token: str) -> str:
    """The name or string that a token spells. A backslash keeps the next character as it is."""
    if not token.startswith('"'):
        return token
    return _ESCAPE.sub(r"\1", token[1:-1]) if "\\" in token else token[1:-1]


def quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def spell(name: str) -> str:
    """A name as it is written: quoted unless it is an identifier."""
    return name if is_identifier(name) else quote(name)
