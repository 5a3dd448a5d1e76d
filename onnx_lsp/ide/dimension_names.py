"""Where dimension names stand: alone, inside quoted expressions, and in `dims` directives."""

from __future__ import annotations

import re
from collections.abc import Iterator

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.graph.sites import Site
from onnx_lsp.shapes.declared import DimNames, dimension_names
from onnx_lsp.shapes.expressions import Symbol, lone_atom
from onnx_lsp.syntax.directives import Directive
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tokens import is_identifier, unquote

# Inside a quoted expression. A word before a parenthesis is a function, such as `min`.
_PART = re.compile(r"""\\"(?P<double>[^"\\]*)\\"|'(?P<single>[^'\\]*)'|\b(?P<word>[^\W\d]\w*+)(?!\s*\()""")
_DIMS_KEY = re.compile(r"""(?:^dims\s*\.|[{,])\s*(?P<key>"(?:[^"\\]|\\.)*"|'[^']*'|[\w-]+)\s*=""")


def meanings_in(snapshot: Snapshot, site: Site) -> DimNames:
    """What names mean in the site's graph or function, with none bound to a size."""
    if site.root.is_function:
        return DimNames(dimension_names(site.root.graph.inputs.items))
    return DimNames(snapshot.inference.evaluator.names.on_inputs)


def is_expression(name: str, meanings: DimNames) -> bool:
    if is_identifier(name):
        return False
    atom = lone_atom(meanings.dim(name))
    return not (isinstance(atom, Symbol) and atom.name == name)


def names_in_dimension(token: str, meanings: DimNames) -> Iterator[tuple[str, Span]]:
    """The names in one dimension as it is written, with their spans in it."""
    name = unquote(token)
    if not is_expression(name, meanings):
        yield name, Span(0, len(token))
        return
    for part in _PART.finditer(token, 1, len(token) - 1):
        yield part["word"] or part["single"] or part["double"] or "", Span(*part.span())


def names_in_directive(directive: Directive) -> Iterator[tuple[str, Span]]:
    if re.match(r"dims\s*[=.]", directive.text):
        for match in _DIMS_KEY.finditer(directive.text):
            key = match["key"]
            name = key[1:-1] if key.startswith("'") else unquote(key)
            yield name, Span(*match.span("key")).shifted(directive.span.start)
