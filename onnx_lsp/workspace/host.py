"""The files around one document, as analysis sees them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_lsp.analysis.snapshot import Snapshot, analyze
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.project.host import OtherModel
from onnx_lsp.project.run_results import LastRun, Misfit, NotExportedError, SampleFit, is_module
from onnx_lsp.project.settings import Layer, read_layer
from onnx_lsp.shapes.inference import Environment, infer
from onnx_lsp.spec.weights import Weights
from onnx_lsp.syntax.parser import parse
from onnx_lsp.syntax.text import Source
from onnx_lsp.syntax.tree import Graph
from onnx_lsp.workspace.config import file_layers
from onnx_lsp.workspace.documents import Document, read_document, text_document
from onnx_lsp.workspace.models import require_no_syntax_errors
from onnx_lsp.workspace.origins import source_of
from onnx_lsp.workspace.stamps import Stamps, stamp_of
from onnx_lsp.workspace.weights import FolderWeights

if TYPE_CHECKING:
    from onnx_lsp.runtime.pytorch.exports import Export

OpenText = Callable[[Path], str | None]


class FileHost:
    """Lives as long as its document, and reads a file again only once it has changed."""

    def __init__(
        self,
        path: Path | None,
        overrides: tuple[Layer, ...] = (),
        weights: Weights | None = None,
        open_text: OpenText = lambda _: None,
    ) -> None:
        """`overrides` come from the editor or the command line. `open_text` gives a file's unsaved text."""
        self.path = path
        self.folder = path.absolute().parent if path else None
        self.obstacle: str | None = None  # why the text cannot stand for its file just now
        self.overrides = overrides
        self.pinned: Mapping[str, Any] = {}  # settings for a read-only text, which can hold no directive
        self._own_weights = weights
        self._folder_weights = FolderWeights(path) if path else None
        self._open_text = open_text
        self._stamps = Stamps()
        self._libraries: dict[Path, tuple[object, tuple[Graph, ...]]] = {}
        self._model: tuple[object, OtherModel] | None = None
        self._samples: dict[Path, tuple[object, Stamps, SampleFit]] = {}
        self.last_run: Callable[[], LastRun | None] = lambda: None

    def with_layer(self, layer: Layer) -> FileHost:
        """For a job of its own, which may run beside this host's analysis."""
        host = FileHost(self.path, (*self.overrides, layer), self._own_weights, self._open_text)
        host.pinned, host.obstacle = self.pinned, self.obstacle
        return host

    @property
    def weights(self) -> Weights | None:
        if self._folder_weights and self._folder_weights.is_outdated:
            self._folder_weights = FolderWeights(self._folder_weights.model)
        return self._own_weights or self._folder_weights

    def use_weights(self, weights: Weights | None) -> None:
        """Those of a model that holds its own. None stands for the files in the folder."""
        self._own_weights = weights

    @property
    def is_outdated(self) -> bool:
        """Whether a file that the last analysis used has changed on disk."""
        reference = self._model[1].inference.environment.weights if self._model else None
        weights = (self._own_weights or self._folder_weights, reference)
        return self._stamps.changed or any(each and each.is_outdated for each in weights)

    def uses(self, path: Path) -> bool:
        return path in self._stamps

    def layers(self) -> tuple[Layer, ...]:
        pinned = (Layer(self.pinned, self.folder, "this view's settings"),) if self.pinned else ()
        return (*(file_layers(self.folder, self._stamps) if self.folder else ()), *self.overrides, *pinned)

    def _version(self, path: Path) -> tuple[Path, object, str | None]:
        if not path.is_absolute():
            raise OnnxLspError(f"`{path}` is a relative path, and this text has no folder; save it first")
        self._stamps.note(path)  # a link may come to lead elsewhere
        path = path.resolve()
        return path, self._stamps.note(path), self._open_text(path)

    def functions_in(self, path: Path) -> tuple[Graph, ...]:
        version = self._version(path)
        if path not in self._libraries or self._libraries[path][0] != version:
            text = read_document(path).text if version[2] is None else version[2]
            tree = parse(text, kind="function" if "ir_version" not in text else None)
            require_no_syntax_errors(tree, path)
            self._libraries[path] = version, tuple(tree.functions)
        return self._libraries[path][1]

    def sample_fit(self, path: Path, graph: Graph, dims: Mapping[str, int]) -> SampleFit:
        from onnx_lsp.runtime.feeding import feed, inputs_of
        from onnx_lsp.runtime.sample_files import read_sample

        inputs, known = inputs_of(graph, {}), self._samples.get(path)
        if known is None or known[0] != (inputs, dims) or known[1].changed:
            stamps = Stamps()
            try:
                sample = read_sample(self._version(path)[0], lambda p: (stamps.note(p), self._version(p)))
                feeds = feed(sample, inputs, dims)
                # Sizes that contradict the declarations would make false errors of the nodes.
                fit = SampleFit({} if feeds.misnamed else feeds.dims, tuple(feeds.misfits), tuple(feeds.misnamed))
            except OnnxLspError as error:
                fit = SampleFit(misfits=(Misfit(None, str(error)),))
            known = self._samples[path] = (inputs, dims), stamps, fit
        return known[2]

    def _export(self, reference: Path, like: Graph | None) -> Export:
        from onnx_lsp.runtime.pytorch import exports

        if export := exports.cached(self._version(reference)[0], like, self._stamps.note):
            return export
        raise NotExportedError(
            f"`{reference.name}` has no export of its present code, so nothing is compared; `onnx-lsp run`, or the "
            "editor's Compare, runs its Python and makes one"
        )

    def module_misfits(self, path: Path, graph: Graph) -> list[Misfit]:
        from onnx_lsp.runtime.feeding import inputs_of
        from onnx_lsp.runtime.pytorch.signature import misfits

        return list(misfits(self._export(path, graph).signature, inputs_of(graph, {})))

    def model(self, path: Path, like: Graph | None = None) -> OtherModel:
        if is_module(path):
            path = self._export(path, like).model
        version = self._version(path)
        before = self._model[1] if self._model and self._model[1].path == path else None
        weights = before.inference.environment.weights if before else None
        if weights and weights.is_outdated:
            self._model = None
        if self._model is None or self._model[0] != version:
            self._model = None
            if version[2] is None and stamp_of(path) is None:
                raise OnnxLspError(f"there is no file {path}")
            document = read_document(path) if version[2] is None else text_document(version[2], path)
            tree = parse(document.text, before.inference.tree if before else None, document.kind)
            require_no_syntax_errors(tree, path)
            inference = infer(tree, Environment(weights=document.weights_or_folder()))
            self._model = version, OtherModel(path, Source(document.text), inference)
        return self._model[1]


