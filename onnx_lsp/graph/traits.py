"""The one table of what is true of an operator, beyond its schema.

A trait is a set of operators, named as a text spells them: `Add`, or `com.microsoft.Gelu`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES
from onnx_lsp.text.syntax.tree import Callee


def _operators(names: str) -> frozenset[str]:
    return frozenset(names.split())


CONSTANT = Callee("", "Constant")
CASTS = _operators("Cast CastLike")
# Each element of the result comes from the element at the same place in the first operand.
UNARY = CASTS | _operators(
    "Abs Acos Acosh Asin Asinh Atan Atanh Bernoulli BitwiseNot Ceil Celu Clip Cos Cosh Dropout Elu Erf Exp Floor Gelu "
    "HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not RandomNormalLike RandomUniformLike "
    "Reciprocal RegexFullMatch Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh "
    "ThresholdedRelu com.microsoft.Gelu com.microsoft.QuickGelu"
)
# Applied twice, they give what they gave once.
IDEMPOTENT = _operators("Abs Ceil Floor Relu Round Sign")
ORDERINGS = _operators("Greater GreaterOrEqual Less LessOrEqual")
COMPARISONS = ORDERINGS | {"Equal"}
COMMUTATIVE = _operators("Add And BitwiseAnd BitwiseOr BitwiseXor Equal Max Mean Min Mul Or Sum Xor")
# The same holds of all operands, once they are broadcast to one shape.
BROADCASTING = COMMUTATIVE | COMPARISONS | _operators("BitShift Div Mod Pow StringConcat Sub Where")
ELEMENTWISE = UNARY | BROADCASTING

# The result has the elements of the first operand, in the same order.
RESHAPES = _operators("Flatten Reshape Squeeze Unsqueeze")
# The elements of the result are among those of the first operand.
MOVE_ELEMENTS = RESHAPES | _operators("Expand Gather Identity Slice Tile Transpose")
READ_ONLY_SIZES = _operators("Shape Size")
REDUCTIONS = frozenset(f"Reduce{name}" for name in _operators("L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"))
SOFTMAXES = _operators("Hardmax LogSoftmax Softmax")
RECURRENT = _operators("GRU LSTM RNN")
POOLS = _operators("AveragePool LpPool MaxPool")
WINDOWED = POOLS | _operators("Col2Im Conv ConvInteger ConvTranspose DeformConv MaxUnpool QLinearConv")
# Their lists whose default the specification gives in words: this entry for each axis.
WINDOW_DEFAULTS = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}
# Runtimes look for these to choose their integer kernels.
QUANTISERS = _operators(
    "DequantizeLinear DynamicQuantizeLinear QuantizeLinear com.microsoft.DequantizeLinear com.microsoft.QuantizeLinear"
)
# Two runs may differ unless they have a `seed`. Ask `draws` about a node.
RANDOM = _operators("Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
# For some attributes or operands, onnx's evaluator computes something else than the runtimes do.
MISJUDGED_BY_THE_EVALUATOR = RECURRENT | _operators("Attention BatchNormalization MeanVarianceNormalization")
# HammingWindow's coefficients before opset 29, which made them attributes with other defaults.
OLD_HAMMING = {"alpha": 25 / 46, "beta": 21 / 46}


def is_registered(callee: Callee) -> bool:
    """Says whether onnx or onnxruntime has a schema for it. Any other operator may have effects beside its results."""
    return bool(schemas.history(callee.domain, callee.name))


def is_standard(callee: Callee) -> bool:
    """Says whether it is one of onnx's own, which wins over a local function of the same name."""
    return callee.domain in schemas.STANDARD_DOMAINS and is_registered(callee)


def draws(operator: str, operands: Sequence[object]) -> bool:
    """Says whether a node may draw random numbers. A Dropout can do so only if it is given a `training_mode`."""
    return operator in RANDOM and (operator != "Dropout" or any(operands[2:]))


def can_be_folded(operator: str, operands: Sequence[object]) -> bool:
    """Says whether `--simplify` computes such a node in advance, where it has no body and its operands are constant."""
    is_left = operator in QUANTISERS or operator in MISJUDGED_BY_THE_EVALUATOR or draws(operator, operands)
    return is_standard(Callee("", operator)) and not is_left


class Operand(Protocol):
    """The part of a fact that a change of meaning can hang on."""

    @property
    def element(self) -> str: ...

    @property
    def shape(self) -> tuple[object, ...] | None: ...


class Usage(NamedTuple):
    """How a node uses its operator."""

    attributes: Mapping[str, Any]
    results: Sequence[object]  # each is false if it is omitted
    operands: Sequence[Operand | None] = ()  # empty while they have not been inferred

    def element(self, position: int) -> str:
        return next((each.element for each in self.operands[position : position + 1] if each), "")

    def last_size(self, position: int) -> object:
        return next((each.shape[-1] for each in self.operands[position : position + 1] if each and each.shape), None)


class Change(NamedTuple):
    """An opset from which the same text computes something else, other than through a changed default."""

    since: int
    affects: Callable[[Usage], bool] = lambda _: True
    needs_types: bool = False  # of the operands, to tell whether it affects a node


def _saturates_without_infinity(node: Usage) -> bool:
    target = node.element(1) or ELEMENT_NAMES.get(node.attributes.get("to", 0), "")
    return target.endswith("fnuz") and bool(node.attributes.get("saturate", 1))


def _has_more_results(node: Usage) -> bool:
    return any(node.results[1:])


# A comparison tells such nodes apart. `--opset` carries them over, or else refuses.
CHANGES: Mapping[str, Sequence[Change]] = {
    # They work along one axis, and no longer on all axes from it on.
    **{name: [Change(13, lambda node: node.attributes.get("axis") != -1)] for name in SOFTMAXES},
    # A mask for one key is padded, and no longer broadcast.
    "Attention": [Change(24, lambda node: node.last_size(3) == 1, needs_types=True)],
    "BatchNormalization": [Change(7), Change(14, _has_more_results)],
    # An infinity becomes the largest number, and no longer NaN.
    "Cast": [Change(24, _saturates_without_infinity)],
    "CastLike": [Change(24, _saturates_without_infinity, needs_types=True)],
    # A missing bound is the largest double, and no longer the largest float.
    "Clip": [Change(11, lambda node: node.element(0) == "double", needs_types=True)],
    "DFT": [Change(20)],
    # The type of its mask changed, and then what that holds outside training.
    "Dropout": [Change(7), Change(10, _has_more_results), Change(12, _has_more_results)],
    # It has a scale for each channel, and no longer for each group.
    "GroupNormalization": [Change(21)],
    "OneHot": [Change(11)],
    "PRelu": [Change(7)],
    "Resize": [Change(11)],
    "Scan": [Change(9)],
    "Tile": [Change(6)],
}


# The opsets whose changes this table and `--opset` cover. A later one must be read through before it is added.
OLDEST_OPSET, NEWEST_OPSET = 7, 29


def supported_opsets() -> range:
    """Returns the opsets between which a model can be moved."""
    return range(OLDEST_OPSET, min(NEWEST_OPSET, schemas.newest_opset("") or 0) + 1)


def edition_of(operator: str, opset: int | None, node: Usage) -> int:
    """Returns a number that is equal for the opsets at which the node means the same."""
    return sum(opset is not None and opset < each.since and each.affects(node) for each in CHANGES.get(operator, ()))
