"""A weight's range, histogram and values, for the view's panel."""

from __future__ import annotations

import math

import numpy as np

from onnx_lsp.ide.graph_view.operators import Json
from onnx_lsp.ide.tensor_summary import Statistics, number_text, pieces_of, strings_in
from onnx_lsp.text.spec import tensor_faults, tensors
from onnx_lsp.text.spec.weights import Weights, WeightsError
from onnx_lsp.text.syntax.tree import Tensor

_BARS = 40
_VALUES = 256  # in one answer


def weight_report(tensor: Tensor, weights: Weights | None, start: int = 0) -> Json | str:
    """Reads the whole tensor, and lists some values from `start` on. A text says why it cannot be read."""
    if not tensor_faults.is_readable(tensor):
        return "The values are not read, since the tensor has a fault."
    shape = tensors.dims_of(tensor)
    report: Json = {"shape": shape, "count": math.prod(shape), "start": start, "summary": "", "histogram": []}
    if tensor.type.element == "string":
        return report | {"values": strings_in(tensor)[start : start + _VALUES]}
    statistics, values, passed = Statistics(), list[str](), 0
    try:
        for piece in pieces_of(tensor, weights):
            statistics.add(piece)
            values += map(number_text, piece[max(start - passed, 0) :][: _VALUES - len(values)].tolist())
            passed += len(piece)
        if statistics.low < statistics.high:
            low, high, counts = float(statistics.low), float(statistics.high), np.zeros(_BARS, np.int64)
            for piece in pieces_of(tensor, weights):
                # Halved, the widest range of doubles does not overflow.
                wide = piece.astype(np.float64)
                places = (wide[np.isfinite(wide)] / 2 - low / 2) / (high / 2 - low / 2 or 1) * _BARS
                counts += np.bincount(places.astype(np.int64).clip(0, _BARS - 1), minlength=_BARS)
            report |= {
                "histogram": counts.tolist(),
                "range": [number_text(statistics.low), number_text(statistics.high)],
            }
    except WeightsError as error:
        return f"The values are not read: {error}."
    return report | {"summary": str(statistics), "values": values}
