"""Finds where a binary model's file has the values of tensors that were read into memory."""

from __future__ import annotations

import mmap
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx

from onnx_lsp import limits
from onnx_lsp.text.spec import tensor_data, wire


def offsets_of(wanted: Collection[bytes], model: Path) -> dict[bytes, int]:
    """Gives an offset for each of the byte strings that is a field of a tensor, as raw data and floats are."""
    offsets: dict[bytes, int] = {}
    lengths = set(map(len, wanted))
    with (
        suppress(OSError, ValueError, wire.WireError),  # the file may have been replaced since it was read
        model.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        for start, end in _tensor_fields(data, 0, len(data), onnx.ModelProto.DESCRIPTOR, 0):
            if end - start in lengths and (stored := data[start:end]) in wanted:
                offsets.setdefault(stored, start)
    return offsets


def _tensor_fields(data: mmap.mmap, start: int, end: int, message: Any, depth: int) -> Iterator[tuple[int, int]]:
    for record in wire.records(data, start, end) if depth <= limits.NESTING else ():
        if record.kind != wire.SIZED:
            continue
        if message is onnx.TensorProto.DESCRIPTOR:
            yield record.value, record.end
        elif (field := message.fields_by_number.get(record.number)) and tensor_data.holds_tensors(field):
            yield from _tensor_fields(data, record.value, record.end, field.message_type, depth + 1)
