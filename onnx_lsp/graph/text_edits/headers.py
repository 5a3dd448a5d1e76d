"""Changes to the header of a model or a function."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_lsp.graph.text_edits.listings import header_entries_of, imports_of
from onnx_lsp.graph.text_edits.pieces import Piece, imports_text
from onnx_lsp.graph.text_edits.text_editor import TextEditor
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.tokens import quote


def set_entry(text: TextEditor, site: Site, key: str, value: str) -> None:
    if site.graph.header and (entry := site.graph.header.get(key)):
        text.replace(entry.value_span.shifted(site.origin), value)
    elif site.graph.header:
        text.append(header_entries_of(text.source, site), [Piece(f"{key}: {value}")])


def set_imports(text: TextEditor, site: Site, versions: Mapping[str, int | None]) -> None:
    listing, header = imports_of(text.source, site), site.graph.header
    pairs = header.pairs("opset_import") if header else []
    added = {domain: version for domain, version in versions.items() if version is not None}
    for index, pair in enumerate(pairs, (listing.count if listing else 0) - len(pairs)):
        domain = "" if pair.key == "ai.onnx" else pair.key
        if versions.get(domain) is not None:
            added.pop(domain, None)
            text.replace(pair.value_span.shifted(site.origin), str(versions[domain]))
        elif domain in versions and listing and index >= 0 and (len(pairs) > 1 or added):  # a model needs one
            text.remove(listing, index)
    if added and listing:
        text.append(listing, (Piece(imports_text({domain: version})[1:-1]) for domain, version in added.items()))
    elif added:
        set_entry(text, site, "opset_import", imports_text(added))


def set_metadata(text: TextEditor, site: Site, changes: Mapping[str, str]) -> None:
    """An empty value removes its entry. The others keep their order."""
    header = site.graph.header
    assert header
    entries = {pair.key: str(pair.value) for pair in header.pairs("metadata_props")} | dict(changes)
    kept = (f"{quote(key)} : {quote(value)}" for key, value in entries.items() if value or key not in changes)
    listed = f"[{', '.join(kept)}]"
    if (entry := header.get("metadata_props")) is None:
        set_entry(text, site, "metadata_props", listed)
    elif listed == "[]":
        text.remove(header_entries_of(text.source, site), list(header.entries).index(entry))
    else:
        text.replace_tokens(entry.value_span.shifted(site.origin), listed)
