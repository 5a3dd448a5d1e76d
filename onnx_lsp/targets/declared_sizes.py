"""Whether the sizes that inputs and inner values are declared with suit a runtime that holds a model to them."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.declared import place_name
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.problems import Remedy, TargetProblem
from onnx_lsp.text.syntax.spelling import counted, first_few

_UNNAMED = "unk__"  # onnx's inference makes such names up, so they are read as free sizes


def unnamed_sizes(model: Model, target: Target) -> Iterator[PlacedProblem]:
    """Yields one problem for all sizes of the inputs that have neither a number nor a name."""
    if "unnamed" not in target.interface["inputs"] or (main := model.main) is None:
        return
    unnamed = {
        place_name(given.name, axis): at
        for at, given in enumerate(main.graph.inputs)
        for axis, size in enumerate(given.type.dims or () if given.type else ())
        if (size in (None, "?") or (isinstance(size, int) and size < 0))
        and not model.value(main, given.name).initializer
    }
    if unnamed:
        message = f"needs a number or a name for each size of an input, but has none for {first_few(list(unnamed))}"
        step = Remedy("dim", words=" ".join(shlex.quote(f"{name}=SIZE") for name in unnamed))
        span = main.declared_name_span("inputs", min(unnamed.values()))
        yield PlacedProblem(TargetProblem("target-restriction", message, step=step), span=span, about="unnamed sizes")


def stale_sizes(model: Model, target: Target) -> Iterator[PlacedProblem]:
    """Yields one problem for all values that are declared with a name where their size is a number."""
    if target.takes_stale_sizes or (main := model.main) is None or (scope := model.inference.main) is None:
        return
    stale: dict[int, str] = {}
    for at, each in enumerate(main.graph.values):
        written = each.type.dims if each.type and not each.tensor else None
        for name, size in zip(written or (), scope.fact(each.name).shape or (), strict=False):
            if (
                isinstance(name, str)
                and name.isidentifier()
                and not name.startswith(_UNNAMED)
                and isinstance(size, int)
            ):
                stale.setdefault(at, f"`{each.name}` is declared with `{name}` where it has {size}")
    if stale:
        first, count = min(stale), f" ({counted(len(stale), 'value')})" if len(stale) > 1 else ""
        message = f"holds each value to its declared sizes, but {stale[first]}{count}"
        problem = TargetProblem("target-restriction", message, step=Remedy("strip-types"))
        yield PlacedProblem(problem, span=main.declared_name_span("values", first), about="declared sizes")
