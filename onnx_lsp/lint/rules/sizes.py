"""What the conditions of all nodes together say about the model's dimensions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import Dim, Symbol, symbols_of
from onnx_lsp.graph.shapes.places import unknown_dimension
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related, StepChange
from onnx_lsp.lint.project.settings import guessed_in_directive
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.lint.rules.forced_products import Product, open_target_fixes, product_forced_by
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import listed
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Callee

_CONDITIONS_PER_NAME = 64

rule(
    "fixed-dimension",
    "warning",
    """
    A dimension is declared dynamic, but the model runs at only one size of it, or of its product with others.

    This is what an export looks like when a size was traced as a constant, as by `int(x.shape[0])`. A Reshape to such
    sizes fails on most inputs, and mixes up the rows of those that happen to have as many elements. Mere bounds, and
    equalities between dimensions, are shown in the hover and not reported.
    """,
    bad="g (float[N,3] x, float[2,4] w) => (float[2,3] y) { y = MatMul (w, x) }",
    good="g (float[4,3] x, float[2,4] w) => (float[2,3] y) { y = MatMul (w, x) }",
)
rule(
    "impossible-size",
    "error",
    """
    No size of a dimension lets the model run, or only an empty one does.

    Each node alone could run, but they need different sizes.
    """,
    bad="g (float[N] x, float[3] a, float[4] b) => (float p, float q) {\n  p = MatMul (x, a)\n  q = MatMul (x, b)\n}",
    good="g (float[3] x, float[3] a, float[3] b) => (float p, float q) {\n  p = MatMul (x, a)\n  q = MatMul (x, b)\n}",
)
rule(
    "unknown-dimension",
    "warning",
    """
    `dims` binds a name that the model does not have.

    Sizes in a settings file serve many models, and are not reported.
    """,
    bad="# onnx-lsp: dims = { bach = 2 }\ng (float[batch] x) => (float[batch] y) { y = Relu (x) }",
    good="# onnx-lsp: dims = { batch = 2 }\ng (float[batch] x) => (float[batch] y) { y = Relu (x) }",
)


@check
def forced_sizes(context: Context) -> Iterator[Finding]:
    site, scope = context.main, context.inference.main
    if site is None or scope is None:
        return
    by_symbol: dict[Symbol, list[tuple[Condition, int]]] = {}
    for condition, index in scope.conditions.items():
        if len(symbols := condition.symbols) == 1 and (symbol := next(iter(symbols))).kind == "model":
            by_symbol.setdefault(symbol, []).append((condition, index))
    reported = set()
    for symbol, conditions in by_symbol.items():
        if finding := _verdict(context, site, symbol, conditions[:_CONDITIONS_PER_NAME]):
            reported.add(frozenset([symbol]))
            yield finding
    yield from _forced_products(context, site, scope, reported)


def _forced_products(context: Context, site: Site, scope: Scope, reported: set[frozenset[Symbol]]) -> Iterator[Finding]:
    """One warning for each set of names, at the first node that holds them."""
    first: dict[Dim, tuple[Product, int]] = {}
    impossible: set[Dim] = set()
    for condition, index in scope.conditions.items():
        if (product := product_forced_by(condition)) is None or product.sizes in impossible:
            continue
        cause, cause_index = first.setdefault(product.sizes, (product, index))
        if cause != product:
            impossible.add(product.sizes)
            yield _conflict(context, site, (product, index), (cause, cause_index))
    for product, index in first.values():
        symbols = symbols_of(product.sizes)
        if product.sizes in impossible or symbols in reported or all(frozenset([s]) in reported for s in symbols):
            continue
        reported.add(symbols)
        names = sorted(symbol.name for symbol in symbols)
        message = (
            f"{listed([f'`{name}`' for name in names])} {'are' if names[1:] else 'is'} declared dynamic, but this "
            f"{site.graph.nodes[index].operation.callee} runs only if {dim_text.show(product.sizes)} is "
            f"{product.value}; compute its sizes from the input, or declare fixed ones"
        )
        declared = ((name, _declaration_of(site, name)) for name in names)
        related = tuple(Related(span, f"`{name}` is declared here") for name, span in declared if span)
        fixes = tuple(open_target_fixes(site, scope, index))
        yield Finding("fixed-dimension", site.operator_span(index), message, related, fixes)


def _conflict(context: Context, site: Site, later: tuple[object, int], earlier: tuple[object, int]) -> Finding:
    """Each is what a node needs, and that node."""
    span, cause = site.operator_span(earlier[1]), earlier[0]
    message = f"this node needs {later[0]}, but the one on line {context.line(span.start)} needs {cause}"
    return Finding("impossible-size", site.operator_span(later[1]), message, (Related(span, f"this needs {cause}"),))


def _sizes_allowed(condition: Condition) -> set[int] | None:
    """The few sizes at which a condition holds; None if there may be many."""
    if condition.relation in ("at-most", "multiple"):
        return None
    solutions = [dims.solve(*pair) for pair in condition.alternatives]
    return None if None in solutions else {solution[1] for solution in solutions if solution}


def _verdict(context: Context, site: Site, symbol: Symbol, conditions: list[tuple[Condition, int]]) -> Finding | None:
    first = next(((sizes, c, i) for c, i in conditions if (sizes := _sizes_allowed(c))), None)
    if first is None:
        return None
    sizes, cause, cause_index = first
    for condition, index in conditions:
        left = {size for size in sizes if condition.substitute(lambda _, size=size: size).verdict() is not False}  # type: ignore[misc]
        if not left:
            return _conflict(context, site, (condition, index), (cause, cause_index))
        if left != sizes:
            sizes, cause, cause_index = left, condition, index
    if len(sizes) > 1:
        return None
    (size,), span = sizes, site.operator_span(cause_index)
    if size == 0:
        return Finding(
            "impossible-size", span, f"this node runs only on empty inputs: it needs `{symbol.name}` to be 0"
        )
    forced = ForcedSize(symbol.name, size, site.graph.nodes[cause_index].operation.callee, context.line(span.start))
    fixes = [Fix(f"Fix `{symbol.name}` at {size}", StepChange("dim", {symbol.name: size}))]
    if size == 1:
        fixes.append(Fix(f"Change the nodes to take any `{symbol.name}`, as a batch", partial(_batch, symbol.name)))
    related = (Related(span, f"this needs {cause}"),)
    return Finding("fixed-dimension", _declaration_of(site, symbol.name) or span, forced, related, tuple(fixes))


def _batch(name: str, edit: Editor) -> None:
    inputs = [(given.name, given.type.dims or ()) for given in edit.model.top_level[0].graph.inputs if given.type]
    places = ",".join(f"{given}:{sizes.index(name)}" for given, sizes in inputs if name in sizes)
    StepChange("dim", {name: 1})(edit)
    StepChange("dynamic", f"{name}={places}")(edit)


class ForcedSize(NamedTuple):
    name: str
    size: int
    operator: Callee
    line: int

    def __str__(self) -> str:
        return f"`{self.name}` is declared dynamic, but must be {self.size} for the {self.operator} on line {self.line}"


def _declaration_of(site: Site, name: str) -> Span | None:
    for index, given in enumerate(site.graph.inputs):
        if given.type and name in (given.type.dims or ()):
            return given.type.dim_spans[(given.type.dims or ()).index(name)].shifted(
                site.declaration_start("inputs", index)
            )
    return None


@check
def unbound_names(context: Context) -> Iterator[Finding]:
    graph = context.tree.main
    if graph is None or graph.broken or any(given.broken for given in graph.inputs):
        return
    for layer in context.configuration.layers_with("dims"):
        if not layer.shared and isinstance(layer.values["dims"], Mapping):
            for name, size in layer.values["dims"].items():
                if slip := unknown_dimension(str(name), size, graph):
                    fixes = guessed_in_directive(context.source.text, layer.span, slip)
                    yield Finding("unknown-dimension", layer.span or context.file_span, slip, fixes=fixes)
