"""`onnx_lsp.info`. It stands here, and not in `api/`, since a notebook shows its result with the graph."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from onnx_lsp.api.info_text import facts
from onnx_lsp.api.informing import Info, Survey
from onnx_lsp.files.workspace.documents import ModelLike, as_document
from onnx_lsp.processes import Monitor


def info(
    model: ModelLike,
    *,
    dims: Mapping[str, int] | None = None,
    depth: int | None = None,
    profile: bool = False,
    sample: Any = None,
    force: bool = False,
    target: str | Sequence[str] | None = None,
    trust: bool = False,
) -> Info:
    """What a model is made of, and what it costs. It reads no weights unless it is to `profile` the model.

    `dims` binds dimension names to sizes, and `depth` limits the levels of `blocks`. `sample` and `force` are for the
    profile, as in `run`. `target` picks the runtimes to sum up; OpenVINO, OpenCV and tract then run the model, if they
    are installed. `trust` is as for `check`. A notebook shows the result with the model's graph.
    """
    survey = Survey(as_document(model), dims or {}, "the call", target, trust=trust)
    if profile:
        sample = Path(sample).absolute() if isinstance(sample, str | Path) else sample
        survey.profile(sample, Monitor(), force=force, how_to_force="`force=True`")
    result = survey.info(depth)
    vars(result)["_html"] = partial(_html_of, survey, result)
    return result


def _html_of(survey: Survey, result: Info) -> str:
    """The summary stands outside the frame too, since a viewer that runs no scripts leaves that empty."""
    from onnx_lsp.ide.graph_view.page import page_of_survey

    summary = "\n".join(f"{heading:<12}{text}" for heading, text in facts(survey, result))
    frame = 'title="The graph" sandbox="allow-scripts" style="width: 100%; height: 640px; border: 0"'
    page = html.escape(page_of_survey(survey, result))
    return f'<pre>{html.escape(summary)}</pre><iframe {frame} srcdoc="{page}"></iframe>'
