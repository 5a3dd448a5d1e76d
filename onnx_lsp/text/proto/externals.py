"""The external data that a text names, in its tensors and in its `carry` comments."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import onnx

from onnx_lsp.text.proto import carried, patches
from onnx_lsp.text.proto.print_tensors import print_entries, print_numbers
from onnx_lsp.text.proto.restoring import MALFORMED
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.spec.tensors import dims_of, entries_in, extent, external_of
from onnx_lsp.text.spec.weights import External, WeightsError
from onnx_lsp.text.syntax.literal_sites import literals_in
from onnx_lsp.text.syntax.text import Edit, apply_edits
from onnx_lsp.text.syntax.tree import Tensor, Tree

Address = External | bytes  # where a tensor's bytes are, or the bytes themselves, to be written out in the text


def externals_in(tree: Tree) -> Iterator[tuple[External, Callable[[Address], Edit]]]:
    """Each piece of external data, and how to make the text name another. Of edits to one span, the last counts."""
    for start, tensor in literals_in(tree) if '"location"' in tree.text else ():
        if tensor.external and (external := extent(entries_in(tensor), tensor.type.element, dims_of(tensor))):
            yield external, partial(_edit_entries, tensor, start)
    for found in carried.carried_in(tree) if '"external_data"' in tree.text else ():
        yield from (
            (external, partial(_edit_comment, found, encoded)) for external, encoded in externals_carried(found)
        )


def externals_carried(found: carried.Carried) -> Iterator[tuple[External, patches.Patch]]:
    for encoded in _objects_in(found.patch):
        proto = onnx.TensorProto()
        if isinstance(encoded.get("external_data"), list):
            with suppress(*MALFORMED):
                patches.decode_into(proto, encoded)
        if external := tensor_data.extent_of(proto):
            yield external, encoded


def readdressed(tree: Tree, address: Callable[[External], Address | None]) -> str:
    """The text with other entries for each piece of external data that `address` has an answer for."""
    return apply_edits(tree.text, readdressing(tree, address))


def readdressing(tree: Tree, address: Callable[[External], Address | None]) -> list[Edit]:
    edits = (edit(new) for old, edit in externals_in(tree) if (new := address(old)) and new != old)
    return list({edit.span: edit for edit in edits}.values())


def has_faulty_entries(tree: Tree) -> bool:
    """Whether a tensor's external data is not placed, or has another length than its type needs."""
    external = (tensor for _, tensor in literals_in(tree) if tensor.external is not None)
    return any(
        not external_of(each) and list(entries_in(each).items()) != [tensor_data.SPARSE_ENTRY] for each in external
    )


def _edit_entries(tensor: Tensor, start: int, moved: Address) -> Edit:
    span = tensor.data_span.shifted(start)
    if isinstance(moved, External):
        return Edit(span, print_entries(tensor_data.entries_of(moved)))
    numbers, odd_nans = print_numbers(
        tensor_data.numbers_of_raw(moved, tensor.type.element, math.prod(dims_of(tensor)))
    )
    if odd_nans:
        raise WeightsError("a weight holds a NaN whose bits text cannot keep; save the model to a file")
    return Edit(span, f"{{{', '.join(numbers)}}}")


def _edit_comment(found: carried.Carried, tensor: patches.Patch, moved: Address) -> Edit:
    if isinstance(moved, External):
        entries = tensor_data.entries_of(moved).items()
        tensor["external_data"] = [{"key": key, "value": value} for key, value in entries]
    else:
        del tensor["external_data"], tensor["data_location"]
        tensor |= patches.encode_message(onnx.TensorProto(raw_data=moved))
    return Edit(found.span, carried.payload(found.patch))


def _objects_in(value: Any) -> Iterator[patches.Patch]:
    if isinstance(value, dict):
        yield value
    for inner in list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects_in(inner)
