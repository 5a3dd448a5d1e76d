"""Extraction as the command line, the editor and the Python API do it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.detaching import detached
from onnx_lsp.files.workspace.documents import Document, ModelLike, as_document
from onnx_lsp.files.workspace.host import analyze_document, overrides, require_readable
from onnx_lsp.files.workspace.models import model_of
from onnx_lsp.files.workspace.saving import Saved, save_document, warnings_of
from onnx_lsp.graph.model.selection import chosen_nodes, graph_with_values
from onnx_lsp.graph.shapes.inference import infer
from onnx_lsp.graph.shapes.places import by_name, require_dimensions
from onnx_lsp.graph.text_edits.directives import toml_value
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.passes.extraction.cuts import Cut, cut_between, cut_of_nodes
from onnx_lsp.passes.extraction.standalone import Standalone, write_model
from onnx_lsp.processes import Monitor
from onnx_lsp.text.proto.externals import externals_in

if TYPE_CHECKING:
    import onnx

# The other settings, such as `reference` and `sample`, hold only for the whole model.
_KEPT_SETTINGS = ("dims", "target", "select", "ignore", "severity")
_SHOWN_ERRORS = 3


@dataclass(frozen=True, eq=False)
class Extracted:
    """A standalone model that was cut out of another. Its external data is still that of the other."""

    _part: Standalone
    _whole: Snapshot
    _path: Path | None
    sample: Mapping[str, Any] | None = field(default=None, repr=False)  # what its inputs hold when the whole runs

    @property
    def inputs(self) -> tuple[str, ...]:
        """Those that must be fed, in order."""
        return self._part.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._part.outputs

    @property
    def notes(self) -> tuple[str, ...]:
        """Choices that were made, such as inputs that were added."""
        return self._part.notes

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """What keeps it from passing onnx's full check: unknown ranks, missing weights, or the model's own errors."""
        trusting = overrides({"trust": self._whole.configuration.trusts_all}, "the call")
        findings = analyze_document(self._document(self._whole.host.folder), trusting).findings
        errors = [f.message for f in findings if f.severity == "error" and f.code != "missing-type"]
        more = [f"and {len(errors) - _SHOWN_ERRORS:,} more errors"] if len(errors) > _SHOWN_ERRORS else []
        return (*self._part.gaps, *errors[:_SHOWN_ERRORS], *more)

    @property
    def text(self) -> str:
        """Returns the part as it would read in the folder of the whole model."""
        return detached(self.text_in(self._whole.host.folder), self._whole.inference.environment.weights).text

    def text_in(self, folder: Path | None) -> str:
        newline = self._whole.source.newline
        return "".join(f"# onnx-lsp: {line}{newline}" for line in self._directives(folder)) + self._part.text

    def to_proto(self) -> onnx.ModelProto:
        """Returns the part with its weights read into it."""
        return model_of(self._document(None), load_weights=True)

    def save(self, path: str | os.PathLike[str]) -> list[str]:
        """In the format of the suffix, with the weights that it needs. Returns warnings about the file.

        It never writes over the whole model or its weights. Its `sample` goes beside it as an `.npz`.
        """
        return warnings_of(self.saved_as(Path(path)))

    def saved_as(self, target: Path) -> Saved:
        locations = {external.location for external, _ in externals_in(self._whole.tree)}
        inputs = [self._path.parent / location for location in locations] if self._path else []
        document = self._document(target.absolute().parent)
        if self.sample is None:
            return save_document(document, target, inputs=inputs)
        from onnx_lsp.api import cut_samples

        return cut_samples.save_with_sample(document, target, cut_samples.packed(dict(self.sample)), inputs)

    def _document(self, folder: Path | None) -> Document:
        return Document(self.text_in(folder), self._path, self._whole.inference.environment.weights, "model")

    def _directives(self, folder: Path | None) -> Iterator[str]:
        whole = self._whole
        written = {key for layer in whole.configuration.layers if layer.span for key in layer.values}
        if "schemas" in written and any(f.callee in self._part.callees for f in whole.inference.environment.library):
            yield f"schemas = {toml_value([_relative(path, folder) for path in whole.settings.schemas])}"
        for key in _KEPT_SETTINGS:
            value = getattr(whole.settings, key)
            if key == "dims":
                value = {name: size for name, size in value.items() if name in self._part.dimensions}
            if key in written and value:
                yield f"{key} = {toml_value(value)}"


def _relative(path: Path, folder: Path | None) -> str:
    try:
        return Path(os.path.relpath(path, folder) if folder else path).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def extract_cut(snapshot: Snapshot, cut: Cut, path: Path | None, dims: Mapping[str, int] | None = None) -> Extracted:
    """The `dims` setting is for checking, and does not fix the sizes of a cut; `dims` here does."""
    inference, dims = snapshot.inference, by_name(dims or {}, snapshot.tree.main)
    if inference.environment.dims != dims or not inference.complete:
        inference = infer(snapshot.tree, replace(inference.environment, dims=dims))
    return Extracted(write_model(snapshot.model, inference, cut), snapshot, path)


def extract_document(
    document: Document,
    inputs: Sequence[str],
    outputs: Sequence[str],
    nodes: Sequence[str],
    lines: Sequence[range],
    scope: str | None,
    dims: Mapping[str, int] | None,
    *,
    trust: bool = False,
) -> Extracted:
    if bool(inputs or outputs) == bool(nodes or lines):
        raise OnnxLspError("say what to extract: either inputs and outputs, or nodes and lines")
    overrides({"dims": dims}, "the call")  # refuses what is no size
    snapshot = analyze_document(document, overrides({"trust": trust}, "the call"))
    require_readable(snapshot, document.path)
    require_dimensions(dims, snapshot.tree.main)
    model = snapshot.model
    if nodes or lines:
        return extract_cut(snapshot, cut_of_nodes(chosen_nodes(model, nodes, lines, scope)), document.path, dims)
    site = graph_with_values(model, [*outputs, *inputs], scope)
    if not (outputs := outputs or list(site.graph.outputs.by_name)):
        raise OnnxLspError("the graph has no outputs, so those of the cut must be named")
    starts, ends = ([model.value(site, name) for name in dict.fromkeys(names)] for names in (inputs, outputs))
    return extract_cut(snapshot, cut_between(site, starts, ends), document.path, dims)


def with_sample(part: Extracted, sample: Any, monitor: Monitor) -> Extracted:
    from onnx_lsp.api.cut_samples import sample_at

    sample = Path(sample).absolute() if isinstance(sample, str | os.PathLike) else sample
    return replace(part, sample=sample_at(part._whole, part._part, sample, monitor))


def extract(
    model: ModelLike,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    *,
    nodes: Sequence[str] = (),
    lines: range | Sequence[range] = (),
    scope: str | None = None,
    dims: Mapping[str, int] | None = None,
    sample: Any = None,
    trust: bool = False,
) -> Extracted:
    """Cut a standalone model out of another.

    Give `outputs` for everything that they need, and `inputs` to stop earlier. Or give `nodes`, by label or result, and
    `lines` of the text, counted from 1. `scope` names the body or function to look in, where names are ambiguous.
    `dims` fixes dimensions to sizes. With a `sample` for the whole model, as `run` takes it, the part gets one of its
    own. `trust` is as for `check`.
    """
    inputs, outputs, nodes = ([names] if isinstance(names, str) else names for names in (inputs, outputs, nodes))
    stretches = [lines] if isinstance(lines, range) else lines
    part = extract_document(as_document(model), inputs, outputs, nodes, stretches, scope, dims, trust=trust)
    return part if sample is None else with_sample(part, sample, Monitor())
