"""The verdict of a comparison of numbers, for the head of the graph view."""

from __future__ import annotations

from typing import Any

from onnx_lsp.ide.view import View


def numbers_of(view: View) -> dict[str, Any] | None:
    run = view.snapshot.memory.last_run
    if run is None or (verdict := run.verdict) is None:
        return None
    return {
        "agrees": verdict.agrees,
        "summary": verdict.summary,
        "circumstances": run.circumstances,
        "outputs": [
            {"name": name, "error": str(error), "rejected": name in verdict.rejected}
            for name, error in verdict.errors.items()
        ],
        "suspects": [
            {
                "name": suspect.reference_node or suspect.reference_value,
                "operator": suspect.operator,
                "call": suspect.call,
                "share": suspect.share,
                "effect": suspect.effect_text,
                "position": view.position(span.start),
            }
            for suspect, span, _ in verdict.accused
        ],
    }
