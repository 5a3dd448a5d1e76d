"""What can run a model, behind one interface. Only the worker process uses them."""

from __future__ import annotations

import ctypes
import importlib.util
import math
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.shapes.facts import Fact, from_schema_type
from onnx_lsp.lint.project.settings import Settings
from onnx_lsp.running.runtimes.other_runtimes import OTHER_RUNTIMES, other_session
from onnx_lsp.running.runtimes.providers import new_session
from onnx_lsp.running.runtimes.tasks import Engine, Loaded
from onnx_lsp.text.proto.protos import type_to_proto
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.spec.elements import array_of_raw, dtype_of, element_of
from onnx_lsp.text.spec.tensors import byte_size
from onnx_lsp.text.spec.weights import Weights, available
from onnx_lsp.text.syntax.spelling import listed
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES
from onnx_lsp.text.syntax.tree import TypeExpr

_NUMPY_TYPES = frozenset(
    ("float", "double", "float16", "bool", "string", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
)
# How a Scan fails without the shapes of its operands, and an operator that is a function of them.
_NEEDS_SHAPES = re.compile("must have the shape set|Could not find an implementation|Failed to find kernel")
_NEWEST_OPSET = re.compile(r"official support for domain (\S+) is till opset (\d+)")
_NEWEST_IR_VERSION = re.compile(r"max supported IR version: (\d+)")
_LACKING = re.compile("NOT_IMPLEMENTED|is not a registered")
_KEPT_SESSIONS = 256
_KEPT_MODEL_BYTES = 1 << 16
RUNTIMES = ("onnxruntime", "reference", *OTHER_RUNTIMES)
MAPPED_BYTES = 1 << 16  # a larger weight is not copied into the model that a session is given
_COPIED_BYTES = 256 << 20


Types = dict[str, onnx.TypeProto]


class Runtime(Protocol):
    def run(self, model: onnx.ModelProto, feeds: dict[str, Any], types: Types, weights: Weights | None) -> list[Any]:
        """The outputs of a model that has no inputs yet. `types` has those of values that are no tensors, and grows."""

    def load(self, model: onnx.ModelProto, weights: Weights | None, *, optimised: bool) -> Loaded:
        """A session of a whole model. `optimised` is the runtime's default."""


def is_installed(runtime: str) -> bool:
    return (
        importlib.util.find_spec(OTHER_RUNTIMES[runtime].module if runtime in OTHER_RUNTIMES else runtime) is not None
    )


def choose_engine(runtime: str | None, settings: Settings | None = None) -> Engine:
    settings = settings or Settings()
    provider, libraries = settings.provider, tuple(map(str, settings.operator_libraries))
    if runtime not in (None, *RUNTIMES):
        raise OnnxLspError(
            f"there is no runtime `{runtime}`; choose {listed([f'`{each}`' for each in RUNTIMES], 'or')}"
        )
    if runtime not in (None, "onnxruntime") and provider:
        raise OnnxLspError(f"{runtime_in_words(str(runtime))} has no providers")
    if (settings.provider_options or settings.provider_library) and not provider:
        raise OnnxLspError("a provider's options and its library need the `provider` that they are for")
    if runtime in OTHER_RUNTIMES and not is_installed(runtime):
        title, _, package, _ = OTHER_RUNTIMES[runtime]
        raise OnnxLspError(f"{title} is not installed; `pip install {package}` adds it")
    if (runtime not in (None, "reference") or provider or libraries) and not is_installed("onnxruntime"):
        raise OnnxLspError(
            "onnxruntime is not installed; `pip install onnxruntime` adds it, or `onnxruntime-gpu` for CUDA"
        )
    for library in (each for each in (*settings.operator_libraries, settings.provider_library) if each):
        if not library.is_file():
            raise OnnxLspError(f"there is no library {library}")
    runtime = runtime or ("onnxruntime" if is_installed("onnxruntime") else "reference")
    options = tuple(settings.provider_options.items())
    return Engine(runtime, provider or None, options, str(settings.provider_library or ""), libraries)


def runtime_in_words(runtime: str) -> str:
    if runtime in OTHER_RUNTIMES:
        return OTHER_RUNTIMES[runtime].title
    return "onnx's reference evaluator" if runtime == "reference" else runtime


def runtime_of(engine: Engine, *, keeps_sessions: bool = False) -> Runtime:
    """With `keeps_sessions`, a small model that is run again is not loaded again."""
    if engine.runtime == "reference":
        return ReferenceRuntime()
    return _keeping_runtime(engine) if keeps_sessions else OnnxRuntime(engine)


@cache
def _keeping_runtime(engine: Engine) -> Runtime:
    return OnnxRuntime(engine, keeps_sessions=True)


class OnnxRuntime:
    """For the engine of another runtime, it hands the default sessions to that one."""

    def __init__(
        self,
        engine: Engine,
        *,
        is_timed: bool = False,
        profile_in: str = "",
        keeps_sessions: bool = False,
        threads: int = 0,
    ) -> None:
        import onnxruntime

        self._library, self._is_timed, self._profile_in = onnxruntime, is_timed, profile_in
        onnxruntime.set_default_logger_severity(4)
        self._engine, self._keeps_sessions, self._threads = engine, keeps_sessions, threads
        self._kept_stage = lru_cache(_KEPT_SESSIONS)(self._stage)

    def _options(self, *, optimised: bool) -> Any:
        options = self._library.SessionOptions()
        options.intra_op_num_threads = self._threads  # 0 is one for each core
        # Without them a value is freed when it is dropped, at some cost in time.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = self._is_timed
        if not optimised:
            options.graph_optimization_level = self._library.GraphOptimizationLevel.ORT_DISABLE_ALL
        return options

    def _session(self, model: bytes, options: Any, folder: str | None) -> Any:
        if folder:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        return new_session(model, options, self._engine)

    def load(self, model: onnx.ModelProto, weights: Weights | None, *, optimised: bool) -> Loaded:
        if optimised and self._engine.is_another:
            return other_session(self._engine.runtime, model, weights)
        options = self._options(optimised=optimised)
        if self._profile_in:
            options.enable_profiling, options.profile_file_prefix = True, str(Path(self._profile_in, "profile"))
        inputs, outputs = [each.name for each in model.graph.input], [each.name for each in model.graph.output]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # a mapped file outlives its name
            folder = _leave_in_files(model, weights, Path(scratch, "weights"))
            passed, returned = _through_floats(model)
            session = self._session(model.SerializeToString(), options, folder)

        def run(feeds: Mapping[str, Any]) -> list[Any]:
            given = {
                passed.get(name, name): feeds[name].astype(np.float32) if name in passed else feeds[name]
                for name in inputs
                if name in feeds
            }
            results = zip(outputs, session.run(None, given), strict=True)
            return [value.astype(returned[name]) if name in returned else value for name, value in results]

        return run

    def run(self, model: onnx.ModelProto, feeds: dict[str, Any], types: Types, weights: Weights | None) -> list[Any]:
        if not _holds_tensors(model):
            return self._run(model, feeds, types, None)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return self._run(model, feeds, types, _leave_in_files(model, weights, Path(scratch, "weights")))

    def _run(self, model: onnx.ModelProto, feeds: dict[str, Any], types: Types, folder: str | None) -> list[Any]:
        given = {}
        for name, value in feeds.items():
            element = element_of(value) if name not in types else None
            if element and element not in _NUMPY_TYPES:  # the binding takes no such array
                model.graph.initializer.append(tensor_data.tensor_of(value, name))
            else:
                type_ = type_to_proto(TypeExpr("tensor", element)) if element else types[name]
                model.graph.input.add(name=name, type=type_)
                given[name] = value
        # Without shapes if it can: with them, a branch that is not taken may fail to load.
        try:
            return self._outputs(model, given, types, folder)
        except Exception as error:
            if not _NEEDS_SHAPES.search(str(error)):
                raise
        for index, entry in reversed(list(enumerate(model.graph.input))):
            element_type = entry.type.tensor_type.elem_type
            if element_type == onnx.TensorProto.INT64 and given[entry.name].size <= limits.RANK:  # axes, or a shape
                model.graph.initializer.append(tensor_data.tensor_of(given.pop(entry.name), entry.name))
                del model.graph.input[index]
            elif element_type:
                entry.type.CopyFrom(onnx.helper.make_tensor_type_proto(element_type, given[entry.name].shape))
        return self._outputs(model, given, types, folder)

    def _stage(self, model: bytes, folder: str | None) -> tuple[Any, dict[str, Fact]]:
        """Returns a session of a few nodes, and the types of its outputs."""
        options = self._options(optimised=False)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.intra_op_num_threads = 1 if self._keeps_sessions else 0  # or each would hold a thread for every core
        session = self._session(model, options, folder)
        return session, {each.name: from_schema_type(each.type.replace(" ", "")) for each in session.get_outputs()}

    def _outputs(self, model: onnx.ModelProto, given: dict[str, Any], types: Types, folder: str | None) -> list[Any]:
        data = model.SerializeToString()
        # A session remembers what it has drawn, so one with a seed would not give the same again.
        is_kept = self._keeps_sessions and not folder and len(data) <= _KEPT_MODEL_BYTES and b"seed" not in data
        session, facts = (self._kept_stage if is_kept else self._stage)(data, folder)
        types |= {name: type_to_proto(_type_of(fact)) for name, fact in facts.items() if fact.kind != "tensor"}
        if all(fact.kind != "tensor" or fact.element in _NUMPY_TYPES for fact in facts.values()):
            return list(session.run(None, given))
        wrapped = {
            name: self._library.OrtValue.ortvalue_from_numpy(np.asarray(v, order="C")) for name, v in given.items()
        }
        results = session.run_with_ort_values(None, wrapped)
        return [_unwrapped(value, fact.element) for value, fact in zip(results, facts.values(), strict=True)]


def _holds_tensors(model: onnx.ModelProto) -> bool:
    """Says at little cost whether there is anything in it that may be external data."""
    kinds = {attribute.type for node in model.graph.node for attribute in node.attribute}
    holders = onnx.AttributeProto.TENSOR, onnx.AttributeProto.GRAPH, onnx.AttributeProto.SPARSE_TENSOR
    return bool(model.graph.initializer or model.graph.sparse_initializer or model.functions or kinds & set(holders))


def _weights_in(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    """Yields the initializers and Constants of a graph and of its bodies."""
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _weights_in(attribute.g)
            elif node.op_type == "Constant" and attribute.HasField("t"):
                yield attribute.t


def _leave_in_files(model: onnx.ModelProto, weights: Weights | None, spare: Path) -> str | None:
    """Large weights come to point at the files that they lie in, from the returned folder. The rest are read.

    Once many lie in no file, they go into the spare one, since a protobuf holds at most 2 GB.
    """
    files, unplaced = [], 0
    for tensor in _weights_in(model.graph):
        if (external := tensor_data.extent_of(tensor)) and external.length > MAPPED_BYTES:
            available(weights).require(external)
            place = available(weights).file_of(external)
            if place is None and (unplaced := unplaced + external.length) > _COPIED_BYTES:
                with spare.open("ab") as file:
                    place = spare, file.tell()
                    file.writelines(available(weights).pieces(external))
            if place:
                files.append((tensor, os.path.realpath(place[0]), external._replace(offset=place[1], checksum="")))
                tensor_data.clear_external(tensor)
    for tensor in tensor_data.tensors_in(model):
        tensor_data.load(tensor, weights)
    folder = os.path.commonpath([Path(path).parent for _, path, _ in files]) if files else None
    for tensor, path, external in files:
        tensor_data.set_external(tensor, external._replace(location=os.path.relpath(path, folder)))
    return folder


def _through_floats(model: onnx.ModelProto) -> tuple[dict[str, str], dict[str, Any]]:
    """The binding knows only numpy's types. Gives the new names of other inputs, and the types of such outputs."""
    graph, passed, returned = model.graph, dict[str, str](), dict[str, Any]()
    defaults = {tensor.name for tensor in graph.initializer}
    for is_input, entries in ((True, graph.input), (False, graph.output)):
        for entry in entries:
            name, tensor = entry.name, entry.type.tensor_type
            element = ELEMENT_NAMES.get(tensor.elem_type) if tensor.elem_type else None
            if not element or element in _NUMPY_TYPES or "complex" in element or (is_input and name in defaults):
                continue
            if is_input:
                entry.name = passed[name] = f"{name}@input"
                graph.node.insert(0, onnx.helper.make_node("Cast", [entry.name], [name], to=tensor.elem_type))
            else:
                entry.name, returned[name] = f"{name}@output{len(graph.node)}", dtype_of(element)
                graph.node.append(onnx.helper.make_node("Cast", [name], [entry.name], to=onnx.TensorProto.FLOAT))
            tensor.elem_type = onnx.TensorProto.FLOAT
    return passed, returned


def _type_of(fact: Fact) -> TypeExpr:
    return TypeExpr(fact.kind, fact.element, inner=_type_of(fact.inner) if fact.inner else None)


def _unwrapped(value: Any, element: str) -> Any:
    if element in _NUMPY_TYPES:
        return np.array(value.numpy())
    shape = tuple(value.shape())
    size = byte_size(element, math.prod(shape))
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return array_of_raw(raw, element, shape)


class ReferenceRuntime:
    def run(self, model: onnx.ModelProto, feeds: dict[str, Any], types: Types, weights: Weights | None) -> list[Any]:
        model.graph.input.extend(onnx.ValueInfoProto(name=name) for name in feeds)
        return self.load(model, weights, optimised=False)(feeds)

    def load(self, model: onnx.ModelProto, weights: Weights | None, *, optimised: bool) -> Loaded:
        from onnx.reference import ReferenceEvaluator

        for tensor in tensor_data.tensors_in(model):
            tensor_data.load(tensor, weights)
        with warnings.catch_warnings(action="ignore"):
            evaluator = ReferenceEvaluator(model)

        def run(feeds: Mapping[str, Any]) -> list[Any]:
            with warnings.catch_warnings(action="ignore"):
                results = evaluator.run(None, dict(feeds))
            return [np.asarray(value) if isinstance(value, np.generic | int | float) else value for value in results]

        return run


def cause_of(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error) or type(error).__name__


def version_limit(message: str) -> str | None:
    """Returns in words the opset or IR version that onnxruntime stops at, if its message is about that."""
    if newest := _NEWEST_OPSET.search(message):
        return f"has {newest[1]} only up to opset {newest[2]}"
    newest = _NEWEST_IR_VERSION.search(message)
    return f"loads IR versions only up to {newest[1]}" if newest else None


def is_about_loading(message: str) -> bool:
    """Says whether onnxruntime lacks a version, an operator or a kernel, so that no other sample would help."""
    return bool(version_limit(message) or _LACKING.search(message))


def needs_a_custom_operator(message: str) -> bool:
    return "is not a registered function/op" in message
