"""The values that grow or shrink with the length of a free axis, and so leave float16 at lengths that no sample has.

A value's growth gives the power of each size that it is proportional to. A sum over `T` has {T: 1}, its root
{T: 0.5}, and its quotient with another such sum has none: that is small again.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.shapes.elements import Ratio
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Expr, symbols_of
from onnx_lsp.passes.steps.float16.floats import Floats

Growth = Mapping[object, float]  # by symbol; None stands for a size that is not known

_LONG = 16_384  # a sum of so many numbers near 1 takes up a quarter of the range, also on a fixed axis
_EXPONENTIAL = 64.0  # a power that no quotient of sums cancels
# How the result grows with the axes that a node accumulates over. With 0, only the sums inside the node do.
_ACCUMULATING = {
    **dict.fromkeys(("CumSum", "DFT", "ReduceL1", "ReduceSum", "ReduceSumSquare"), 1.0),
    **dict.fromkeys(("GlobalLpPool", "ReduceL2"), 0.5),
    **dict.fromkeys(("CumProd", "ReduceProd"), _EXPONENTIAL),
    **dict.fromkeys(("GlobalAveragePool", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean"), 0.0),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization", "MeanVarianceNormalization"), 0.0),
    **dict.fromkeys(("LayerNormalization", "LogSoftmax", "RMSNormalization", "SimplifiedLayerNormalization"), 0.0),
    **dict.fromkeys(("LpNormalization", "Softmax"), -1.0),
}
_PRODUCTS = ("Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "Mul")
# Their results are small, however large their operand is.
BOUNDED = {
    *("Atan", "Cos", "Erf", "GRU", "HardSigmoid", "Hardmax", "LSTM", "Log", "Sigmoid", "Sign", "Sin", "Softmax"),
    *("Softsign", "Tanh", "ReduceLogSum", *(name for name in _ACCUMULATING if name.endswith("Normalization"))),
}
_OF_THE_FIRST_OPERAND = ("CastLike", "GridSample", "Resize", "RoiAlign", "Upsample")


class Growths:
    def __init__(self, floats: Floats) -> None:
        self._floats = floats
        self._growths: dict[Value, Growth] = {}
        self.accumulating: set[Node] = set()  # these must compute in float, even if their results are small
        # The weights of attention. Their matrix has two free sides, so memory runs out before float16 does.
        attention: set[Value] = set()
        for node in floats.nodes:
            if not node.inputs or not node.results:
                continue
            summed = _product(map(_growth_of_size, _summed_sizes(node)))
            growth = self._growth_of(node, summed)
            self._growths |= dict.fromkeys(node.results, growth) if growth else {}
            goes_on = not attention.isdisjoint(floats.operands[node].values())
            if _is_attention(node) or (goes_on and growth and max(growth.values()) < 0):
                attention.update(node.results)
            elif summed and not goes_on:
                self.accumulating.add(node)
        self.wide = self._growths.keys() - attention

    def _growth_of(self, node: Node, summed: Growth) -> Growth:
        operator, given = node.operator, [self._growths.get(each, {}) for each in node.inputs]
        if not self._floats.results[node]:
            return self._growth_of_integers(node, summed, given)
        if node.bodies:
            return self._growth_of_bodies(node)
        if operator == "Cast":
            return given[0] or _largest(map(_growth_of_size, _sizes_in(node.input)))
        if operator in _ACCUMULATING:
            kept = {} if operator in BOUNDED else _power(given[0], 2 if operator == "ReduceSumSquare" else 1)
            return _product([kept, _power(summed, _ACCUMULATING[operator])])
        if operator in BOUNDED or (operator == "Clip" and self._has_small_bounds(node)):
            return {}
        if operator in _PRODUCTS:
            factors = len(given) if operator == "Einsum" else 2
            return _largest([_product([summed, *given[:factors]]), *given[factors:]])
        if operator == "Div":
            return _product([given[0], _power(given[1], -1)])
        if operator in ("Pow", "Reciprocal", "Sqrt"):
            return _power(given[0], _exponent_of(node))
        if operator in _OF_THE_FIRST_OPERAND:
            return given[0]
        # A stored number lifts a sum that has vanished, but is only a filling in a Where or a Pad.
        operands = self._floats.operands[node].values() if operator in ("Add", "Sub") else self._floats.computed(node)
        return _product([summed, _largest(self._growths.get(each, {}) for each in operands)])

    def _growth_of_integers(self, node: Node, summed: Growth, given: Sequence[Growth]) -> Growth:
        """Follows a count, such as the sum of a mask, on its way to a Cast."""
        if node.output.type.element not in ("int32", "int64") or node.operator in ("ArgMax", "ArgMin", "Shape", "Size"):
            return {}
        return summed if node.operator in ("CumSum", "ReduceSum") else given[0]

    def _growth_of_bodies(self, node: Node) -> Growth:
        """A state that each turn adds to is a sum over the turns."""
        results = [each for body in node.bodies for each in body.outputs]
        sums = (each.producer for each in results if each.producer and each.producer.operator in ("Add", "Sum"))
        adds_up = any(
            each.role == "input" and each.graph.holder for sum_ in sums for each in self._floats.computed(sum_)
        )
        return _largest([{None: 1.0} if adds_up else {}, *(self._growths.get(each, {}) for each in results)])

    def _has_small_bounds(self, node: Node) -> bool:
        stored = [self._floats.stored.get(each) for each in node.inputs[1:]]
        bounds = [each.magnitude for each in stored if each] or [node.attribute(n, math.inf) for n in ("min", "max")]
        return len(bounds) == 2 and all(abs(bound) < _LONG for bound in bounds)


def _is_attention(node: Node) -> bool:
    shape = node.input.type.shape or ()
    is_square = len(shape) > 2 and not any(isinstance(size, int) for size in shape[-2:])
    return node.operator == "Softmax" and is_square and _worked_axes(node, len(shape)) in ([-1], [len(shape) - 1])


def _summed_sizes(node: Node) -> Sequence[Dim]:
    """Returns the sizes that a node accumulates over, unless they are fixed and short."""
    operator = node.operator
    if operator in ("Einsum", "Gemm", "MatMul"):
        return [sizes[0] for sizes in _contracted(node) if not any(isinstance(size, int) for size in sizes)]
    if operator in ("Conv", "ConvTranspose"):
        return [size for size in (node.inputs[1].type.shape or ())[2:] if not isinstance(size, int)]
    if operator in ("ScatterElements", "ScatterND") and node.attribute("reduction") in ("add", "mul"):
        return [size for size in (node.inputs[2].type.shape or (UNKNOWN,))[:1] if not isinstance(size, int)]
    if operator not in _ACCUMULATING:
        return ()
    if (shape := node.input.type.shape) is None:
        return [UNKNOWN]
    sizes = [shape[axis] for axis in _worked_axes(node, len(shape)) if -len(shape) <= axis < len(shape)]
    free = [size for size in sizes if not isinstance(size, int)]
    return free or ([UNKNOWN] if math.prod(size for size in sizes if isinstance(size, int)) >= _LONG else [])


def _worked_axes(node: Node, rank: int) -> Sequence[int]:
    """Returns the axes that an accumulating node works along: all of them, if only a run would tell."""
    operator, every = node.operator, range(rank)
    if operator.startswith(("Global", "Group", "Instance")):
        return every[2:]
    if operator.endswith("Softmax") and node.graph.opset < 13:
        return list(every[node.attribute("axis", 1) :])
    if operator.endswith(("Softmax", "LpNormalization")):
        return [node.attribute("axis", -1)]
    if operator.endswith(("LayerNormalization", "RMSNormalization")):
        return every[node.attribute("axis", -1) :]
    if operator == "DFT":
        return every[1:-1]
    given = (node.inputs[1].type.contents or (None,)) if any(node.inputs[1:]) else node.attribute("axes", ())
    axes = [axis for axis in given if isinstance(axis, int)]
    return axes if axes and len(axes) == len(given) else every


def _contracted(node: Node) -> list[list[Dim]]:
    """Returns, for each axis that a product sums over, the sizes that its operands have there."""
    shapes = [each.type.shape for each in node.inputs]
    if node.operator != "Einsum":
        axes = (-2 if node.attribute("transA") else -1, -1 if node.attribute("transB") else -2)
        return [[shape[max(at, -len(shape))] if shape else UNKNOWN for shape, at in zip(shapes, axes, strict=False)]]
    given, arrow, result = node.attribute("equation").replace(" ", "").partition("->")
    sizes: dict[str, list[Dim]] = {}
    for term, shape in zip(given.split(","), shapes, strict=False):
        front, _, back = term.partition("...")
        for letter, axis in (
            *zip(front, range(len(front)), strict=True),
            *zip(back, range(-len(back), 0), strict=True),
        ):
            if letter not in result if arrow else given.count(letter) > 1:
                sizes.setdefault(letter, []).append(shape[axis] if shape else UNKNOWN)
    return list(sizes.values())


def _exponent_of(node: Node) -> float:
    if node.operator != "Pow":
        return 0.5 if node.operator == "Sqrt" else -1.0
    first, *others = node.inputs[1].type.contents or (None,)
    return first if isinstance(first, int | float) and not others else _EXPONENTIAL


def _sizes_in(value: Value) -> list[Dim]:
    """Returns the free sizes among a value's contents."""
    numbers = (each.numerator if isinstance(each, Ratio) else each for each in value.type.contents or ())
    return [each for each in numbers if isinstance(each, Expr) and each is not UNKNOWN]


def _growth_of_size(size: Dim) -> Growth:
    return {None: 1.0} if size is UNKNOWN else dict.fromkeys(symbols_of(size), 1.0)


def _power(growth: Growth, exponent: float) -> Growth:
    return {size: power * exponent for size, power in growth.items() if exponent}


def _product(factors: Iterable[Growth]) -> Growth:
    powers: dict[object, float] = {}
    for size, power in (item for factor in factors for item in factor.items()):
        powers[size] = powers.get(size, 0.0) + power
    return {size: power for size, power in powers.items() if power}


def _largest(growths: Iterable[Growth]) -> Growth:
    """Returns the growth of a sum of values, which is that of its largest term."""
    terms = list(growths)
    powers = {size: max(term.get(size, 0.0) for term in terms) for size in set().union(*terms)}
    return {size: power for size, power in powers.items() if power}
