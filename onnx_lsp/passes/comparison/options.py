"""What a comparison is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.tree import Tree

Checkpoint = Callable[[], None]  # called often during long work; it may raise to end that work


def carry_on() -> None:
    """The checkpoint of work that nothing interrupts."""


class Side(NamedTuple):
    tree: Tree
    weights: Weights | None = None


@dataclass(frozen=True)
class Options:
    strict_names: bool = False
    ignore_weights: bool = False
    rtol: float = 0.0
    atol: float = 0.0
    inline_functions: bool = False  # the caller does it, before it compares
    by_position: bool = False  # the model's inputs and outputs do not pair by name first

    @property
    def is_tolerant(self) -> bool:
        return bool(self.rtol or self.atol)


class OutOfStepsError(Exception):
    """A search used up its budget."""


class Budget:
    """Counted in steps and not in seconds, so that the answer is the same on every machine."""

    _STEPS_BETWEEN_CHECKPOINTS = 2_000

    def __init__(self, steps: int, checkpoint: Checkpoint) -> None:
        self._left = self._next_checkpoint = steps
        self._checkpoint = checkpoint

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise OutOfStepsError
        if self._left < self._next_checkpoint:
            self._next_checkpoint = self._left - self._STEPS_BETWEEN_CHECKPOINTS
            self._checkpoint()
