"""The few nodes on which a default session does not do what the nodes do one by one."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.inference import infer
from onnx_lsp.passes.extraction.cuts import Cut
from onnx_lsp.passes.extraction.standalone import write_model
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.running.blame.codings import is_quantised
from onnx_lsp.running.numbers.deviations import Tolerance, deviation_of, is_beyond
from onnx_lsp.running.runtimes.partial_runs import NodeError, PartialRun
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.sessions import session_of
from onnx_lsp.running.runtimes.tasks import Note, Program, Whole
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.feeding import Feeds
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source
from onnx_lsp.text.syntax.tree import Graph

FEW_NODES = 24
_NEAR_NODES = 4 * FEW_NODES


def rounding_of(model: Runnable) -> float:
    """The relative error up to which two sessions of a model may part by rounding alone."""
    if is_quantised(model.graph):
        return 0.3
    return 0.1 if not {"float16", "bfloat16"}.isdisjoint(model.elements.values()) else 1e-3


@dataclass
class Probe:
    """The task that tells whether some nodes show the fault, on the values that they get in the whole model."""

    program: Program
    part: Whole
    inputs: Sequence[str]
    outputs: Sequence[str]
    rounding: float | None  # None if the fault is a failure

    def run(self, note: Note) -> bool:
        partial_run = PartialRun(self.program, note)
        try:
            partial_run.finish()
        except NodeError:
            return False
        feeds = {name: partial_run.value(name) for name in self.inputs}
        try:
            results = session_of(self.part, optimised=True)(feeds)
        except OnnxLspError:
            raise
        except Exception:
            return self.rounding is None
        deviations = (
            deviation_of(a, partial_run.value(b), Tolerance()) for a, b in zip(results, self.outputs, strict=True)
        )
        return self.rounding is not None and any(is_beyond(deviation, self.rounding) for deviation in deviations)


def _part_of(model: Runnable, nodes: Sequence[int], inputs: Sequence[str], outputs: Sequence[str]) -> Whole:
    """Returns some nodes as a model. It keeps their declared types, since a default session trusts those."""
    whole, site = Model.of(Source(model.inference.tree.text), model.inference), model.site
    read = dict.fromkeys(name for index in nodes for name in model.graph.nodes[index].reads if name)
    weights = [name for name in read if name not in inputs and name not in model.graph.producers]
    given, wanted, stored = ([whole.value(site, name) for name in each] for each in (inputs, outputs, weights))
    text = write_model(whole, model.inference, Cut(site, given, wanted, whole.nodes_of(site, nodes), stored)).text
    part = Runnable(Source(text), infer(parse(text), replace(model.inference.environment, dims={})), model.engine)
    part.take_seeds(model, {name: name for name in part.graph.producers})
    return part.whole


def narrowed(worker: WorkerClient, model: Runnable, feeds: Feeds, rounding: float | None) -> list[int]:
    """In order; none if the fault does not show in the nodes alone. `rounding` is as in `Probe`."""
    graph, deadline = model.graph, time.monotonic() + limits.SEARCH_SECONDS
    constants = {index for index, node in enumerate(graph.nodes) if node.operation.callee == traits.CONSTANT}

    def shows(nodes: Sequence[int]) -> bool:
        if not nodes or time.monotonic() > deadline:
            return False
        worker.monitor.report(f"Narrowing down a default session's fault: {len(nodes):,} nodes", None)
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
        part = _part_of(model, chosen, inputs, outputs)
        try:
            return worker.do(Probe(model.program(feeds, (), [*inputs, *outputs]), part, inputs, outputs, rounding))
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
