"""What the last run adds to hovers and hints, and the lens that starts one."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types as lsp

from onnx_lsp.ide.view import View
from onnx_lsp.project.run_results import Summary
from onnx_lsp.syntax.sites import Site


def observed(view: View, site: Site, name: str) -> Summary | None:
    run = view.snapshot.memory.last_run
    return run.values.get(name) if run and site.graph is view.snapshot.tree.main else None


def run_note(view: View, site: Site, name: str) -> str:
    """The shape is left out where the hint before it already gives it in numbers."""
    if (summary := observed(view, site, name)) is None:
        return ""
    is_known = view.snapshot.inference.fact(site, name).shape == summary.shape
    text = summary.numbers_text if is_known else str(summary).removeprefix(summary.type).strip()
    return f"→ {text}" if text else ""


def run_lens(view: View, site: Site) -> Iterator[lsp.Command]:
    snapshot = view.snapshot
    if site.graph is snapshot.tree.main and snapshot.tree.kind == "model":
        arguments = [{"uri": view.uri}]
        if snapshot.settings.reference is None or snapshot.settings.compare != "numbers":
            yield lsp.Command("Run", "onnx-lsp.run", arguments=arguments)
        if snapshot.settings.reference:
            yield lsp.Command("Compare numbers", "onnx-lsp.compareNumbers", arguments=arguments)
