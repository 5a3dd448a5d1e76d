"""What is true of an operator, beyond its schema."""

from __future__ import annotations

from onnx_lsp.spec import schemas
from onnx_lsp.syntax.tree import Callee


def _operators(names: str) -> frozenset[Callee]:
    return frozenset(Callee("", name) for name in names.split())


CONSTANT = Callee("", "Constant")
COMMUTATIVE = _operators("Add And BitwiseAnd BitwiseOr BitwiseXor Equal Max Mean Min Mul Or Sum Xor")
# Two runs may differ unless they have a `seed`. Dropout draws only in training mode.
RANDOM = _operators("Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
WINDOWED = _operators(
    "AveragePool Col2Im Conv ConvInteger ConvTranspose DeformConv LpPool MaxPool MaxUnpool QLinearConv"
)
# Their lists whose default the specification gives in words: this entry for each axis.
WINDOW_DEFAULTS = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}
# The elements of the result are among those of the first operand.
MOVE_ELEMENTS = frozenset(
    ("Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze")
)


def is_registered(callee: Callee) -> bool:
    """Whether onnx or onnxruntime has a schema for it. Any other operator may have effects beside its results."""
    return bool(schemas.history(callee.domain, callee.name))


def is_standard(callee: Callee) -> bool:
    """Whether it is one of onnx's own, which wins over a local function of the same name."""
    return callee.domain in schemas.STANDARD_DOMAINS and is_registered(callee)
