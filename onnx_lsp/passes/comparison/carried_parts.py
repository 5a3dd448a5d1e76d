"""The parts of a computation that the syntax cannot say, from the `carry` comments that hold them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from onnx_lsp import limits
from onnx_lsp.passes.comparison.contents import Contents
from onnx_lsp.passes.comparison.normal_forms import NormalForm
from onnx_lsp.text.proto import patches
from onnx_lsp.text.proto.carried import carried_in
from onnx_lsp.text.proto.patches import Patch
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.spec.weights import Weights, WeightsError
from onnx_lsp.text.syntax.tree import Graph, Tree

CARRIED = "the carried part of "  # starts the name under which a form holds it
# Lists that onnx.parser drops, and strings that are no UTF-8. All else that is carried is metadata.
_FIELDS = ("s", "strings", "string_data", "tensors", "graphs", "sparse_tensors", "type_protos")
_ANY_OF_THEM = re.compile(rf'"(?:\$sparse|{"|".join(_FIELDS)})" *:')


def carried_patches(tree: Tree) -> dict[tuple[Graph, str, int], Patch]:
    """By graph, role and item. Empty, and found quickly, unless some bear on what the model computes."""
    if not _ANY_OF_THEM.search(tree.text):
        return {}
    return {(found.site.graph, found.role, found.item): found.patch for found in carried_in(tree) if found.role}


def completed(form: NormalForm, patch: Patch, weights: Weights | None) -> NormalForm:
    by_name = patch.get("attribute", {"value": patch} if form.contents else {})
    attributes = dict(form.attributes)
    for name, part in by_name.items() if isinstance(by_name, dict) else ():
        if not isinstance(part, dict):
            continue
        value = attributes.get(name)
        if isinstance(value, Contents) and value.tensor.external and "$sparse" in part:
            attributes[name] = replace(value, sparse=_SparseValues(part["$sparse"], value, weights))
        if exact := dict(_values_in(part)):
            attributes[CARRIED + name] = json.dumps(exact, sort_keys=True).encode()
    return replace(form, attributes=attributes)


def _values_in(part: Patch) -> Iterator[tuple[str, Any]]:
    for source in (part, part.get("t")):
        if isinstance(source, dict):
            yield from ((field, source[field]) for field in _FIELDS if field in source)


class _SparseValues:
    """A sparse tensor that is too large to be written out, as the dense one that it stands for."""

    def __init__(self, encoded: Patch, dense: Contents, weights: Weights | None) -> None:
        self._encoded, self._dims, self._weights = encoded, dense.dims, weights

    def entries(self) -> tuple[NDArray[np.int64], NDArray[Any]]:
        if math.prod(self._dims) > limits.SPARSE_ELEMENTS:
            raise WeightsError(f"a sparse tensor has more than the limit of {limits.SPARSE_ELEMENTS:,} elements")
        sparse = onnx.SparseTensorProto()
        try:
            patches.decode_into(sparse, self._encoded.get("sparse_tensor", self._encoded))
            places, values = self._array(sparse.indices), self._array(sparse.values).reshape(-1)
            places = np.ravel_multi_index(tuple(places.T), self._dims) if places.ndim == 2 else places
            order = np.argsort(places, kind="stable")
            return places[order].astype(np.int64), values[order]
        except (ValueError, TypeError, AttributeError, IndexError, KeyError):
            raise WeightsError("a sparse tensor is faulty") from None

    def _array(self, tensor: onnx.TensorProto) -> NDArray[Any]:
        return tensor_data.array_of(tensor_data.load(tensor, self._weights))
