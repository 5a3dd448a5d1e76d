"""Whether a model fits into the 4 GB that WebAssembly can address."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.problems import Result
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.kinds import Kind
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.problems import TargetProblem
from onnx_lsp.text.spec.tensors import byte_size, external_of
from onnx_lsp.text.syntax.literal_sites import literals_in

_MOST_BYTES = 2**32
_DEMAND = "has 4 GB of memory in WebAssembly"


def _bytes_of(fact: Fact | None) -> int:
    """Returns 0 unless all sizes are fixed."""
    sizes = [size if isinstance(size, int) else 0 for size in fact.shape] if fact and fact.shape else [0]
    return (byte_size(fact.element, math.prod(sizes)) or 0) if fact and fact.element else 0


def _too_much(what: str, sizes: Iterable[int]) -> TargetProblem | None:
    if (size := sum(sizes)) < _MOST_BYTES:
        return None
    return TargetProblem("target-restriction", f"{_DEMAND}, but {what} {size / 2**30:.1f} GB")


def oversized_results(kind: Kind, target: Target) -> Iterator[TargetProblem]:
    """A tensor on the GPU has a size of 32 bits too."""
    for at, fact in enumerate(kind.results if target.module else ()):
        if problem := _too_much(f"the result of {kind.callee} takes", [_bytes_of(fact)]):
            yield problem._replace(blame=Result(at))


def oversized_weights(model: Model, target: Target) -> Iterator[PlacedProblem]:
    """Only weights in data files can be so large."""
    literals = literals_in(model.tree) if target.module and '"location"' in model.tree.text else ()
    spans = {
        external: tensor.data_span.shifted(start) for start, tensor in literals if (external := external_of(tensor))
    }
    if problem := _too_much("the weights take", (external.length for external in spans)):
        largest = max(spans, key=lambda external: external.length)
        problem = problem.as_doubt("those that go to the GPU may not count") if target.gpu else problem
        yield PlacedProblem(problem, span=spans[largest], about="the size of the weights")
