"""Single elements of small tensors: how they are held, converted between types, and shown.

A size that passes through a float is taken to be below 2**24, where a float still holds every whole number.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Expr, Symbol

_INTEGER_BITS = {f"{sign}int{bits}": bits for sign in ("", "u") for bits in (8, 16, 32, 64)}
_FLOATS: dict[str, type[np.floating[Any]]] = {"float": np.float32, "double": np.float64, "float16": np.float16}
_LARGEST_DENOMINATOR = 1024
_SIZES_TRIED = 1 << 16


@dataclass(frozen=True, slots=True)
class Ratio:
    """The float nearest to a quotient of sizes, on its way to Floor, Ceil or Cast. The denominator is positive."""

    numerator: Dim
    denominator: Dim

    @property
    def is_exact(self) -> bool:
        return isinstance(self.denominator, int) and self.denominator.bit_count() == 1


# Booleans are 0 and 1. An Expr in a float tensor is that whole number.
Element: TypeAlias = Dim | float | Ratio


def is_integer_type(element: str) -> bool:
    return element in _INTEGER_BITS


def is_tracked(element: str) -> bool:
    return element == "bool" or element in _INTEGER_BITS or element in _FLOATS


def show(value: Element) -> str:
    if isinstance(value, Ratio):
        parts = map(dim_text.show, (value.numerator, value.denominator))
        return " / ".join(f"({part})" if " " in part else part for part in parts)
    return f"{value:g}" if isinstance(value, float) else dim_text.show(value)


def substituted(value: Element, value_of: Callable[[Symbol], Dim | None]) -> Element:
    if isinstance(value, Ratio):
        return ratio(dims.substitute(value.numerator, value_of), dims.substitute(value.denominator, value_of))
    return dims.substitute(value, value_of) if isinstance(value, Expr) else value


def ratio(numerator: Dim, denominator: Dim) -> Element:
    if isinstance(denominator, int) and denominator < 0:
        numerator, denominator = -numerator, -denominator
    if numerator is UNKNOWN or denominator == 0 or not dims.at_most(0, denominator):
        return UNKNOWN
    if isinstance(numerator, int) and isinstance(denominator, int):
        return numerator / denominator
    exact = dims.divide_exactly(numerator, denominator)
    return Ratio(numerator, denominator) if exact is None else exact


def whole(value: Element) -> Dim:
    """The element as a size, if it is a whole number."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1 << 63 else UNKNOWN
    return UNKNOWN if isinstance(value, Ratio) else value


def exact_ratio(value: Element) -> Ratio | None:
    """The element as a fraction that floats hold without rounding."""
    if isinstance(value, Ratio):
        return value if value.is_exact else None
    if not isinstance(value, float):
        return Ratio(value, 1)
    if not abs(value) < 1 << 24:
        return None
    numerator, denominator = value.as_integer_ratio()
    return Ratio(numerator, denominator) if denominator <= _LARGEST_DENOMINATOR else None


def scaled(size: Dim, factor: float, element: str, *, for_floor: bool = False) -> Element:
    """A symbolic size times a float such as 0.7, if rounding never takes the product past a whole number."""
    fraction = _as_fraction(factor, element, for_floor)
    return UNKNOWN if fraction is None else ratio(size * fraction.numerator, fraction.denominator)


@lru_cache(256)
def _as_fraction(factor: float, element: str, for_floor: bool) -> Fraction | None:
    if element not in ("float", "double") or not abs(factor) < _LARGEST_DENOMINATOR:
        return None
    fraction = Fraction(factor).limit_denominator(_LARGEST_DENOMINATOR)
    sizes = np.arange(_SIZES_TRIED)
    products = sizes.astype(_FLOATS[element]) * _FLOATS[element](factor)
    exact = sizes * fraction.numerator
    floors, ceilings = exact // fraction.denominator, -(-exact // fraction.denominator)
    agrees = (np.floor(products) == floors).all() and (for_floor or (np.ceil(products) == ceilings).all())
    return fraction if agrees else None


def floor(value: Element) -> Element:
    if isinstance(value, Ratio):
        return dims.floor_divide(value.numerator, value.denominator)
    return float(math.floor(value)) if isinstance(value, float) and math.isfinite(value) else value


def ceil(value: Element) -> Element:
    if isinstance(value, Ratio):
        return dims.ceil_divide(value.numerator, value.denominator)
    return float(math.ceil(value)) if isinstance(value, float) and math.isfinite(value) else value


def convert(value: Element, element: str) -> Element:
    """Returns an element as a tensor of this type holds it. For an integer type, round a Ratio first."""
    if element in _FLOATS:
        if isinstance(value, Expr | Ratio):
            return UNKNOWN if element == "float16" else value
        with np.errstate(over="ignore"):
            return UNKNOWN if math.isnan(value) else float(_FLOATS[element](value))
    if isinstance(value, Ratio):
        return UNKNOWN
    if element == "bool":
        return dims.less(0, value) + dims.less(value, 0) if isinstance(value, Expr) else int(value != 0)
    if element not in _INTEGER_BITS:
        return UNKNOWN
    bits, signed = _INTEGER_BITS[element], element.startswith("int")
    low = -(1 << bits - 1) if signed else 0
    if isinstance(value, Expr):
        fits = low <= value.bounds[0] and value.bounds[1] < low + (1 << bits)
        modest = all(abs(factor) < 1 << bits - 2 for factor in value.terms.values())
        return value if fits or (bits >= 32 and modest and (signed or value.bounds[0] >= 0)) else UNKNOWN
    if isinstance(value, float):  # out of range, the result is undefined
        return int(value) if low <= value < low + (1 << bits) else UNKNOWN
    return (value - low) % (1 << bits) + low
