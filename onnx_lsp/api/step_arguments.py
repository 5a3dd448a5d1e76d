"""Reads the files that the argument of a step names, since a step itself reaches none."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.files.workspace.models import require_no_syntax_errors
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.inference import Environment
from onnx_lsp.passes.steps.registry import Part, Step
from onnx_lsp.running.samples.sample_files import read_sample
from onnx_lsp.targets.catalog import NO_RUNTIME, Target, complaint_about, is_a_file, target_named
from onnx_lsp.text.proto.externals import has_faulty_entries, readdressed
from onnx_lsp.text.spec.weights import available
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source


def argument_for(step: Step, given: Any, host: FileHost, weights: InlineWeights) -> Any:
    """Returns what the step takes. What does not fit is passed on as it is, and the step refuses it."""
    if step.takes is Target and isinstance(given, str | os.PathLike):
        return _target(os.fspath(given), host)
    if step.takes is Part and given is not None and not isinstance(given, bool | list):
        return _part(given, weights)
    if step.reads_arrays and isinstance(given, Mapping):
        return {name: _array(name, value) for name, value in given.items()}
    return given


def _target(spelt: str, host: FileHost) -> Target:
    if is_a_file(spelt):
        return host.target_in(Path(spelt).absolute())
    if (slip := complaint_about(spelt)) or spelt == NO_RUNTIME:
        raise OnnxLspError(f"it {slip}" if slip else f"`{NO_RUNTIME}` is no runtime, and refuses nothing")
    return target_named(spelt)


def _part(given: Any, weights: InlineWeights) -> Part:
    """The part's large weights stay in its files, and the model's own store comes to lead there."""
    document = as_document(given)
    require_no_syntax_errors(tree := document.tree(), document.path)
    name = document.path.name if document.path else "the nodes" if tree.kind == "nodes" else "the part"
    if has_faulty_entries(tree):
        raise OnnxLspError(f"the external data of {name} has faulty entries; `check` shows where")
    own = document.weights_or_folder()
    text = readdressed(tree, lambda external: weights.borrow(available(own), external))
    return Part(name, Model(Source(text), parse(text, kind=tree.kind), Environment(weights=weights)))


def is_an_array_file(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and value.lower().endswith(".npy"))


def _array(name: str, value: Any) -> Any:
    if is_an_array_file(value):
        return read_sample(Path(value).absolute())
    try:
        return np.asarray(json.loads(value) if isinstance(value, str) else value)
    except (ValueError, OverflowError, RecursionError):
        raise OnnxLspError(
            f"the value of `{name}` is neither an .npy file nor a tensor in JSON, such as [[1, 2]]"
        ) from None
