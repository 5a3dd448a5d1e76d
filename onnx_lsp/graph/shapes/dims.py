"""Arithmetic and proofs on sizes. A proof that fails says nothing: False means "not known to be so"."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from itertools import combinations, permutations
from typing import Literal

from onnx_lsp.graph.shapes.expressions import (
    UNKNOWN,
    Atom,
    Dim,
    Expr,
    Monomial,
    Opaque,
    Symbol,
    SymbolKind,
    bounds_of,
    from_atom,
    from_terms,
    lone_atom,
    multiply,
    plain_sum,
    size_of,
    terms_of,
)

__all__ = ["UNKNOWN", "Dim", "Expr", "Symbol"]

_MOST_CHOICES = 16  # of a `min` or `max`; arithmetic on one compares every pair
_PROOF_DEPTH = 5
_CACHED = 1 << 14


def symbol(name: str, kind: SymbolKind = "model", owner: str = "") -> Dim:
    return from_atom(Symbol(name, kind, owner))


def product(factors: Iterable[Dim]) -> Dim:
    return reduce(multiply, (1, *factors))


def total(summands: Iterable[Dim]) -> Dim:
    return reduce(add, (0, *summands))


@lru_cache(_CACHED)
def add(left: Dim, right: Dim) -> Dim:
    result = _with_halves_joined(_without_opposites(plain_sum(left, right)))
    extrema = [(m[0], f) for m, f in terms_of(result).items() if len(m) == 1 and _is_extremum(m[0]) and abs(f) == 1]
    if len(extrema) != 1 or lone_atom(result):
        return result
    # N - max(N - 4, 0) reads better as min(N, 4).
    atom, sign = extrema[0]
    assert isinstance(atom, Opaque)
    rest = plain_sum(result, from_atom(atom), -sign)
    pick = minimum if (atom.function == "min") == (sign > 0) else maximum
    inside = pick(*(plain_sum(rest, argument, sign) for argument in atom.arguments))
    return inside if inside is not UNKNOWN and size_of(inside) < size_of(result) else result


def _without_opposites(dim: Dim) -> Dim:
    """`min(N, 4) + max(N - 4, 0)` is `N`: both terms bend at one place, and the bends cancel."""
    pairs = [(m[0], f) for m, f in terms_of(dim).items() if len(m) == 1 and _is_extremum(m[0])]
    for (first, weight), (second, other_weight) in combinations(pairs, 2):
        assert isinstance(first, Opaque) and isinstance(second, Opaque)
        if len(first.arguments + second.arguments) == 4 and other_weight == (
            -weight if first.function == second.function else weight
        ):
            a, b = first.arguments
            for c, d in permutations(second.arguments):
                straight = plain_sum(multiply(a, weight), c, other_weight)
                if straight is not UNKNOWN and straight == plain_sum(multiply(b, weight), d, other_weight):
                    rest = plain_sum(plain_sum(dim, from_atom(first), -weight), from_atom(second), -other_weight)
                    return plain_sum(rest, straight)
    return dim


def _with_halves_joined(dim: Dim) -> Dim:
    """`N // 2 + (N + 1) // 2` is `N`, and likewise for any even divisor."""
    terms = terms_of(dim)
    for monomial, factor in terms.items() if len(terms) - (() in terms) > 1 else ():
        if len(monomial) == 1 and isinstance(atom := monomial[0], Opaque) and atom.function == "//":
            dividend, divisor = atom.arguments
            if isinstance(divisor, int) and divisor % 2 == 0:
                half = divisor // 2
                both, other = floor_divide(dividend, half), floor_divide(plain_sum(dividend, half), divisor)
                joined = plain_sum(plain_sum(dim, from_atom(atom), -factor), plain_sum(both, other, -1), factor)
                if joined is not UNKNOWN and size_of(joined) < size_of(dim):
                    return joined
    return dim


def _is_extremum(atom: Atom) -> bool:
    return isinstance(atom, Opaque) and atom.function != "//"


def ceil_divide(dividend: Dim, divisor: Dim) -> Dim:
    """For a positive divisor."""
    exact = divide_exactly(dividend, divisor)
    return floor_divide(dividend + divisor - 1, divisor) if exact is None else exact


@lru_cache(_CACHED)
def floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    if dividend is UNKNOWN or divisor is UNKNOWN or divisor == 0:
        return UNKNOWN
    if isinstance(divisor, int):
        return _divide_by_number(dividend, divisor) if divisor > 0 else _divide_by_number(-dividend, -divisor)
    if (exact := divide_exactly(dividend, divisor)) is not None:
        return exact
    for quotient in (0, -1):  # as in a shift by a few places, modulo a size
        if at_most(0, rest := plain_sum(dividend, divisor, -quotient)) and at_most(plain_sum(rest, 1), divisor):
            return quotient
    common = _common_factor([*terms_of(dividend).items(), *divisor.terms.items()])
    if common != 1:
        return floor_divide(floor_divide(dividend, common), floor_divide(divisor, common))
    return from_atom(Opaque("//", (dividend, divisor)))


def _divide_by_number(dividend: Dim, divisor: int) -> Dim:
    terms = terms_of(dividend)
    uneven = [factor for monomial, factor in terms.items() if monomial and factor % divisor]
    if uneven and max(uneven) < 0:  # -x // 4 is -((x + 3) // 4), which is how sizes get rounded up
        return -floor_divide(plain_sum(divisor - 1, dividend, -1), divisor)
    whole = from_terms({monomial: factor // divisor for monomial, factor in terms.items()})
    rest = from_terms({monomial: factor % divisor for monomial, factor in terms.items()})
    low, high = bounds_of(rest)
    if isinstance(rest, int) or (low >= 0 and high < divisor):
        return whole
    if rest is UNKNOWN:
        return UNKNOWN
    shared = math.gcd(divisor, *(factor for monomial, factor in rest.terms.items() if monomial))
    if shared > 1:
        return whole + floor_divide(from_terms({m: f // shared for m, f in rest.terms.items()}), divisor // shared)
    for monomial, factor in rest.terms.items():
        inner = monomial[0] if len(monomial) == 1 and factor == 1 else None
        if isinstance(inner, Opaque) and inner.function == "//" and isinstance(by := inner.arguments[1], int):
            # (x // a + y) // b is (x + a * y) // (a * b), which keeps a stack of strides one term.
            others = plain_sum(rest, from_atom(inner), -1)
            return whole + floor_divide(plain_sum(inner.arguments[0], others, by), multiply(by, divisor))
    return plain_sum(whole, from_atom(Opaque("//", (rest, divisor))))


def _common_factor(terms: list[tuple[Monomial, int]]) -> Dim:
    shared = list(terms[0][0])
    for monomial, _ in terms[1:]:
        shared = [a for i, a in enumerate(shared) if shared[: i + 1].count(a) <= monomial.count(a)]
    return from_terms({tuple(shared): math.gcd(*(factor for _, factor in terms))})


def divide_exactly(dividend: Dim, divisor: Dim) -> Dim | None:
    """The quotient, if the polynomials divide with nothing left. It holds wherever the divisor is not 0."""
    if divisor is UNKNOWN or divisor == 0:
        return None
    lead, lead_factor = next(iter(terms_of(divisor).items()))
    quotient: Dim = 0
    while dividend != 0:
        if dividend is UNKNOWN:
            return None
        monomial, factor = next(iter(terms_of(dividend).items()))
        if factor % lead_factor or any(lead.count(atom) > monomial.count(atom) for atom in lead):
            return None
        atoms = list(monomial)
        for atom in lead:
            atoms.remove(atom)
        step = from_terms({tuple(atoms): factor // lead_factor})
        quotient, dividend = plain_sum(quotient, step), plain_sum(dividend, multiply(step, divisor), -1)
    return quotient


def minimum(*choices: Dim) -> Dim:
    return _extremum("min", choices)


def maximum(*choices: Dim) -> Dim:
    return _extremum("max", choices)


@lru_cache(_CACHED)
def _extremum(function: Literal["min", "max"], choices: tuple[Dim, ...]) -> Dim:
    if any(choice is UNKNOWN for choice in choices):
        return UNKNOWN

    def beats(winner: Dim, loser: Dim) -> bool:
        return at_most(winner, loser) if function == "min" else at_most(loser, winner)

    kept: list[Dim] = []
    for choice in sorted(choices, key=lambda choice: (size_of(choice), repr(choice))):
        atom = lone_atom(choice)
        # The arguments of one extremum have already been held against each other.
        candidates = atom.arguments if isinstance(atom, Opaque) and atom.function == function else (choice,)
        new = [candidate for candidate in candidates if not any(beats(other, candidate) for other in kept)]
        kept = [*(other for other in kept if not any(beats(candidate, other) for candidate in new)), *new]
        if len(kept) > _MOST_CHOICES:
            return UNKNOWN
    if len(kept) == 1:
        return kept[0]
    return from_atom(Opaque(function, tuple(sorted(kept, key=lambda choice: (isinstance(choice, int), repr(choice))))))


def less(left: Dim, right: Dim) -> Dim:
    """1 where `left < right`, else 0."""
    return 1 if below(left, right) else 0 if at_most(right, left) else minimum(maximum(right - left, 0), 1)


def choose(flag: Dim, if_one: Dim, if_zero: Dim) -> Dim:
    if isinstance(flag, int):
        return if_one if flag else if_zero
    return if_one if if_one == if_zero else if_zero + flag * (if_one - if_zero)


def cancel(left: Iterable[Dim], right: Iterable[Dim]) -> tuple[Dim, Dim]:
    """Two products without the symbolic factors that they share. That keeps their ratio unless both are 0."""
    ours, theirs = list(left), []
    for factor in right:
        if isinstance(factor, Expr) and factor is not UNKNOWN and factor in ours:
            ours.remove(factor)
        else:
            theirs.append(factor)
    rest = product(ours)
    divisor: Dim = 1
    for factor in theirs:
        quotient = divide_exactly(rest, factor) if isinstance(factor, Expr) and rest != 0 else None
        rest, divisor = (rest, multiply(divisor, factor)) if quotient is None else (quotient, divisor)
    if isinstance(rest, Expr) and isinstance(divisor, Expr) and UNKNOWN not in (rest, divisor):
        atoms, _ = next(iter(terms_of(_common_factor([*rest.terms.items(), *divisor.terms.items()])).items()))
        shared = from_terms({atoms: 1})
        return floor_divide(rest, shared), floor_divide(divisor, shared)
    return rest, divisor


def at_most(small: Dim, large: Dim) -> bool:
    if isinstance(small, int) and isinstance(large, int):
        return small <= large
    return _never_negative(plain_sum(large, small, -1), _PROOF_DEPTH)


def below(small: Dim, large: Dim) -> bool:
    return at_most(small + 1, large)


def same(left: Dim, right: Dim) -> bool:
    """Equal at every size."""
    if left is UNKNOWN or right is UNKNOWN:
        return False
    return left == right or (at_most(left, right) and at_most(right, left))


def differ(left: Dim, right: Dim) -> bool:
    """Equal at no size."""
    gap = plain_sum(left, right, -1)
    if isinstance(gap, int):
        return gap != 0
    if gap is UNKNOWN:
        return False
    step = math.gcd(*(factor for monomial, factor in gap.terms.items() if monomial))
    return gap.terms.get((), 0) % step != 0 or below(left, right) or below(right, left)


@lru_cache(_CACHED)
def _never_negative(dim: Dim, depth: int) -> bool:
    low, high = bounds_of(dim)
    if low >= 0:
        return True
    if high < 0 or not depth or not isinstance(dim, Expr):
        return False
    opaque = [(atom, monomial) for monomial in dim.terms for atom in monomial if isinstance(atom, Opaque)]
    if not opaque:
        return False
    # Write dim as rest + weight * atom, and replace the largest atom by what bounds it.
    atom, monomial = max(opaque, key=lambda pair: pair[0].size)
    position = monomial.index(atom)
    weight = from_terms({monomial[:position] + monomial[position + 1 :]: dim.terms[monomial]})
    rest = from_terms({other: factor for other, factor in dim.terms.items() if other != monomial})
    rising, falling = bounds_of(weight)[0] >= 0, bounds_of(weight)[1] <= 0
    if atom.function != "//":
        cases = (_never_negative(plain_sum(rest, multiply(weight, choice)), depth - 1) for choice in atom.arguments)
        return any(cases) if (rising if atom.function == "max" else falling) else all(cases)
    dividend, divisor = atom.arguments
    if not isinstance(divisor, int) or not (rising or falling):
        return False
    scaled = plain_sum(multiply(weight, plain_sum(dividend, 1 - divisor if rising else 0)), rest, divisor)
    return _never_negative(plain_sum(scaled, divisor - 1), depth - 1)  # a whole number above -1 is not negative


def substitute(dim: Dim, value_of: Callable[[Symbol], Dim | None]) -> Dim:
    """The dim with symbols replaced; None keeps a symbol."""
    if not isinstance(dim, Expr) or dim is UNKNOWN:
        return dim

    def replace(atom: Atom) -> Dim:
        if isinstance(atom, Symbol):
            value = value_of(atom)
            return from_atom(atom) if value is None else value
        arguments = tuple(substitute(argument, value_of) for argument in atom.arguments)
        return floor_divide(*arguments) if atom.function == "//" else _extremum(atom.function, arguments)

    return total(multiply(product(map(replace, monomial)), factor) for monomial, factor in dim.terms.items())


def solve(left: Dim, right: Dim) -> tuple[Symbol, int] | None:
    """The one symbol and the one value for which two sizes are equal, if it is that simple."""
    gap = plain_sum(left, right, -1)
    variable = [(monomial, factor) for monomial, factor in terms_of(gap).items() if monomial]
    if len(variable) != 1:
        return None
    (monomial, factor), constant = variable[0], terms_of(gap).get((), 0)
    if len(monomial) != 1 or not isinstance(monomial[0], Symbol) or constant % factor or constant * factor > 0:
        return None
    return monomial[0], -constant // factor


Expr.__add__ = Expr.__radd__ = add
Expr.__floordiv__ = floor_divide
Expr.__rfloordiv__ = lambda divisor, dividend: floor_divide(dividend, divisor)
