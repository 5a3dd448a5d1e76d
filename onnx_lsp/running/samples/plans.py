"""Which made-up samples a model gets: their sizes, and the values of the inputs that steer it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, product
from typing import Any

import numpy as np

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.handles import ir_version
from onnx_lsp.graph.shapes import dims, elements
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.declared import place_name
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Symbol, lone_atom
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.inference import Inference, infer_with
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.running.samples import arrays
from onnx_lsp.running.samples.arrays import bytes_of
from onnx_lsp.running.samples.comparands import Comparands
from onnx_lsp.running.samples.feeding import Feeds, Input, inputs_of, is_mask
from onnx_lsp.running.samples.seeding import ranges_of, seeded, sizes_for, with_oddities
from onnx_lsp.text.spec import tensor_faults, tensors
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.syntax.sites import top_level_sites
from onnx_lsp.text.syntax.tree import Callee

Sizes = dict[Symbol, int]
Switches = Mapping[str, Any]  # a value for each input of one element that the model branches on or compares
Demands = Callable[[Switches], Iterable[Sequence[Condition]]]  # lists of conditions; the sizes of each are tried

_DOZENS = 37
_AMPLE_BYTES = 1 << 20  # a third draw of a sample this large shows nothing new
_MOST_SWITCHINGS = 8
_MOST_COMPARED_SIZES = 4
_LADDER = (1, *(1 << power for power in range(3, 13)))  # sizes to try where a body's conditions cannot be stated
_OPTION_ELEMENTS = 16  # a default with more is a weight


def scope_at(inference: Inference, switches: Switches, sizes: Sizes | None = None) -> Scope:
    """Returns the inference for samples with these values, in which the branches that they take are decided."""
    scope = inference.main
    assert scope
    facts = {}
    for name in scope.graph.inputs.by_name if switches or sizes else ():
        fact = facts[name] = scope.fact(name).substitute(sizes.get) if sizes else scope.fact(name)
        if name in switches and fact.shape is not None:
            facts[name] = fact.replace(contents=(elements.convert(switches[name].item(), fact.element),))
    return infer_with(inference, facts) if facts else scope


def _branches_at(inference: Inference, switches: Switches) -> tuple[object, ...]:
    """Returns the conditions of the main graph's Ifs, as far as these switches decide them."""
    scope = scope_at(inference, switches)
    ifs = zip(scope.graph.nodes, scope.outcomes, strict=True)
    return tuple(
        fact and fact.contents for node, each in ifs if node.operation.callee.name == "If" for fact in each.inputs
    )


def conditions_of(scope: Scope) -> Iterator[Condition]:
    """Yields its conditions, and those of each body that data may lead into."""
    yield from scope.conditions
    for outcome in (scope.outcomes[index] for index in scope.reportable):
        first = outcome.inputs[0] if outcome.inputs else None
        is_by_sizes = len(outcome.bodies or ()) == 2 and first and first.contents and UNKNOWN not in first.contents
        for inner in filter(None, (outcome.callee, *(() if is_by_sizes else (outcome.bodies or {}).values()))):
            yield from conditions_of(inner)


