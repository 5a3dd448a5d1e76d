"""The process in which onnx's C++ inference runs. See `native.py`."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any

import onnx

from onnx_lsp import processes

_REFUSALS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)


def infer_node(node: onnx.NodeProto, version: int, types: Any, data: Any) -> dict[str, onnx.TypeProto] | str:
    try:
        schema = onnx.defs.get_schema(node.op_type, version, node.domain)
        return onnx.shape_inference.infer_node_outputs(schema, node, types, data)
    except _REFUSALS as error:
        return str(error)


def disputed_shapes(serialized: bytes) -> dict[str, list[int] | None]:
    """The true shapes that would make onnx refuse the model: some axes of a value, or None for its whole shape.

    onnx parts from the runtimes, as in Resize's rounding, and it finds fault with branches that are never taken.
    """
    model = onnx.ModelProto.FromString(serialized)
    values = [v for graph in _graphs_in(model.graph) for v in (*graph.value_info, *graph.output) if _has_shape(v)]
    shapes = [onnx.TensorShapeProto(dim=value.type.tensor_type.shape.dim) for value in values]
    withheld: set[int] = set()

    def inferred(declared: int) -> onnx.ModelProto | None:
        """Returns the model with the shapes of that many values inferred."""
        for index, (value, shape) in enumerate(zip(values, shapes, strict=True)):
            value.type.tensor_type.shape.CopyFrom(shape)
            if index >= declared or index in withheld:
                value.type.tensor_type.ClearField("shape")
        try:
            return onnx.shape_inference.infer_shapes(model, strict_mode=True)
        except _REFUSALS:
            return None

    disputed: dict[str, list[int] | None] = {}
    if inferred(len(values)) is not None or (alone := inferred(0)) is None:
        return disputed
    theirs = {v.name: v.type.tensor_type.shape for g in _graphs_in(alone.graph) for v in (*g.value_info, *g.output)}
    for value, shape in zip(values, shapes, strict=True):
        pairs = enumerate(zip(shape.dim, theirs[value.name].dim if value.name in theirs else (), strict=False))
        if axes := [axis for axis, (ours, other) in pairs if _are_other_numbers(ours, other)]:
            disputed[value.name] = axes
            for axis in axes:
                shape.dim[axis].Clear()
    while inferred(len(values)) is None:
        first = bisect_left(range(len(values)), True, key=lambda index: inferred(index + 1) is None)
        withheld.add(first)
        disputed[values[first].name] = None
    return disputed


def _has_shape(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.HasField("shape")


def _are_other_numbers(*dims: onnx.TensorShapeProto.Dimension) -> bool:
    return all(dim.HasField("dim_value") for dim in dims) and len({dim.dim_value for dim in dims}) > 1


def _graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from _graphs_in(attribute.g)


def work(request: tuple[str, tuple[Any, ...]], note: Callable[[Any], None]) -> object:
    jobs: dict[str, Callable[..., object]] = {"node": infer_node, "disputed": disputed_shapes}
    note(None)
    return jobs[request[0]](*request[1])


if __name__ == "__main__":
    processes.serve(work)
