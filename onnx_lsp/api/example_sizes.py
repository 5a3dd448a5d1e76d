"""Sizes to give figures at, where the user has bound none."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from onnx_lsp.analysis.breakdown import USUAL_SIZE
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.runtime.feeding import inputs_of
from onnx_lsp.runtime.seeding import sizes_for
from onnx_lsp.shapes.expressions import Symbol, lone_atom
from onnx_lsp.shapes.inference import Inference

_PICTURE = 224


def usual_sizes(inference: Inference) -> dict[Symbol, int]:
    """A batch of 1, the sides of a picture at 224, and any other size at 128."""
    sizes: dict[Symbol, int] = {}
    for given in inputs_of(inference.main.graph, inference.environment.dims) if inference.main else ():
        shape = given.fact.shape or ()
        is_picture = len(shape) == 4 and not {1, 3}.isdisjoint(shape[1::2])
        for axis, size in enumerate(shape):
            if isinstance(symbol := lone_atom(size), Symbol):
                is_batch = axis == 0 and len(shape) > 1
                sizes.setdefault(symbol, 1 if is_batch else _PICTURE if is_picture else USUAL_SIZE)
    return sizes


def example_sizes(inference: Inference, wanted: Mapping[Symbol, int]) -> dict[Symbol, int]:
    """The nearest to the wanted ones, or else to the usual ones, that the model takes."""
    usual = {symbol: wanted.get(symbol, size) for symbol, size in usual_sizes(inference).items()}
    with suppress(OnnxLspError):
        if inference.main:
            return sizes_for(
                inputs_of(inference.main.graph, inference.environment.dims), inference.main.conditions, usual
            )
    return usual
