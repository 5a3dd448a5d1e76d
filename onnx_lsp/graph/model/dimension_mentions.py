"""Where dimension names stand: alone, inside quoted expressions, and in `dims` directives."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from onnx_lsp.graph.shapes.declared import DimNames, dimension_names
from onnx_lsp.graph.shapes.expressions import Symbol, lone_atom
from onnx_lsp.graph.shapes.inference import Inference
from onnx_lsp.text.syntax.directives import Directive
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import is_identifier, quote, spell, unquote

# Inside a quoted expression. A word before a parenthesis is a function, such as `min`.
_PART = re.compile(r"""\\"(?P<double>[^"\\]*)\\"|'(?P<single>[^'\\]*)'|\b(?P<word>[^\W\d]\w*+)(?!\s*\()""")
_DIMS_KEY = re.compile(r"""(?:^dims\s*\.|[{,])\s*(?P<key>"(?:[^"\\]|\\.)*"|'[^']*'|[\w-]+)\s*=""")

Notation = Literal["name", "expression", "toml"]


class Mention(NamedTuple):
    name: str
    span: Span
    notation: Notation


def meanings_in(inference: Inference, site: Site) -> DimNames:
    """What names mean in the site's graph or function, with none bound to a size."""
    if site.root.is_function:
        return DimNames(dimension_names(site.root.graph.inputs.items))
    return DimNames(inference.evaluator.names.on_inputs)


def is_expression(name: str, meanings: DimNames) -> bool:
    if is_identifier(name):
        return False
    atom = lone_atom(meanings.dim(name))
    return not (isinstance(atom, Symbol) and atom.name == name)


def names_in_dimension(token: str, meanings: DimNames) -> Iterator[Mention]:
    """The names in one dimension as it is written, with their spans in it."""
    name = unquote(token)
    if not is_expression(name, meanings):
        yield Mention(name, Span(0, len(token)), "name")
        return
    for part in _PART.finditer(token, 1, len(token) - 1):
        yield Mention(part["word"] or part["single"] or part["double"] or "", Span(*part.span()), "expression")


def names_in_directive(directive: Directive, meanings: DimNames) -> Iterator[Mention]:
    for match in _DIMS_KEY.finditer(directive.text) if re.match(r"dims\s*[=.]", directive.text) else ():
        key, start = match["key"], directive.span.start + match.start("key")
        if key.startswith('"') and is_expression(unquote(key), meanings):
            yield from (part._replace(span=part.span.shifted(start)) for part in names_in_dimension(key, meanings))
        else:
            yield Mention(key[1:-1] if key.startswith("'") else unquote(key), Span(start, start + len(key)), "toml")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quote(name)


def written(name: str, notation: Notation) -> str:
    if notation == "expression":
        return name if is_identifier(name) and not keyword.iskeyword(name) else quote(quote(name))[1:-1]
    return toml_key(name) if notation == "toml" else spell(name)
