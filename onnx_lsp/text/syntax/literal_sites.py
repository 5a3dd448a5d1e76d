"""Every tensor literal of a text, with its place."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.tree import Attribute, Graph, Tensor, Tree


def literals_in(tree: Tree) -> Iterator[tuple[int, Tensor]]:
    """Each with the offset that its spans count from."""
    for site in top_level_sites(tree):
        yield from _in_graph(site)


def _in_graph(site: Site) -> Iterator[tuple[int, Tensor]]:
    for attribute, span in zip(site.graph.attributes, site.graph.attribute_spans, strict=True):
        yield from _in_attribute(attribute, site.origin + span.start)
    for role in ("inputs", "values"):
        for index, declaration in enumerate(site.declarations(role)):
            if declaration.tensor:
                yield site.declaration_start(role, index), declaration.tensor
    for index, node in enumerate(site.graph.nodes):
        for position, attribute in enumerate(node.operation.attributes):
            if attribute.values and isinstance(attribute.values[0], Tensor | Graph):
                yield from _in_attribute(attribute, site.attribute_start(index, position))


def _in_attribute(attribute: Attribute, start: int) -> Iterator[tuple[int, Tensor]]:
    for value, span in zip(attribute.values, attribute.spans, strict=True):
        if isinstance(value, Tensor):
            yield start + span.start, value
        elif isinstance(value, Graph):
            yield from _in_graph(Site(value, start + span.start))
