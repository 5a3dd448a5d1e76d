"""The way from an analysis to the files around its document."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from onnx_lsp.graph.shapes.inference import Inference
from onnx_lsp.lint.project.run_results import LastRun, Misfit, SampleFit
from onnx_lsp.lint.project.settings import Layer
from onnx_lsp.targets.catalog import Target
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.text import Source
from onnx_lsp.text.syntax.tree import Graph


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

    @property
    def searches_weights(self) -> bool:
        """Whether the checks may read large weights, which opening a file never does."""

    def layers(self) -> tuple[Layer, ...]:
        """Settings from files, the editor and the command line, farthest first."""

    def way_out(self, path: Path, folder: Path | None) -> str | None:
        """Says how a path that a file in the folder names leads out of its project. None if it may be read."""

    def functions_in(self, path: Path) -> tuple[Graph, ...]: ...

    def target_in(self, path: Path) -> Target: ...

    def model(self, path: Path, like: Graph | None = None) -> OtherModel:
        """For a PyTorch module, its cached export: the one that was made for a graph `like` this, if there is one."""

    def module_misfits(self, path: Path, graph: Graph) -> Sequence[Misfit]: ...

    def sample_fit(self, path: Path, graph: Graph, dims: Mapping[str, int]) -> SampleFit: ...

    @property
    def last_run(self) -> Callable[[], LastRun | None]: ...
