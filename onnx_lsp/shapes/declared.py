"""Facts from what the text declares: types, tensor literals, and a graph's inputs and initializers."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.shapes import dim_text, dims
from onnx_lsp.shapes.expressions import UNKNOWN, Dim, symbols_of
from onnx_lsp.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.spec import tensor_faults, tensors
from onnx_lsp.spec.weights import Weights, WeightsError
from onnx_lsp.syntax.spelling import Misspelling
from onnx_lsp.syntax.splice import Derived
from onnx_lsp.syntax.tokens import is_identifier
from onnx_lsp.syntax.tree import Declaration, Graph, Tensor, TypeExpr

_REMEMBERED_TYPES = 20_000
_KNOWN_FLOATS = 64  # enough for scales and ranges; more are weights


@dataclass(frozen=True)
class DimNames:
    """What dimension names mean in a graph."""

    on_inputs: frozenset[str] = frozenset()
    bound: Mapping[str, int] = field(default_factory=dict)
    owner: str = ""  # the function that they belong to
    ignored: bool = False  # in a call, the function's own names say nothing about the caller's sizes

    @cached_property
    def _read(self) -> dict[str, Dim]:
        return {}

    @cached_property
    def facts(self) -> dict[TypeExpr, Fact]:
        return {}

    def dim(self, written: int | str | None) -> Dim:
        if isinstance(written, int):
            return written if written >= 0 else UNKNOWN
        if written in (None, "", "?") or self.ignored:
            return UNKNOWN
        assert written is not None
        if written not in self._read:
            self._read[written] = self._meaning(written)
        return self._read[written]

    def _meaning(self, name: str) -> Dim:
        if name in self.bound:
            return self.bound[name]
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
    shape = None if type_.dims is None else map(names.dim, type_.dims)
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


def name_unknown_dims(fact: Fact, name: str) -> Fact:
    """Give each `?` of an input a symbol, so that it equals itself further on."""
    if fact.kind != "tensor" or not fact.shape:
        return fact
    named = (dims.symbol(f"{name}[{i}]", "anonymous") if dim is UNKNOWN else dim for i, dim in enumerate(fact.shape))
    return fact.replace(shape=named)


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

    def updated(self, graph: Graph, names: DimNames, weights: Weights | None) -> Declarations:
        def typed(declaration: Declaration) -> Declared:
            return Declared(declaration.name, fact_of_type(declaration.type, names), defines=False)

        def valued(declaration: Declaration) -> Declared:
            if declaration.tensor:
                return Declared(declaration.name, fact_of_tensor(declaration.tensor, weights), defines=True)
            return typed(declaration)

        inputs = self.inputs.updated(graph.inputs.items, valued)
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

    def model_inputs(self, *, defaults_are_constant: bool) -> dict[str, Fact]:
        """The inputs of a main graph. From IR version 4 on, a caller may override an input's default."""
        facts = {}
        for name, fact, _ in self.inputs.values:
            default = self.initializers.get(name)
            if defaults_are_constant:
                facts[name] = default or name_unknown_dims(fact, name)
            else:
                fact = refine(fact, default.type_only) if default else fact
                facts[name] = name_unknown_dims(fact.without_contents, name)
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


def unknown_dimension(name: str, known: frozenset[str]) -> Misspelling | None:
    """For a name that is neither a dimension of the inputs nor part of one."""
    if name in known or any(name in re.findall(r"\w+", other) for other in known):
        return None
    found = Misspelling.of(f"the model's inputs have no dimension `{name}`", name, known)
    listing = f"; it has {', '.join(f'`{other}`' for other in sorted(known)[:8])}" if known and not found.guess else ""
    return found._replace(complaint=found.complaint + listing)


def require_dimensions(names: Iterable[str], known: frozenset[str]) -> None:
    if unknown := next(filter(None, (unknown_dimension(name, known) for name in names)), None):
        raise OnnxLspError(str(unknown))
