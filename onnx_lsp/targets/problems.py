"""What a target has against a model."""

from __future__ import annotations

from typing import NamedTuple

from onnx_lsp.graph.shapes.problems import Blame

UNKNOWN_SUPPORT = "unknown-support"
GPU_GAPS = {"WebGPU": "webgpu-gap", "CUDA": "cuda-gap"}
WEIGHTS_AS_INPUTS = "weights-as-inputs"
REFUSALS = frozenset(("unsupported-version", "missing-kernel", "target-restriction"))


class Remedy(NamedTuple):
    """This is the step of `onnx-lsp edit` that removes a problem."""

    name: str
    argument: int | None = None
    before: str = ""  # flags that must come first, and that only the user can fill in
    words: str = ""  # in place of an argument that only the user can fill in

    def __str__(self) -> str:
        return " ".join(filter(None, (self.before, f"--{self.name}", self.words or str(self.argument or ""))))


class TargetProblem(NamedTuple):
    code: str  # of a rule in `rules/target.py`
    message: str  # follows the target's name, and may hold `operand_name` placeholders
    blame: Blame | None = None
    step: Remedy | None = None
    is_of_a_fusion: bool = False  # the runtime would take the node if it stood apart from those before it

    def as_doubt(self, reason: str) -> TargetProblem:
        return (
            self._replace(code=UNKNOWN_SUPPORT, message=f"{self.message}; {reason}") if self.code in REFUSALS else self
        )
