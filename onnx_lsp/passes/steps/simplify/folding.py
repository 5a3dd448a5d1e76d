"""Results that are known before the model runs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import onnx

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import SMALL, Graph, Node, Value
from onnx_lsp.graph.rewriting.driver import PLAIN_TYPES
from onnx_lsp.graph.rewriting.patterns import ANY_NODE
from onnx_lsp.graph.rewriting.rules import Match, Result, Room, rewrite
from onnx_lsp.passes.steps.simplify.knowledge import Array, array_of, count_of, sizes_in
from onnx_lsp.text.proto.protos import attribute_to_proto
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.spec.tensor_data import INLINE_ELEMENTS

_FREE_BYTES = 256  # about what the node itself takes
_MOST_PARTS = 16
_LARGE_INTEGER = 1 << 15
_SLOW_ELEMENTS = 1 << 16  # onnx's evaluator loops in Python for operators that do more than move or map elements
_QUICK = traits.ELEMENTWISE | traits.MOVE_ELEMENTS | {"Concat", "Split"}


@rewrite(ANY_NODE, example="float[n,3] x -> y = Shape <start = 1> (x)", group="folding")
def known_integers(match: Match, graph: Builder) -> Result:
    """Sizes that are fixed become a constant, though the tensor that they are taken from is not one."""
    node, fact = match.node, match.node.output.fact
    if fact.contents is None:
        return None
    if (sizes := sizes_in(fact)) is None or node.outputs[1:] or not all(isinstance(each, int) for each in sizes):
        return None
    if node.operator == "Constant" or (node.operator == "Identity" and node.input.is_constant):
        return None
    shape: Any = fact.shape
    return graph.constant(np.array(sizes, dtype_of(fact.element)).reshape(shape), node.output.name)


@rewrite(ANY_NODE, example="float[2] x, float[2] w = {1, 2} -> e = Erf (w) y = Add (x, e)", group="folding")
def of_constants(match: Match, graph: Builder) -> Result:
    """A node that reads only constants is computed now, unless the file would grow by much."""
    node = match.node
    if not node.inputs or not node.inputs[0].is_constant:
        return None
    operands = list(dict.fromkeys(filter(None, node.inputs)))
    if not all(each.is_constant for each in operands) or not _is_folded_alike_everywhere(node):
        return None
    if node.operator == "Identity" or graph.graph.opset < 7:
        return None
    size, freed = _bytes_from(node), sum(_bytes_of(each) for each in operands if _goes_once_folded(each))
    # A weight behind a Cast is stored in the smaller type on purpose, so it is folded only where that must be.
    spare = match.room.growth if node.operator not in traits.CASTS or match.room.growth == np.inf else 0
    if size > max(min(freed + spare, match.room.bytes), _FREE_BYTES):
        return None
    if node.operator not in _QUICK and max(map(count_of, (*operands, *node.results))) > _SLOW_ELEMENTS:
        return None
    if (arrays := weights_of(match.room, operands)) is None or (results := evaluated(node, operands, arrays)) is None:
        return None
    match.room.growth -= size - freed if size > max(freed, _FREE_BYTES) else 0
    return [new_weight(match, graph, array, value.name) for value, array in zip(node.results, results, strict=True)]


def _goes_once_folded(value: Value) -> bool:
    """Says whether folding frees a constant: it has one reader, or a few that each cut a part out of it."""
    if len(value.readers) == 1 or value.is_pinned or len(value.readers) > _MOST_PARTS:
        return len(value.readers) == 1 and not value.is_pinned
    cuts = (
        each.operator in ("Gather", "Slice") and all(v.is_constant for v in each.inputs if v) for each in value.readers
    )
    return all(cuts) and sum(map(_bytes_from, value.readers)) <= _bytes_of(value)


def _bytes_from(node: Node) -> float:
    return sum(map(_bytes_of, node.results))


def _is_folded_alike_everywhere(node: Node) -> bool:
    elements = [
        each.fact.element if each.fact.kind == "tensor" else "" for each in (*node.inputs, *node.outputs) if each
    ]
    if not traits.can_be_folded(node.operator, node.inputs) or not all(each in PLAIN_TYPES for each in elements):
        return False
    usage = traits.Usage(node.attributes, node.outputs, [each.fact if each else None for each in node.inputs])
    if traits.edition_of(node.operator, node.graph.opset, usage):  # the evaluator knows only the latest meaning
        return False
    if (node.operator == "Pow" or node.operator in traits.REDUCTIONS) and not _is_usual(node.input):
        return False
    # Runtimes differ on floats that are out of an integer's range.
    is_cut = (
        node.operator in traits.CASTS and "int" in elements[-1] and not ("int" in elements[0] or elements[0] == "bool")
    )
    array = array_of(node.input) if is_cut else None
    limits = np.iinfo(dtype_of(elements[-1])) if is_cut else None
    return not limits or (array is not None and bool(((array > limits.min - 1) & (array < limits.max)).all()))


def _is_usual(value: Value) -> bool:
    """Says whether it is not empty, and holds no integers so large that runtimes differ on what overflows."""
    array = array_of(value) if "int" in value.fact.element else None
    is_small = "int" not in value.fact.element or (array is not None and bool((np.abs(array) < _LARGE_INTEGER).all()))
    return count_of(value) > 0 and is_small


def _bytes_of(value: Value) -> float:
    return count_of(value) * dtype_of(value.fact.element).itemsize


def weights_of(room: Room, values: Sequence[Value]) -> list[Array] | None:
    """Returns the numbers of constants from which a new weight is to be made, or None if that must not be done."""
    # An annotation would not hold for the new weight, and with no store it would be written into the text.
    if any(each.name in each.graph.model.carried_uses.names_in(each.graph.site) for each in values):
        return None
    if not room.has_a_store and any(each.is_external and count_of(each) > INLINE_ELEMENTS for each in values):
        return None
    arrays = [array for each in values if (array := array_of(each, np.inf)) is not None]
    return arrays if len(arrays) == len(values) else None


def new_weight(match: Match, graph: Builder, array: Array, name: str) -> Value:
    match.room.bytes -= array.nbytes * (array.size > SMALL)
    return graph.constant(array, name)


def by_the_evaluator(node: Node, feeds: Mapping[str, Array]) -> list[Any] | None:
    """Returns what onnx's evaluator gives for the node on operands of any type, or None if it fails."""
    from onnx.reference import ReferenceEvaluator

    proto = onnx.helper.make_node(node.operator, [v.name for v in node.inputs], [v.name for v in node.outputs])
    proto.attribute.extend(map(attribute_to_proto, node.operation.attributes))
    try:
        with warnings.catch_warnings(action="ignore"):
            evaluator = ReferenceEvaluator(
                onnx.helper.make_graph([proto], "folded", [], []), opsets={"": node.graph.opset}
            )
            return list(evaluator.run([each.name for each in node.results], dict(feeds)))
    except Exception:  # such a node may fail when it runs, too
        return None


