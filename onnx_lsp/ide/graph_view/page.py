"""The graph view as one web page, which needs no server and no network."""

from __future__ import annotations

import base64
import gzip
import hashlib
import html
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

from onnx_lsp.api.info_text import facts
from onnx_lsp.api.informing import Info, Survey
from onnx_lsp.ide.graph_view.levels import Levels, Subject
from onnx_lsp.ide.graph_view.operators import Json
from onnx_lsp.ide.graph_view.overview import boxes_in, first_opened, heading_of, open_items
from onnx_lsp.ide.graph_view.places import chain_at, graph_at
from onnx_lsp.ide.graph_view.weights import weight_report
from onnx_lsp.ide.view import View

_IMPORT = re.compile(r'^import [^;]* from "\./(\w+)\.js";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def page_of_survey(survey: Survey, info: Info, *, with_weights: bool = False) -> str:
    seconds = survey.times.by_node if survey.times else {}
    subject = Subject(View(survey.snapshot), has_positions=False, seconds=seconds, breakdown=survey.breakdown)
    title = survey.document.path.name if survey.document.path else info.name
    return page_of(subject, title, facts(survey, info), with_weights=with_weights)


def page_of(
    subject: Subject,
    title: str,
    lines: Sequence[tuple[str, str]],
    offset: int | None = None,
    *,
    with_weights: bool = False,
) -> str:
    """The lines stand beside the graph, each under a heading that may be empty. It opens at the offset in the text."""
    subject = replace(subject, has_weights=with_weights)
    tops = {site: Levels(subject, site) for site in subject.view.snapshot.model.top_level}
    graphs = {top.identity: _whole(top) for top in tops.values()}
    first = tops[site] if (site := graph_at(subject.view, offset or 0)) else None
    start = {"graph": first.identity, "chain": [] if offset is None else chain_at(first, offset)} if first else None
    data = {"title": title, "facts": lines, "graphs": graphs, "start": start}
    text = json.dumps(data, default=_no_position, separators=(",", ":"), check_circular=False)
    # Packed, the model's own text can never end the element that holds it.
    packed = base64.b64encode(gzip.compress(text.encode(), 2, mtime=0)).decode()
    script = _bundled("page", set())
    style = "".join(map(_asset, ("page.css", "style.css", "panel.css")))
    policy = f"default-src 'none'; style-src {_pin(style)}; script-src {_pin(script)}"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width">
<title>{html.escape(title.encode(errors="replace").decode())}</title>
<style>{style}</style>
</head>
<body>
<script type="text/plain" id="model">{packed}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def _whole(top: Levels) -> Json:
    levels = {graph.id_of(item): {"boxes": boxes_in(graph, item)} for graph, item in open_items(top, None)}
    for graph in top.walk():
        for name in graph.structure.hierarchy.wiring.weights:  # Find takes also those that nothing reads
            graph.values.key(name)
    weights = top.view.snapshot.inference.environment.weights
    tensors = top.values.tensors if top.subject.has_weights else {}
    return heading_of(top, first_opened(top)) | {
        "focus": [],
        "levels": levels,
        "values": top.values.table,
        "operators": top.operators,
        "weights": {key: weight_report(tensor, weights) for key, tensor in tensors.items()},
    }


def _asset(name: str) -> str:
    return (files("onnx_lsp") / "viewer" / name).read_text("utf-8")


def _bundled(module: str, taken: set[str]) -> str:
    """Returns a module after those that it imports. They then share one scope."""
    if module in taken:
        return ""
    taken.add(module)
    text = _asset(f"{module}.js")
    return "".join(_bundled(other, taken) for other in _IMPORT.findall(text)) + _EXPORT.sub("", _IMPORT.sub("", text))


def _no_position(_: Any) -> None:
    """There is no text to go to."""


def _pin(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
