"""Answers for a Python, C++ or Markdown document, from the ONNX texts in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.ide.view import View

# Outline, folding, formatting, lenses and colours are about the whole document, and stay with its own language.
_FROM_EVERY_TEXT = (lsp.TEXT_DOCUMENT_INLAY_HINT, lsp.TEXT_DOCUMENT_DOCUMENT_LINK)


def answer_in_host(method: str, answer: Callable[[View, Any], Any], host: View, params: Any) -> Any:
    if method in _FROM_EVERY_TEXT:
        return [item for view in host.parts(getattr(params, "range", None)) for item in answer(view, params)]
    position = getattr(params, "position", None)
    view = host.at(position) if position else None
    return answer(view, params) if view else None
