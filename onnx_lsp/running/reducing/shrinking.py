"""Changes that leave the nodes of a case as they are, and take away its sizes, its numbers and its names."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from onnx_lsp.running.reducing.cases import Case, graphs_in, holds_sizes, is_a_constant, nodes_in, type_of
from onnx_lsp.running.reducing.cutting import fed_alike
from onnx_lsp.running.reducing.privacy import FOR_PEOPLE, fields_in, users_numbers
from onnx_lsp.text.spec.tensor_data import tensor_of

Move = Callable[[Case], Iterator[Case]]  # yields several ways to make one change, the best first
_SMALL_SIZES = (2, 4, 8, 32)
_SIZES_IN = ("group", "hidden_size", "kernel_shape", "split", "shape", "num_heads", "q_num_heads", "kv_num_heads")
_LARGEST_WRITTEN = 64  # elements of a weight in the text


def _changed(case: Case, change: Callable[[str, Any], Any], *, in_weights: bool = True) -> Case:
    """Returns a copy in which the function has had its way with each input's and each weight's values."""
    new = case.copy()
    feeds = {
        name: change(name, value) if isinstance(value, np.ndarray) else value for name, value in case.feeds.items()
    }
    arrays = dict(feeds)
    for name, tensors in new.tensors().items() if in_weights else ():
        for tensor in tensors:
            if (array := change(name, old := case.array_of(tensor))) is not old:
                tensor.CopyFrom(tensor_of(arrays.setdefault(name, array) if name in feeds else array, tensor.name))
                arrays[name] = array
    for each in new.model.graph.input:
        sizes = each.type.tensor_type.shape.dim
        for size, now in zip(sizes, getattr(arrays.get(each.name), "shape", ()), strict=False):
            if size.dim_value > 0:
                size.dim_value = now
    reference = case.reference and _changed(case.reference, change, in_weights=in_weights)
    return replace(
        new, feeds=feeds, reference=reference and replace(reference, feeds=fed_alike(reference.model, feeds))
    )


def with_fixed_sizes(case: Case) -> Case:
    new = case.copy()
    for each in (each for each in new.model.graph.input if isinstance(case.feeds.get(each.name), np.ndarray)):
        each.type.CopyFrom(type_of(case.feeds[each.name]))
    del new.model.graph.value_info[:]
    return replace(new, reference=case.reference and with_fixed_sizes(case.reference))


def with_initializers(case: Case) -> Case:
    """Constant nodes become initializers, which take less room in a text."""
    new = case.copy()
    new.model.ir_version = max(new.model.ir_version, 4)
    graph, weights = new.model.graph, {each.name for each in new.model.graph.initializer} - case.feeds.keys()
    inputs = [each for each in graph.input if each.name not in weights]
    del graph.input[:]
    graph.input.extend(inputs)
    for graph in reversed(graphs_in(new.model.graph)):
        outputs = {each.name for each in graph.output}
        for node in [each for each in graph.node if is_a_constant(each) and each.output[0] not in outputs]:
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            graph.node.remove(node)
    return new


def data_moves(case: Case) -> list[Move]:
    return [partial(_with_made_up, name) for name in users_numbers(case)]


def _with_made_up(name: str, case: Case) -> Iterator[Case]:
    sides = [side for side in (case, case.reference) if side]
    if name in case.feeds:
        is_possible = isinstance(case.feeds[name], np.ndarray)
    else:  # other numbers in a weight that only one side has would be a new difference
        found = [[side.array_of(tensor) for tensor in side.tensors().get(name, ())] for side in sides]
        is_possible = all(found) and (not case.reference or np.array_equal(found[0][0], found[1][0]))
    for is_positive in (False, True) if is_possible else ():
        new = _changed(case, partial(_made_up, name, is_positive), in_weights=name in case.tensors())
        made_up = case.made_up | {name}
        yield replace(new, made_up=made_up, reference=new.reference and replace(new.reference, made_up=made_up))


def _made_up(wanted: str, is_positive: bool, name: str, array: Any) -> Any:
    """They are quarters, which are short to write and exact in any float."""
    if name != wanted:
        return array
    random = np.random.default_rng(list(hashlib.sha256(name.encode(errors="replace")).digest()))
    if array.dtype.kind in "OUS":
        return np.full(array.shape, "a", object)
    if array.dtype.kind in "iub":
        return random.integers(is_positive, 2, array.shape).astype(array.dtype)
    signs = 1 if is_positive else random.choice([-1, 1], array.shape)
    return np.asarray(signs * random.integers(1, 5, array.shape) / 4).astype(array.dtype)


def _shapes(case: Case) -> dict[str, tuple[int, ...]]:
    """With a reference only the inputs count, since it may keep the same weights in another layout."""
    weights = {name: tuple(each[0].dims) for name, each in case.tensors().items() if not holds_sizes(each[0])}
    return ({} if case.reference else weights) | {name: getattr(each, "shape", ()) for name, each in case.feeds.items()}


def size_moves(case: Case) -> list[Move]:
    sizes = sorted({size for shape in _shapes(case).values() for size in shape if size > _SMALL_SIZES[1]})
    return [partial(_with_smaller, size) for size in sizes]


def _with_smaller(size: int, case: Case) -> Iterator[Case]:
    """Nothing here knows which sizes belong together. A run shows which of these guesses is right."""
    shapes = _shapes(case)
    places = [(name, axis) for name, shape in shapes.items() for axis, each in enumerate(shape) if each == size]
    for small in (each for each in _SMALL_SIZES if each < size and places):

        def scaled(powers: int, other: int, small: int = small) -> int:
            return scaled(powers - 1, other // size) * small if powers and other and not other % size else other

        # A multiple may be that of the gates of an LSTM, or the size of two axes that a Reshape has merged.
        for powers in (1, 2):
            yield _resized(case, shapes, partial(scaled, powers))
        yield _resized(case, shapes, lambda other, small=small: small if other == size else other)  # type: ignore[misc]
        for place in places:
            yield _resized(case, shapes, lambda other, small=small: small, place)  # type: ignore[misc]


def _resized(
    case: Case, shapes: Mapping[str, object], new_size: Callable[[int], int], only: tuple[str, int] | None = None
) -> Case:
    def change(name: str, array: Any) -> Any:
        if name not in shapes:  # it holds sizes
            is_size = only is None and array.dtype.kind == "i"
            return (
                np.vectorize(lambda n: new_size(n) if 0 < n < 1 << 30 else n, [array.dtype])(array)
                if is_size
                else array
            )
        sizes = (new_size(n) if only in (None, (name, axis)) else n for axis, n in enumerate(array.shape))
        return np.array(array[tuple(map(slice, sizes))], array.dtype)

    new = _changed(case, change, in_weights=not case.reference)
    for node in nodes_in(new.model.graph) if only is None and not case.reference else ():
        for attribute in (each for each in node.attribute if each.name in _SIZES_IN):
            attribute.ints[:] = map(new_size, list(attribute.ints))
            if attribute.HasField("i"):
                attribute.i = new_size(attribute.i)
    for side in filter(None, (new, new.reference)):
        for graph in graphs_in(side.model.graph):
            del graph.value_info[:]
        for body in graphs_in(side.model.graph)[1:]:
            for size in (size for each in (*body.input, *body.output) for size in each.type.tensor_type.shape.dim):
                size.Clear()
    return replace(new, private=new.private.union(shapes))  # a short piece of a weight is no list of sizes


def with_weights_as_inputs(case: Case) -> Iterator[Case]:
    """A weight that is still large goes into the sample, so that the text stays short."""
    new, inputs = case.copy(), {each.name for each in case.model.graph.input}
    large = [each for each in new.model.graph.initializer if math.prod(each.dims) > _LARGEST_WRITTEN]
    arrays = {each.name: case.array_of(each) for each in large if each.name not in inputs}
    for tensor in (each for each in large if each.name in arrays):
        new.model.graph.input.add(name=tensor.name, type=type_of(arrays[tensor.name]))
        new.model.graph.initializer.remove(tensor)
    if arrays and not case.reference:
        yield replace(new, feeds={**case.feeds, **arrays})


def without_metadata(case: Case) -> Case:
    new = case.copy()
    for owner, name, _ in [each for each in fields_in(new.model) if each[1] in FOR_PEOPLE]:
        owner.ClearField(name)
    new.model.ClearField("domain")
    nodes = [node for graph in (new.model.graph, *new.model.functions) for node in nodes_in(graph)]  # type: ignore[arg-type]
    for each in (*nodes, *new.model.opset_import):
        each.domain = each.domain  # type: ignore[attr-defined]  # a text needs a comment to say that this is not set
    used = [each for each in new.model.opset_import if each.domain in {"", "ai.onnx", *(node.domain for node in nodes)}]
    del new.model.opset_import[:]
    new.model.opset_import.extend(used)
    return replace(new, reference=case.reference and without_metadata(case.reference))


def without_names(case: Case) -> Case:
    graph, names = case.model.graph, {"": ""}
    for stem, found in (("x", case.feeds), ("y", [each.name for each in graph.output]), ("w", case.tensors())):
        names |= {name: f"{stem}{at}" for at, name in enumerate(each for each in found if each not in names)}
    return renamed(case, lambda name: names.setdefault(name, f"v{len(names)}"), forgets_others=True)


def renamed(case: Case, name_for: Callable[[str], str], *, forgets_others: bool = False) -> Case:
    """Gives the values other names. With `forgets_others`, the graphs, nodes and dimensions lose theirs too."""
    new, dimensions = case.copy(), dict[str, str]()
    for graph in graphs_in(new.model.graph):
        declared = (*graph.input, *graph.output, *graph.value_info)
        for each in (*declared, *graph.initializer, *(each.values for each in graph.sparse_initializer)):
            each.name = name_for(each.name)  # type: ignore[attr-defined]
        for node in graph.node:
            node.input[:], node.output[:] = list(map(name_for, node.input)), list(map(name_for, node.output))
        if forgets_others:
            graph.name = "graph"
    for owner, field, value in list(fields_in(new.model)) if forgets_others else ():
        if field == "dim_param":
            setattr(owner, field, dimensions.setdefault(value, f"d{len(dimensions)}"))
        elif field in ("t", "indices"):
            value.ClearField("name")
        elif field == "name" and isinstance(owner, onnx.NodeProto):
            owner.ClearField(field)
    feeds = {name_for(name): value for name, value in case.feeds.items()}
    reference = case.reference and renamed(case.reference, name_for, forgets_others=forgets_others)
    made_up, private = (frozenset(map(name_for, sorted(each))) for each in (case.made_up, case.private))
    return replace(new, feeds=feeds, reference=reference, made_up=made_up, private=private)
