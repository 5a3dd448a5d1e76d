"""A sample for a model that has none: seeded numbers, at sizes that it accepts, with indices in range."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import Dim, Symbol, lone_atom, symbols_of
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.running.samples import arrays
from onnx_lsp.running.samples.comparands import Comparand
from onnx_lsp.running.samples.feeding import Feeds, Input, is_mask
from onnx_lsp.running.samples.negative_indices import passed_on_unless_negative
from onnx_lsp.running.samples.size_search import choose_sizes
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.syntax.tree import Node

_MEMBERS = 2  # of a sequence, and the size of a dimension that nothing speaks of
_KEEP_VALUES = traits.MOVE_ELEMENTS | {"Cast"}
_INDEXED_BY_OPERAND_1 = {
    **dict.fromkeys(("Gather", "GatherElements", "Scatter", "ScatterElements", "GatherBlockQuantized"), 0),
    **dict.fromkeys(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), 1),
}


class _Range(NamedTuple):
    """From `low` up to, but without, `high`."""

    low: int = 0
    high: float = math.inf
    categories: tuple[Any, ...] = ()  # the only values that an encoder takes

    def holds(self, number: float) -> bool:
        return self.low <= number < self.high

    def within(self, other: _Range) -> _Range:
        return _Range(max(self.low, other.low), min(self.high, other.high), self.categories or other.categories)


_ANY = _Range()


def sizes_for(
    inputs: tuple[Input, ...], conditions: Iterable[Condition], preferred: Mapping[Symbol, int] | None = None
) -> dict[Symbol, int]:
    wanted = [given for given in inputs if not given.has_default]
    masks_last = sorted(wanted, key=lambda given: is_mask(given.name))
    written = [size for given in masks_last for size in _innermost(given.fact).shape or ()]
    return choose_sizes(written, conditions, list(_mask_lengths(wanted)), preferred or {})


def seeded(
    inputs: tuple[Input, ...],
    scope: Scope,
    seed: int | Sequence[int],
    sizes: dict[Symbol, int] | None = None,
    *,
    pads: int = 0,
    limit: int = limits.SAMPLE_BYTES,
) -> Feeds:
    """With `pads`, a mask leaves out some of each row but the first of several. That number decides at which end."""
    wanted = [given for given in inputs if not given.has_default]
    sizes = sizes_for(inputs, scope.conditions) if sizes is None else sizes
    ranges = ranges_of(scope, sizes)
    random, feeds, room = np.random.default_rng(seed), Feeds(sizes=sizes), limit
    for name, whole, _ in wanted:
        fact = _innermost(whole)
        if fact.kind != "tensor" or not fact.element:
            raise OnnxLspError(f"cannot make up a value for `{name}`, which is {whole}; give a sample")
        shape = [_size(size, sizes) for size in fact.shape] if fact.shape is not None else [_MEMBERS]
        if (room := room - 8 * math.prod(shape)) < 0:
            raise OnnxLspError(f"a sample of `{name}`, {whole}, would pass the limit of {limit >> 20:,} MB")
        is_sequence = "seq" in (whole.kind, (whole.inner or ANYTHING).kind)
        span = _Range(1, 2) if is_mask(name) else ranges.get(name, _ANY)
        members = [_tensor(random, fact.element, shape, span) for _ in range(_MEMBERS if is_sequence else 1)]
        if pads and is_mask(name) and shape and arrays.is_whole(fact.element):
            rows = members[0] if len(shape) > 1 else members[0][np.newaxis]
            for number, row in enumerate(rows):
                ends = row[..., :: -1 if (number + pads) % 2 == 0 and number + pads > 2 else 1]
                ends[..., max(1, shape[-1] - number - (len(rows) == 1)) :] = 0
        feeds.values[name] = members if is_sequence else members[0]
    return feeds


def with_oddities(
    feeds: Feeds, scope: Scope, comparands: Mapping[str, Sequence[Comparand]], seed: int
) -> dict[str, Any]:
    """Returns the sample's tensors with negative integers, and with the numbers that the model compares them with."""
    random, ranges, changed = np.random.default_rng(seed), ranges_of(scope, feeds.sizes), {}
    for name, value in feeds.values.items():
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "iuf" or is_mask(name) or not value.size:
            continue
        odd, is_whole = value.flatten(), value.dtype.kind != "f"
        if value.dtype.kind == "i" and name not in ranges:
            odd[::2] = -1 - odd[::2]
        numbers = [side for each in comparands.get(name, ()) for side in each.sides(is_whole=is_whole)]
        if is_whole:
            possible = np.iinfo(value.dtype)
            numbers = [n for n in numbers if ranges.get(name, _Range(possible.min, possible.max)).holds(n)]
        if numbers:
            places = random.permutation(odd.size)[: max(len(numbers), odd.size // 2)]
            odd[places] = np.resize(np.array(numbers).astype(value.dtype), len(places))
        changed[name] = odd.reshape(value.shape)
    return changed


def _mask_lengths(inputs: list[Input]) -> Iterator[Condition]:
    """A decoder's mask spans its cache and its new tokens. Exports index into it, so no shape says so."""
    shapes = [given.fact.shape or () for given in inputs if not is_mask(given.name)]
    inner = (size for shape in shapes for size in shape[1 : -1 if len(shape) > 3 else None])  # but no head size
    lengths = dict.fromkeys(size for size in inner if isinstance(lone_atom(size), Symbol))
    taken = {symbol for shape in shapes for size in shape for symbol in symbols_of(size)}
    for name, fact, _ in inputs:
        if is_mask(name) and lengths and fact.shape and not symbols_of(fact.shape[-1]) <= taken:
            yield Condition("equal", fact.shape[-1], dims.total(lengths))


def _innermost(fact: Fact) -> Fact:
    while fact.kind in ("seq", "optional") and fact.inner:
        fact = fact.inner
    return fact


def _size(size: Dim, sizes: Mapping[Symbol, int], otherwise: int = _MEMBERS) -> int:
    size = dims.substitute(size, sizes.get)
    return size if isinstance(size, int) else otherwise


def _tensor(random: np.random.Generator, element: str, shape: list[int], span: _Range) -> Any:
    if span.categories and isinstance(span.categories[0], str) == (element == "string"):
        return np.asarray(random.choice(span.categories, shape)).astype(dtype_of(element))
    if element == "string":
        return np.asarray(random.choice(["one", "two", "three"], shape)).astype(object)
    if not arrays.is_whole(element):
        return np.asarray(random.standard_normal(shape, np.float32)).astype(dtype_of(element))
    bits = 1 if element == "bool" else int(element.removeprefix("u").removeprefix("int")) - element.startswith("int")
    # Small numbers where nothing is known, since they may be sizes or counts.
    high = min(span.high if span.high < math.inf else 256 if bits <= 8 else 10, 1 << bits)
    return np.asarray(random.integers(span.low, max(int(high), span.low + 1), shape)).astype(dtype_of(element))


def ranges_of(scope: Scope, sizes: Mapping[Symbol, int]) -> dict[str, _Range]:
    """Returns what each integer value must stay within. Those that may be anything are left out."""
    return _ranges(scope, sizes, {})


def _ranges(scope: Scope, sizes: Mapping[Symbol, int], ranges: dict[str, _Range]) -> dict[str, _Range]:
    """Carries each range from the users of a value back to the inputs."""

    def limit(name: str, span: _Range) -> None:
        if span != _ANY:
            ranges[name] = ranges.get(name, _ANY).within(span)

    passed_on = passed_on_unless_negative(scope)
    for node, outcome in zip(reversed(scope.graph.nodes.items), reversed(scope.outcomes), strict=True):
        results = [ranges.get(name, _ANY) for name in node.outputs]
        if node.outputs[:1] and (operand := passed_on.get(node.outputs[0])):
            limit(operand, results[0])
            continue
        if callee := outcome.callee:
            names = (result.name for result in callee.graph.outputs)
            inner = _ranges(callee, sizes, dict(zip(names, results, strict=False)))
            for name, parameter in zip(node.inputs, callee.graph.inputs, strict=False):
                limit(name, inner.get(parameter.name, _ANY))
            continue
        for body in (outcome.bodies or {}).values():
            inner = _ranges(body, sizes, {})
            for name in body.graph.captures:
                limit(name, inner.get(name, _ANY))
        for position, span in _demands(node, [fact or ANYTHING for fact in outcome.inputs], results, sizes):
            if position < len(node.inputs):
                limit(node.inputs[position], span)
    return ranges


def _demands(
    node: Node, facts: list[Fact], results: list[_Range], sizes: Mapping[Symbol, int]
) -> Iterator[tuple[int, _Range]]:
    operator = node.operation.callee.name

    def below(operand: int, axis: int | None) -> _Range:
        shape = (facts[operand].shape or ()) if operand < len(facts) else ()
        axes = shape if axis is None else shape[axis:][:1]
        return _Range(0, min((_size(size, sizes, 1) for size in axes), default=1))

    if operator in _INDEXED_BY_OPERAND_1:
        index = node.operation.index_of("axis")
        written = () if index is None else node.operation.attributes[index].values
        yield 1, below(0, written[0] if written and isinstance(written[0], int) else _INDEXED_BY_OPERAND_1[operator])
    elif operator in ("GatherND", "ScatterND", "ReverseSequence", "TopK", "SequenceAt", "CumSum"):
        yield 1, _Range(int(operator == "TopK"), 1 if operator == "CumSum" else below(0, None).high)
    elif operator == "EmbedLayerNormalization":
        yield from ((0, below(2, 0)), (1, below(4, 0)), (8, below(3, 0)))
    elif operator == "RotaryEmbedding":
        yield (1, _Range(0, 1)) if node.operation.callee.domain else (3, below(1, 0))
    elif operator in ("RNN", "GRU", "LSTM"):
        yield 4, _Range(1, below(0, 0).high + 1)
    elif operator in ("Div", "Mod", "Tile"):
        yield 1, _Range(1)
    elif operator.startswith("Reduce") or operator in ("Unsqueeze", "Slice"):  # an axis
        yield 3 if operator == "Slice" else 1, _Range(0, 1)
    elif operator == "OneHotEncoder":
        lists = (each.values for each in node.operation.attributes if each.name.startswith("cats_"))
        yield 0, _Range(categories=tuple(next(lists, ())))
    elif operator == "Expand":
        yield 1, _Range(1, 2)
    elif operator in ("Range", "Loop"):
        yield 2 if operator == "Range" else 0, _Range(1)
    for span in results:
        if operator in _KEEP_VALUES:
            yield 0, span
        elif operator == "Concat":
            yield from ((position, span) for position in range(len(facts)))
        elif span != _ANY and operator not in traits.READ_ONLY_SIZES:  # it is computed on, so stay low
            low = _Range(span.low, span.low + 1) if span.high < math.inf else span
            yield from ((position, low) for position, fact in enumerate(facts) if arrays.is_whole(fact.element))
