"""Dimension names that are left in declarations after the inputs lost them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from onnx_lsp.graph.editing.types import refresh
from onnx_lsp.graph.shapes import dim_text
from onnx_lsp.graph.shapes.declared import Declarations
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Symbol, lone_atom, symbols_of
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context

_MOST_NAMES = 20
_PLACEHOLDER = "unk__"  # how onnx's own inference names what it does not know

rule(
    "stale-dimension",
    "info",
    """
    Declared types use a dimension name that no input has, for a size that the inputs decide.

    This is what is left after an input's dimension was given a number or another name. The model is valid, but its
    declarations say less than is known. It is reported once a file, if several inner values share such a name.
    """,
    bad="g (float[4] x) => (y) <float[N] a, float[N] b> { a = Abs (x) b = Neg (a) y = Exp (b) }",
    good="g (float[4] x) => (y) <float[4] a, float[4] b> { a = Abs (x) b = Neg (a) y = Exp (b) }",
)


def _shared_names(declarations: Declarations) -> list[tuple[Symbol, int, int]]:
    """Each name that several declarations have and no input, with its first declaration and axis."""
    places: dict[Symbol, list[tuple[int, int]]] = {}
    for index, (_, fact, _) in enumerate(declarations.values.values):
        for axis, size in enumerate(fact.shape or ()):
            if not isinstance(size, int) and isinstance(atom := lone_atom(size), Symbol) and atom.kind == "declared":
                places.setdefault(atom, []).append((index, axis))
    shared = [(symbol, *found[0]) for symbol, found in places.items() if found[0][0] != found[-1][0]]
    return [place for place in shared if not place[0].name.startswith(_PLACEHOLDER)][:_MOST_NAMES]


@check
def stale_names(context: Context) -> Iterator[Finding]:
    site, scope = context.main, context.inference.main
    if site is None or scope is None or context.tree.has_errors:
        return
    declarations = scope.declarations
    for symbol, index, axis in context.remember("names", (declarations.values,), partial(_shared_names, declarations)):
        name, declared, _ = declarations.values.values[index]
        inferred, type_ = scope.fact(name), site.graph.values[index].type
        size = inferred.shape[axis] if inferred.shape and inferred.rank == declared.rank else UNKNOWN
        if type_ and size is not UNKNOWN and all(part.kind == "model" for part in symbols_of(size)):
            span = type_.dim_spans[axis].shifted(site.declaration_start("values", index))
            message = f"declared types use `{symbol.name}`, which no input has; this size is {dim_text.show(size)}"
            fix = Fix("Update all declared types", refresh)
            yield Finding("stale-dimension", span, message, fixes=(fix,))
            return
