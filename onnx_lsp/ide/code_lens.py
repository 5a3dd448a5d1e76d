"""The lenses above a graph: its size, and what else is known about it as a whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from lsprotocol import types as lsp

from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.axis_names import AxisNames, named
from onnx_lsp.ide.actions.steps import EDIT
from onnx_lsp.ide.markup import one_line
from onnx_lsp.ide.verdicts import verdicts
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.costs import Cost, multiply_adds
from onnx_lsp.lint.analysis.stored import parameter_count
from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.spelling import counted, shortened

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
    parts = [counted(site.graph.node_count, "node")]
    if parameters := parameter_count(site.graph):
        parts.append(_rounded(parameters, "parameter"))
    scope = view.snapshot.inference.scope_of(site)
    if scope and (cost := multiply_adds(scope)).known != 0:
        parts.append(_work(cost, AxisNames(scope)))
    yield _label(" · ".join(parts))


def _work(cost: Cost, names: AxisNames) -> str:
    least = "at least " if not cost.is_whole else ""
    if isinstance(cost.known, int):
        return least + _rounded(cost.known, "multiply-add")
    if len(formula := names.in_text(dim_text.show(dims.substitute(cost.known, named)))) <= _LONGEST_FORMULA:
        return f"{least}{formula} multiply-adds"
    sizes = ", ".join(sorted(names.for_name(symbol.name) for symbol in cost.known.symbols))
    return f"multiply-adds depend on {shortened(sizes, _LONGEST_FORMULA)}"


def _verdicts(view: View, site: Site) -> Iterator[lsp.Command]:
    for line in verdicts(view) if site.graph is view.snapshot.tree.graphs[0] else ():
        yield line._replace(title=_label(line.title).title).as_command(view)


def _commands(view: View, site: Site) -> Iterator[lsp.Command]:
    if site.graph is view.snapshot.tree.main and view.snapshot.tree.kind == "model":
        arguments = [{"uri": view.uri}]
        yield lsp.Command("Run", "onnx-lsp.run", arguments=arguments)
        if view.snapshot.settings.reference:
            yield lsp.Command("Compare numbers", "onnx-lsp.compareNumbers", arguments=arguments)
        if view.embedded is None:
            yield lsp.Command("Change…", EDIT, arguments=arguments)


def _rounded(count: int, noun: str) -> str:
    power = min((len(str(min(count, 10**20))) - 1) // 3, 5)
    if count < 10_000 or count >= 10**20:
        return counted(count, noun) if count < 10_000 else f"over 10^20 {noun}s"
    return f"{count / 1000**power:,.1f} {' kMGTP'[power]} {noun}s"


# Each gives the lenses, if any, of the main graph or of a function. A narrow window cuts off the last.
LENSES: tuple[Callable[[View, Site], Iterator[lsp.Command]], ...] = (_verdicts, _commands, _size)
