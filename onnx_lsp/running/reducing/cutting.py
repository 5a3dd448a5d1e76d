"""Makes a case of some nodes of another, and feeds real tensors where the others were."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnx_lsp.graph import traits
from onnx_lsp.running.reducing.cases import Case, Watcher, bodies_of, holds_sizes, reads_of, type_of
from onnx_lsp.running.runtimes.partial_runs import functions_called
from onnx_lsp.text.spec.tensor_data import tensor_of

_LARGEST_SIZES = 16  # elements; a larger value is not even looked at as a shape


def makers_in(graph: onnx.GraphProto) -> dict[str, int]:
    return {name: at for at, node in enumerate(graph.node) for name in node.output if name}


def ancestors(graph: onnx.GraphProto, names: Iterable[str], stops: Collection[str] = ()) -> set[int]:
    """Returns the nodes that some values need, up to the `stops`."""
    makers, found, pending = makers_in(graph), set[int](), list(names)
    while pending:
        if (name := pending.pop()) in makers and name not in stops and makers[name] not in found:
            found.add(makers[name])
            pending += reads_of(graph.node[makers[name]])
    return found


def _with_their_constants(graph: onnx.GraphProto, kept: Collection[int]) -> list[onnx.NodeProto]:
    makers = makers_in(graph)
    sources = (makers[name] for at in kept for name in reads_of(graph.node[at]) if name in makers)
    return [graph.node[at] for at in sorted({*kept, *(at for at in sources if graph.node[at].op_type == "Constant")})]


def _free_names(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    made = {name for node in nodes for name in node.output}
    return list(dict.fromkeys(name for node in nodes for name in reads_of(node) if name not in made))


def _model_of(
    case: Case,
    nodes: Sequence[onnx.NodeProto],
    inputs: Iterable[onnx.ValueInfoProto],
    outputs: Iterable[onnx.ValueInfoProto],
    constants: Iterable[onnx.TensorProto] = (),
) -> onnx.ModelProto:
    """Returns the nodes under the case's header, with those of its inputs, weights and functions that they need."""
    old, read, made = case.model.graph, set(_free_names(nodes)), {name for node in nodes for name in node.output}
    model = onnx.ModelProto()
    for each, value in case.model.ListFields():
        if each.name not in ("graph", "functions", "training_info"):
            model.MergeFrom(onnx.ModelProto(**{each.name: value}))
    graph = model.graph
    graph.name, graph.doc_string = old.name, old.doc_string
    graph.node.extend(nodes)
    graph.input.extend((*(each for each in old.input if each.name in read), *inputs))
    graph.output.extend(outputs)
    graph.initializer.extend((*(each for each in old.initializer if each.name in read), *constants))
    graph.sparse_initializer.extend(each for each in old.sparse_initializer if each.values.name in read)
    graph.value_info.extend(e for e in old.value_info if e.name in made.difference(o.name for o in graph.output))
    listed = {each.name for each in graph.input}
    for tensor in (each for each in graph.initializer if model.ir_version < 4 and each.name not in listed):
        graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    model.functions.extend(functions_called(nodes, {(f.domain, f.name, f.overload): f for f in case.model.functions}))
    return model


def _feeds_for(model: onnx.ModelProto, values: Mapping[str, Any]) -> dict[str, Any]:
    return {each.name: values[each.name] for each in model.graph.input if each.name in values}


def cut(whole: Watcher, kept: Collection[int], reference: Watcher | None = None) -> Case | None:
    """Returns some nodes of the main graph as a case, or None if one of the cuts cannot be fed."""
    case, graph = whole.case, whole.case.model.graph
    nodes, makers = _with_their_constants(graph, kept), makers_in(graph)
    if not kept or (values := whole.values([name for name in _free_names(nodes) if name in makers])) is None:
        return None
    # What a runtime would have known before a run stays known, since it may take no other shapes or weights.
    varying = set(case.feeds)
    for node in graph.node:
        varying.update(node.output if node.op_type in traits.RANDOM or not varying.isdisjoint(reads_of(node)) else ())
    sizes = (name for name, value in values.items() if value.size <= _LARGEST_SIZES and holds_sizes(tensor_of(value)))
    known = {name: tensor_of(values[name], name) for name in (*sizes, *(values.keys() - varying))}
    used = {name for node in nodes for name in reads_of(node)}
    others = (node for at, node in enumerate(graph.node) if at not in kept)
    wanted = {*(each.name for each in graph.output), *(name for node in others for name in reads_of(node))}
    ends = (node for node in nodes if node.op_type != "Constant")
    outputs = [n for node in ends for n in node.output if n and (n in wanted or used.isdisjoint(node.output))]
    outputs = [name for name in outputs if not reference or name in makers_in(reference.case.model.graph)]
    declared = {each.name: each for each in graph.output}
    inputs = [whole.declared(name) for name in values if name not in known]
    model = _model_of(case, nodes, inputs, (declared.get(n) or whole.declared(n) for n in outputs), known.values())
    part = replace(
        case, model=model, feeds=_feeds_for(model, {**case.feeds, **{e.name: values[e.name] for e in inputs}})
    )
    if reference is None:
        return part
    theirs = _counterpart(reference, part, known) if outputs else None
    return theirs and replace(part, reference=theirs)


