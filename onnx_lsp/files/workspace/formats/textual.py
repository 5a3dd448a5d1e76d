"""JSON and protobuf text, also with the `//` comments that onnx-mlir's tests have."""

from __future__ import annotations

import json
import math
import re
from collections import Counter

import onnx
from google.protobuf import json_format, text_format

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.formats.kinds import Format
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.syntax.tokens import BYTE_ORDER_MARK

# Neither format lets a string run over lines, so these are always comments.
_COMMENT_LINE = re.compile(r"^[ \t]*//[^\n]*", re.MULTILINE)

# protobuf writes the largest float, which masks use, rounded up, and then refuses to read that.
_LARGEST_FLOAT = re.compile(r"(?<=[ -])3\.4028235e\+38(?=,?$)", re.MULTILINE)
_FAILED_FIELD = re.compile(r"Failed to parse (\w+) field: ")


class TextualError(ValueError):
    def __init__(self, cause: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(cause)
        self.line, self.column = line or 1, column or 1


def without_comments(text: str) -> str:
    """Blanks out the comments. The length stays, so that positions hold."""
    text = " " + text[1:] if text.startswith(BYTE_ORDER_MARK) else text
    return _COMMENT_LINE.sub(lambda comment: " " * len(comment[0]), text)


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(values := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise TextualError(f'this JSON has the key "{key[:60]}" twice in one object')
    return values


def read_textual(text: str, format_: Format) -> onnx.ModelProto:
    model, text = onnx.ModelProto(), without_comments(text)
    if not text.strip():
        raise TextualError("the file is empty")
    try:
        if format_ == "textproto":
            return text_format.Parse(text, model)
        values = json.loads(text, object_pairs_hook=_object)
        if not isinstance(values, dict) or "graph" not in values:
            raise TextualError('this JSON is not an ONNX model: it has no "graph"')
        return json_format.ParseDict(values, model)
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "the file is truncated: its JSON ends too early" if is_cut else f"this is not valid JSON: {error.msg}"
        raise TextualError(cause, error.lineno, error.colno) from None
    except json_format.ParseError as error:
        message = str(error).splitlines()[0]
        place = ".".join(_FAILED_FIELD.findall(message))
        cause = _FAILED_FIELD.sub("", message)[:300].rstrip(".")
        raise TextualError(f"this JSON is not an ONNX model: {f'in `{place}`: ' if place else ''}{cause}") from None
    except text_format.ParseError as error:
        # protobuf's message repeats the place, and the whole line.
        message = re.sub(r"(?s)^\d+:\d+ : (?:'.*': )?", "", str(error))[:300]
        is_cut = text.count("{") > text.count("}") and (error.GetLine() or 0) > text.rstrip().count("\n")
        cause = (
            "the file is truncated: a `{` is not closed" if is_cut else f"this is not valid protobuf text: {message}"
        )
        raise TextualError(cause, error.GetLine(), error.GetColumn()) from None
    except TextualError:
        raise
    except ValueError as error:  # a number with thousands of digits
        raise TextualError(f"this cannot be read: {str(error)[:200]}") from None
    except RecursionError:
        raise TextualError("the model is nested too deeply to be read") from None


def write_textual(model: onnx.ModelProto, format_: Format) -> tuple[str, str | None]:
    """The text, and a warning if it does not hold the whole model. Changes how the model's tensors are encoded."""
    for tensor in tensor_data.tensors_in(model):
        if not all(map(math.isfinite, (*tensor.float_data, *tensor.double_data))) and not tensor.HasField("raw_data"):
            _make_raw(tensor)  # raw data keeps the bits of a NaN
    name = "protobuf text" if format_ == "textproto" else "JSON"
    if format_ == "textproto":
        text = text_format.MessageToString(model)
    else:
        text = json_format.MessageToJson(model, preserving_proto_field_name=True) + "\n"
        text = _LARGEST_FLOAT.sub("3.4028234663852886e+38", text)
    try:
        is_whole = read_textual(text, format_).SerializeToString() == model.SerializeToString()
    except TextualError:
        raise OnnxLspError(f"{name} cannot hold this model: it has a name that is not UTF-8, or is too deep") from None
    lost = "unknown fields, names that are not UTF-8, or the bits of a NaN attribute"
    return text, None if is_whole else f"{name} cannot hold all of this model: it loses {lost}"


def _make_raw(tensor: onnx.TensorProto) -> None:
    if (raw := tensor_data.raw_of(tensor)) is not None:
        tensor.ClearField(tensor_data.typed_field(tensor_data.element_of(tensor)))
        tensor.raw_data = raw
