"""Makes a case of some nodes of another, and feeds real tensors where the others were."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from onnx_lsp.graph import traits
from onnx_lsp.running.reducing.cases import (
    LONGEST_SHAPE,
    Case,
    Watcher,
    bodies_of,
    holds_sizes,
    nodes_in,
    reads_of,
    type_of,
)
from onnx_lsp.running.reducing.privacy import users_numbers
from onnx_lsp.running.runtimes.partial_runs import functions_called
from onnx_lsp.text.spec.tensor_data import tensor_of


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
    inner = made.difference(each.name for each in graph.output)
    graph.value_info.extend(each for each in old.value_info if each.name in inner)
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
    varying, from_data = _computed_from(graph, case.feeds), _computed_from(graph, case.feeds, but_sizes=True)
    sizes = {n for n, value in values.items() if value.size <= LONGEST_SHAPE and holds_sizes(tensor_of(value))}
    known = {n: tensor_of(values[n], n) for n in values if n not in varying or (n in sizes and n not in from_data)}
    private = case.private | (known.keys() & _computed_from(graph, users_numbers(case), but_sizes=True))
    used = {name for node in nodes for name in reads_of(node)}
    others = (node for at, node in enumerate(graph.node) if at not in kept)
    wanted = {*(each.name for each in graph.output), *(name for node in others for name in reads_of(node))}
    ends = (node for node in nodes if node.op_type != "Constant")
    outputs = [n for node in ends for n in node.output if n and (n in wanted or used.isdisjoint(node.output))]
    if reference:
        outputs = list(filter(makers_in(reference.case.model.graph).__contains__, outputs))
    declared = {each.name: each for each in graph.output}
    inputs = [whole.declared(name) for name in values if name not in known]
    model = _model_of(case, nodes, inputs, (declared.get(n) or whole.declared(n) for n in outputs), known.values())
    part = replace(
        case,
        private=private,
        model=model,
        feeds=_feeds_for(model, {**case.feeds, **{e.name: values[e.name] for e in inputs}}),
    )
    if reference is None:
        return part
    theirs = _counterpart(reference, part, known) if outputs else None
    return theirs and replace(part, reference=theirs)


def _computed_from(graph: onnx.GraphProto, names: Iterable[str], *, but_sizes: bool = False) -> set[str]:
    """Returns the values that may depend on these. With `but_sizes`, their shapes do not count."""
    found = set(names)
    for node in (each for each in graph.node if not (but_sizes and each.op_type in traits.READ_ONLY_SIZES)):
        if node.op_type in traits.RANDOM or node.domain or bodies_of(node) or not found.isdisjoint(reads_of(node)):
            found.update(node.output)
    return found


def for_one_output(case: Case) -> Iterator[Case]:
    """Yields the case with each of its outputs alone, and first with only the nodes that this needs."""
    outputs = [each.name for each in case.model.graph.output]
    for name in reversed(outputs) if len(outputs) > 1 else ():
        yield from (_with_only(case, name, prunes=prunes) for prunes in (True, False))


def _with_only(case: Case, output: str, *, prunes: bool) -> Case:
    graph = case.model.graph
    nodes = [graph.node[at] for at in sorted(ancestors(graph, [output]))] if prunes else graph.node
    model = _model_of(case, nodes, (), (each for each in graph.output if each.name == output))
    reference = case.reference and _with_only(case.reference, output, prunes=prunes)
    return replace(case, model=model, feeds=_feeds_for(model, case.feeds), reference=reference)


def inlined(case: Case) -> Case:
    """onnx's inliner knows no defaults of attributes, so each call gets them first."""
    model = case.copy().model
    defaults = {(each.domain, each.name, each.overload): each.attribute_proto for each in model.functions}
    for node in (*nodes_in(model.graph), *(node for function in model.functions for node in nodes_in(function))):
        given = {each.name for each in node.attribute}
        node.attribute.extend(
            e for e in defaults.get((node.domain, node.op_type, node.overload), ()) if e.name not in given
        )
    model = onnx.inliner.inline_local_functions(model) if defaults else model
    return replace(case, model=model, reference=case.reference and inlined(case.reference))


