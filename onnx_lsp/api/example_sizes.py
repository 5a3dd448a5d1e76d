"""Sizes to give figures at, where the user has bound none."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.shapes.expressions import Symbol, lone_atom
from onnx_lsp.graph.shapes.inference import Inference
from onnx_lsp.lint.analysis.breakdown import USUAL_SIZE
from onnx_lsp.running.samples.feeding import inputs_of
from onnx_lsp.running.samples.plans import conditions_of
from onnx_lsp.running.samples.seeding import sizes_for

_PICTURE = 224


def _usual_sizes(inference: Inference) -> dict[Symbol, int]:
    """A batch of 1, the sides of a picture at 224, and any other size at 128."""
    sizes: dict[Symbol, int] = {}
    for given in inputs_of(inference.main.graph, inference.environment.dims) if inference.main else ():
        shape = given.fact.shape or ()
        is_picture = len(shape) == 4 and not {1, 3}.isdisjoint(shape[1::2])
        is_state = len(shape) == 3 and isinstance(shape[0], int) and shape[0] > 1  # of a recurrent layer
        for axis, size in enumerate(shape):
            if isinstance(symbol := lone_atom(size), Symbol):
                is_batch = axis == (1 if is_state else 0) and len(shape) > 1
                sizes.setdefault(symbol, 1 if is_batch else _PICTURE if is_picture else USUAL_SIZE)
    return sizes


def example_sizes(inference: Inference, wanted: Mapping[str, int]) -> dict[Symbol, int]:
    """The nearest to the wanted ones, or else to the usual ones, that the model takes, if possible in every body."""
    usual = {symbol: wanted.get(symbol.name, size) for symbol, size in _usual_sizes(inference).items()}
    if main := inference.main:
        for conditions in (conditions_of(main), main.conditions):
            with suppress(OnnxLspError):
                return sizes_for(inputs_of(main.graph, inference.environment.dims), conditions, usual)
    return usual
