"""What a hover says of a node itself: its real name, and the Python that it came from."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.graph.model.blocks.provenance import provenance_of
from onnx_lsp.ide.markup import Markup
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import shortened


def describe_node(view: View, site: Site, index: int, markup: Markup) -> Iterator[str]:
    if view.reading and (label := site.graph.nodes[index].label):
        yield f"Node {markup.code(label)}"
    if found := provenance_of(site, index, view.snapshot.text):
        module = ".".join(each.name for each in found.modules)
        parts = [f"{markup.text(found.modules[-1].kind)} {markup.code(module)}"] if module else []
        if frame := found.frame:
            parts.append(f"{markup.code(str(frame))}: {markup.code(shortened(frame.code, 200))}".rstrip(": "))
        yield f"From {', '.join(parts)}"
