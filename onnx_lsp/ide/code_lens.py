"""The lenses above a graph: its size, and what else is known about it as a whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from lsprotocol import types as lsp

from onnx_lsp.analysis.costs import Cost, multiply_adds, parameter_count
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.actions.compare import COMPARE
from onnx_lsp.ide.comparison import reference_verdict
from onnx_lsp.ide.markup import one_line, shortened
from onnx_lsp.ide.run_results import run_lens, verdict_of
from onnx_lsp.ide.view import View
from onnx_lsp.shapes import dim_text
from onnx_lsp.syntax.sites import Site, top_level_sites
from onnx_lsp.syntax.spelling import counted

_LONGEST_FORMULA = 120


def code_lenses(view: View) -> list[lsp.CodeLens]:
    sites = top_level_sites(view.snapshot.tree) if view.prefers("codeLens", default=True) else []
    return [
        lsp.CodeLens(view.range(site.name_span), command)
        for site in sites
        if site.graph.name_span.end and site.graph.nodes.span
        for lens in LENSES
        for command in lens(view, site)
    ]


def _label(title: str) -> lsp.Command:
    """With no command, editors show it as plain text. VS Code would draw `$(name)` as an icon."""
    return lsp.Command(one_line(title).replace("$(", "$ ("), "")


def _size(view: View, site: Site) -> Iterator[lsp.Command]:
    parts = [counted(sum(len(inner.graph.nodes) for inner in site.walk()), "node")]
    if parameters := parameter_count(site.graph):
        parts.append(_rounded(parameters, "parameter"))
    scope = view.snapshot.inference.scope_of(site)
    if scope and (cost := multiply_adds(scope)).known != 0:
        parts.append(_work(cost))
    yield _label(" · ".join(parts))


def _work(cost: Cost) -> str:
    least = "at least " if not cost.is_whole else ""
    if isinstance(cost.known, int):
        return least + _rounded(cost.known, "multiply-add")
    if len(formula := dim_text.show(cost.known)) <= _LONGEST_FORMULA:
        return f"{least}{formula} multiply-adds"
    names = ", ".join(sorted(symbol.name for symbol in cost.known.symbols))
    return f"multiply-adds depend on {shortened(names, _LONGEST_FORMULA)}"


def _verdict(view: View, site: Site) -> Iterator[lsp.Command]:
    """Numbers are compared only on request, and their verdict then comes first."""
    settings, numbers = view.snapshot.settings, verdict_of(view)
    if numbers and site.graph is view.snapshot.tree.main:
        yield _label(numbers.summary.replace("`", "").rstrip("."))
    elif settings.reference and settings.compare == "structure" and site.graph is view.snapshot.tree.graphs[0]:
        try:
            title = reference_verdict(view).message
        except OnnxLspError:  # a diagnostic says why
            title = f"Not compared with {settings.reference.name}"
        yield lsp.Command(_label(title).title, COMPARE, arguments=[{"uri": view.uri}])


def _rounded(count: int, noun: str) -> str:
    power = min((len(str(min(count, 10**20))) - 1) // 3, 5)
    if count < 10_000 or count >= 10**20:
        return counted(count, noun) if count < 10_000 else f"over 10^20 {noun}s"
    return f"{count / 1000**power:,.1f} {' kMGTP'[power]} {noun}s"


# Each gives the lenses, if any, of the main graph or of a function.
LENSES: tuple[Callable[[View, Site], Iterator[lsp.Command]], ...] = (
    _size,
    _verdict,
    run_lens,
)
