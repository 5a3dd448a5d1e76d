"""Models with their inputs: onnx's conformance cases, and files."""

from __future__ import annotations

import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    feeds: list[onnx.TensorProto] | None  # None if an input is no tensor


def case_in(path: Path) -> Case:
    """Reads a model, and its inputs from the .npz file beside it."""
    with np.load(path.with_suffix(".npz")) as arrays:
        return Case(path.stem, onnx.load(path), [numpy_helper.from_array(arrays[name], name) for name in arrays])


@cache
def conformance_cases() -> list[Case]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    return [Case(case.name, case.model, _feeds(case.model, case.data_sets[0][0])) for case in cases]


def _feeds(model: onnx.ModelProto, values: list[object]) -> list[onnx.TensorProto] | None:
    if not all(given.type.HasField("tensor_type") for given in model.graph.input):
        return None
    feeds = []
    for given, value in zip(model.graph.input, values, strict=True):
        array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
        feeds.append(numpy_helper.from_array(array, given.name))
    return feeds
