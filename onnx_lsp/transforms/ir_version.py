"""Changes the IR version, for a runtime that loads only older ones."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from onnx_lsp.editing.editor import Editor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model, ir_version
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.transforms.registry import transformation

_OLDEST = 4  # before it, initializers mean something else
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


# The finding `unsupported-version` offers it.
@transformation("ir-version", "Change the IR version", offers=lambda *_: ())
def change_ir_version(edit: Editor, version: int) -> None:
    main = edit.model.main
    if main is None or (old := ir_version(main)) is None:
        raise OnnxLspError("there is no `ir_version` to change")
    if old < _OLDEST or not _OLDEST <= version <= onnx.IR_VERSION:
        raise OnnxLspError(f"the IR version can be changed only from and to versions {_OLDEST} to {onnx.IR_VERSION}")
    least, cause = max(_needs(edit.model), default=(_OLDEST, ""))
    if version < min(least, old):
        raise OnnxLspError(f"cannot change to IR version {version}: the model has {cause}, which came with {least}")
    edit.set_header(main, "ir_version", version)
