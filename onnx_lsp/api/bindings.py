"""Words of the form NAME=VALUE, as a command line has them."""

from __future__ import annotations

from collections.abc import Iterable

from onnx_lsp.errors import OnnxLspError


def sizes_in(given: Iterable[str]) -> dict[str, int]:
    dims = {}
    for binding in given:
        name, _, size = binding.rpartition("=")
        if not name.strip() or not (size.strip().isascii() and size.strip().isdigit() and len(size) < 19):
            raise OnnxLspError(f"{binding!r} is not NAME=SIZE, such as batch=2")
        dims[name.strip()] = int(size)
    return dims


def thresholds_in(given: Iterable[str]) -> dict[str, float]:
    """Returns the thresholds by the names of their outputs. A bare number is for `*`, which is every output."""
    table = {}
    for word in given:
        name, is_named, number = word.rpartition("=")
        try:
            table[name if is_named else "*"] = float(number)
        except ValueError:
            raise OnnxLspError(f"{word!r} is neither a number nor OUTPUT=NUMBER") from None
    return table
