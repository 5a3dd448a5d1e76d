"""An objection in its place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnx_lsp.graph.shapes.problems import fill_names
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.problems import TargetProblem
from onnx_lsp.targets.sorting import Place
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.text import Span


class PlacedProblem(NamedTuple):
    """An objection, with all the nodes that it is against, or else with its place in the header or the interface."""

    problem: TargetProblem
    nodes: Sequence[Place] = ()  # in the order of the text
    span: Span | None = None
    about: str = ""  # a few words for that place

    @property
    def subject(self) -> str:
        return self.about or str(self.nodes[0].site.graph.nodes[self.nodes[0].at].operation.callee)

    def message(self, target: Target) -> str:
        text, step = self.problem.message, self.problem.step
        if self.nodes:
            site, at = self.nodes[0]
            text = fill_names(text, site.graph.nodes[at].inputs)
        count = f" ({counted(len(self.nodes), 'node')})" if self.nodes[1:] else ""
        return f"{target} {text}{count}" + (f"; try `onnx-lsp edit {step}`" if step else "")
