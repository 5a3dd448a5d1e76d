"""Plugins that cannot be loaded."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.discovery import load_installed_plugins
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context

rule(
    "plugin-failure",
    "warning",
    """
    A [plugin](plugins.md) could not be loaded, or one of its rules raised an exception.

    That rule is left out for the rest of this model, and all others go on. The message has the line in the plugin.
    """,
    bad="",
    good="",
)


@check
def unloaded_plugins(context: Context) -> Iterator[Finding]:
    return (Finding("plugin-failure", context.file_span, failure) for failure in load_installed_plugins())
