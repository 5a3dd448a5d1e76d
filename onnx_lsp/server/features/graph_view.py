"""What a graph view asks for, and the graph as a page for an editor that has no such view."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.host import require_readable
from onnx_lsp.ide.graph_view.changes import page_of_changes
from onnx_lsp.ide.graph_view.levels import DEFAULT_SIZE, Levels, Subject
from onnx_lsp.ide.graph_view.operators import Json, identity_of
from onnx_lsp.ide.graph_view.overview import overview
from onnx_lsp.ide.graph_view.page import page_of
from onnx_lsp.ide.graph_view.places import graph_at
from onnx_lsp.ide.graph_view.search import MATCHES, ends_of, search
from onnx_lsp.ide.graph_view.weights import weight_report
from onnx_lsp.ide.verdicts import verdicts
from onnx_lsp.ide.view import View
from onnx_lsp.lint.rules.reference import compared
from onnx_lsp.server.consent import view_with_reference
from onnx_lsp.server.core import Server
from onnx_lsp.server.pages import show_page
from onnx_lsp.text.syntax.sites import Site


def register(server: Server) -> None:
    latest: list[Levels] = []  # at most one

    def levels_for(view: View, site: Site, size: int, *, is_exact: bool) -> Levels:
        """Unless they must be exact, the levels of a large graph are carried over from the text before an edit."""
        last = next((each for each in latest if (each.view.uri, each.subject.size) == (view.uri, size)), None)
        if (
            last
            and (last.view.snapshot, last.site) == (view.snapshot, site)
            and not (is_exact and last.subject.earlier)
        ):
            return last
        is_carried = not (is_exact or view.reading) and site.graph.node_count > limits.REGROUPED_NODES
        earlier = last.exact if last and is_carried and last.identity == identity_of(site) else {}
        levels = Levels(Subject(view, size, has_short_names=view.reading is not None, earlier=earlier), site)
        latest[:] = [levels]
        return levels

    def feature(
        method: str,
        answer: Callable[[Levels, int, dict[str, Any]], object],
        is_exact: Callable[[dict[str, Any]], bool] = lambda _: False,
    ) -> None:
        """Answers with the levels of the graph at the request's position."""

        def with_levels(view: View, params: dict[str, Any]) -> object:
            if obstacle := view.snapshot.host.obstacle:  # in place of a graph, the client shows why there is none
                raise OnnxLspError(obstacle)
            offset = view.offset(server.structure(params["position"], lsp.Position))
            if (site := graph_at(view, offset)) is None:
                return None
            size = max(1, min(int(server.structure(params.get("size") or DEFAULT_SIZE, int)), limits.GRAPH_VIEW_NODES))
            return answer(levels_for(view, site, size, is_exact=is_exact(params)), offset, params)

        server.document_feature(method, with_levels, complete=True)

    def answer_overview(levels: Levels, offset: int, params: dict[str, Any]) -> Json:
        opened = params.get("open") if params.get("graph") in (None, levels.identity) else None
        opened = None if opened is None else server.structure(opened, list[str])
        return overview(
            levels, opened, offset, follow=bool(params.get("follow")), is_unfolded=bool(params.get("unfold"))
        )

    def answer_search(levels: Levels, _: int, params: dict[str, Any]) -> list[Json]:
        limit = max(server.structure(params.get("limit") or MATCHES, int), 1)
        return search(levels, server.structure(params["query"], str), limit)

    def answer_ends(levels: Levels, _: int, params: dict[str, Any]) -> Json:
        return ends_of(levels, server.structure(params["value"], str))

    def answer_weight(levels: Levels, _: int, params: dict[str, Any]) -> Json | str:
        owner, name = levels.owner_of(server.structure(params["value"], str))
        if (tensor := levels.values.tensors.get(owner.values.key(name))) is None:
            return "The model stores no such tensor."
        start = max(server.structure(params.get("start") or 0, int), 0)
        return weight_report(tensor, levels.view.snapshot.inference.environment.weights, start)

    async def show_graph(argument: dict[str, Any]) -> str:
        view = await server.view(argument["uri"], complete=True)
        if view.embedded is not None:
            raise OnnxLspError("this works in a file of ONNX text, and not in the strings of another language")
        require_readable(view.snapshot, view.path)
        position = argument.get("position") if view.origin is None else None
        offset = view.offset(server.structure(position, lsp.Position)) if position else None

        def page() -> str:
            subject = Subject(view, has_short_names=not view.is_own_text, has_positions=False)
            lines = [("", line.title) for line in verdicts(view)]
            return page_of(subject, _name_of(view), lines, offset, with_weights=bool(argument.get("weights")))

        return await show_page(server, _name_of(view), page)

    async def compare_graphs(argument: dict[str, Any]) -> str:
        view = await view_with_reference(server, argument["uri"])
        result = await asyncio.to_thread(compared, view.snapshot.context)
        name, other = _name_of(view), result.reference.path.name
        return await show_page(server, f"{name} against {other}", lambda: page_of_changes(result.outcome, name, other))

    feature("onnx/overview", answer_overview, lambda params: bool(params.get("exact")) or params.get("open") is None)
    feature("onnx/searchGraph", answer_search, lambda _: True)
    feature("onnx/valueEnds", answer_ends)
    feature("onnx/weight", answer_weight)
    server.commands |= {"onnx-lsp.showGraph": show_graph, "onnx-lsp.compareGraphs": compare_graphs}
    server.on_close.append(lambda _: latest.clear())


def _name_of(view: View) -> str:
    return view.path.name if view.path else "model"
