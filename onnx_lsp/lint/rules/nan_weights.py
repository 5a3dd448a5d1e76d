"""NaNs in the weights that a text does not spell out. `tensor_faults` finds those that it does."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from onnx_lsp import limits
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.rules.checks import slow_check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.text.spec import tensor_faults, tensors
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.spec.weights import PIECE_BYTES, External, Weights, WeightsError
from onnx_lsp.text.syntax.literal_sites import literals_in

rule(
    "nan-weight",
    "warning",
    """
    A weight holds a NaN, which spreads to every result that is computed from it.

    It is the mark of a training run that diverged, or of a conversion that went wrong. A constant of one element is not
    reported, since models fill with NaN on purpose. An editor looks only at the values in the text. `onnx-lsp check`
    also reads up to 64 MB of a model's other `float`, `double` and `float16` weights, the smallest first.
    """,
    bad="g (float[2] x) => (float[2] y) <float[2] w = {1, nan}> { y = Mul (x, w) }",
    good="g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul (x, w) }",
)


@slow_check(lambda context: context.host.searches_weights and context.settings.reports("nan-weight"))
def stored_nans(context: Context) -> Iterator[Finding]:
    weights, room = context.inference.environment.weights, limits.VERIFIED_BYTES
    stored = [
        (external, start, tensor)
        for start, tensor in (literals_in(context.tree) if '"location"' in context.tree.text else ())
        if tensor.external and tensor.type.element in tensor_faults.SEARCHED_FOR_NANS
        if tensor_faults.is_readable(tensor) and (external := tensors.external_of(tensor))
    ]
    for external, start, tensor in sorted(stored, key=lambda each: each[0].length):
        if weights is None or (room := room - external.length) < 0:
            return
        with suppress(WeightsError):  # the rule `external-data` reports it
            count = _nans_in(weights, external, tensor.type.element)
            if fault := tensor_faults.nan_fault(tensor, count, math.prod(tensors.dims_of(tensor))):
                yield Finding(fault.code, fault.span.shifted(start), fault.message)


def _nans_in(weights: Weights, external: External, element: str) -> int:
    weights.require(external)
    end = external.offset + external.length
    starts = range(external.offset, end, PIECE_BYTES)
    pieces = (weights.read_unchecked(external.location, start, min(PIECE_BYTES, end - start)) for start in starts)
    return sum(int(np.count_nonzero(np.isnan(np.frombuffer(piece, dtype_of(element))))) for piece in pieces)
