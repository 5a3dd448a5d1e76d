"""Sets and removes entries of a model's metadata."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.text_edits.headers import set_metadata
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.passes.steps.surgery.places import main_of
from onnx_lsp.text.syntax.spelling import did_you_mean
from onnx_lsp.text.syntax.text import Span


def _entries(model: Model) -> Iterator[Choice]:
    header = model.top_level[0].graph.header
    return (Choice(pair.key, str(pair.value)) for pair in (header.pairs("metadata_props") if header else ()))


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    main = model.main
    if main and main.graph.header and main.origin <= selection.start < main.name_span.start:
        yield Offer("Set an entry of the metadata…")


@step(
    "metadata",
    "Set entries of the metadata",
    kind="refactor.rewrite.metadata",
    offers=_offers,
    words="KEY=VALUE...",
    promise=None,
)
def change_metadata(edit: Editor, entries: dict[str, object]) -> None:
    """An empty value removes an entry."""
    main, present = main_of(edit.model), dict(_entries(edit.model))
    if not main.graph.header:
        raise OnnxLspError("the text has no header to hold metadata")
    given = {key: str(value) for key, value in entries.items()}
    if absent := next((key for key, value in given.items() if not value and key not in present), None):
        raise OnnxLspError(f"the metadata has no `{absent}` to remove{did_you_mean(absent, present)}")
    set_metadata(edit.text, main, given)
    if dict(_entries(edit.commit())) != {
        key: value for key, value in (present | given).items() if value or key not in given
    }:
        raise OnnxLspError("ONNX text cannot hold that entry as it is")
