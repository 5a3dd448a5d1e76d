"""Runs a graph a few nodes at a time, so that every value can be looked at and then dropped."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.running.runtimes.backends import MAPPED_BYTES, cause_of, runtime_of
from onnx_lsp.running.runtimes.rounding import round_halves
from onnx_lsp.running.runtimes.tasks import STAGE_BYTES, Failure, Note, Program, Stage
from onnx_lsp.running.samples import arrays
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.spec.tensors import bits_of
from onnx_lsp.text.spec.weights import Weights, WeightsError, available

_STAGE_NODES = 200


class NodeError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class PartialRun:
    def __init__(self, program: Program, note: Note, *, is_reference: bool = False) -> None:
        self._program, self._runtime, self._note = program, runtime_of(program.engine), note
        self._is_reference = is_reference
        self._stand_ins: Mapping[str, Callable[[], Any]] = {}
        self._model = onnx.ModelProto.FromString(program.model)
        graph = self._model.graph
        self.outputs = [output.name for output in graph.output]
        self._values = dict(program.feeds)
        self._initializers = {t.name: t for t in graph.initializer if t.name not in program.feeds}
        self._sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self.types = {i.name: _without_shapes(i.type) for i in graph.input if not i.type.HasField("tensor_type")}
        self._declared = {v.name: v.type for v in (*graph.value_info, *graph.output)}
        self._functions = {(f.domain, f.name, f.overload): f for f in self._model.functions}
        self._uses = Counter(name for index in program.order for name in program.reads[index])
        self._uses.update((*self.outputs, *program.kept))
        self._stages = deque(_planned(program))

    def values(self, stand_ins: Mapping[str, Callable[[], Any]] | None = None) -> Iterator[tuple[str, Any]]:
        """Each node's results, in order. Later nodes read a stand-in in place of its value. Raises NodeError."""
        self._stand_ins = stand_ins or {}
        while self._stages:
            stage = self._stages.popleft()
            for name in (name for index in stage for name in self._model.graph.node[index].output):
                if name in self._stand_ins and self._uses[name]:
                    self._values[name] = self._stand_ins[name]()
            self._note(Stage(self._is_reference, stage))
            try:
                results = deque(self._run(stage))
            except OnnxLspError:
                raise
            except Exception as error:
                if len(stage) == 1:
                    raise NodeError(Failure(self._is_reference, stage[0], cause_of(error))) from None
                self._stages.extendleft([index] for index in reversed(stage))
                continue
            self._values.update((n, value) for n, value in results if self._uses[n] and n not in self._stand_ins)
            for name in (name for index in stage for name in self._program.reads[index]):
                self._uses[name] -= 1
                if not self._uses[name]:
                    self._values.pop(name, None)
            while results:
                yield results.popleft()

    def finish(self) -> None:
        for _ in self.values():
            pass

    def value(self, name: str) -> Any:
        """Returns an initializer, or an output or a kept value once it is computed."""
        if tensor := self._initializers.get(name):
            return array_of(tensor, self._program.weights)
        return self._values.get(name)

    def operands(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each result, with what its node reads."""
        for node, reads in zip(self._model.graph.node, self._program.reads, strict=True):
            yield from ((name, reads) for name in node.output)

    def is_weight(self, name: str) -> bool:
        return name in self._initializers

    def _run(self, stage: list[int]) -> Iterator[tuple[str, Any]]:
        whole = self._model
        model = onnx.ModelProto(ir_version=max(whole.ir_version, 4), opset_import=whole.opset_import)
        graph = model.graph
        graph.name = "stage"
        results = []
        for index in stage:
            graph.node.append(whole.graph.node[index])
            node = graph.node[-1]
            for position, name in enumerate(whole.graph.node[index].output):
                if not name:
                    continue
                results.append(name)
                shown = node.output[position] = f"{name}@own" if name in self._stand_ins else name
                graph.output.add(
                    name=shown, type=_without_shapes(self._declared[name]) if name in self._declared else None
                )
        round_halves(graph, self._program.halves)
        model.functions.extend(functions_called(graph.node, self._functions))
        feeds = {}
        for name in dict.fromkeys(name for index in stage for name in self._program.reads[index]):
            if name in self._values:
                feeds[name] = self._values[name]
            elif tensor := self._initializers.get(name):
                if (external := tensor_data.extent_of(tensor)) and external.length > MAPPED_BYTES:
                    feeds[name] = self.value(name)
                else:
                    graph.initializer.append(tensor)
            elif name in self._sparse:
                graph.sparse_initializer.append(self._sparse[name])
        values = self._runtime.run(model, feeds, self.types, self._program.weights) if results else ()
        return zip(results, values, strict=True)


def functions_called(
    nodes: Sequence[onnx.NodeProto], functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
) -> list[onnx.FunctionProto]:
    """Returns those that the nodes call at any depth, in the model's order."""
    found, pending = set(), list(nodes) if functions else []
    while pending:
        node = pending.pop()
        pending += (inner for attribute in node.attribute for inner in attribute.g.node)
        if (key := (node.domain, node.op_type, node.overload)) in functions and key not in found:
            found.add(key)
            pending += functions[key].node
    return [function for key, function in functions.items() if key in found]


def array_of(tensor: onnx.TensorProto, weights: Weights | None) -> arrays.Array:
    """Returns a weight's values. External data is read straight into the array, so that it is held only once."""
    external, element = tensor_data.extent_of(tensor), tensor_data.element_of(tensor)
    if external is None or (bits_of(element) or 0) < 8:
        copy = onnx.TensorProto()
        copy.CopyFrom(tensor)
        return tensor_data.array_of(tensor_data.load(copy, weights))
    array = np.empty(tuple(tensor.dims), dtype_of(element))
    raw, done = array.reshape(-1).view(np.uint8), 0
    if external.length != raw.size:
        raise WeightsError(f"`{tensor.name}` takes {raw.size:,} bytes, not {external.length:,}")
    for piece in available(weights).pieces(external):
        raw[done : done + len(piece)] = np.frombuffer(piece, np.uint8)
        done += len(piece)
    return array


def _planned(program: Program) -> Iterator[list[int]]:
    stage: list[int] = []
    used = 0
    for index in program.order:
        cost = STAGE_BYTES + 1 if index in program.alone else program.costs[index]
        if stage and (used + cost > STAGE_BYTES or len(stage) == _STAGE_NODES):
            yield stage
            stage, used = [], 0
        stage.append(index)
        used += cost
    if stage:
        yield stage


def _without_shapes(type_: onnx.TypeProto) -> onnx.TypeProto:
    copy = inner = onnx.TypeProto.FromString(type_.SerializeToString())
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, kind).elem_type
    if kind == "tensor_type":
        inner.tensor_type.ClearField("shape")
    return copy
