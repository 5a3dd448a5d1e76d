"""`onnx/overview` and `onnx/searchGraph`: what a graph view draws."""

from __future__ import annotations

from typing import Any

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.graph_view.boxes import Json, graph_at
from onnx_lsp.ide.graph_view.levels import DEFAULT_SIZE, Levels
from onnx_lsp.ide.graph_view.overview import overview, search
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server


def register(server: Server) -> None:
    latest: dict[tuple[object, ...], Levels] = {}  # at most one

    def size_in(params: dict[str, Any]) -> int:
        return max(1, min(int(server.structure(params.get("size") or DEFAULT_SIZE, int)), limits.GRAPH_VIEW_NODES))

    def levels_at(view: View, params: dict[str, Any]) -> tuple[Levels | None, int]:
        if obstacle := view.snapshot.host.obstacle:  # in place of a graph, the client shows why there is none
            raise OnnxLspError(obstacle)
        offset = view.offset(server.structure(params["position"], lsp.Position))
        if (site := graph_at(view, offset)) is None:
            return None, offset
        key = view.snapshot, site, size_in(params)
        levels = latest.get(key) or Levels(view, site, key[2], has_short_names=view.reading is not None)
        latest.clear()
        latest[key] = levels
        return levels, offset

    def answer_overview(view: View, params: dict[str, Any]) -> Json | None:
        levels, offset = levels_at(view, params)
        opened = params.get("open") if levels and params.get("graph") in (None, levels.identity) else None
        opened = None if opened is None else server.structure(opened, list[str])
        return overview(levels, opened, offset, follow=bool(params.get("follow"))) if levels else None

    def answer_search(view: View, params: dict[str, Any]) -> list[Json]:
        levels, _ = levels_at(view, params)
        return search(levels, server.structure(params["query"], str)) if levels else []

    server.document_feature("onnx/overview", answer_overview, complete=True)
    server.document_feature("onnx/searchGraph", answer_search, complete=True)
    server.on_close.append(lambda _: latest.clear())
