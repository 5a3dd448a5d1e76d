"""What is known about a value."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Literal, TypeAlias
from weakref import WeakValueDictionary

from onnx_lsp import limits
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.elements import Element, Ratio, substituted
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Expr, Symbol, symbols_of
from onnx_lsp.text.syntax.tokens import spell

__all__ = ["ANYTHING", "Element", "Fact", "Shape"]

Shape: TypeAlias = tuple[Dim, ...]
Doubt: TypeAlias = Literal["", "contents", "sizes"]  # in rising order, also as strings
_FIELDS = (
    *("kind", "element", "shape", "contents", "extent", "inner", "members", "length", "sizes", "floors", "columns"),
    "doubt",
)


class Fact:
    """Immutable and interned: equal facts are one object, so they compare and hash by identity.

    kind:     "tensor", "sparse_tensor", "seq", "optional", "map", "opaque", or "" if not even that is known
    element:  a tensor's element type or a map's key type, as the text spells it; "" if unknown
    shape:    None for an unknown rank
    contents: all elements of a small tensor, in row-major order; single ones may be UNKNOWN
    extent:   the least and the greatest element, which really occur unless the tensor is empty
    inner:    what all members of a sequence have in common; what an optional holds; a map's values
    members:  each member of a short sequence
    length:   of a sequence; of an optional, 1 if it holds a value and 0 if not
    sizes:    expressions behind the contents that look as if they could be negative, but are some tensor's size
    floors:   the least that some names can be, since a sliding window fitted on the way to this value
    columns:  of a tensor of coordinates: the extent at each place of its last axis, or None where that is unknown
    doubt:    what rests on a guess, as `doubts.py` lists them: nothing, the contents, or those and the sizes
    """

    __slots__ = (*_FIELDS, "__weakref__")
    _interned: ClassVar[WeakValueDictionary[tuple[Any, ...], Fact]] = WeakValueDictionary()
    kind: str
    element: str
    shape: Shape | None
    contents: tuple[Element, ...] | None
    extent: tuple[Dim, Dim] | None
    inner: Fact | None
    members: tuple[Fact, ...] | None
    length: Dim
    sizes: frozenset[Expr]
    floors: frozenset[tuple[Symbol, int]]
    columns: tuple[tuple[Dim, Dim] | None, ...]
    doubt: Doubt

    def __new__(
        cls,
        kind: str = "",
        element: str = "",
        shape: Iterable[Dim] | None = None,
        contents: Iterable[Element] | None = None,
        extent: tuple[Dim, Dim] | None = None,
        inner: Fact | None = None,
        members: Iterable[Fact] | None = None,
        length: Dim = UNKNOWN,
        sizes: frozenset[Expr] = frozenset(),
        floors: frozenset[tuple[Symbol, int]] = frozenset(),
        columns: tuple[tuple[Dim, Dim] | None, ...] = (),
        doubt: Doubt = "",
    ) -> Fact:
        shape, contents = _within(shape, limits.RANK), _within(contents, limits.KNOWN_ELEMENTS)
        if contents is not None and (shape is None or dims.product(shape) != len(contents)):
            contents = None
        if contents is None:
            sizes = frozenset()
        members = _within(members, limits.KNOWN_ELEMENTS)
        key = (kind, element, shape, contents, extent, inner, members, length, sizes, floors, columns, doubt)
        fact = cls._interned.get(key)
        if fact is None:
            fact = super().__new__(cls)
            for name, value in zip(_FIELDS, key, strict=True):
                setattr(fact, name, value)
            fact = cls._interned.setdefault(key, fact)
        return fact

    def replace(self, **changes: Any) -> Fact:
        """The columns go if anything changes but the floors or the doubt, since they may then no longer hold."""
        stale: dict[str, Any] = {"columns": ()} if self.columns and changes.keys() - {"floors", "doubt"} else {}
        return Fact(**{name: getattr(self, name) for name in _FIELDS} | stale | changes)

    @property
    def is_certain(self) -> bool:
        return not self.doubt

    @property
    def certain(self) -> Fact:
        """Returns the part of the fact that rests on no guess."""
        if self.doubt == "sizes":
            return Fact(self.kind, self.element, self.shape and (UNKNOWN,) * len(self.shape))
        return Fact(self.kind, self.element, self.shape) if self.doubt else self

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def type_only(self) -> Fact:
        """With no shape or contents, at any depth."""
        return Fact(self.kind, self.element, inner=self.inner and self.inner.type_only)

    @property
    def without_contents(self) -> Fact:
        members = self.members and tuple(member.without_contents for member in self.members)
        return self.replace(
            contents=None, extent=None, inner=self.inner and self.inner.without_contents, members=members
        )

    @property
    def schema_type(self) -> str | None:
        """Spells the type as schemas do, such as "seq(tensor(float))". It is None if any part is unknown."""
        if self.kind in ("tensor", "sparse_tensor"):
            return f"{self.kind}({self.element})" if self.element else None
        inner = self.inner and self.inner.schema_type
        if inner is None or (self.kind == "map" and not self.element):
            return None
        return f"map({self.element},{inner})" if self.kind == "map" else f"{self.kind}({inner})"

    @property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*map(symbols_of, self._sizes()))

    def _sizes(self) -> Iterator[Element]:
        yield from (*(self.shape or ()), *(self.extent or ()), *self.sizes, self.length)
        for value in self.contents or ():
            yield from (value.numerator, value.denominator) if isinstance(value, Ratio) else (value,)
        for part in (self.inner, *(self.members or ())):
            if part:
                yield from part._sizes()

    def substitute(self, value_of: Callable[[Symbol], Dim | None]) -> Fact:
        def each(values: Iterable[Element] | None) -> Any:
            return values and tuple(substituted(value, value_of) for value in values)

        return self.replace(
            shape=each(self.shape),
            contents=each(self.contents),
            extent=each(self.extent),
            inner=self.inner and self.inner.substitute(value_of),
            members=self.members and tuple(member.substitute(value_of) for member in self.members),
            length=dims.substitute(self.length, value_of),
            sizes=doubtful(dims.substitute(size, value_of) for size in self.sizes),
            floors=frozenset(floor for floor in self.floors if value_of(floor[0]) is None),
        )

    def __str__(self) -> str:
        """For people: like the text format, but with expressions unquoted and `?` for what is unknown."""
        return self._text(dim_text.show, "?")

    __repr__ = __str__

    def declaration(self) -> str | None:
        """Spells the type in the text format. It is None if an element type is unknown."""
        return self._text(_declared_dim, "") if self.schema_type or self.kind == "opaque" else None

    def _text(self, show: Callable[[Dim], str], unknown: str) -> str:
        if self.kind in ("tensor", "sparse_tensor"):
            text = self.element or unknown
            if self.shape != ():
                sizes = [show(dim) for dim in self.shape or ()]
                text += f"[{(', ' if any(' ' in size for size in sizes) else ',').join(sizes)}]"
            return text if self.kind == "tensor" else f"sparse_tensor({text})"
        if self.kind == "opaque":
            return f"opaque({self.element})"
        inner = self.inner._text(show, unknown) if self.inner else unknown
        if self.kind == "map":
            return f"map({self.element or unknown}, {inner})"
        return f"{self.kind}({inner})" if self.kind else unknown


def _within(values: Iterable[Any] | None, limit: int) -> tuple[Any, ...] | None:
    kept = None if values is None else tuple(values)
    return kept if kept is not None and len(kept) <= limit else None


def _declared_dim(dim: Dim) -> str:
    declared = dim_text.to_declared(dim)
    return "?" if declared is None else spell(declared) if isinstance(declared, str) else str(declared)


ANYTHING = Fact()


def doubtful(sizes: Iterable[object]) -> frozenset[Expr]:
    """Those that could be negative, to judge by their form."""
    return frozenset(s for s in sizes if isinstance(s, Expr) and s is not UNKNOWN and s.bounds[0] < 0)


def tensor(shape: Iterable[Dim] | None, contents: Iterable[Element] | None = None, element: str = "") -> Fact:
    """In an operator rule, an element type that is left out comes from the schema."""
    return Fact("tensor", element, shape, contents)


def from_schema_type(text: str) -> Fact:
    kind, _, inside = text.removesuffix(")").partition("(")
    if kind == "map":
        key, _, inside = inside.partition(",")
        return Fact(kind, key, inner=from_schema_type(inside))
    if kind in ("seq", "optional"):
        return Fact(kind, inner=from_schema_type(inside))
    return Fact(kind, inside) if inside else Fact("tensor", kind)


def join(first: Fact, second: Fact) -> Fact:
    """What holds of a value that is one or the other."""
    if first is second:
        return first
    if first.kind != second.kind:
        return ANYTHING

    def common(a: Dim, b: Dim) -> Dim:
        return a if dims.same(a, b) else UNKNOWN

    both = first.shape is not None and second.shape is not None and first.rank == second.rank
    return Fact(
        first.kind,
        first.element if first.element == second.element else "",
        map(common, first.shape or (), second.shape or ()) if both else None,
        inner=first.inner and second.inner and join(first.inner, second.inner),
        length=common(first.length, second.length),
        doubt=max(first.doubt, second.doubt),
    )


def refine(known: Fact, more: Fact) -> Fact:
    """`known`, with its gaps filled from another fact about the same value."""
    if not known.kind:
        return more
    if known.kind != more.kind:
        return known
    shape = more.shape if known.shape is None else known.shape
    if known.shape and more.shape and known.rank == more.rank:
        shape = tuple(
            b if a is UNKNOWN or (not dim_text.is_nameable(a) and isinstance(b, int)) else a
            for a, b in zip(known.shape, more.shape, strict=True)
        )
    inner = refine(known.inner, more.inner) if known.inner and more.inner else known.inner or more.inner
    element = known.element or more.element
    if (element, shape, inner) == (known.element, known.shape, known.inner):
        return known
    return known.replace(element=element, shape=shape, inner=inner)


def types_conflict(first: Fact, second: Fact) -> bool:
    """Whether they certainly differ in kind or element type."""
    if not first.kind or not second.kind:
        return False
    if first.kind != second.kind or (first.element and second.element and first.element != second.element):
        return True
    return bool(first.inner and second.inner and types_conflict(first.inner, second.inner))
