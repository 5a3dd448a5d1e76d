"""What a target has against a model."""

from __future__ import annotations

from typing import NamedTuple

from onnx_lsp.shapes.problems import Blame

UNKNOWN_SUPPORT = "unknown-support"
WEBGPU_GAP = "webgpu-gap"
WEIGHTS_AS_INPUTS = "weights-as-inputs"
REFUSALS = frozenset(("unsupported-version", "missing-kernel", "target-restriction"))


class Step(NamedTuple):
    """Of `onnx-lsp edit`."""

    name: str
    argument: int | None = None
    before: str = ""  # flags that must come first, and that only the user can fill in

    def __str__(self) -> str:
        return " ".join(filter(None, (self.before, f"--{self.name}", str(self.argument or ""))))


class Objection(NamedTuple):
    code: str  # of a rule in `rules/target.py`
    message: str  # follows the target's name, and may hold `operand_name` placeholders
    blame: Blame | None = None
    step: Step | None = None

    def as_doubt(self, reason: str) -> Objection:
        return (
            self._replace(code=UNKNOWN_SUPPORT, message=f"{self.message}; {reason}") if self.code in REFUSALS else self
        )
