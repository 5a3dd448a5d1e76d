"""Integer polynomials over names and over opaque `//`, `min` and `max` terms: the form of a symbolic size.

This is the representation and its ring arithmetic. `dims.py` has the operations that simplify.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from math import inf
from typing import ClassVar, Literal, TypeAlias

from onnx_lsp import limits

Bounds = tuple[float, float]
# "model": a name on the model's inputs. "declared": a name that only other declarations use.
# "fresh": a size that hangs on data. "anonymous": an input's `?`, tracked but shown as unknown.
SymbolKind = Literal["model", "declared", "fresh", "anonymous"]
_LARGEST = 1 << 64


class _Keyed:
    """Equal if their canonical keys are."""

    __slots__ = ("bounds", "key", "size", "symbols")
    bounds: Bounds
    key: str
    size: int
    symbols: frozenset[Symbol]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.key


class Symbol(_Keyed):
    """A size of 0 or more. `owner` keeps the names of different functions apart."""

    __slots__ = ("kind", "name")

    def __init__(self, name: str, kind: SymbolKind = "model", owner: str = "") -> None:
        self.name, self.kind = name, kind
        self.key, self.size, self.bounds = f"{name!r}{kind[0]}{owner!r}", 1, (0, inf)
        self.symbols = frozenset((self,))


class Opaque(_Keyed):
    __slots__ = ("arguments", "function")

    def __init__(self, function: Literal["//", "min", "max"], arguments: tuple[Dim, ...]) -> None:
        self.function, self.arguments = function, arguments
        self.key = f"~{function}({','.join(map(repr, arguments))})"
        self.size = 1 + sum(map(size_of, arguments))
        self.symbols = frozenset().union(*map(symbols_of, arguments))
        lows, highs = zip(*map(bounds_of, arguments), strict=True)
        if function != "//":
            pick = min if function == "min" else max
            self.bounds = pick(lows), pick(highs)
        elif isinstance(divisor := arguments[1], int):
            self.bounds = _floor(lows[0], divisor), _floor(highs[0], divisor)
        else:
            self.bounds = (0, highs[0]) if min(lows) >= 0 else (-inf, inf)


Atom: TypeAlias = Symbol | Opaque
Monomial: TypeAlias = tuple[Atom, ...]  # sorted by key; empty for the constant term
Terms: TypeAlias = Mapping[Monomial, int]


class Expr(_Keyed):
    """A size that is not a plain number. `+ - * // %` work with ints; `==` compares forms, so use `dims.same`."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (-len(term[0]), [atom.key for atom in term[0]])))
        self.key = "+".join(f"{factor}{monomial!r}" for monomial, factor in self.terms.items()) or "?"
        self.size = sum(max(1, sum(atom.size for atom in monomial)) for monomial in terms)
        self.symbols = frozenset().union(*(atom.symbols for monomial in terms for atom in monomial))
        parts = [reduce(_times, ((factor, factor), *(atom.bounds for atom in m))) for m, factor in terms.items()]
        self.bounds = (sum(p[0] for p in parts), sum(p[1] for p in parts)) if terms else (-inf, inf)

    @property
    def bends(self) -> bool:
        """Whether it has a `min` or `max` at any depth."""
        atoms = (atom for monomial in self.terms for atom in monomial if isinstance(atom, Opaque))
        return any(a.function != "//" or any(isinstance(x, Expr) and x.bends for x in a.arguments) for a in atoms)

    # These simplify, so `dims.py` supplies them.
    __add__: ClassVar[Callable[[Expr, Dim], Dim]]
    __radd__: ClassVar[Callable[[Expr, Dim], Dim]]
    __floordiv__: ClassVar[Callable[[Expr, Dim], Dim]]
    __rfloordiv__: ClassVar[Callable[[Expr, Dim], Dim]]

    def __sub__(self, other: Dim) -> Dim:
        return self + multiply(other, -1)

    def __rsub__(self, other: Dim) -> Dim:
        return other + multiply(self, -1)

    def __mul__(self, other: Dim) -> Dim:
        return multiply(self, other)

    def __neg__(self) -> Dim:
        return multiply(self, -1)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    __rmul__ = __mul__


Dim: TypeAlias = int | Expr
# Swallows whatever is computed with it. Test for it with `is`.
UNKNOWN = Expr({})


def from_terms(terms: Terms) -> Dim:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    if any(abs(factor) > _LARGEST for factor in kept.values()) or len(kept) > limits.EXPRESSION_SIZE:
        return UNKNOWN
    if not kept.keys() - {()}:
        return kept.get((), 0)
    expression = Expr(kept)
    return expression if expression.size <= limits.EXPRESSION_SIZE else UNKNOWN


def from_atom(atom: Atom) -> Dim:
    return from_terms({(atom,): 1})


def terms_of(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Expr) else {(): dim}


def bounds_of(dim: Dim) -> Bounds:
    return dim.bounds if isinstance(dim, Expr) else (dim, dim)


def size_of(dim: Dim) -> int:
    return dim.size if isinstance(dim, Expr) else 1


def symbols_of(dim: object) -> frozenset[Symbol]:
    return dim.symbols if isinstance(dim, Expr) else frozenset()


def lone_atom(dim: Dim) -> Atom | None:
    """The atom, if the dim is nothing else."""
    if isinstance(dim, Expr) and len(dim.terms) == 1:
        ((monomial, factor),) = dim.terms.items()
        if factor == 1 and len(monomial) == 1:
            return monomial[0]
    return None


@lru_cache(maxsize=1 << 14)
def plain_sum(left: Dim, right: Dim, factor: int = 1) -> Dim:
    """`left + factor * right`, term by term."""
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    terms = dict(terms_of(left))
    for monomial, coefficient in terms_of(right).items():
        terms[monomial] = terms.get(monomial, 0) + factor * coefficient
    return from_terms(terms)


@lru_cache(maxsize=1 << 14)
def multiply(left: Dim, right: Dim) -> Dim:
    if left == 0 or right == 0:
        return 0
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    if left == 1 or right == 1:
        return right if left == 1 else left
    terms: dict[Monomial, int] = {}
    for first, a in terms_of(left).items():
        for second, b in terms_of(right).items():
            monomial = monomial_of((*first, *second))
            terms[monomial] = terms.get(monomial, 0) + a * b
    return from_terms(terms)


def monomial_of(atoms: Iterable[Atom]) -> Monomial:
    return tuple(sorted(atoms, key=lambda atom: atom.key))


def _times(left: Bounds, right: Bounds) -> Bounds:
    corners = [a * b if a and b else 0 for a in left for b in right]
    low, high = min(corners), max(corners)
    # Looser bounds are still bounds, and these stay in the range of a float.
    return (-inf if low < -_LARGEST else min(low, _LARGEST), inf if high > _LARGEST else max(high, -_LARGEST))


def _floor(bound: float, divisor: int) -> float:
    return bound if abs(bound) == inf else bound // divisor
