"""The declared types of paired inputs and outputs, up to the names of dimensions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.declared import dimension_names, is_placeholder
from onnx_lsp.passes.comparison.flow import NONE, ROOT, Flow
from onnx_lsp.passes.comparison.pairing import Pairing
from onnx_lsp.text.syntax.tokens import is_identifier
from onnx_lsp.text.syntax.tree import TypeExpr

_Dim = int | str | None


def type_of(flow: Flow, vertex: int) -> TypeExpr | None:
    declaration = flow.declaration(vertex)
    return declaration.type if declaration else None


class Signatures:
    """The model's own types must be equal. Those in bodies and functions are remarks, which must not contradict."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        ours, theirs = pairing.ours, pairing.theirs
        self._is_strict = pairing.labels.options.strict_names
        self._our_names, self._their_names = _dimension_names(ours), _dimension_names(theirs)
        self.dimensions: dict[Hashable, Hashable] = {}  # their name to ours; a `?` is a name that occurs once
        votes = Counter(
            pair for vertex in (*ours.inputs[ROOT], *ours.outputs[ROOT]) for pair in self._named_dimensions(vertex)
        )
        taken = set()
        for (mine, other), _ in votes.most_common():
            if mine not in taken and other not in self.dimensions:
                taken.add(mine)
                self.dimensions[other] = mine

    def differing(self) -> Iterator[int]:
        ours = self._pairing.ours
        for scope in ours.sites:
            is_model = scope == ROOT and not (
                ours.sites[ROOT].is_function or self._pairing.theirs.sites[ROOT].is_function
            )
            for vertex in (*ours.inputs[scope], *ours.outputs[scope]):
                if not all(self._agree(vertex, *level, exactly=is_model) for level in self._levels(vertex)):
                    yield vertex

    def _levels(self, vertex: int) -> Iterator[tuple[TypeExpr, TypeExpr]]:
        """The two types, and what they hold. Nothing if one side declares none."""
        if (partner := self._pairing.forth[vertex]) != NONE:
            mine, other = type_of(self._pairing.ours, vertex), type_of(self._pairing.theirs, partner)
            while mine and other:
                yield mine, other
                mine, other = mine.inner, other.inner

    def _named_dimensions(self, vertex: int) -> Iterator[tuple[Hashable, Hashable]]:
        for mine, other in self._levels(vertex):
            if mine.dims and other.dims and len(mine.dims) == len(other.dims):
                for axis, (dim, their_dim) in enumerate(zip(mine.dims, other.dims, strict=True)):
                    if _is_name(dim, self._our_names) and _is_name(their_dim, self._their_names):
                        yield _named(dim, vertex, axis), _named(their_dim, vertex, axis)

    def _agree(self, vertex: int, mine: TypeExpr, other: TypeExpr, *, exactly: bool) -> bool:
        if (mine.kind, mine.element, mine.opaque) != (other.kind, other.element, other.opaque):
            return False
        if mine.dims is None or other.dims is None:
            return mine.dims is other.dims or not exactly
        if len(mine.dims) != len(other.dims):
            return False
        pairs = enumerate(zip(mine.dims, other.dims, strict=True))
        if not exactly:
            return all(a == b or not (isinstance(a, int) and isinstance(b, int)) for _, (a, b) in pairs)
        return all(self._same_dimension(vertex, axis, a, b) for axis, (a, b) in pairs)

    def _same_dimension(self, vertex: int, axis: int, mine: _Dim, other: _Dim) -> bool:
        if self._is_strict or isinstance(mine, int) or isinstance(other, int):
            return mine == other
        if _is_name(mine, self._our_names) and _is_name(other, self._their_names):
            return self.dimensions.get(_named(other, vertex, axis)) == _named(mine, vertex, axis)
        ours = dim_text.parse(mine or "", lambda name: dims.symbol(name) if name in self._our_names else None)
        theirs = dim_text.parse(other or "", lambda name: dims.symbol(str(self.dimensions.get(name, name))))
        return ours is not None and ours == theirs

    def in_our_names(self, dim: str) -> str:
        """A dimension of the reference, as our model would write it."""
        if self._is_strict:
            return dim
        if _is_name(dim, self._their_names):
            ours = self.dimensions.get(dim)
            if ours is None:  # it has no partner, so it must not take the name of one of ours
                taken = set(self.dimensions.values())
                while dim in taken:
                    dim += "_"
            return ours if isinstance(ours, str) else dim
        expression = dim_text.parse(dim, lambda name: dims.symbol(self.in_our_names(name)))
        return dim if expression is None else dim_text.show(expression)


def _dimension_names(flow: Flow) -> frozenset[str]:
    graph = flow.sites[ROOT].graph
    return dimension_names([*graph.inputs, *graph.outputs])


def _is_name(dim: _Dim, names: frozenset[str]) -> bool:
    """Says whether a size is a name, as opposed to a number or an expression over other names."""
    if not isinstance(dim, str) or is_identifier(dim):
        return not isinstance(dim, int)
    return dim_text.parse(dim, lambda part: dims.symbol(part) if part != dim and part in names else None) is None


def _named(dim: _Dim, vertex: int, axis: int) -> Hashable:
    return (vertex, axis) if dim is None or is_placeholder(str(dim)) else dim
