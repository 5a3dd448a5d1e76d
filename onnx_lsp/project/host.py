"""The way from an analysis to the files around its document."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from onnx_lsp.project.run_results import LastRun, Misfit, SampleFit
from onnx_lsp.project.settings import Layer
from onnx_lsp.shapes.inference import Inference
from onnx_lsp.spec.weights import Weights
from onnx_lsp.syntax.text import Source
from onnx_lsp.syntax.tree import Graph


class OtherModel(NamedTuple):
    path: Path
    source: Source
    inference: Inference


class Host(Protocol):
    """The files around a document. `workspace/` implements it; failures are OnnxLspError."""

    @property
    def folder(self) -> Path | None: ...

    @property
    def obstacle(self) -> str | None:
        """Why the view of a binary model does not show its file just now."""

    @property
    def weights(self) -> Weights | None:
        """The same object for as long as the files are unchanged."""

    def layers(self) -> tuple[Layer, ...]:
        """Settings from files, the editor and the command line, farthest first."""

    def functions_in(self, path: Path) -> tuple[Graph, ...]: ...

    def model(self, path: Path, like: Graph | None = None) -> OtherModel:
        """For a PyTorch module, its cached export: the one that was made for a graph `like` this, if there is one."""

    def module_misfits(self, path: Path, graph: Graph) -> Sequence[Misfit]: ...

    def sample_fit(self, path: Path, graph: Graph, dims: Mapping[str, int]) -> SampleFit: ...

    @property
    def last_run(self) -> Callable[[], LastRun | None]: ...
