"""The public API for a team's own lints and rewrites. docs/plugins.md shows how to use it."""

from onnx_lsp.lint.plugin_rewrites import rewrite
from onnx_lsp.lint.rules.plugins.handles import Builder, Node, Value
from onnx_lsp.lint.rules.plugins.lints import lint

__all__ = ["Builder", "Node", "Value", "lint", "rewrite"]
