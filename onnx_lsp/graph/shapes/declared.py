"""Facts from what the text declares: types, tensor literals, and a graph's inputs and initializers."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import starmap
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from onnx_lsp import limits
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, SymbolKind, symbols_of
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.text.spec import tensor_faults, tensors
from onnx_lsp.text.spec.weights import Weights, WeightsError
from onnx_lsp.text.syntax.splice import Derived
from onnx_lsp.text.syntax.tokens import is_identifier
from onnx_lsp.text.syntax.tree import Declaration, Graph, Tensor, TypeExpr

_REMEMBERED_TYPES = 20_000
_KNOWN_FLOATS = 64  # enough for scales and ranges; more are weights
# Exporters write these for any free size, so two of them say nothing of each other.
_PLACEHOLDERS = frozenset(("", "?", "*", "-1", "none", "null", "dynamic", "unk", "unknown"))


def is_placeholder(name: str) -> bool:
    """Says whether a dimension's name only means that the size is free."""
    return name.lower() in _PLACEHOLDERS


@dataclass(frozen=True)
class DimNames:
    """What dimension names mean in a graph."""

    on_inputs: frozenset[str] = frozenset()
    bound: Mapping[str, int] = field(default_factory=dict)
    owner: str = ""  # the function that they belong to
    ignored: bool = False  # in a call, the function's own names say nothing about the caller's sizes
    cautious: bool = False  # no declared shape counts, and sizes are exact for empty tensors too

    @property
    def for_results(self) -> DimNames:
        """Returns the meanings away from the inputs, where a bound placeholder may stand for any other size."""
        return replace(self, bound={name: size for name, size in self.bound.items() if not is_placeholder(name)})

    @cached_property
    def _read(self) -> dict[str, Dim]:
        return {}

    @cached_property
    def facts(self) -> dict[TypeExpr, Fact]:
        return {}

    @cached_property
    def in_use(self) -> Collection[str]:
        """Returns the names on the inputs, and those that other declarations have had by the time of asking."""
        return ChainMap[str, Any](self._read, dict.fromkeys(self.on_inputs, UNKNOWN))

    def dim(self, written: int | str | None) -> Dim:
        if isinstance(written, int):
            return written if written >= 0 else UNKNOWN
        if written is None or self.ignored:
            return UNKNOWN
        if written not in self._read:
            self._read[written] = self._meaning(written)
        return self._read[written]

    def _meaning(self, name: str) -> Dim:
        if name in self.bound:
            return self.bound[name]
        if is_placeholder(name):
            return UNKNOWN
        if not is_identifier(name):
            expression = dim_text.parse(name, lambda part: self.dim(part) if self._stands_alone(part, name) else None)
            if expression is not None:
                return expression if dims.at_most(0, expression) or not isinstance(expression, int) else UNKNOWN
        return dims.symbol(name, "model" if name in self.on_inputs and not self.owner else "declared", self.owner)

    def _stands_alone(self, part: str, whole: str) -> bool:
        return len(part) < len(whole) and (part in self.on_inputs or part in self.bound)


def dimension_names(declarations: list[Declaration]) -> frozenset[str]:
    names: set[str] = set()
    for declaration in declarations:
        type_ = declaration.type
        while type_:
            names.update(dim for dim in type_.dims or () if isinstance(dim, str))
            type_ = type_.inner
    return frozenset(names)


def fact_of_type(type_: TypeExpr | None, names: DimNames) -> Fact:
    if type_ is None:
        return ANYTHING
    if type_ not in names.facts:  # declarations that spell a type alike share it
        if len(names.facts) > _REMEMBERED_TYPES:
            names.facts.clear()
        names.facts[type_] = _read_type(type_, names)
    return names.facts.get(type_) or _read_type(type_, names)  # another thread may have cleared it


def _read_type(type_: TypeExpr, names: DimNames) -> Fact:
    if type_.kind == "opaque":
        return Fact("opaque", ", ".join(filter(None, type_.opaque)))
    shape = None if type_.dims is None or names.cautious else map(names.dim, type_.dims)
    inner = fact_of_type(type_.inner, names) if type_.inner else None
    return Fact(type_.kind, "" if type_.element == "undefined" else type_.element, shape, inner=inner)


_NO_NAMES = DimNames()
_inline_facts: WeakKeyDictionary[Tensor, Fact] = WeakKeyDictionary()


def fact_of_tensor(literal: Tensor, weights: Weights | None) -> Fact:
    if literal.external is not None:
        return _read_tensor(literal, weights)
    if literal not in _inline_facts:  # or an edit of a dimension's name would decode every initializer again
        _inline_facts[literal] = _read_tensor(literal, None)
    return _inline_facts[literal]


