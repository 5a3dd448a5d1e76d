"""Sizes for cautious inference, in the places where the usual expression is off for an empty tensor.

Such a size gets a symbol that is named after what it is made of. It then equals itself wherever it recurs, and
nothing else.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import combinations
from math import inf

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Expr, Symbol, bounds_of, from_atom, lone_atom, symbols_of
from onnx_lsp.graph.shapes.facts import Shape

_MOST_SYMBOLS = 5  # every choice of them is tried at 0


class Broadcast(Symbol):
    """What several sizes broadcast to. That is not their maximum, since 0 with 1 gives 0."""

    __slots__ = ("parts",)

    def __init__(self, parts: frozenset[Dim]) -> None:
        super().__init__(_name_of("broadcast", *sorted(map(repr, parts))), "fresh")
        self.parts = parts


class CopiedIfZero(Symbol):
    """The size for a computed entry of Reshape's target, which at 0 stands for the operand's size."""

    __slots__ = ("copied", "entry")

    def __init__(self, entry: Dim, copied: Dim) -> None:
        super().__init__(_name_of("Reshape", entry, copied), "fresh")
        self.entry, self.copied = entry, copied
        self.bounds = min(bounds_of(copied)[0], 1), inf


def _name_of(*parts: object) -> str:
    """Returns a digest, since names that hold earlier names would double in length with each layer."""
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def decides_broadcast(size: Dim, other: Dim) -> bool:
    """Says whether `size` is 1 only where `other` is, so that the two broadcast to `size`."""
    if dims.differ(size, 1):
        return True
    solved = dims.solve(size, 1)
    return solved is not None and dims.substitute(other, dict([solved]).get) == 1


@lru_cache(1 << 10)
def broadcast(left: Dim, right: Dim) -> Dim:
    """Returns what two sizes broadcast to, whatever the order in which their parts met."""
    if UNKNOWN in (left, right):
        return UNKNOWN
    parts = {*_parts_of(left), *_parts_of(right)}
    for part in sorted(parts, key=repr):
        if any(other != part and decides_broadcast(other, part) for other in parts):
            parts.remove(part)
    return from_atom(Broadcast(frozenset(parts))) if len(parts) > 1 else parts.pop()


def _parts_of(size: Dim) -> frozenset[Dim]:
    return atom.parts if isinstance(atom := lone_atom(size), Broadcast) else frozenset((size,))


def pooled(room: Dim, stride: int, rounds_up: bool) -> Dim:
    """Returns the size after a pool, which still runs where its window is a little larger than its input."""
    return UNKNOWN if room is UNKNOWN else dims.symbol(_name_of("pool", room, stride, rounds_up), "fresh")


def concatenated(shapes: Sequence[Shape | None], usual: Shape, along: int) -> Shape:
    """Returns the shape of a Concat, whose empty operands onnxruntime does not hold to the sizes of the others."""
    filled = next((shape for shape in shapes if shape is not None and all(map(_is_positive, shape))), None)
    result = list(filled or usual)
    result[along] = usual[along]
    for axis in () if filled else range(len(usual)):
        sizes = {UNKNOWN if shape is None else shape[axis] for shape in shapes}
        if axis != along and len(sizes) > 1:
            is_known = not any(shape is None or UNKNOWN in shape for shape in shapes)
            result[axis] = dims.symbol(_name_of("Concat", axis, *shapes), "fresh") if is_known else UNKNOWN
    return tuple(result)


def kept_above_zero(condition: Condition) -> set[Symbol]:
    """Returns the symbols that cannot be 0, since a Reshape would then copy a size that does not broadcast here."""
    found: set[Symbol] = set()
    for symbol in condition.symbols if condition.relation == "broadcast" else ():
        if not (isinstance(symbol, CopiedIfZero) and isinstance(entry := lone_atom(symbol.entry), Symbol)):
            continue
        if condition.substitute({entry: 0, symbol: symbol.copied}.get).verdict() is False:
            parts = map(lone_atom, entry.parts) if isinstance(entry, Broadcast) else [entry]
            found.update(part for part in parts if isinstance(part, Symbol))
    return found


@lru_cache(1 << 10)
def copying_axes(target: Shape, before: Shape) -> frozenset[int]:
    """Returns the axes on which a computed entry can be 0 and copy another size, in a Reshape that still runs."""
    computed = [at for at, entry in enumerate(target[: len(before)]) if _may_be_zero(entry) and entry != before[at]]
    if not computed or len(_symbols_in(target)) > _MOST_SYMBOLS:
        return frozenset(computed)
    found: set[int] = set()
    for entries, have in _with_some_empty(target, before):
        result = [have[at] if entry == 0 and at < len(have) else entry for at, entry in enumerate(entries)]
        fails = 0 in entries[len(have) :] or (0 in have and all(map(_is_positive, result)))
        found.update(at for at in computed if not (fails or _is_positive(entries[at]) or entries[at] == have[at]))
    return frozenset(found)


def _may_be_zero(entry: Dim) -> bool:
    return isinstance(entry, Expr) and entry is not UNKNOWN and not _is_positive(entry)


def _is_positive(size: Dim) -> bool:
    return bounds_of(size)[0] > 0


def _symbols_in(sizes: Shape) -> frozenset[Symbol]:
    return frozenset[Symbol]().union(*map(symbols_of, sizes))


def _with_some_empty(target: Shape, before: Shape) -> Iterator[tuple[Shape, ...]]:
    """Yields both shapes for each choice of the target's symbols at 0, with its other symbols above 0."""
    symbols = _symbols_in(target)
    for empty in (choice for count in range(len(symbols) + 1) for choice in combinations(symbols, count)):
        values = {each: 0 if each in empty else from_atom(each) + 1 for each in symbols}
        yield tuple(tuple(dims.substitute(size, values.get) for size in shape) for shape in (target, before))
