"""Removes values that nothing uses, with all that only they needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import chain

from onnx_lsp.editing.types import is_known, value_spans
from onnx_lsp.syntax import lines
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Edit, Span
from onnx_lsp.syntax.tree import Callee, Tree


def removal(tree: Tree, values: Iterable[tuple[Site, str]]) -> Iterator[Edit]:
    """Those of the values that are in use stay. So does a custom operator that is not named: it may have effects."""
    by_site: dict[Site, set[str]] = {}
    for site, name in values:
        by_site.setdefault(site, set()).add(name)
    functions = {function.callee for function in tree.functions}
    spans = (_spans(tree.text, site, names, functions) for site, names in by_site.items())
    return lines.erase(tree.text, chain.from_iterable(spans))


def _spans(text: str, site: Site, named: set[str], functions: Container[Callee]) -> Iterator[Span]:
    graph = site.graph
    reads = Counter(chain(graph.outputs.by_name, graph.inputs.by_name, *(node.reads for node in graph.nodes)))
    reads[""] = 0
    pending, gone = list(named), {""}
    while pending:
        name = pending.pop()
        if name in gone or reads[name]:
            continue
        if (index := graph.producers.get(name)) is None:
            gone.add(name)
            continue
        node = graph.nodes[index]
        if any(reads[result] for result in node.outputs) or not (name in named or is_known(node, functions)):
            continue
        gone.update(node.outputs)
        reads.subtract(filter(None, node.reads))
        pending += node.reads
        yield site.node_span(index)
    yield from value_spans(text, site, {index for index, value in enumerate(graph.values) if value.name in gone})
