"""The two things that can run a model, behind one call. Only the worker process uses them."""

from __future__ import annotations

import ctypes
import re
import warnings
from typing import Any, Protocol

import numpy as np
import onnx

from onnx_lsp import limits
from onnx_lsp.proto.protos import type_to_proto
from onnx_lsp.runtime import arrays
from onnx_lsp.shapes.facts import Fact, from_schema_type
from onnx_lsp.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.syntax.tree import TypeExpr

_NUMPY_TYPES = frozenset(
    ("float", "double", "float16", "bool", "string", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
)
# How a Scan fails without the shapes of its operands, and an operator that is a function of them.
_NEEDS_SHAPES = re.compile("must have the shape set|Could not find an implementation|Failed to find kernel")


class Runtime(Protocol):
    def run(self, model: onnx.ModelProto, feeds: dict[str, Any], types: dict[str, onnx.TypeProto]) -> list[Any]:
        """The outputs of a model that has no inputs yet. `types` has those of values that are no tensors, and grows."""


class OnnxRuntime:
    def __init__(self) -> None:
        import onnxruntime

        self._library = onnxruntime
        onnxruntime.set_default_logger_severity(4)
        options = self._options = onnxruntime.SessionOptions()
        # Every value is computed as it is written, and is freed when it is dropped.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")

    def run(self, model: onnx.ModelProto, feeds: dict[str, Any], types: dict[str, onnx.TypeProto]) -> list[Any]:
        given = {}
        for name, value in feeds.items():
            element = arrays.element_of(value) if name not in types else None
            if element and element not in _NUMPY_TYPES:  # the binding takes no such array
                model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
            else:
                type_ = type_to_proto(TypeExpr("tensor", element)) if element else types[name]
                model.graph.input.add(name=name, type=type_)
                given[name] = value
        # Without shapes if it can: with them, a branch that is not taken may fail to load.
        try:
            return self._outputs(model, given, types)
        except Exception as error:
            if len(model.graph.node) > 1 or not _NEEDS_SHAPES.search(str(error)):
                raise
        for index, entry in reversed(list(enumerate(model.graph.input))):
            element_type = entry.type.tensor_type.elem_type
            if element_type == onnx.TensorProto.INT64 and given[entry.name].size <= limits.RANK:  # axes, or a shape
                model.graph.initializer.append(onnx.numpy_helper.from_array(given.pop(entry.name), entry.name))
                del model.graph.input[index]
            elif element_type:
                entry.type.CopyFrom(onnx.helper.make_tensor_type_proto(element_type, given[entry.name].shape))
        return self._outputs(model, given, types)

    def _outputs(self, model: onnx.ModelProto, given: dict[str, Any], types: dict[str, onnx.TypeProto]) -> list[Any]:
        session = self._library.InferenceSession(
            model.SerializeToString(), self._options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        facts = {output.name: from_schema_type(output.type.replace(" ", "")) for output in session.get_outputs()}
        types |= {name: type_to_proto(_type_of(fact)) for name, fact in facts.items() if fact.kind != "tensor"}
        if all(fact.kind != "tensor" or fact.element in _NUMPY_TYPES for fact in facts.values()):
            return list(session.run(None, given))
        wrapped = {
            name: self._library.OrtValue.ortvalue_from_numpy(np.asarray(v, order="C")) for name, v in given.items()
        }
        results = session.run_with_ort_values(None, wrapped)
        return [_unwrapped(value, fact.element) for value, fact in zip(results, facts.values(), strict=True)]


def _type_of(fact: Fact) -> TypeExpr:
    return TypeExpr(fact.kind, fact.element, inner=_type_of(fact.inner) if fact.inner else None)


def _unwrapped(value: Any, element: str) -> Any:
    if element in _NUMPY_TYPES:
        return np.array(value.numpy())
    size = value.tensor_size_in_bytes()
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return onnx.numpy_helper.to_array(
        onnx.TensorProto(data_type=ELEMENT_TYPES[element], dims=value.shape(), raw_data=raw)
    )


class ReferenceRuntime:
    def run(self, model: onnx.ModelProto, feeds: dict[str, Any], types: dict[str, onnx.TypeProto]) -> list[Any]:
        from onnx.reference import ReferenceEvaluator

        model.graph.input.extend(onnx.ValueInfoProto(name=name) for name in feeds)
        with warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(model).run(None, feeds)
        return [np.asarray(value) if isinstance(value, np.generic | int | float) else value for value in results]
