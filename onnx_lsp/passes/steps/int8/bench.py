"""What the search asks of real runs. A step can run nothing itself, so `running/quantising/` implements this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import onnx

from onnx_lsp.graph.editing.editor import Ranges
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.targets.catalog import Target

# "dynamic" finds an operand's range in each run. The other two take it from the samples, around 0 for "symmetric".
Way = Literal["dynamic", "static", "symmetric"]
FAILED = 1e6
Lot = Literal["few", "seen", "held back"]  # of the samples; the first is a part of the second


class Quantised(NamedTuple):
    """A layer as onnxruntime's quantiser has written it, with the inputs and outputs that it had."""

    graph: onnx.GraphProto
    way: Way
    seconds: tuple[float, float]  # of one run, before and after
    has_activation: bool = False  # it stands for the Relu or Clip after the layer too


class Bench(Protocol):
    """It holds models against the one that it was made for, on the user's samples."""

    targets: Sequence[Target]
    exact_outputs: Sequence[str]  # those of integers that no threshold names, and that must stay equal

    def report(self, message: str, percentage: int | None = None) -> None: ...

    def ranges(self, model: Model) -> Ranges:
        """Returns what the values were on the samples that are not held back."""

    def quantised(
        self, layer: onnx.ModelProto, way: Way, ranges: Mapping[str, tuple[float, float]]
    ) -> Quantised | None:
        """Returns None if the quantiser cannot do it."""

    def errors(self, model: Model, lot: Lot) -> list[float]:
        """Returns for each sample how much of the allowed error the model has. The errors of two changes add up.

        It is FAILED where the model does not run. But for the "few", it is the worst on any target that is installed.
        """

    def seconds(self, models: Sequence[Model]) -> list[float]:
        """Returns the time that each takes for a sample."""


@runtime_checkable
class HasBench(Protocol):
    def bench(self, model: Model) -> Bench: ...
