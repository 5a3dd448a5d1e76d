"""The real values at the inputs of a cut, as a sample for the part."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any

from onnx_lsp.api.run_preparation import samples_of
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.safe_writes import write_file
from onnx_lsp.files.workspace.saving import Saved, format_of_target, save_document
from onnx_lsp.graph.model.handles import NodeHandle, ValueHandle
from onnx_lsp.graph.text_edits.directives import toml_value
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.passes.extraction.standalone import Standalone
from onnx_lsp.processes import Monitor
from onnx_lsp.running.runtimes.backends import choose_engine
from onnx_lsp.running.runtimes.runnable import Runnable, main_graph
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.feeding import feed, inputs_of
from onnx_lsp.running.samples.sample_files import write_sample
from onnx_lsp.running.verdicts.runs import values_on
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source


def sample_at(snapshot: Snapshot, part: Standalone, sample: Any, monitor: Monitor) -> dict[str, Any]:
    """The whole model runs on `sample` up to the cut, so it may well fail after that."""
    main_graph(snapshot.tree, "the model")
    if any(value.site.parent for value in part.sources):
        raise OnnxLspError("the values inside a body cannot be recorded; cut at its operands, or leave out the sample")
    model = Runnable(snapshot.source, snapshot.inference, choose_engine(None, snapshot.settings))
    names = [_inlined_name(model, value, part.call) for value in part.sources]
    inputs = inputs_of(main_graph(parse(part.text), "the part"), {})
    with WorkerClient(monitor) as worker:
        values = values_on(snapshot, model, worker, samples_of([sample])[0], names)
    recorded = {own: values[name] for own, name in zip(part.inputs, names, strict=True)}
    recorded |= {each.name: values[each.name] for each in inputs if each.has_default and each.name in values}
    if misfits := feed(recorded, inputs).misfits:
        raise OnnxLspError(f"the values at the cut do not fit the part: {misfits[0].message}")
    return recorded


def _inlined_name(model: Runnable, value: ValueHandle, call: NodeHandle | None) -> str:
    """In a function, it is the value of that call which gave the part its types."""
    if not value.site.is_function:
        return value.name
    for index, flat in enumerate(model.graph.nodes):
        node, calls = model.origin(index)
        if call and calls and calls[-1].span == call.span:
            own = (*node.syntax.inputs, *node.syntax.outputs)
            padded = (*flat.inputs, *[""] * (len(node.syntax.inputs) - len(flat.inputs)), *flat.outputs)
            if name := dict(zip(own, padded, strict=False)).get(value.name):
                return name
    raise OnnxLspError(f"`{value.name}` cannot be recorded: its function is not called from the main graph")


def packed(sample: dict[str, Any], *, is_plain: bool = False) -> bytes:
    write_sample(sample, file := BytesIO(), ".npz", is_plain=is_plain)
    return file.getvalue()


def save_with_sample(document: Document, target: Path, data: bytes, inputs: Collection[Path]) -> Saved:
    """Writes a part and, beside it, the sample that it names. A file that holds anything else is left alone."""
    format_of_target(target)  # refuses before anything is written
    path = next(path for path in _names(target) if not lexists(path) or _holds(path, data))
    directive = f"# onnx-lsp: sample = {toml_value(path.name)}{Source(document.text).newline}"
    with ExitStack() as undoing:
        if not path.exists():
            write_file(path, lambda file: file.write(data), replace=False)
            undoing.callback(path.unlink)
        saved = save_document(replace(document, text=directive + document.text), target, inputs=inputs)
        undoing.pop_all()
    return saved._replace(sample=path)


def _names(target: Path) -> Iterator[Path]:
    yield target.with_suffix(".npz")
    yield from (target.with_suffix(f".{number}.npz") for number in count(2))


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