def _counterpart(whole: Watcher, part: Case, known: Mapping[str, onnx.TensorProto]) -> Case | None:
    """Returns the reference's nodes between the same values, if it has those."""
    graph, outputs = whole.case.model.graph, [each.name for each in part.model.graph.output]
    nodes = [graph.node[at] for at in sorted(ancestors(graph, outputs, {*part.feeds, *known}))]
    free = _free_names(nodes)
    cuts = list(filter(makers_in(graph).__contains__, free))
    if any(name in whole.case.feeds and name not in part.feeds for name in free):
        return None
    inputs, constants = [whole.declared(n) for n in cuts if n not in known], [known[n] for n in cuts if n in known]
    model = _model_of(whole.case, nodes, inputs, map(whole.declared, outputs), constants)
    return replace(
        whole.case, private=whole.case.private | part.private, model=model, feeds=fed_alike(model, part.feeds)
    )


def fed_alike(reference: onnx.ModelProto, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the model's sample in the element types of the reference."""
    types = {each.name: each.type.tensor_type.elem_type for each in reference.graph.input if each.name in feeds}
    return {n: feeds[n].astype(onnx.helper.tensor_dtype_to_np_dtype(t)) if t else feeds[n] for n, t in types.items()}


def opened(whole: Watcher, at: int, position: int) -> Case | None:
    """Returns a case that ends in one body of a node, as a part of its main graph. A loop makes its first turn."""
    case, holder = whole.case, whole.case.model.graph.node[at]
    body = onnx.GraphProto.FromString(bodies_of(holder)[position].SerializeToString())
    if (given := _first_operands(whole, holder, body)) is None:
        return None
    # A sequence cannot be fed, so the body reads the loop's own operand.
    passed = {each.name: name for each, name in zip(body.input, holder.input, strict=False) if each.name not in given}
    for node in nodes_in(body):
        node.input[:] = [passed.get(name, name) for name in node.input]
    before = [case.model.graph.node[each] for each in sorted(ancestors(case.model.graph, _free_names(body.node)))]
    made = {name for node in body.node for name in node.output}
    inputs = (onnx.ValueInfoProto(name=name, type=type_of(value)) for name, value in given.items())
    outputs = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(e.name for e in body.output) if name in made]
    model = _model_of(case, [*before, *body.node], inputs, outputs, body.initializer)
    return replace(case, model=model, feeds=_feeds_for(model, {**case.feeds, **given})) if outputs else None


def _first_operands(whole: Watcher, holder: onnx.NodeProto, body: onnx.GraphProto) -> dict[str, Any] | None:
    """Returns the tensors that the body's inputs hold in its first turn."""
    names, own = [each.name for each in body.input], list(holder.input)
    if holder.op_type == "Loop":
        shapes = ([1] * len(each.type.tensor_type.shape.dim) for each in body.input)
        given = {names[0]: np.zeros(next(shapes), np.int64), names[1]: np.ones(next(shapes), bool)}
        found = ((name, whole.values([operand])) for name, operand in zip(names[2:], own[2:], strict=False))
        return given | {name: value for name, values in found if values for value in values.values()}
    if holder.op_type != "Scan" or (values := whole.values(own := own[-len(names) :])) is None:
        return None if names else {}
    given = {name: values[operand] for name, operand in zip(names, own, strict=False)}
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in holder.attribute}
    axes = attributes.get("scan_input_axes") or [0] * attributes["num_scan_inputs"]
    for name, axis in zip(reversed(names), reversed(axes), strict=False):
        scanned = np.moveaxis(given[name], axis, 0)
        given[name] = np.array(scanned[0]) if len(scanned) else np.ones(scanned.shape[1:], scanned.dtype)
    return given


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
