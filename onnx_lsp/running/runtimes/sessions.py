"""Sessions of whole models, and of models whose values are tampered with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import onnx

from onnx_lsp.running.runtimes.backends import runtime_of
from onnx_lsp.running.runtimes.tasks import Loaded, Program, Whole

# Given a value's name, and the one that its node now writes to: the nodes that make the former from the latter.
Detour = Callable[[str, str], Iterable[onnx.NodeProto]]


def session_of(whole: Whole, model: onnx.ModelProto | None = None, *, optimised: bool = False) -> Loaded:
    """It loads on the first call. `model` is a variant of the whole's own."""
    loaded: Loaded | None = None

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        nonlocal loaded
        if loaded is None or whole.draws:
            loaded = None
            copy = onnx.ModelProto.FromString(whole.model if model is None else model.SerializeToString())
            loaded = runtime_of(whole.engine).load(copy, whole.weights, optimised=optimised)
        return loaded(feeds)

    return run


def with_detours(whole: Whole, names: Mapping[str, object], detour: Detour) -> onnx.ModelProto:
    """Declared shapes go, since a detour may change a size."""
    model = onnx.ModelProto.FromString(whole.model)
    graph, nodes = model.graph, list(model.graph.node)
    del graph.node[:], graph.value_info[:]
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for node in map(nodes.__getitem__, whole.order) if isinstance(whole, Program) else nodes:
        taken = [name for name in node.output if name in names]
        node.output[:] = [f"{name}@own" if name in names else name for name in node.output]
        graph.node.append(node)
        for name in taken:
            graph.node.extend(detour(name, f"{name}@own"))
    return model
