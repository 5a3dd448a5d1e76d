"""Finds out what OpenCV or tract makes of one version of one operator.

Neither has a registry of kernels to fail on: each may fail at any stage, and needs many operands to be constants.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_lsp.text.spec.schemas import Schema
from scripts.targets.cases import Case
from scripts.targets.rows import Row, element_in, rows_of, types_table
from scripts.targets.runtimes import Answer, Runtime
from scripts.targets.seeds import Seed, bare, seeds_of

_SEEDS, _CANDIDATES, _MOST_SIZES = 3, 24, 8
_ONLY_THE_BINDING = "Unsupported DatumType in the public API"


class StrictSurvey:
    def __init__(self, runtime: Runtime, schema: Schema, opset: int, unfed: Collection[str]) -> None:
        """`unfed` has the types that the runtime cannot take as inputs, about which nothing is asked."""
        self._runtime, self._schema, self._opset, self._unfed = runtime, schema, opset, unfed

    def table(self) -> Any:
        """Returns it as the data has it: see docs/targets.md."""
        every = seeds_of(self._schema)
        plainest = sorted(every, key=lambda seed: len(seed.node.attribute))[:_CANDIDATES] if every[_CANDIDATES:] else []
        candidates = [form for seed in (*every[:_CANDIDATES], *plainest) for form in _forms(seed)]
        probe = next(iter(candidates), None) or _with_ones(bare(self._schema))
        if probe is None:
            return "unknown"
        lacking = rf"Unimplemented\({self._schema.name}\)|Unsupported operations:\W+{self._schema.name}\b"
        if re.search(lacking, self._answer(self._case(probe)).message):
            return "absent"
        if not (seeds := list(itertools.islice(self._sound(candidates), _SEEDS))):
            candidates = [seed._replace(constants=frozenset(seed.node.input) - {""}) for seed in candidates]
            seeds = list(itertools.islice(self._sound(candidates), _SEEDS))
        if not seeds:
            return "unknown"
        variables = seeds[0].variables(self._schema)
        verdicts = {row: self._verdict(seeds, row) for row in rows_of(variables, self._usual(seeds[0]))}
        constants = self._constants(candidates)
        return types_table(variables, verdicts) | ({"constants": constants} if constants else {})

    def _usual(self, seed: Seed) -> Row:
        return seed.usual_types(self._schema)

    def _case(self, seed: Seed, row: Row | None = None) -> Case:
        return seed.case(self._schema, self._opset, row or self._usual(seed), as_defaults=False)

    def _answer(self, case: Case) -> Answer:
        answer = self._runtime.answer(case.model, case.feeds)
        return Answer() if _ONLY_THE_BINDING in answer.message else answer

    def _runs(self, seed: Seed) -> bool:
        return self._answer(self._case(seed)).runs

    def _sound(self, candidates: list[Seed]) -> Iterator[Seed]:
        """Yields those that run as they are, and differ in their attributes or their constants."""
        seen, variables = set(), None
        for seed in candidates:
            attributes = (attribute.SerializeToString() for attribute in seed.node.attribute)
            form, theirs = (len(seed.constants), *attributes), seed.variables(self._schema)
            if form not in seen and variables in (None, theirs) and self._runs(seed):
                seen.add(form)
                variables = theirs
                yield seed

    def _verdict(self, seeds: list[Seed], row: Row) -> bool | None:
        if not all(type_.startswith("tensor(") and element_in(type_) not in self._unfed for type_ in row):
            return None
        for seed in seeds:
            if (answer := self._answer(self._case(seed, row))).runs:
                return True
            if answer.stage == "crash":  # that need not come of the types
                return None
        return False

    def _constants(self, candidates: list[Seed]) -> dict[str, str]:
        """Returns for each operand that no model could feed how early it must be known."""
        fixed = [seed for seed in candidates if seed.constants >= _later_operands(seed)]
        found = {}
        for position in range(len(self._schema.inputs)):
            having = (seed for seed in fixed if _has_constant(seed, position))
            sound = list(itertools.islice(filter(self._runs, having), _SEEDS))
            freed = (seed._replace(constants=seed.constants - {seed.node.input[position]}) for seed in sound)
            if sound and not any(map(self._runs, freed)):
                found[str(position)] = self._latest_origin(sound, position)
        return found

    def _latest_origin(self, seeds: list[Seed], position: int) -> str:
        for origin, derive in (("sized", _from_sizes), ("sized", _from_own_sizes), ("foldable", _from_a_constant)):
            cases = (derive(self._case(seed), position) for seed in seeds)
            if any(self._answer(case).runs for case in cases if case):
                return origin
        return "written"


def _later_operands(seed: Seed) -> frozenset[str]:
    return frozenset(seed.node.input[1:]) - {"", *seed.node.input[:1]}


def _has_constant(seed: Seed, position: int) -> bool:
    """An empty one stands for an operand that is left out."""
    name = "".join(seed.node.input[position : position + 1])
    return name in seed.constants and bool(seed.values and seed.values[name].size)


def _forms(seed: Seed) -> list[Seed]:
    """Returns it as it is, and with all operands but the first as constants."""
    later = _later_operands(seed)
    return [seed] if seed.constants >= later else [seed, seed._replace(constants=later)]


def _with_ones(seed: Seed | None) -> Seed | None:
    """OpenCV tells that it lacks an operator only when it is fed."""
    return seed and seed._replace(values=dict.fromkeys(seed.node.input, np.ones((1, 1), np.float32)))


def _constant_at(graph: onnx.GraphProto, position: int) -> onnx.TensorProto:
    return next(each for each in graph.initializer if each.name == graph.node[-1].input[position])


def _insert(graph: onnx.GraphProto, position: int, nodes: list[onnx.NodeProto], flat: str) -> None:
    """Gives the last node the value `flat` of `nodes` as an operand, in the shape of the constant that it had."""
    sizes = np.array(_constant_at(graph, position).dims, np.int64)
    graph.initializer.append(numpy_helper.from_array(sizes, "same_sizes"))
    node = graph.node.pop()
    node.input[position] = "derived"
    graph.node.extend([*nodes, helper.make_node("Reshape", [flat, "same_sizes"], ["derived"]), node])


def _from_a_constant(case: Case, position: int) -> Case | None:
    _insert(case.model.graph, position, [], _constant_at(case.model.graph, position).name)
    return case


def _from_own_sizes(case: Case, position: int) -> Case | None:
    """Frees the first size of the first operand, and gives the node all its sizes, as a Reshape would have them."""
    graph = case.model.graph
    constant = _constant_at(graph, position)
    if constant.data_type != onnx.TensorProto.INT64 or not graph.input or not graph.input[0].type.tensor_type.shape.dim:
        return None
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    constant.CopyFrom(numpy_helper.from_array(np.array(case.feeds[0].dims if case.feeds else ()), constant.name))
    _insert(graph, position, [helper.make_node("Shape", [graph.input[0].name], ["sizes"])], "sizes")
    return case


def _from_sizes(case: Case, position: int) -> Case | None:
    """Computes an operand of a few integers from the sizes of one more input."""
    graph = case.model.graph
    values = numpy_helper.to_array(_constant_at(graph, position)).ravel()
    if values.dtype != np.int64 or not 0 < values.size <= _MOST_SIZES or case.feeds is None:
        return None
    sizes = np.clip(values, 1, 3)
    graph.input.append(helper.make_tensor_value_info("sized", onnx.TensorProto.FLOAT, list("abcdefgh"[: sizes.size])))
    graph.initializer.append(numpy_helper.from_array(values - sizes, "rest"))
    nodes = [helper.make_node("Shape", ["sized"], ["sizes"]), helper.make_node("Add", ["sizes", "rest"], ["sum"])]
    _insert(graph, position, nodes, "sum")
    return case._replace(feeds=[*case.feeds, numpy_helper.from_array(np.ones(sizes, np.float32), "sized")])
