"""A model with its sample, and what its values are when it runs."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from onnx_lsp.running.runtimes.partial_runs import NodeError, PartialRun
from onnx_lsp.running.runtimes.tasks import STAGE_BYTES, Engine, Failure, Note, Program, Whole
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.spec.elements import element_of
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_KEPT_BYTES = 128 << 20  # of a case's values; the others are computed again when a cut needs them
_NODES_IN_A_STAGE = 16
LONGEST_SHAPE = 10


@dataclass(frozen=True, eq=False)
class Case:
    """It is never changed, and so can share its parts with others."""

    model: onnx.ModelProto
    feeds: Mapping[str, Any]
    weights: Weights | None
    reference: Case | None = None  # its values have the names of their counterparts here
    made_up: frozenset[str] = frozenset()  # the weights and inputs that no longer hold the user's numbers
    private: frozenset[str] = frozenset()  # those that look like sizes, but come from the user's data or weights

    def copy(self) -> Case:
        return replace(self, model=onnx.ModelProto.FromString(self.model.SerializeToString()), feeds=dict(self.feeds))

    def whole(self, engine: Engine) -> Whole:
        return Whole(engine, self.model.SerializeToString(), self.weights, False)

    @property
    def node_count(self) -> int:
        graphs: list[onnx.GraphProto | onnx.FunctionProto] = [self.model.graph, *self.model.functions]
        return sum(node.op_type != "Constant" for graph in graphs for node in nodes_in(graph))

    @property
    def has_fixed_sizes(self) -> bool:
        sizes = (size for each in self.model.graph.input for size in each.type.tensor_type.shape.dim)
        return all(size.dim_value > 0 for size in sizes)

    def tensors(self) -> dict[str, list[onnx.TensorProto]]:
        """Returns the initializers and the Constants, also those in bodies, where two may have one name."""
        found = dict[str, list[onnx.TensorProto]]()
        for graph in graphs_in(self.model.graph):
            constants = ((node.output[0], node.attribute[0].t) for node in graph.node if is_a_constant(node))
            for name, tensor in (*((each.name, each) for each in graph.initializer), *constants):
                found.setdefault(name, []).append(tensor)
        return found

    def array_of(self, tensor: onnx.TensorProto) -> Any:
        return tensor_data.array_of(
            tensor_data.load(onnx.TensorProto.FromString(tensor.SerializeToString()), self.weights)
        )


def is_a_constant(node: onnx.NodeProto) -> bool:
    return node.op_type == "Constant" and not node.domain and any(each.HasField("t") for each in node.attribute[:1])


def holds_sizes(tensor: onnx.TensorProto) -> bool:
    """Says whether it may be a shape, axes or the like, which belong to the structure and are no weights."""
    is_whole = tensor.data_type in (onnx.TensorProto.INT64, onnx.TensorProto.INT32)
    return is_whole and len(tensor.dims) < 2 and math.prod(tensor.dims) <= LONGEST_SHAPE


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def nodes_in(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        yield from (inner for body in bodies_of(node) for inner in nodes_in(body))


def graphs_in(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [graph, *(body for node in nodes_in(graph) for body in bodies_of(node))]


def reads_of(node: onnx.NodeProto) -> tuple[str, ...]:
    """Returns its operands, and what its bodies capture."""
    names = list(node.input)
    for body in bodies_of(node):
        own = {*(each.name for each in body.input), *(each.name for each in body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        inside = (*(name for inner in body.node for name in reads_of(inner)), *(each.name for each in body.output))
        names += (name for name in inside if name not in own)
    return tuple(filter(None, dict.fromkeys(names)))


def has_nan(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and bool(np.isnan(value).any())


def type_of(array: Any) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(ELEMENT_TYPES[element_of(array)], array.shape)


@dataclass
class Seen:
    """What a run of the nodes, one by one, has shown. It ends at the first that fails."""

    types: dict[str, onnx.TypeProto] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)  # only some
    runs: bool = True
    nans: set[str] = field(default_factory=set)  # the results that hold one
    odd: int = 0  # how many results are empty, or not finite


@dataclass
class Watch:
    program: Program
    wanted: Collection[str]

    def run(self, note: Note) -> Seen:
        partial_run, seen, room = PartialRun(self.program, note), Seen(), _KEPT_BYTES
        try:
            for name, value in partial_run.values():
                if isinstance(value, np.ndarray):
                    seen.types[name], room = type_of(value), room - value.nbytes
                    seen.odd += not value.size or (value.dtype.kind == "f" and not np.isfinite(value).all())
                    seen.nans |= {name} if has_nan(value) else set()
                    seen.values |= {name: value} if room > 0 or name in self.wanted else {}
        except NodeError:
            seen.runs = False
        seen.types |= partial_run.types
        return seen


class Watcher:
    """Tells the types and the values in a case. Where it does not run, inference and made-up numbers stand in."""

    def __init__(self, case: Case, engine: Engine, worker: WorkerClient) -> None:
        self.case, self._engine, self._worker = case, engine, worker
        self.seen, self._inferred = self._watch(()), dict[str, onnx.TypeProto]()
        if not (self.seen.runs and case.has_fixed_sizes):
            with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
                graph = onnx.shape_inference.infer_shapes(case.model, data_prop=True).graph
                self._inferred = {each.name: each.type for each in (*graph.value_info, *graph.output)}

    def of(self, case: Case) -> Watcher:
        return Watcher(case, self._engine, self._worker)

    def _watch(self, wanted: Collection[str]) -> Seen:
        reads = list(map(reads_of, self.case.model.graph.node))
        program = Program(
            **vars(self.case.whole(self._engine)),
            feeds=dict(self.case.feeds),
            reads=reads,
            costs=[STAGE_BYTES // _NODES_IN_A_STAGE] * len(reads),
            halves=frozenset(),
            order=range(len(reads)),
            alone=set(),
        )
        while isinstance(seen := self._worker.in_stages(Watch(program, wanted), program, is_quiet=True), Failure):
            if not seen.node:
                return Seen(runs=False)
            program.order = range(seen.node)  # that one has crashed
        return replace(seen, runs=seen.runs and len(program.order) == len(reads))

    def declared(self, name: str) -> onnx.ValueInfoProto:
        """In a model with free sizes these stay free, since a runtime may fail on just those."""
        seen, inferred = self.seen.types.get(name), self._inferred.get(name)
        if inferred and inferred.tensor_type.HasField("shape") and (seen is None or not self.case.has_fixed_sizes):
            return onnx.ValueInfoProto(name=name, type=inferred)
        if seen is None:
            return onnx.ValueInfoProto(name=name, type=self._guessed(name))
        declared = onnx.ValueInfoProto(name=name, type=seen)
        for size in () if self.case.has_fixed_sizes else declared.type.tensor_type.shape.dim:
            size.Clear()
        return declared

    def _guessed(self, name: str) -> onnx.TypeProto | None:
        """An output needs a type. That of a custom operator is most likely of its first operand's kind."""
        graph = self.case.model.graph
        makers = {result: node for node in graph.node for result in node.output}
        own = self._inferred.get(name, onnx.TypeProto())
        types = {each.name: each.type for each in graph.input} | self.seen.types
        while name not in types and name in makers and makers[name].input:
            name = makers.pop(name).input[0]
        like = types.get(name, onnx.TypeProto()).tensor_type
        if own.WhichOneof("value") in (None, "tensor_type") and (
            element := own.tensor_type.elem_type or like.elem_type
        ):
            return onnx.helper.make_tensor_type_proto(element, [None] * len(like.shape.dim))
        return own if own.WhichOneof("value") else None

    def values(self, names: Collection[str]) -> dict[str, Any] | None:
        """Returns None if one of them is no tensor, or if nothing is known of it."""
        known, tensors = {**self.seen.values, **self.case.feeds}, self.case.tensors() if names else {}
        if lacking := [name for name in names if name not in known and name in self.seen.types]:
            known |= self._watch(lacking).values
        for name in (name for name in names if name not in known):
            tensor = self._inferred.get(name, onnx.TypeProto()).tensor_type
            if name in tensors:
                known[name] = self.case.array_of(tensors[name][0])
            elif name in self.seen.types or not tensor.HasField("shape") or not tensor.elem_type:
                return None
            else:
                dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                known[name] = np.full(
                    [max(size.dim_value, 1) for size in tensor.shape.dim], "" if dtype.kind == "O" else 1, dtype
                )
        return {name: known[name] for name in names} if all(isinstance(known[n], np.ndarray) for n in names) else None
