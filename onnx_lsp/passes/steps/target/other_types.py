"""Lets a node compute in another element type, between Casts. Those between two such nodes fall away."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Refusal, Result
from onnx_lsp.passes.steps.expand.search import Way
from onnx_lsp.passes.steps.simplify.knowledge import array_of, sizes_in
from onnx_lsp.targets.catalog import Target
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_FLOATS = ("float", "double", "float16", "bfloat16")
_SMALL_INTEGERS = ("bool", "int8", "uint8", "int16", "uint16")
# Each holds every value of its key.
_WIDER = {
    **dict.fromkeys(_SMALL_INTEGERS, ("int32", "float", "int64")),
    "float16": ("float",),
    "bfloat16": ("float",),
    "int32": ("int64",),
    "uint32": ("int64",),
}
_NARROWER = {"double": "float", "int64": "int32", "float": "float16"}
# Their results are among their operands' elements, or say how those compare.
_PICKING = (
    traits.MOVE_ELEMENTS
    | traits.COMPARISONS
    | {"ArgMax", "ArgMin", "Clip", "Concat", "DepthToSpace", "GatherElements", "GatherND", "Max", "MaxPool", "Min"}
    | {
        "Pad",
        "ReduceMax",
        "ReduceMin",
        "Relu",
        "Shape",
        "Sign",
        "Size",
        "SpaceToDepth",
        "Split",
        "TopK",
        "Trilu",
        "Where",
    }
)
_WRAPPING = frozenset(("Abs", "Add", "CumSum", "MatMul", "Mul", "Neg", "Sub"))  # the low bits are the same in any width
_INT32 = np.iinfo(np.int32)


class Retyper:
    def __init__(self, target: Target, *, approximates: bool) -> None:
        self._target, self._approximates = target, approximates
        self._lossless: set[Node] = set()  # Casts back, whose operands hold no more than their results can

    def ways_for(self, node: Node) -> Iterator[Way]:
        if node.operator == "Cast":
            yield Way(self._cast_of_the_source)
        elif node.schema and node.operator not in traits.QUANTISERS | traits.CASTS:
            for old in dict.fromkeys(each.fact.element for each in node.inputs if each):
                for new in _WIDER.get(old, ()):
                    if old in _FLOATS or node.operator in _PICKING or (node.operator in _WRAPPING and new != "float"):
                        yield Way(partial(self._retyped, old, new))
                if old in ("double", "int64"):
                    yield Way(partial(self._retyped, old, _NARROWER[old]))
                if self._approximates and old in _NARROWER:
                    yield Way(partial(self._retyped, old, _NARROWER[old], is_checked=False), is_exact=False)

    def _retyped(self, old: str, new: str, match: Match, graph: Builder, *, is_checked: bool = True) -> Result:
        node, schema = match.node, match.node.schema
        assert schema
        places = [at for at, each in enumerate(node.inputs) if each and each.fact.element == old]
        if not (places := [at for at in places if (p := schema.input(at)) and f"tensor({new})" in p.types]):
            return None
        if old == "int64" and is_checked and (cause := self._overflow_in(node, places)):
            return Refusal(f"{cause} may not fit int32; a threshold such as --min-snr accepts that")
        if old == "double" and is_checked and _computes_integers(node):
            return Refusal(
                "it computes with integers that float may not hold; a threshold such as --min-snr accepts that"
            )
        # A node that only picks elements hands a rounding on, which may then be all that the model is after.
        is_rounded = any(
            (cast := v.producer) and cast.operator == "Cast" and cast not in self._lossless for v in node.inputs
        )
        is_lossless = not (is_rounded and old in _FLOATS) if node.operator in _PICKING else old in _FLOATS
        operands = [self._as(graph, each, new) if at in places else each for at, each in enumerate(node.inputs)]
        results = [graph.graph.new_value(f"{each}_{new}") if each else OMITTED for each in node.outputs]
        graph.node(node.callee, operands, results, dict(node.attributes))
        restored = []
        for original, result in zip(node.outputs, results, strict=True):
            if original and result.fact.element != original.fact.element:
                result = graph.Cast(result, to=ELEMENT_TYPES[original.fact.element])
                self._lossless.update([result.producer] if is_lossless and result.producer else [])
            restored.append(result)
        return restored

    def _overflow_in(self, node: Node, places: list[int]) -> str:
        """Names a value that int32 may not hold. Such an index would be out of range anyway, but a Slice clamps it."""
        assert node.schema
        indices = [at for at in places if (p := node.schema.input(at)) and p.constraint == "Tind"]
        indices = [at for at in indices if node.operator != "Slice" or array_of(node.inputs[at]) is not None]
        data = [node.inputs[at] for at in places if at not in indices]
        if unfit := next((each for each in data if not self._fits(each)), None):
            return f"`{unfit}`"
        results = [each for each in node.results if each.fact.element == "int64" and data]
        return "" if node.operator in _PICKING or all(map(self._fits, results)) else "its result"

    def _fits(self, value: Value) -> bool:
        if (numbers := sizes_in(value.fact)) is not None and all(isinstance(each, int) for each in numbers):
            return all(isinstance(each, int) and _INT32.min <= each <= _INT32.max for each in numbers)
        if (array := array_of(value, np.inf)) is not None:
            return bool(((array >= _INT32.min) & (array <= _INT32.max)).all())
        source = value.producer
        if source and source.operator == "Cast":
            return source.input.fact.element in (*_SMALL_INTEGERS, "int32")
        return source is not None and source.operator in ("ArgMax", "ArgMin", "NonZero", "Shape")

    def _as(self, graph: Builder, value: Value, element: str) -> Value:
        if element == "int32" and value.fact.element == "int64" and (array := array_of(value)) is not None:
            # The largest int64 says "to the end" in a Slice, and so does the largest int32.
            return graph.constant(np.asarray(np.clip(array, _INT32.min, _INT32.max), np.int32), f"{value}_{element}")
        value = self._source_of(value, element, skips_rounding=True)
        return value if value.fact.element == element else graph.Cast(value, to=ELEMENT_TYPES[element])

    def _source_of(self, value: Value, wanted: str, *, skips_rounding: bool) -> Value:
        """Returns the operand of the Cast that gave the value, if a Cast of that to the wanted type will do."""
        cast, middle = value.producer, value.fact.element
        if not cast or cast.operator != "Cast" or cast.graph is not value.graph:
            return value
        source = cast.input.fact.element
        is_widening = middle in _WIDER.get(source, ()) or (source, middle) == ("float", "double")
        is_lacking = self._target.types is not None and middle not in self._target.types
        is_rounding = skips_rounding and is_lacking and {source, middle, wanted} <= set(_FLOATS)
        is_needless = cast in self._lossless or is_widening or is_rounding or _NARROWER.get(middle) == wanted
        return cast.input if is_needless and source != "string" else value

    def _cast_of_the_source(self, match: Match, graph: Builder) -> Result:
        node, wanted = match.node, match.node.output.fact.element
        if (source := self._source_of(node.input, wanted, skips_rounding=self._approximates)) is node.input:
            is_half = "float16" in node.input.fact.element and wanted in _FLOATS
            return (
                Refusal("it undoes a rounding; a threshold such as --min-snr accepts the loss of that")
                if is_half
                else None
            )
        return source if source.fact.element == wanted else graph.Cast(source, to=ELEMENT_TYPES[wanted])


def _computes_integers(node: Node) -> bool:
    """Says whether a wide integer is cast to one of its operands, or one of its results to an integer."""
    before = (each.producer.input for each in node.inputs if each.producer and each.producer.operator == "Cast")
    after = (reader.output for each in node.results for reader in each.readers if reader.operator == "Cast")
    return any("int" in each.fact.element and each.fact.element not in _SMALL_INTEGERS for each in (*before, *after))
