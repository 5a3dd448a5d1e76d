"""Additions to the header of a model or a function."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_lsp.syntax import lines
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Edit, Source, Span
from onnx_lsp.syntax.tokens import quote


def with_imports(source: Source, site: Site, versions: Mapping[str, int]) -> list[Edit]:
    header = site.graph.header
    assert header
    added = [f"{quote(domain)} : {version}" for domain, version in versions.items()]
    if pairs := header.pairs("opset_import"):
        last = Span(pairs[-1].key_span.start, pairs[-1].value_span.end)
        return lines.insert_after(source, last.shifted(site.origin), added, ",")
    if entry := header.get("opset_import"):
        return [lines.insertion(site.origin + entry.value_span.start + 1, ", ".join(added))]
    return with_entry(source, site, f"opset_import: [{', '.join(added)}]")


def with_entry(source: Source, site: Site, entry: str) -> list[Edit]:
    assert site.graph.header
    last = site.graph.header.entries[-1]
    return lines.insert_after(source, Span(last.key_span.start, last.value_span.end).shifted(site.origin), [entry], ",")