class SamplePlan:
    def __init__(self, inference: Inference, bound: Mapping[str, int], seed: int) -> None:
        assert inference.main
        self._inference, self._scope, self._seed = inference, inference.main, seed
        self._inputs = inputs_of(self._scope.graph, bound)
        self._comparands = Comparands(self._scope)
        self._drawn = 0

    @cached_property
    def _switchings(self) -> list[dict[str, Any]]:
        """The first has each switch's likeliest value. In the others all of them change, and then one at a time."""
        options = {given.name: found for given in self._inputs if (found := self._options(given))}
        first = {name: values[0] for name, values in options.items()}
        longest = max(map(len, options.values()), default=1)
        together = ({name: values[turn % len(values)] for name, values in options.items()} for turn in range(longest))
        alone = (first | {name: value} for name, values in options.items() for value in values[1:])
        distinct = {repr(each): each for each in chain(together, alone)}
        return list(distinct.values())[: max(longest, _MOST_SWITCHINGS)]

    def _options(self, given: Input) -> list[Any]:
        fact = given.fact
        if given.has_default or fact.kind != "tensor" or fact.shape is None or any(size != 1 for size in fact.shape):
            return []
        if fact.element != "bool" and not elements.is_tracked(fact.element):
            return []
        comparands, is_whole = self._comparands.values.get(given.name, ()), arrays.is_whole(fact.element)
        numbers = [side for each in comparands for side in each.sides(is_whole=is_whole)]
        if fact.element == "bool":
            numbers = [True, False]
        elif is_whole and numbers:
            span, possible = ranges_of(self._scope, {}).get(given.name), np.iinfo(dtype_of(fact.element))
            numbers = [n for n in numbers if possible.min <= n <= possible.max and (not span or span.holds(n))]
        return [np.full((1,) * len(fact.shape), number, dtype_of(fact.element)) for number in dict.fromkeys(numbers)]

    def own_conditions(self, switches: Switches) -> list[list[Condition]]:
        return [list(scope_at(self._inference, switches).conditions)]

    def first(self, demands: Demands | None = None, preferred: Sizes | None = None) -> Feeds:
        """Returns a sample with small sizes, or else the `preferred` ones, that also meets the `demands` if it can."""
        switches = self._switchings[0]
        more = next(iter(demands(switches))) if demands else ()
        return self._draw(self._sizes(switches, preferred or {}, more), switches, limit=limits.SAMPLE_BYTES)

    def _sizes(self, switches: Switches, preferred: Sizes, more: Sequence[Condition] = ()) -> Sizes:
        """Returns sizes at which the model runs with these switches, and if possible also in its other bodies."""
        scope = scope_at(self._inference, switches)
        for conditions in ((*conditions_of(scope), *more), (*scope.conditions, *more)):
            with suppress(OnnxLspError):
                sizes = sizes_for(self._inputs, conditions, preferred)
                break
        else:
            sizes = sizes_for(self._inputs, conditions := tuple(scope.conditions), preferred)
        if self._runs_at(sizes, switches):
            return sizes
        # Such a body may also need sizes of different names to be equal, as a state's batch and the input's.
        starts, symbols = (sizes, dict.fromkeys(sizes, 2)), list(sizes)[: limits.EXTRA_DIMENSIONS]
        for change in ({}, *({symbol: size} for size in _LADDER for symbol in symbols)):
            for start in starts:
                with suppress(OnnxLspError):
                    if self._runs_at(other := sizes_for(self._inputs, conditions, start | change), switches):
                        return other
        return sizes

    def _runs_at(self, sizes: Sizes, switches: Switches) -> bool:
        """Where sizes choose a branch, only inference at those very sizes shows whether the rest fits."""
        if self._scope.graph.depth <= 1 or self._scope.has_errors or not sizes:
            return True
        return not scope_at(self._inference, switches, sizes).has_errors

    def others(self, first: Feeds, demands: Demands | None) -> Iterator[Feeds]:
        """Yields samples with other sizes and switches. `demands` come from a reference, which may refuse a sample."""
        limit = max(limits.EXTRA_SAMPLE_BYTES, 8 * sum(map(_element_count, first.values.values())))
        usual, made = self._switchings[0], list[Feeds]()
        plans = [(sizes, usual) for sizes in self._other_sizes(first.sizes, demands)]
        for switches in self._switchings[1:]:
            with suppress(OnnxLspError):
                plans.append((self._sizes(switches, first.sizes), switches))
        for sizes, switches in plans:
            with suppress(OnnxLspError):
                made.append(self._draw(sizes, switches, pads=True, limit=limit))
                yield made[-1]
        masks = [name for name, value in first.values.items() if is_mask(name) and isinstance(value, np.ndarray)]
        is_unpadded = any(all(feeds.values[name].all() for feeds in made) for name in masks)
        # One sample alone cannot show that an output depends on the inputs.
        least = 1 + (bytes_of(list(first.values.values())) < _AMPLE_BYTES) if demands and first.values else 0
        for turn in range(max(least - len(made), is_unpadded, bool(demands and self._may_be_odd))):
            feeds = self._draw(first.sizes, usual, pads=True, limit=limit)
            if demands and not turn:
                feeds.values |= with_oddities(feeds, self._scope, self._comparands.values, self._seed) | usual
            yield feeds

    def with_other_switches(self, given: Sequence[Feeds]) -> Iterator[Feeds]:
        """Yields a sample for each setting of the switches that leads into a branch which none of the given takes."""
        if Callee("", "If") not in self._scope.graph.mentions or not self._switchings[0]:
            return
        names = self._switchings[0].keys()
        taken = {_branches_at(self._inference, {name: each.values[name] for name in names}) for each in given}
        for switches in self._switchings:
            if (branches := _branches_at(self._inference, switches)) not in taken:
                taken.add(branches)
                yield self._draw(self._sizes(switches, {}), switches, limit=limits.EXTRA_SAMPLE_BYTES)

    @property
    def _may_be_odd(self) -> bool:
        ranges = ranges_of(self._scope, {})
        wanted = (given for given in self._inputs if not given.has_default and not is_mask(given.name))
        return any(
            given.name in self._comparands.values or (given.fact.element.startswith("int") and given.name not in ranges)
            for given in wanted
            if given.name not in self._switchings[0]
        )

    def _other_sizes(self, first: Sizes, demands: Demands | None) -> list[Sizes]:
        """Each dimension at 1 and at dozens while the others stay, and then around the sizes that the model tests."""
        symbols, usual = list(first), self._switchings[0]
        groups = [symbols[start :: limits.EXTRA_DIMENSIONS] for start in range(limits.EXTRA_DIMENSIONS)]
        if self._scope.graph.depth > 1:
            equal = ([symbol for symbol in symbols if first[symbol] == size] for size in dict.fromkeys(first.values()))
            groups += (group for group in equal if group[1:])
        changes = [dict.fromkeys(group, 1) for group in groups if group]
        changes += ({s: _DOZENS + first[s] * (2 * first[s] > _DOZENS) for s in group} for group in groups if group)
        tested = [{s: size} for s, sizes in self._comparands.sizes.items() if s in first for size in sizes]
        found = [first]
        for conditions in (demands or self.own_conditions)(usual):
            for change in (*changes, *tested[:_MOST_COMPARED_SIZES]):
                with suppress(OnnxLspError):
                    sizes = sizes_for(self._inputs, conditions, first | change)
                    if sizes not in found and (demands or self._runs_at(sizes, usual)):
                        found.append(sizes)
        return found[1:]

    def beyond(self, first: Feeds, lengths: Sequence[int], demands: Demands) -> Iterator[Feeds]:
        """Yields samples in which one dimension after the other has each of these lengths, or comes near it."""
        usual, seen = self._switchings[0], [first.sizes]
        conditions = next(iter(demands(usual)))
        for length, symbol in product(lengths, list(first.sizes)[: limits.EXTRA_DIMENSIONS]):
            with suppress(OnnxLspError):
                if (sizes := sizes_for(self._inputs, conditions, first.sizes | {symbol: length})) not in seen:
                    seen.append(sizes)
                    yield self._draw(sizes, usual, limit=limits.EXTRA_SAMPLE_BYTES)

    def overriding(self, first: Feeds, names: Iterable[str]) -> Feeds | None:
        """Returns a sample that gives these inputs other values than their defaults."""
        graph, values, room = self._scope.graph, {}, limits.EXTRA_SAMPLE_BYTES
        literals = {each.name: each.tensor for each in (*graph.inputs, *graph.values) if each.tensor}
        version, ranges = ir_version(top_level_sites(self._inference.tree)[0]), ranges_of(self._scope, first.sizes)
        for name in names if (version or 4) >= 4 else ():
            literal = literals[name]
            size = 8 * int(np.prod(tensors.dims_of(literal)))
            if tensor_faults.is_readable(literal) and literal.type.element != "string" and size <= room:
                default, room = tensors.tensor_to_array(literal, self._inference.environment.weights), room - size
                if (other := _other_than(default, is_bounded=name in ranges)) is not None:
                    values[name] = np.asarray(other).astype(default.dtype)
        return Feeds(first.values | values, first.sizes) if values else None

    def with_names_apart(self, first: Feeds) -> Feeds | None:
        """Returns a sample in which axes of one name have different sizes, wherever the nodes allow that."""
        wanted = [given for given in self._inputs if not given.has_default and given.fact.kind == "tensor"]
        named = {
            (given.name, axis): atom
            for given in wanted
            for axis, size in enumerate(given.fact.shape or ())
            if isinstance(atom := lone_atom(size), Symbol)
        }
        counts = Counter(named.values())
        own = {place: dims.symbol(place_name(*place), "anonymous") for place in named if counts[named[place]] > 1}
        if not own:
            return None

        def apart(name: str, fact: Fact) -> Fact:
            return fact.replace(shape=(own.get((name, axis), size) for axis, size in enumerate(fact.shape or ())))

        inputs = tuple(
            g._replace(fact=apart(g.name, g.fact)) if g in wanted and g.fact.shape else g for g in self._inputs
        )
        scope = infer_with(self._inference, {given.name: given.fact for given in inputs if not given.has_default})
        with suppress(OnnxLspError):
            sizes = sizes_for(inputs, conditions_of(scope))
            if len({(named[place], dims.substitute(size, sizes.get)) for place, size in own.items()}) > len(
                {named[place] for place in own}
            ):
                feeds = seeded(inputs, scope, self._seed, sizes, limit=limits.EXTRA_SAMPLE_BYTES)
                return Feeds(feeds.values | self._switchings[0], feeds.sizes)
        return None

    def _draw(self, sizes: Sizes, switches: Switches, *, limit: int, pads: bool = False) -> Feeds:
        seed, self._drawn = (self._seed, self._drawn) if self._drawn else self._seed, self._drawn + 1
        feeds = seeded(self._inputs, self._scope, seed, sizes, pads=self._drawn if pads else 0, limit=limit)
        feeds.values |= switches
        return feeds


def _element_count(value: Any) -> int:
    return sum(map(_element_count, value)) if isinstance(value, list) else int(value.size)


def _other_than(default: arrays.Array, *, is_bounded: bool) -> Any:
    """Returns values near a default, or None where that would only break the model, as another shape would."""
    if default.dtype == bool:
        return ~default
    if default.dtype.kind in "iu":
        return default + 1 if default.size == 1 and not is_bounded else None
    return default * 1.25 + 0.25 if default.size <= _OPTION_ELEMENTS else default * 1.02
