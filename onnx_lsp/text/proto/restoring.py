"""Text to protobuf with all that its `carry` comments hold: the inverse of `printer`."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.text.proto import patches
from onnx_lsp.text.proto.carried import DEFAULT, Carried, carried_in
from onnx_lsp.text.proto.patches import Patch
from onnx_lsp.text.proto.protos import model_to_proto
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Source
from onnx_lsp.text.syntax.tree import Graph, Tree

MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError, struct.error, DecodeError)
Container = onnx.GraphProto | onnx.FunctionProto


def restored(tree: Tree) -> onnx.ModelProto:
    """Returns the model with all that its `carry` comments hold. The tree must have no syntax errors."""
    model = model_to_proto(tree)
    comments = [found for found in carried_in(tree) if not found.is_stray]
    finder = _Finder(tree, model)
    sparse: list[tuple[onnx.GraphProto, onnx.TensorProto]] = []
    # Each is found before any is applied, and the model's come first: they say what the others are exceptions to.
    targets = [(found, finder.target(found)) for found in sorted(comments, key=lambda found: found.kind != "model")]
    for found, target in targets:
        try:
            if found.fault:
                raise ValueError(found.fault)
            if target is not None and (tensor := apply_carried(found, target)):
                graph = finder.container(found.site)
                assert isinstance(graph, onnx.GraphProto)
                graph.sparse_initializer.append(tensor)
                sparse.append((graph, target))
        except MALFORMED as error:
            line = Source(tree.text).line_of(found.span.start) + 1
            raise OnnxLspError(f"the `carry` comment on line {line} cannot be used: {describe(error)}") from None
    for graph, stand_in in sparse:
        del graph.initializer[next(index for index, tensor in enumerate(graph.initializer) if tensor is stand_in)]
    return model


def describe(error: Exception) -> str:
    return str(error) if type(error) is ValueError else "a value in it is of the wrong type"


def apply_carried(found: Carried, target: Any) -> onnx.SparseTensorProto | None:
    """Returns the sparse initializer that the target stands in for, if it does."""
    patch = dict(found.patch)
    if found.kind == "model":
        _unset_empty(target, patch.pop("$unset", ()))
    encoded = patch.pop("$sparse", None) if found.kind == "tensor" else None
    for role in ("attribute", "attribute_proto"):
        if isinstance(patch.get(role), dict):
            patch[role] = _restore_sparse_attributes(getattr(target, role), patch[role])
    patches.apply(target, patch)
    if encoded is None:
        return None
    sparse = onnx.SparseTensorProto()
    patches.decode_into(sparse, encoded)
    if not _stands_for(target, sparse):
        return None
    if target.name != sparse.values.name:
        sparse.values.name = target.name
    return sparse


def _restore_sparse_attributes(attributes: Any, by_selector: Patch) -> Patch:
    """Returns the patches of the other attributes."""
    for selector, patch in by_selector.items():
        if "$sparse" in patch and (index := patches.select(attributes, selector)) is not None:
            real = onnx.AttributeProto()
            patches.decode_into(real, patch["$sparse"])
            if _stands_for(attributes[index].t, real.sparse_tensor):
                attributes[index].CopyFrom(real)
    return {selector: patch for selector, patch in by_selector.items() if "$sparse" not in patch}


def _stands_for(tensor: onnx.TensorProto, sparse: onnx.SparseTensorProto) -> bool:
    """A dense stand-in that was edited stays dense."""
    if [(entry.key, entry.value) for entry in tensor.external_data] == [tensor_data.SPARSE_ENTRY]:
        if tensor.dims != sparse.dims or tensor_data.element_of(tensor) != tensor_data.element_of(sparse.values):
            raise ValueError("it holds a sparse tensor of another type than the text says")
        return True
    dense = tensor_data.dense_of(sparse)
    if dense is None or (dense.dims, dense.data_type) != (tensor.dims, tensor.data_type):
        return False
    return dense.string_data == tensor.string_data and tensor_data.raw_of(dense) == tensor_data.raw_of(tensor)


def _unset_empty(model: onnx.ModelProto, names: list[str]) -> None:
    domains, tensor_names = "NodeProto.domain" in names, "TensorProto.name" in names
    containers: list[Container] = [model.graph, *model.functions] if domains or tensor_names else []
    while containers:
        container = containers.pop()
        for node in container.node if domains else ():
            if not node.domain:
                node.ClearField("domain")
        for attribute in _attributes_in(container):
            if attribute.HasField("g"):
                containers.append(attribute.g)
            elif tensor_names and attribute.HasField("t") and not attribute.t.name:
                attribute.t.ClearField("name")


def _attributes_in(container: Container) -> Iterator[onnx.AttributeProto]:
    yield from getattr(container, "attribute_proto", ())
    for node in container.node:
        yield from node.attribute


class _Finder:
    """The message that an item of the text became."""

    def __init__(self, tree: Tree, model: onnx.ModelProto) -> None:
        self._model = model
        tops: list[Container] = [*([model.graph] if tree.main else []), *model.functions]
        self._containers: dict[Graph, Container] = dict(zip(tree.graphs, tops, strict=True))
        self._tensor_counts: dict[Graph, list[int]] = {}

    def container(self, site: Site) -> Container:
        if site.graph not in self._containers:
            assert site.parent
            parent, (node, position) = self.container(site.parent), site.holder
            if node == DEFAULT:
                assert isinstance(parent, onnx.FunctionProto)
                before = sum(bool(a.values or a.is_list) for a in site.parent.graph.attributes[:position])
                self._containers[site.graph] = parent.attribute_proto[before].g
            else:
                self._containers[site.graph] = parent.node[node].attribute[position].g
        return self._containers[site.graph]

    def target(self, found: Carried) -> Any:
        """None for what has no message of its own."""
        if found.kind in ("model", ""):
            return self._model
        container, graph, index = self.container(found.site), found.site.graph, found.item
        if found.role in ("", "nodes"):
            return container.node[index] if found.role else container
        if isinstance(container, onnx.FunctionProto):
            typed = [given for given in (*graph.inputs, *graph.outputs) if given.type]
            declaration = getattr(graph, found.role)[index]
            if found.role == "values":
                return None if declaration.tensor else container.value_info[len(typed) + index]
            return container.value_info[typed.index(declaration)] if declaration.type else None
        if found.role != "values":
            return (container.input if found.role == "inputs" else container.output)[index]
        if graph not in self._tensor_counts:
            self._tensor_counts[graph] = list(accumulate((bool(value.tensor) for value in graph.values), initial=0))
        before = self._tensor_counts[graph][index]
        if found.kind == "value":
            return container.value_info[index - before]
        return container.initializer[len(container.initializer) - self._tensor_counts[graph][-1] + before]
