"""The range of float16, and floats brought into it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.text.spec.weights import External

LARGEST = float(np.finfo(np.float16).max)
SMALLEST = float(np.finfo(np.float16).smallest_normal)  # below it, digits are lost
MASK_FILL = 30_000.0  # two masks and a score add up to a finite float16
HUGE = 1e8  # a smaller number may be meant as it is, and not as a mask


class Halved(NamedTuple):
    """Stored floats, to be converted whenever they are read."""

    floats: External
    fill: float


def clamped(array: NDArray[Any], fill: float) -> NDArray[Any]:
    """A finite number at or beyond the end of the range gets the magnitude `fill`."""
    is_beyond = np.abs(array) >= LARGEST
    if not is_beyond.any():
        return array
    return np.where(is_beyond & np.isfinite(array), np.copysign(np.float32(fill), array), array)


def halved(array: NDArray[Any], fill: float) -> NDArray[Any]:
    return clamped(array, fill).astype("<f2")
