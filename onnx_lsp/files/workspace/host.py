"""The files around one document, as analysis sees them."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.config import file_layers, read_target
from onnx_lsp.files.workspace.documents import Document, read_document, text_document
from onnx_lsp.files.workspace.models import require_no_syntax_errors
from onnx_lsp.files.workspace.origins import source_of
from onnx_lsp.files.workspace.projects import is_inside, project_of, real_path
from onnx_lsp.files.workspace.stamps import Stamp, Stamps, stamp_of
from onnx_lsp.files.workspace.weights import FolderWeights
from onnx_lsp.graph.shapes.inference import Environment, infer
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.lint.project.host import OtherModel
from onnx_lsp.lint.project.run_results import MODULE_REFERENCE, LastRun, Misfit, NotExportedError, SampleFit, is_module
from onnx_lsp.lint.project.settings import HOW_TO_TRUST, Layer, read_layer
from onnx_lsp.targets.catalog import Target
from onnx_lsp.text.proto.externals import externals_in
from onnx_lsp.text.spec.weights import Weights, WeightsError, available
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source
from onnx_lsp.text.syntax.tree import Graph, Tree

if TYPE_CHECKING:
    from onnx_lsp.running.pytorch.exports import Export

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
        self.searches_weights = False
        self.pinned: Mapping[str, Any] = {}  # settings for a read-only text, which can hold no directive
        self.asked: Mapping[str, Any] = {}  # settings that a command has asked for, until another takes them back
        self.opened: Path | None = (
            Path()
        )  # the folder that the user works in, which bounds a project with no repository
        self.confirmed: Container[Path] = ()  # paths in settings that the user has agreed to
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
        host.pinned, host.obstacle, host._stamps = self.pinned, self.obstacle, self._stamps.copy()
        host.opened, host.confirmed = self.opened, self.confirmed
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

    def begin_analysis(self, shown: Path | None = None) -> None:
        """From here on, only later changes make it outdated. `shown` is the file that the text is a view of."""
        self._stamps.renew()  # or a file that is no longer read would count as changed for ever
        if shown:
            self._stamps.note(shown)
        if self._model and (weights := self._model[1].inference.environment.weights) and weights.is_outdated:
            self._model = None

    def uses(self, path: Path) -> bool:
        return path in self._stamps

    def layers(self) -> tuple[Layer, ...]:
        pinned = (Layer(self.pinned, self.folder, "this view's settings", by_user=True),) if self.pinned else ()
        files = map(self._unless_linked_out, file_layers(self.folder, self._stamps) if self.folder else ())
        asked = (Layer(self.asked, self.folder, "the last command", wins=True, by_user=True),) if self.asked else ()
        return (*files, *self.overrides, *pinned, *asked)

    def _unless_linked_out(self, layer: Layer) -> Layer:
        """A settings file may be a link to any other file, which the complaints about it would quote."""
        assert layer.folder
        file, is_trusted = layer.folder / layer.origin, any(given.trusts_all for given in self.overrides)
        if is_trusted or not file.is_symlink() or not (cause := self.way_out(file, layer.folder)):
            return layer
        return Layer({}, layer.folder, layer.origin, error=f"it is not used: {cause}; {HOW_TO_TRUST}")

    def way_out(self, path: Path, folder: Path | None) -> str | None:
        if path in self.confirmed or not path.is_absolute():  # a text with no folder can read no relative path
            return None
        if folder is None:
            return f"it names {path}, and a text with no folder has no project"
        project, module = project_of(folder, self.opened), MODULE_REFERENCE.fullmatch(path.name)
        # A reference of that name reads the Python file, and any other setting reads the name as it stands.
        for file in (path.with_name(module[1]), path) if module else (path,):
            if not is_inside(file, project):
                return f"{file} leads out of the project {project}"
        named = _files_named_in(path, self._stamps.note(path)) if path.suffix.lower() == ".json" else ()
        outside = next((each for each in named if not is_inside(each, project)), None)
        return f"{path.name} names {outside}, which leads out of the project {project}" if outside else None

    def _version(self, path: Path) -> tuple[Path, object, str | None]:
        if not path.is_absolute():
            raise OnnxLspError(f"`{path}` is a relative path, and this text has no folder; save it first")
        self._stamps.note(path)  # a link may come to lead elsewhere
        path = real_path(path)
        return path, self._stamps.note(path), self._open_text(path)

    def functions_in(self, path: Path) -> tuple[Graph, ...]:
        version = self._version(path)
        if path not in self._libraries or self._libraries[path][0] != version:
            text = read_document(path).text if version[2] is None else version[2]
            tree = parse(text, kind="function" if "ir_version" not in text else None)
            require_no_syntax_errors(tree, path)
            self._libraries[path] = version, tuple(tree.functions)
        return self._libraries[path][1]

    def target_in(self, path: Path) -> Target:
        return read_target(path, self._version(path)[1])

    def sample_fit(self, path: Path, graph: Graph, dims: Mapping[str, int]) -> SampleFit:
        from onnx_lsp.running.samples.feeding import feed, inputs_of
        from onnx_lsp.running.samples.sample_files import read_sample

        inputs, known = inputs_of(graph, {}), self._samples.get(path)
        if known is None or known[0] != (inputs, dims) or known[1].changed:
            stamps = Stamps()
            try:
                sample = read_sample(path, lambda p: (stamps.note(p), self._version(p)))
                feeds = feed(sample, inputs, dims)
                # Sizes that contradict the declarations would make false errors of the nodes.
                fit = SampleFit({} if feeds.misnamed else feeds.dims, tuple(feeds.misfits), tuple(feeds.misnamed))
            except OnnxLspError as error:
                fit = SampleFit(misfits=(Misfit(None, str(error)),))
            known = self._samples[path] = (inputs, dims), stamps, fit
        return known[2]

    def _export(self, reference: Path, like: Graph | None) -> Export:
        from onnx_lsp.running.pytorch import exports

        self._version(reference)
        if export := exports.cached(reference, like, self._stamps.note):
            return export
        raise NotExportedError(
            f"`{reference.name}` has no export of its present code, so nothing is compared; `onnx-lsp run`, or the "
            "editor's Compare, runs its Python and makes one"
        )

    def module_misfits(self, path: Path, graph: Graph) -> list[Misfit]:
        from onnx_lsp.running.pytorch.signature import misfits
        from onnx_lsp.running.samples.feeding import inputs_of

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
            inference = infer(tree, Environment(weights=_watching(document.weights_or_folder(), tree)))
            self._model = version, OtherModel(path, Source(document.text), inference)
        return self._model[1]


@lru_cache(maxsize=64)
def _files_named_in(sample: Path, _: Stamp) -> list[Path]:
    from onnx_lsp.running.samples.sample_files import files_named_in

    return files_named_in(sample)


def _watching(weights: Weights | None, tree: Tree) -> Weights | None:
    """Has the weights look at each data file, since a runtime reads those by itself and they would miss a change."""
    for location in {external.location for external, _ in externals_in(tree)}:
        with suppress(WeightsError):  # whoever reads it reports that
            available(weights).size(location)
    return weights


def require_readable(snapshot: Snapshot, path: Path | None) -> None:
    """For jobs that need the whole model."""
    if obstacle := snapshot.host.obstacle:
        raise OnnxLspError(obstacle)
    if not snapshot.tree.graphs and snapshot.findings:
        raise OnnxLspError(f"{path or 'the text'}: {snapshot.findings[0].message}")
    require_no_syntax_errors(snapshot.tree, path)


def overrides(values: Mapping[str, Any], origin: str) -> tuple[Layer, ...]:
    """Settings that a caller gives outright. None and empty tables are left out; a bad one raises OnnxLspError.

    `trust` may stand among them. It is no setting, so that no file can give it.
    """
    given = {key: str(v) if isinstance(v, Path) else v for key, v in values.items() if v is not None and v != {}}
    trusts_all = bool(given.pop("trust", False))
    layer = Layer(given, Path.cwd(), origin, by_user=True, trusts_all=trusts_all)
    if complaints := read_layer(layer)[1]:
        raise OnnxLspError(str(complaints[0]))
    return (layer,)


def arguments(settings: Mapping[str, Any], origin: str) -> tuple[Layer, ...]:
    """They say what to do this once, so no directive overrules them."""
    return tuple(layer._replace(wins=True) for layer in overrides(settings, origin))


def analyze_document(document: Document, layers: tuple[Layer, ...] = ()) -> Snapshot:
    """A complete analysis. Text with no path has no weights or settings files beside it."""
    return analyze(source_of(document), FileHost(document.path, layers, document.weights), kind=document.kind)
