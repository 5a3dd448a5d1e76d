"""Finds the layers that have weights worth quantising, and what could be done with each."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from onnx_lsp.graph.editing.editor import Ranges
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.model.selection import scope_of
from onnx_lsp.passes.steps.float16.floats import carries_more
from onnx_lsp.passes.steps.int8.bench import Quantised, Way
from onnx_lsp.text.spec.tensor_data import tensor_of
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_LEAST_ELEMENTS = 256  # a smaller weight saves less than its two new nodes take
_LEAST_CHANNEL = 8  # elements that share one scale
_MOST_ROUNDING = 0.03  # of a weight's norm; the samples may never read the part of it that would be lost
# In the order of preference. A target may refuse the first. ConvInteger, which is the dynamic Conv, is slow.
WAYS: Mapping[str, tuple[Way, ...]] = {
    "Conv": ("static", "symmetric"),
    "Gemm": ("dynamic", "static", "symmetric"),
    "MatMul": ("dynamic", "static", "symmetric"),
    "LSTM": ("dynamic",),
    "com.microsoft.Attention": ("dynamic",),
}
Key = tuple[str | None, ...]  # the way to a value's graph, and its name; a change of the opset leaves these as they are


def key_of(value: Value) -> Key:
    way: list[str | None] = [value.name]
    graph: Graph | None = value.graph
    while graph:
        way.append(scope_of(graph.site))
        graph = graph.outer
    return tuple(way)


def _name_of(node: Node) -> str:
    return node.label or node.results[0].name


class Stored(NamedTuple):
    """A weight as codes, with a scale for each channel."""

    codes: NDArray[np.int8]
    scales: NDArray[np.float32]


@dataclass(eq=False)
class Layer:
    """The nodes that share some weights. The search decides for them together, so that no weight is kept twice."""

    nodes: list[Node]
    weights: dict[Key, Stored]
    quantised: dict[Key, Quantised] = field(default_factory=dict)  # by the first result, of the nodes that gain time

    @property
    def name(self) -> str:
        return _name_of(self.nodes[0])

    @property
    def saved_bytes(self) -> int:
        return sum(3 * codes.size - scales.nbytes for codes, scales in self.weights.values())

    @property
    def saved_seconds(self) -> float:
        return sum(each.seconds[0] - each.seconds[1] for each in self.quantised.values())


def layers_of(graph: Graph, reason_to_keep: Callable[[Node], str]) -> tuple[list[Layer], dict[str, list[str]]]:
    """Returns the layers, and the names of those that must stay in float, by the reason."""
    groups = dict[Value, tuple[list[Node], list[Value]]]()
    for node in graph.nodes():
        weights = [each for each in node.inputs if _is_a_large_weight(each) and node.results]
        met = {id(groups[each]): groups[each] for each in weights if each in groups}.values()
        shared = list(dict.fromkeys([*(value for _, values in met for value in values), *weights]))
        groups |= dict.fromkeys(shared, ([*(each for nodes, _ in met for each in nodes), node], shared))
    layers, kept = [], dict[str, list[str]]()
    for nodes, weights in {id(each): each for each in groups.values()}.values():
        reason = next(filter(None, map(reason_to_keep, nodes)), "")
        if not reason and any(each.is_pinned or not each.is_constant for each in weights):
            reason = "their weights are among the model's inputs or outputs"
        stored = {} if reason else {key_of(each): found for each in weights if (found := _stored(each.constant))}
        if stored:
            layers.append(Layer(nodes, stored))
        else:
            kept.setdefault(reason or "int8 cannot hold their weights", []).append(_name_of(nodes[0]))
    return layers, kept


def _is_a_large_weight(value: Value) -> bool:
    if not (value.is_constant or value.literal) or value.type.element != "float":
        return False
    sizes = [size for size in value.type.shape or () if isinstance(size, int) and size > 1]
    return len(sizes) > 1 and math.prod(sizes) >= _LEAST_ELEMENTS and not carries_more(value)


def _stored(array: NDArray[Any] | None) -> Stored | None:
    """The channels lie along the axis that loses the least."""
    if array is None or not np.isfinite(array).all():
        return None

    def along(axis: int | None) -> tuple[float, Stored]:
        others = tuple(each for each in range(array.ndim) if each != axis)
        most = np.maximum(array.max(others, keepdims=True), -array.min(others, keepdims=True))
        scales = np.where(most > 1e-30, most / 127, 1).astype(np.float32)
        codes = np.rint(array / scales)
        return float(np.linalg.norm(codes * scales - array)), Stored(codes.astype(np.int8), scales)

    axes: list[int | None] = [axis for axis, size in enumerate(array.shape) if 1 < size <= array.size // _LEAST_CHANNEL]
    lost, best = min(map(along, axes or [None]), key=lambda each: each[0])
    return best if lost <= _MOST_ROUNDING * np.linalg.norm(array) else None


def with_its_activation(node: Node) -> list[Node]:
    """A static layer's result is clipped to its range anyway, so a Relu or a Clip after it goes with it."""
    reader = next(iter(node.output.readers)) if node.output.is_read_once else None
    if reader is None or reader.graph is not node.graph or reader.operator not in ("Relu", "Clip"):
        return [node]
    return [node, reader] if all(each.is_constant for each in reader.inputs[1:] if each) else [node]


def operands_of(nodes: list[Node]) -> list[Value]:
    return list(dict.fromkeys(each for each in nodes[0].inputs if each and not each.is_constant))


def alone(nodes: list[Node], ranges: Ranges) -> tuple[onnx.ModelProto, dict[str, tuple[float, float]]] | None:
    """Returns the nodes as a model, and the range of each of its values. None if no run has shown one of those."""
    results = [each for node in nodes for each in node.results]
    seen = {each: ranges.get((each.graph.site.origin, each.name)) for each in (*operands_of(nodes), *results)}
    constants = {each: each.constant for node in nodes for each in node.inputs if each and each.is_constant}
    names = {each: f"v{number}" for number, each in enumerate((*seen, *constants))}
    if None in seen.values() or not nodes[0].inputs[1].is_constant or nodes[0].input.is_constant:
        return None

    def declared(values: list[Value]) -> Iterator[onnx.ValueInfoProto]:
        for value in values:
            found = seen[value]
            assert found
            yield onnx.helper.make_tensor_value_info(names[value], ELEMENT_TYPES[found.element], found.shape)

    protos = []
    for node in nodes:
        inputs, outputs = ([names.get(each, "") for each in values] for values in (node.inputs, node.outputs))
        domain, operator, _ = node.callee
        protos.append(onnx.helper.make_node(operator, inputs, outputs, operator, domain=domain, **node.attributes))
    weights = [tensor_of(array, names[value]) for value, array in constants.items() if array is not None]
    ends = list(declared(operands_of(nodes))), list(declared(nodes[-1].results))
    graph, opsets = onnx.helper.make_graph(protos, "layer", *ends, weights), nodes[0].graph.root.opsets
    imports = [onnx.helper.make_opsetid(domain, opsets[domain]) for domain in {"", nodes[0].callee.domain}]
    ir_version = onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True)
    model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
    return model, {names[value]: (found.low, found.high) for value, found in seen.items() if found}
