"""Symbolic types and shapes, inferred node by node."""

# expressions.py and dims.py import each other, which works in this order only.
from onnx_lsp.graph.shapes import expressions  # noqa: F401