def require_readable(snapshot: Snapshot, path: Path | None) -> None:
    """For jobs that need the whole model."""
    if obstacle := snapshot.host.obstacle:
        raise OnnxLspError(obstacle)
    if not snapshot.tree.graphs and snapshot.findings:
        raise OnnxLspError(f"{path or 'the text'}: {snapshot.findings[0].message}")
    require_no_syntax_errors(snapshot.tree, path)


def overrides(values: Mapping[str, Any], origin: str) -> tuple[Layer, ...]:
    """Settings that a caller gives outright. None and empty tables are left out; a bad one raises OnnxLspError."""
    given = {key: str(v) if isinstance(v, Path) else v for key, v in values.items() if v is not None and v != {}}
    layer = Layer(given, Path.cwd(), origin)
    if complaints := read_layer(layer)[1]:
        raise OnnxLspError(str(complaints[0]))
    return (layer,)


def arguments(settings: Mapping[str, Any], origin: str) -> tuple[Layer, ...]:
    """They say what to do this once, so no directive overrules them."""
    return tuple(layer._replace(wins=True) for layer in overrides(settings, origin))


def analyze_document(document: Document, layers: tuple[Layer, ...] = ()) -> Snapshot:
    """A complete analysis. Text with no path has no weights or settings files beside it."""
    return analyze(source_of(document), FileHost(document.path, layers, document.weights), kind=document.kind)