def _read_tensor(literal: Tensor, weights: Weights | None) -> Fact:
    fact = fact_of_type(literal.type, _NO_NAMES)
    whole = fact.element == "bool" or fact.element.removeprefix("u").startswith("int")
    if not (whole or fact.element in ("float", "double", "float16", "bfloat16")) or fact.shape is None:
        return fact
    if math.prod(tensors.dims_of(literal)) > (limits.KNOWN_ELEMENTS if whole else _KNOWN_FLOATS):
        return fact
    if not tensor_faults.is_readable(literal):
        return fact
    try:
        values = tensors.tensor_to_array(literal, weights).ravel().tolist()
    except WeightsError:
        return fact
    return fact.replace(contents=map(int if whole else float, values))


def place_name(given: str, axis: int) -> str:
    """Returns the name that any axis of an input has, whatever it is declared as."""
    return f"{given}:{axis}"


def name_unknown_dims(fact: Fact, name: str, bound: Mapping[str, int], kind: SymbolKind = "anonymous") -> Fact:
    """Gives each `?` of an input a symbol, so that it equals itself further on, and a free axis its `bound` size."""
    if fact.kind != "tensor" or not fact.shape:
        return fact

    def size_at(axis: int, size: Dim) -> Dim:
        place = place_name(name, axis)
        return bound.get(place, dims.symbol(place, kind) if size is UNKNOWN else size)

    return fact.replace(shape=starmap(size_at, enumerate(fact.shape)))


class Declared(NamedTuple):
    name: str
    fact: Fact
    defines: bool  # it is an initializer, or may be one under its syntax error


@dataclass(frozen=True, slots=True)
class Declarations:
    """A graph's declarations as facts."""

    inputs: Derived[Declaration, Declared] = field(default_factory=Derived)
    outputs: Derived[Declaration, Declared] = field(default_factory=Derived)
    values: Derived[Declaration, Declared] = field(default_factory=Derived)
    initializers: dict[str, Fact] = field(default_factory=dict)
    types: dict[str, tuple[Fact, ...]] = field(default_factory=dict)  # of outputs and of declared values

    def updated(
        self, graph: Graph, names: DimNames, weights: Weights | None, input_names: DimNames | None = None
    ) -> Declarations:
        """`input_names` is for a main graph, whose inputs are the only declarations that a runtime enforces."""

        def typed(declaration: Declaration, names: DimNames = names) -> Declared:
            return Declared(declaration.name, fact_of_type(declaration.type, names), defines=False)

        def valued(declaration: Declaration, names: DimNames = names) -> Declared:
            if declaration.tensor:
                return Declared(declaration.name, fact_of_tensor(declaration.tensor, weights), defines=True)
            return typed(declaration, names)

        inputs = self.inputs.updated(graph.inputs.items, partial(valued, names=input_names or names))
        outputs = self.outputs.updated(graph.outputs.items, typed)
        values = self.values.updated(graph.values.items, valued)
        if outputs is self.outputs and values is self.values:
            return Declarations(inputs, outputs, values, self.initializers, self.types)
        initializers = {name: fact for name, fact, defines in values.values if defines}
        types: dict[str, tuple[Fact, ...]] = {}
        for name, fact, defines in (*outputs.values, *values.values):
            if not defines and fact is not ANYTHING:
                types[name] = (*types[name], fact) if name in types else (fact,)
        return Declarations(inputs, outputs, values, initializers, types)

    def model_inputs(
        self, bound: Mapping[str, int], *, defaults_are_constant: bool, kind: SymbolKind
    ) -> dict[str, Fact]:
        """The inputs of a main graph. From IR version 4 on, a caller may override an input's default."""
        facts = {}
        for name, fact, _ in self.inputs.values:
            default = self.initializers.get(name)
            if defaults_are_constant:
                facts[name] = default or name_unknown_dims(fact, name, bound, kind)
            else:
                fact = refine(fact, default.type_only) if default else fact
                facts[name] = name_unknown_dims(fact.without_contents, name, bound, kind)
        return facts


def contradicts(declared: Fact, inferred: Fact) -> bool:
    """Whether no value fits both. A declared name fits any size, as it does for onnx."""
    if not declared.kind or not inferred.kind:
        return False
    if declared.kind != inferred.kind or (declared.element and inferred.element not in ("", declared.element)):
        return True
    if declared.shape is not None and inferred.shape is not None:
        pairs = zip(declared.shape, inferred.shape, strict=False)
        if declared.rank != inferred.rank or any(isinstance(a, int) and dims.differ(a, b) for a, b in pairs):
            return True
    return bool(declared.inner and inferred.inner and contradicts(declared.inner, inferred.inner))


def misnamed_axis(declared: Fact, inferred: Fact) -> int | None:
    """An axis on which the two agree for one value of an input's dimension at most."""
    if declared.shape and inferred.shape and declared.rank == inferred.rank:
        for axis, (a, b) in enumerate(zip(declared.shape, inferred.shape, strict=True)):
            on_inputs = a != b and all(symbol.kind == "model" for symbol in symbols_of(a) | symbols_of(b))
            if on_inputs and (dims.differ(a, b) or dims.solve(a, b)):
                return axis
    return None


def misfits(declared: Fact, inferred: Fact) -> bool:
    return contradicts(declared, inferred) or misnamed_axis(declared, inferred) is not None
