"""The few nodes on which a default session does not do what the nodes do one by one."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.runtime.codings import is_quantised
from onnx_lsp.runtime.divergence import INNER_ROUNDING
from onnx_lsp.runtime.feeding import Feeds
from onnx_lsp.runtime.gaps import Gap, Tolerance, gap_between
from onnx_lsp.runtime.jobs import Note, Program
from onnx_lsp.runtime.programs import Runnable
from onnx_lsp.runtime.sessions import session_of
from onnx_lsp.runtime.stages import NodeError, Stepper
from onnx_lsp.spec import traits
from onnx_lsp.spec.elements import element_of
from onnx_lsp.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.syntax.tree import Graph

FEW_NODES = 24
_NEAR_NODES = 4 * FEW_NODES


def rounding_of(model: Runnable) -> float:
    """The relative error up to which two sessions of a model may part by rounding alone."""
    if is_quantised(model.graph):
        return 0.3
    return 0.1 if not {"float16", "bfloat16"}.isdisjoint(model.elements.values()) else 1e-3


def is_beyond(gap: Gap, rounding: float) -> bool:
    return gap.differs and gap.relative > rounding and (gap.max_error is None or gap.max_error > INNER_ROUNDING)


@dataclass
class Probe:
    """The task that tells whether some nodes show the fault, on the values that they get in the whole model."""

    program: Program
    nodes: Sequence[int]
    inputs: Sequence[str]
    outputs: Sequence[str]
    rounding: float | None  # None if the fault is a failure

    def run(self, note: Note) -> bool:
        stepper = Stepper(self.program, note)
        try:
            stepper.finish()
        except NodeError:
            return False
        feeds = {name: stepper.value(name) for name in self.inputs}
        try:
            results = session_of(self.program, self._part(stepper, feeds), optimised=True)(feeds)
        except OnnxLspError:
            raise
        except Exception:
            return self.rounding is None
        gaps = (gap_between(a, stepper.value(b), Tolerance()) for a, b in zip(results, self.outputs, strict=True))
        return self.rounding is not None and any(is_beyond(gap, self.rounding) for gap in gaps)

    def _part(self, stepper: Stepper, feeds: dict[str, Any]) -> onnx.ModelProto:
        """With the model's own declarations, since a default session trusts them."""
        model = onnx.ModelProto.FromString(self.program.model)
        graph, whole = model.graph, onnx.ModelProto.FromString(self.program.model).graph
        declared = {each.name: each for each in (*whole.value_info, *whole.output, *whole.input)}
        read = {name for index in self.nodes for name in self.program.reads[index]}
        made = {name for index in self.nodes for name in whole.node[index].output}

        def declaration(name: str) -> onnx.ValueInfoProto:
            value = feeds.get(name)
            if name in declared or not isinstance(value, np.ndarray):
                return declared.get(name) or onnx.ValueInfoProto(name=name, type=stepper.types.get(name))
            return onnx.helper.make_tensor_value_info(name, ELEMENT_TYPES[element_of(value)], value.shape)

        del graph.node[:], graph.input[:], graph.output[:], graph.initializer[:], graph.value_info[:]
        graph.node.extend(whole.node[index] for index in self.nodes)
        graph.initializer.extend(tensor for tensor in whole.initializer if tensor.name in read)
        graph.input.extend(each for each in whole.input if each.name in read and each.name not in feeds)
        graph.input.extend(map(declaration, self.inputs))
        graph.output.extend(map(declaration, self.outputs))
        graph.value_info.extend(each for each in whole.value_info if each.name in made.difference(self.outputs))
        return model


def narrowed(bench: Bench, model: Runnable, feeds: Feeds, rounding: float | None) -> list[int]:
    """In order; none if the fault does not show in the nodes alone. `rounding` is as in `Probe`."""
    graph, deadline = model.graph, time.monotonic() + limits.SEARCH_SECONDS
    constants = {index for index, node in enumerate(graph.nodes) if node.operation.callee == traits.CONSTANT}

    def shows(nodes: Sequence[int]) -> bool:
        if not nodes or time.monotonic() > deadline:
            return False
        bench.monitor.report(f"Narrowing down a default session's fault: {len(nodes):,} nodes", None)
        read = dict.fromkeys(name for index in nodes for name in graph.nodes[index].reads if name)
        chosen = [*sorted(constants.intersection(map(graph.producers.get, read))), *nodes]
        made, inside = [name for index in chosen for name in graph.nodes[index].outputs if name], set(chosen)
        inputs = [n for n in read if n in feeds.values or (n in graph.producers and graph.producers[n] not in inside)]
        outputs = [
            name
            for name in made
            if graph.producers[name] not in constants
            if name in graph.outputs.by_name or name not in read or not inside.issuperset(graph.chunks.readers(name))
        ]
        try:
            return bench.do(Probe(model.program(feeds, (), [*inputs, *outputs]), chosen, inputs, outputs, rounding))
        except (CrashError, OutOfTimeError):
            return rounding is None

    nodes = [index for index in model.program(feeds).order if index not in constants]
    if not shows(nodes):
        return []
    nodes = nodes[: bisect_left(range(len(nodes)), True, key=lambda count: shows(nodes[:count]))]
    if len(near := _near_the_last(graph, nodes)) < len(nodes):
        if shows(near):
            nodes = near
        elif rounding:
            return nodes
    nodes = nodes[bisect_left(range(1, len(nodes)), True, key=lambda start: not shows(nodes[start:])) :]
    step = len(nodes) // 2
    while step and time.monotonic() < deadline:  # what lies between the first and the last may play no part
        start = 1
        while start < len(nodes) - 1:
            fewer = [*nodes[:start], *nodes[min(start + step, len(nodes) - 1) :]]
            nodes, start = (fewer, start) if shows(fewer) else (nodes, start + step)
        step //= 2
    return nodes


def _near_the_last(graph: Graph, nodes: Sequence[int]) -> list[int]:
    """An optimiser rewrites nodes that are neighbours."""
    near, left = [nodes[-1]], set(nodes[:-1])
    for index in near:
        node = graph.nodes[index]
        makers = (graph.producers.get(name) for name in node.reads)
        readers = (reader for name in (*node.reads, *node.outputs) if name for reader in graph.chunks.readers(name))
        for other in (*makers, *readers):
            if other is not None and other in left and len(near) < _NEAR_NODES:
                left.remove(other)
                near.append(other)
    return [index for index in nodes if index not in left]