def evaluated(node: Node, operands: Sequence[Value], arrays: Sequence[Array]) -> list[Array] | None:
    """Returns the node's results by onnx's evaluator, or None if that fails or disagrees with our inference."""
    feeds = {value.name: array for value, array in zip(operands, arrays, strict=True)}
    if (results := by_the_evaluator(node, feeds)) is None:
        return None
    found = [
        np.asarray(each).astype(dtype_of(v.fact.element), copy=False)
        for v, each in zip(node.results, results, strict=True)
    ]
    return found if [each.shape for each in found] == [value.fact.shape for value in node.results] else None


@rewrite(ANY_NODE, example="float[n,m] x -> r = Relu (x) y = Shape (r)", group="folding")
def sizes_of_an_input(match: Match, graph: Builder) -> Result:
    """A list of sizes that an input has side by side is read from that, in one step."""
    node, fact = match.node, match.node.output.fact
    if not fact.contents or (fact.element, fact.rank, node.outputs[1:]) != ("int64", 1, ()):
        return None
    if _input_sizes not in match.notes:
        match.notes[_input_sizes] = _input_sizes(graph.graph)
    if node.operator in ("Constant", "Identity") or (found := match.notes[_input_sizes].get(sizes_in(fact))) is None:
        return None
    return None if (node.operator, node.inputs) == ("Shape", found[:1]) else graph.Shape(found[0], **found[1])


def _input_sizes(graph: Graph) -> dict[tuple[object, ...], tuple[Value, dict[str, int]]]:
    """Returns, for sizes that stand side by side on an input, the first such input and their Shape's attributes."""
    found: dict[tuple[object, ...], tuple[Value, dict[str, int]]] = {}
    for value in graph.inputs:
        shape = value.fact.shape or ()
        for start, end in combinations(range(len(shape) + 1), 2):
            limits = {key: at for key, at in (("start", start), ("end", end)) if 0 < at < len(shape)}
            if graph.opset >= 15 or not limits:
                found.setdefault(shape[start:end], (value, limits))
    return found
