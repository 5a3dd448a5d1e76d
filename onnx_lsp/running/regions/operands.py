"""Made-up operands for a region, from tiny to huge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp.graph import traits
from onnx_lsp.running.regions.pieces import Operands
from onnx_lsp.running.regions.terms import Kind, Node, Term
from onnx_lsp.running.samples import arrays
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.elements import element_of

_PERIOD = 16_411  # a large operand repeats so many numbers; it is a prime, so that no two rows are alike
_FEW_ELEMENTS = 32  # with fewer, chance decides too much, so each kind of operand is drawn several times
_MANY_ELEMENTS = 1 << 18  # with more, a few draws hold every case
_LANDMARK_ELEMENTS = 8
_MOST_LANDMARKS = 64
_LEAST_FILL = 1e3
# Operands that say where or how much, though their type allows data too.
_STEERING = {
    "Range": (0, 1, 2),
    "Resize": (1, 2),
    "Upsample": (1,),
    "OneHot": (1,),
    "Dropout": (1, 2),
    "Tile": (1, 2),
}
_INDEX_TYPES = frozenset(("tensor(int32)", "tensor(int64)"))


class Draw(NamedTuple):
    """How the numbers of one trial are chosen."""

    scale: float
    pattern: str = "noise"  # or "positive", "zeros", "mixed" for all magnitudes at once, or "landmarks"

    def __str__(self) -> str:
        if self.pattern in ("mixed", "zeros"):
            return "operands of mixed magnitudes" if self.pattern == "mixed" else "zeros"
        return "operands at and near its constants" if self.pattern == "landmarks" else f"operands near {self.scale:g}"


LOUD = (Draw(30),)
# The first gives the usual size of the result. A large region gets only the first six.
_DRAWS = (
    *(Draw(scale) for scale in (1, 30, 1e7, 1e-6)),
    *(Draw(1, "landmarks"), Draw(1, "zeros"), Draw(1e6, "mixed"), Draw(1, "positive"), Draw(1e3, "positive")),
    *(Draw(scale) for scale in (5, 1e-3, 1e12, 1e-12)),
)


class OperandMaker:
    """It replaces data, and leaves constants, sizes, indices and masks as they are."""

    def __init__(self, nodes: Sequence[Node], real: Operands) -> None:
        self._real, self._random = real, np.random.default_rng(0)
        steering, read = (
            _steering(nodes),
            {t for n in nodes if n.proto.op_type not in traits.READ_ONLY_SIZES for t in n.reads},
        )
        unread = {term for node in nodes for term in node.reads} - read
        self.varied = [
            term
            for term, value in real.items()
            if term.kind is Kind.DATA and term not in steering and term not in unread and _members(value)
        ]
        fixed = [each for term, value in real.items() if term not in self.varied for each in _members(value)]
        self._landmarks = _landmarks(nodes, fixed)
        self._size = sum(each.size for term in self.varied for each in _members(real[term]))
        self._is_large = self._size > _MANY_ELEMENTS or sum(each.size for each in fixed) > _MANY_ELEMENTS
        self._largest = _largest_scale(nodes, fixed, [_members(real[term])[0] for term in self.varied])

    def draws(self, kinds: Sequence[Draw] = _DRAWS) -> Iterator[tuple[Draw, Operands]]:
        """Yields each kind of operands that suits the region."""
        suited = (_within(draw, self._largest) for draw in (kinds[:6] if self._is_large else kinds))
        for draw in dict.fromkeys(suited) if self.varied else ():
            repeats = 1 if self._size >= _FEW_ELEMENTS else 8 if draw.pattern == "landmarks" else 2
            for turn in range(repeats):
                # Two turns in a row have the same numbers with opposite signs.
                self._random = np.random.default_rng((_DRAWS.index(draw) if draw in _DRAWS else 99, turn // 2))
                sign = -1 if turn % 2 and draw.pattern != "positive" else 1
                yield draw, {**self._real, **{term: self._like(self._real[term], draw, sign) for term in self.varied}}

    def _like(self, real: Any, draw: Draw, sign: int) -> Any:
        if isinstance(real, list):
            return [self._like(member, draw, sign) for member in real]
        count, element = min(real.size, _PERIOD), element_of(real)
        numbers: arrays.Array = self._random.standard_normal(count)
        if element == "bool":
            numbers = sign * numbers > 0
        elif draw.pattern == "landmarks":
            numbers = self._random.choice(self._landmarks, count)[::sign]
        elif draw.pattern == "zeros":
            numbers *= 0
        elif draw.pattern == "mixed":
            numbers *= sign * draw.scale ** self._random.uniform(-1, 1, count)
        else:
            numbers = sign * draw.scale * (np.abs(numbers) if draw.pattern == "positive" else numbers)
        if element != "bool" and arrays.is_whole(element):
            numbers = _whole(numbers, element)
        return np.resize(numbers.astype(real.dtype), real.shape)


def _members(value: Any) -> list[arrays.Array]:
    """Returns the tensors of real numbers that a value holds."""
    tensors = (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, np.ndarray))
    return [each for each in tensors if each.size and each.dtype.kind not in "OUSc"]


def _whole(numbers: arrays.Array, element: str) -> arrays.Array:
    """Returns integers that fit the type, and whose products do."""
    is_signed, bits = element.startswith("int"), int(element.removeprefix("u").removeprefix("int"))
    most = min((1 << bits - is_signed) - 1, 1 << bits // 2 + 8 * (bits <= 16) - 1)
    whole = np.rint(np.nan_to_num(numbers if is_signed else np.abs(numbers)))
    return np.asarray(np.clip(whole, -most, most), np.int64)


def _within(draw: Draw, largest: float) -> Draw:
    return draw._replace(scale=min(max(draw.scale, min(1 / largest, 1e-3)), largest))


def _largest_scale(nodes: Sequence[Node], fixed: Sequence[arrays.Array], varied: Sequence[arrays.Array]) -> float:
    results = [term for node in nodes for term in node.results if term]
    elements = {*map(element_of, varied), *(term.form.element for term in results)}
    if any(element.startswith("float") and element != "float" for element in elements):
        return 100  # beyond that, a square leaves the range of float16
    operators = {node.proto.op_type for node in nodes}
    if sum(node.proto.op_type in traits.RECURRENT for node in nodes) == 1:
        return (
            30  # a layer's own kernel has gates that are right only to the last bits of 1, and a huge state shows that
        )
    has_fill = any(each.dtype.kind == "f" and each.min() <= -_LEAST_FILL for each in fixed)
    if has_fill and any("Softmax" in name or "Attention" in name for name in operators):
        return 30  # a mask hides only scores that are far smaller than its fill value
    if operators & {"ArgMax", "ArgMin", "TopK"} and operators & {"Sigmoid", "Softmax", "Tanh"}:
        return 3  # beyond that, saturation makes ties of scores that differ
    casts = (term for term in results if term.node and term.node.proto.op_type == "Cast" and term.kind is Kind.DATA)
    # A float beyond the range of an integer type has no defined conversion.
    return 1e7 if any("int" in term.form.element for term in casts) else 1e12


def _landmarks(nodes: Sequence[Node], fixed: Sequence[arrays.Array]) -> arrays.Array:
    """Returns the numbers at which a result may jump or bend, and some on either side of each."""
    found = [float(each) for array in fixed if array.size <= _LANDMARK_ELEMENTS for each in array.flat]
    for node in nodes:
        for each in node.proto.attribute:
            found += [each.f] if each.type == each.FLOAT else (*each.floats, *(each.ints if node.proto.domain else ()))
    counts = Counter(each for each in found if abs(each) < 1e12)
    # What only one side has is counted an odd number of times, and comes first.
    own = np.array(sorted(counts, key=lambda each: 1 - counts[each] % 2)[:_MOST_LANDMARKS])
    odd = [np.nan, np.inf, -np.inf] if any(node.proto.op_type in ("IsNaN", "IsInf") for node in nodes) else []
    return np.concatenate([own, own, own + 1, own - 1, own * 1.02, own * 0.98, [0, 0, 1, -1, 0.5, -0.5, 2.5], odd])


def _steering(nodes: Sequence[Node]) -> set[Term]:
    """Returns the terms that end up as sizes, axes or divisors, which could fill the memory, or as places to write."""
    sizes, indices = set[Term](), set[Term]()
    for node in reversed(nodes):
        operator = node.proto.op_type
        steering = (term.resolved for at, term in enumerate(node.operands) if term and _steers(node, at))
        if not operator.startswith("Gather"):  # there, an index that is out of range only makes that draw fail
            (indices if operator.startswith("Scatter") else sizes).update(steering)
        # What a body does with an integer is not looked into.
        sizes.update(term for term in node.reads if node.bodies and "int" in term.form.element)
        if operator not in traits.READ_ONLY_SIZES and not sizes.isdisjoint(node.results):
            sizes.update(node.reads)
        if operator not in traits.READ_ONLY_SIZES and not indices.isdisjoint(node.results):
            indices.update(term for term in node.reads if "int" in term.form.element)
    return sizes | indices


def _steers(node: Node, position: int) -> bool:
    operator, operand = node.proto.op_type, node.operands[position]
    if operator in ("Div", "Mod") and operand:
        return position == 1 and arrays.is_whole(operand.form.element)
    history = schemas.history(node.proto.domain, operator)
    parameter = history[-1].input(position) if history else None
    return bool(parameter and parameter.types <= _INDEX_TYPES) or position in _STEERING.get(operator, ())
