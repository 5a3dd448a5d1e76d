"""Binary models. The large tensors in a file stay there: only their places are noted."""

from __future__ import annotations

import re
from mmap import mmap
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from onnx_lsp import limits
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.text.spec import tensor_data, wire

_LARGE = 16 << 10  # bytes; more than any tensor that is printed inline
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_PLAIN_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?[\t\r\n -~]{12}")
_OTHER_FILES = {
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint",
    rb"\x1f\x8b": "a gzip archive",
    rb"\x80\x02": "a Python pickle",
    rb"\x89HDF": "an HDF5 file",
    rb"GGUF": "a GGUF model",
    rb"(?is)(?:\xef\xbb\xbf)?(?:\s|<!--.*?-->|<\?xml.*?>)*+<(?:!doctype|html)": "a web page",
}
_FIRST_BYTES = 4096  # in which another kind of file shows itself


def read_binary(data: bytes | mmap, weights: InlineWeights) -> onnx.ModelProto:
    """Raises ValueError with the cause. With a mapped file, `weights` must be of that file."""
    if other := next((name for start, name in _OTHER_FILES.items() if re.match(start, data[:_FIRST_BYTES])), None):
        raise ValueError(f"this is {other}, not an ONNX model")
    try:
        _require_whole(data)
        slim = data if isinstance(data, bytes) else _slim(data, 0, len(data), onnx.ModelProto.DESCRIPTOR, weights, 0)
        return onnx.ModelProto.FromString(slim)
    except (wire.WireError, DecodeError):
        if _PLAIN_TEXT.match(data[:15]):
            raise ValueError("this is text, not a binary model; if it is a model, name it `.onnxtxt`") from None
        raise ValueError("this is not an ONNX model, or it is damaged: protobuf cannot decode it") from None


def _require_whole(data: bytes | mmap) -> None:
    try:
        for _ in wire.records(data, 0, len(data)):
            pass
    except wire.CutShortError as error:
        if data[0] != 0x08:  # a model starts with its `ir_version`
            raise
        cause = f"the file is truncated: it has {len(data):,} bytes, and the model needs at least {error.needed:,}"
        raise ValueError(cause) from None


def _slim(data: mmap, start: int, end: int, message: Any, weights: InlineWeights, depth: int) -> bytes:
    """A message's bytes, with external data in place of large raw data."""
    if depth > limits.NESTING:
        raise ValueError(f"the model is nested deeper than protobuf's limit of {limits.NESTING} levels")
    if message is onnx.TensorProto.DESCRIPTOR:
        return _slim_tensor(data, start, end, weights)
    pieces, done = [], start
    for record in wire.records(data, start, end):
        if record.end - record.value > _LARGE and record.kind == wire.SIZED:
            field = message.fields_by_number.get(record.number)
            if field and tensor_data.holds_tensors(field):
                inner = _slim(data, record.value, record.end, field.message_type, weights, depth + 1)
                pieces += [data[done : record.start], wire.sized_head(record.number, len(inner)), inner]
                done = record.end
    return b"".join([*pieces, data[done:end]])


def _slim_tensor(data: mmap, start: int, end: int, weights: InlineWeights) -> bytes:
    raws = [r for r in wire.records(data, start, end) if r.number == _RAW_DATA and r.kind == wire.SIZED]
    if len(raws) == 1 and (raw := raws[0]).end - raw.value > _LARGE:
        tensor = onnx.TensorProto.FromString(data[start : raw.start] + data[raw.end : end])
        is_numeric = tensor_data.element_of(tensor) not in ("string", "undefined")
        if is_numeric and not tensor.external_data and tensor.data_location != onnx.TensorProto.EXTERNAL:
            tensor_data.set_external(tensor, weights.keep_in_file(raw.value, raw.end - raw.value))
            return tensor.SerializeToString()
    return data[start:end]
