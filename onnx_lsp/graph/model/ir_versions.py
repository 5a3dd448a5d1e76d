"""The IR version that a model's types and functions need."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.facts import Fact

# The version that brought each, by the comments in onnx.proto.
_TYPES_SINCE = {
    **dict.fromkeys(("optional", "sparse_tensor"), 8),
    **dict.fromkeys(("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"), 9),
    **dict.fromkeys(("uint4", "int4"), 10),
    "float4e2m1": 11,
    "float8e8m0": 12,
    **dict.fromkeys(("uint2", "int2"), 13),
    **dict.fromkeys(("float6e2m3", "float6e3m2"), 14),
}


def _type_words(fact: Fact | None) -> Iterator[str]:
    if fact:
        yield from (fact.kind, fact.element, *_type_words(fact.inner))


def _needs(model: Model) -> Iterator[tuple[int, str]]:
    for site in model.graphs():
        if scope := model.inference.scope_of(site):
            facts = {*scope.initial.values(), *(fact for outcome in scope.outcomes for fact in outcome.outputs)}
            words = {word for fact in facts for word in _type_words(fact)}
            yield from ((_TYPES_SINCE[word], f"the type {word}") for word in words & _TYPES_SINCE.keys())
    for function in model.tree.functions:
        yield 8, "local functions"
        if any(attribute.values for attribute in function.attributes):
            yield 9, "defaults for a function's attributes"
        if function.callee.overload:
            yield 10, "overloads"


def least_ir_version(model: Model) -> tuple[int, str]:
    """Returns the IR version that the model needs, and what needs it. It is 0 if nothing does."""
    return max(_needs(model), default=(0, ""))