def _counterpart(whole: Watcher, part: Case, known: Mapping[str, onnx.TensorProto]) -> Case | None:
    """Returns the reference's nodes between the same values, if it has those."""
    graph, outputs = whole.case.model.graph, [each.name for each in part.model.graph.output]
    nodes = [graph.node[at] for at in sorted(ancestors(graph, outputs, {*part.feeds, *known}))]
    free = _free_names(nodes)
    cuts = [name for name in free if name in makers_in(graph)]
    if any(name in whole.case.feeds and name not in part.feeds for name in free):
        return None
    inputs, constants = [whole.declared(n) for n in cuts if n not in known], [known[n] for n in cuts if n in known]
    model = _model_of(whole.case, nodes, inputs, map(whole.declared, outputs), constants)
    return replace(whole.case, model=model, feeds=fed_alike(model, part.feeds))


def fed_alike(reference: onnx.ModelProto, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the model's sample in the element types of the reference."""
    types = {each.name: each.type.tensor_type.elem_type for each in reference.graph.input if each.name in feeds}
    return {n: feeds[n].astype(onnx.helper.tensor_dtype_to_np_dtype(t)) if t else feeds[n] for n, t in types.items()}


def opened(whole: Watcher, at: int, position: int) -> Case | None:
    """Returns a case that ends in one body of a node, as a part of its main graph. A loop makes its first turn."""
    case, holder = whole.case, whole.case.model.graph.node[at]
    body = bodies_of(holder)[position]
    if (given := _first_operands(whole, holder, body)) is None:
        return None
    before = [case.model.graph.node[each] for each in sorted(ancestors(case.model.graph, _free_names(body.node)))]
    made = {name for node in body.node for name in node.output}
    inputs = (onnx.ValueInfoProto(name=name, type=type_of(value)) for name, value in given.items())
    outputs = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(e.name for e in body.output) if name in made]
    model = _model_of(case, [*before, *body.node], inputs, outputs, body.initializer)
    return replace(case, model=model, feeds=_feeds_for(model, {**case.feeds, **given})) if outputs else None


def _first_operands(whole: Watcher, holder: onnx.NodeProto, body: onnx.GraphProto) -> dict[str, Any] | None:
    names = {"Loop": holder.input[2:], "Scan": holder.input[-len(body.input) :]}.get(holder.op_type, [])
    if (values := whole.values(names)) is None:
        return None
    operands = [values[name] for name in names]
    if holder.op_type == "Loop":
        shapes = ([1] * len(each.type.tensor_type.shape.dim) for each in body.input)
        operands[:0] = np.zeros(next(shapes), np.int64), np.ones(next(shapes), bool)
    elif holder.op_type == "Scan":
        given = {each.name: onnx.helper.get_attribute_value(each) for each in holder.attribute}
        axes = given.get("scan_input_axes") or [0] * given["num_scan_inputs"]
        for back, axis in enumerate(reversed(axes), 1):
            operands[-back] = np.asarray(operands[-back].take(0, axis))
    return (
        dict(zip((each.name for each in body.input), operands, strict=True))
        if len(operands) == len(body.input)
        else None
    )


def cut_in_place(case: Case, at: int, position: int, inside: Watcher, kept: Collection[int]) -> Case | None:
    """Returns the case with only some nodes in one body. `inside` watches that body, opened."""
    part = case.copy()
    graph, holder = part.model.graph, part.model.graph.node[at]
    body, old = bodies_of(holder)[position], bodies_of(case.model.graph.node[at])[position]
    ending = ancestors(old, [old.output[0].name]) if holder.op_type == "Loop" else set()  # or it might never end
    nodes, makers = _with_their_constants(old, {*kept, *ending}), makers_in(old)
    made = {name for node in nodes for name in node.output}
    lost = [each.name for each in old.output if each.name in makers and each.name not in made]
    if (values := inside.values([*(name for name in _free_names(nodes) if name in makers), *lost])) is None:
        return None
    given = {f"{name}_given": value for name, value in values.items()}
    del body.node[:], body.value_info[:], body.initializer[:]
    body.node.extend((*(onnx.helper.make_node("Identity", [f"{name}_given"], [name]) for name in values), *nodes))
    needed = {*_free_names(body.node), *(each.name for each in body.output)}
    body.initializer.extend(each for each in old.initializer if each.name in needed)
    inputs = (onnx.ValueInfoProto(name=name, type=type_of(value)) for name, value in given.items())
    model = _model_of(part, graph.node, inputs, graph.output)
    return replace(part, model=model, feeds=_feeds_for(model, {**case.feeds, **given}))
