"""The graph view as one web page, which needs no server and no network."""

from __future__ import annotations

import base64
import gzip
import hashlib
import html
import json
import re
from importlib.resources import files
from typing import Any

from onnx_lsp.api.info_text import facts
from onnx_lsp.api.informing import Info, Survey
from onnx_lsp.ide.graph_view.levels import DEFAULT_SIZE, Levels
from onnx_lsp.ide.graph_view.overview import overview, parts_in
from onnx_lsp.ide.view import View

_MODULES = ("elements", "layers", "layout", "drawing", "camera", "numbers", "exporting", "search", "view", "page")
_MODULE_SYNTAX = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


def page_of(survey: Survey, info: Info) -> str:
    view, graphs = View(survey.snapshot), {}
    for site in survey.snapshot.model.graphs():
        seconds = survey.times.by_node.get(site) if survey.times else None
        levels = Levels(view, site, DEFAULT_SIZE, has_short_names=True, seconds=seconds)
        graphs[levels.identity] = overview(levels, None) | {
            "levels": {p.id: levels.level(p) for p in parts_in(levels.root)}
        }
    title = survey.document.path.name if survey.document.path else info.name
    data = {"title": title, "facts": facts(survey, info), "graphs": graphs}
    # Packed, the model's own text can never end the element that holds it.
    packed = base64.b64encode(gzip.compress(json.dumps(data, default=_no_position).encode(), 6, mtime=0)).decode()
    assets = files("onnx_lsp") / "viewer"
    script = "".join(_MODULE_SYNTAX.sub("", (assets / f"{name}.js").read_text("utf-8")) for name in _MODULES)
    style = "".join((assets / name).read_text("utf-8") for name in ("page.css", "style.css"))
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


def _no_position(_: Any) -> None:
    """There is no text to go to."""


def _pin(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
