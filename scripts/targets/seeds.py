"""Models of one node for each version of each operator, which can be given other types."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from onnx_lsp.graph.shapes.facts import Fact, from_schema_type
from onnx_lsp.text.proto import protos
from onnx_lsp.text.spec.elements import element_of
from onnx_lsp.text.spec.schemas import Schema
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.text.syntax.tree import TypeExpr
from scripts.targets.cases import Case, conformance_cases

_WRITTEN = [
    Path(__file__).with_name("seeds.txt"),
    *sorted(Path(__file__).parents[2].glob("tests/graph/shapes/*_seeds.txt")),
]
_TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype", "output_dtype", "value")
_FILLERS: dict[str, Any] = {"int": 1, "ints": [1], "float": 1.0, "floats": [1.0], "string": "a", "strings": ["a"]}


class Variable(NamedTuple):
    """A type variable of a schema, in one node."""

    places: tuple[str, ...]  # "0" is the first operand, and ">0" the first result
    types: tuple[str, ...]


class Seed(NamedTuple):
    node: onnx.NodeProto
    values: Mapping[str, NDArray[Any]] | None  # None for a bare node, which can be loaded but not run
    constants: frozenset[str] = frozenset()

    def variables(self, schema: Schema) -> list[Variable]:
        """Those that its operands or its attributes decide."""
        places, types = defaultdict[str, list[str]](list), {}
        for mark, parameters in (("", schema.inputs), (">", schema.outputs)):
            for position, parameter in enumerate(parameters):
                if parameter.homogeneous and len(parameter.types) > 1:
                    places[parameter.constraint].append(f"{mark}{position}")
                    types[parameter.constraint] = tuple(sorted(parameter.types))
        return [
            Variable(tuple(found), types[name])
            for name, found in places.items()
            if any(self._operand(place) for place in found) or (found[0] == ">0" and _type_attribute(schema))
        ]

    def _operand(self, place: str) -> str:
        return self.node.input[int(place)] if place.isdigit() and int(place) < len(self.node.input) else ""

    def own_types(self, schema: Schema) -> tuple[str, ...]:
        """Empty where no operand tells."""
        names = (next(filter(None, map(self._operand, each.places)), "") for each in self.variables(schema))
        return tuple(_type_of(self.values[name]) if name and self.values else "" for name in names)

    def usual_types(self, schema: Schema) -> tuple[str, ...]:
        """Returns its own types, and float where it has none."""
        pairs = zip(self.own_types(schema), self.variables(schema), strict=True)
        return tuple(own or min(variable.types, key=lambda t: "(float)" not in t) for own, variable in pairs)

    def case(self, schema: Schema, opset: int, row: tuple[str, ...], *, as_defaults: bool) -> Case:
        """`as_defaults` puts the inputs' values into the model, which gets past a binding with fewer types."""
        graph = onnx.GraphProto(name="g", node=[self.node])
        node, chosen = graph.node[0], {}
        for variable, type_ in zip(self.variables(schema), row, strict=True):
            chosen.update(dict.fromkeys(variable.places, type_))
            if ">0" in variable.places and (name := _type_attribute(schema)):
                _set_type(node, name, "" if variable.places[0] != ">0" else type_)
        feeds = []
        for position, name in enumerate(self.node.input):
            if not name:
                continue
            node.input[position] = own = f"{name}_{position}"
            parameter, place = schema.input(position), str(min(position, len(schema.inputs) - 1))
            if self.values is None:
                assert parameter
                type_ = chosen.get(place) or min(parameter.types, key=lambda t: (t != "tensor(float)", t))
                graph.input.add(name=own, type=protos.type_to_proto(_expression(from_schema_type(type_))))
                continue
            tensor = _tensor(self.values[name], chosen.get(place), own)
            if name not in self.constants:
                graph.input.append(helper.make_tensor_value_info(own, tensor.data_type, tensor.dims))
            is_default = as_defaults and tensor.data_type != onnx.TensorProto.FLOAT16  # onnxruntime 1.23 crashes on one
            (graph.initializer if is_default or name in self.constants else feeds).append(tensor)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)
        model = model_of(graph, {schema.domain: opset})
        return Case(schema.name, model, feeds if self.values is not None or not node.input else None)


def model_of(graph: onnx.GraphProto, opsets: Mapping[str, int], ir_version: int = 10) -> onnx.ModelProto:
    imports = [helper.make_opsetid(*entry) for entry in ({"": 21} | dict(opsets)).items()]
    return onnx.ModelProto(ir_version=ir_version, opset_import=imports, graph=graph)


def _expression(fact: Fact) -> TypeExpr:
    return TypeExpr(fact.kind, fact.element, inner=_expression(fact.inner) if fact.inner else None)


def _type_of(array: NDArray[Any]) -> str:
    return f"tensor({element_of(array)})"


def _code_of(type_: str) -> int:
    return ELEMENT_TYPES[from_schema_type(type_).element]


def _tensor(array: NDArray[Any], type_: str | None, name: str) -> onnx.TensorProto:
    if type_ is None or type_ == _type_of(array):
        return numpy_helper.from_array(array, name)
    if type_ == "tensor(string)":
        return numpy_helper.from_array(np.full(array.shape, "1", object), name)
    # Small and whole, so that every type holds them; no 0 comes of rounding, since it may be a divisor.
    numbers = np.ones(array.shape) if array.dtype.kind in "OU" else np.nan_to_num(array.astype(np.float64))
    if array.dtype.kind != "i" or type_ not in ("tensor(int32)", "tensor(int64)"):
        numbers = np.minimum(np.ceil(np.abs(numbers)), 3)
    with np.errstate(invalid="ignore"):  # float8e8m0 has no 0
        return numpy_helper.from_array(
            np.asarray(numbers).astype(helper.tensor_dtype_to_np_dtype(_code_of(type_))), name
        )


def _type_attribute(schema: Schema) -> str:
    kinds = {name: schema.attributes[name].kind for name in _TYPE_ATTRIBUTES if name in schema.attributes}
    return next((name for name, kind in kinds.items() if kind == ("tensor" if name == "value" else "int")), "")


def _set_type(node: onnx.NodeProto, name: str, type_: str) -> None:
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    if type_:
        inner = type_[4:-1] if type_.startswith("seq(") else type_
        kept.append(helper.make_attribute(name, _tensor(np.ones(1), inner, "") if name == "value" else _code_of(inner)))
    node.CopyFrom(
        onnx.NodeProto(op_type=node.op_type, domain=node.domain, input=node.input, output=node.output, attribute=kept)
    )


def bare(schema: Schema, *, is_full: bool = False) -> Seed | None:
    """With every operand, and some value for each attribute that it must have. A full one has all that it may."""
    wanted = (each for each in schema.attributes.values() if each.required or (is_full and each.kind in _FILLERS))
    required = {each.name: _FILLERS.get(each.kind) for each in wanted}
    if None in required.values():
        return None
    inputs = [f"i{at}" for at in range(max(len(schema.inputs), schema.input_counts.start))]
    outputs = [f"o{at}" for at in range(max(len(schema.outputs) if is_full else 1, schema.output_counts.start))]
    return Seed(helper.make_node(schema.name, inputs, outputs, domain=schema.domain, **required), None)


def written(line: str) -> tuple[int, onnx.GraphProto]:
    """From `@opset operands | nodes`. An operand with values is a constant."""
    opset, line = line[1:].split(" ", 1) if line.startswith("@") else ("21", line)
    operands, nodes = line.split(" | ")
    inputs, constants = ([d for d in operands.split("; ") if ("=" in d) == wanted] for wanted in (False, True))
    return int(opset), onnx.parser.parse_graph(f"g ({', '.join(inputs)}) => () <{', '.join(constants)}> {{ {nodes} }}")


def lines_of(path: Path) -> list[str]:
    """An indented line continues the one above."""
    text = re.sub(r"\n +", " ", path.read_text("utf-8"))
    return [line for line in text.split("\n") if line and not line.startswith("#")]


def ones_for(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """A size with a name is 2."""
    types = ((given.name, given.type.tensor_type) for given in graph.input)
    return [
        numpy_helper.from_array(
            np.ones(
                [size.dim_value or 2 for size in type_.shape.dim], helper.tensor_dtype_to_np_dtype(type_.elem_type)
            ),
            name,
        )
        for name, type_ in types
    ]


def _all_seeds() -> Iterator[Seed]:
    for case in conformance_cases():
        if len(case.model.graph.node) == 1 and case.feeds and "_expanded" not in case.name:
            values = {feed.name: numpy_helper.to_array(feed) for feed in case.feeds}
            later = list(values.items())[1:]
            constants = frozenset(name for name, value in later if value.ndim <= 1 and value.size <= 32)
            if all(0 < value.size < 100_000 for value in values.values()):
                yield Seed(case.model.graph.node[0], values, constants)
    for line in (line for path in _WRITTEN for line in lines_of(path)):
        if len((graph := written(line)[1]).node) == 1:
            values = {tensor.name: numpy_helper.to_array(tensor) for tensor in (*graph.initializer, *ones_for(graph))}
            yield Seed(graph.node[0], values, frozenset(t.name for t in graph.initializer) - {graph.node[0].input[0]})


@cache
def _by_operator() -> dict[tuple[str, str], list[Seed]]:
    found = defaultdict(list)
    for seed in _all_seeds():
        found[seed.node.domain, seed.node.op_type].append(seed)
    return found


def _fits(seed: Seed, schema: Schema) -> bool:
    node, given = seed.node, {attribute.name for attribute in seed.node.attribute}
    if len(node.input) not in schema.input_counts or len(node.output) not in schema.output_counts:
        return False
    if not {name for name, each in schema.attributes.items() if each.required} <= given <= schema.attributes.keys():
        return False
    assert seed.values
    operands = ((schema.input(at), name) for at, name in enumerate(node.input))
    return all(p and (_type_of(seed.values[name]) in p.types if name else p.optional) for p, name in operands)


def seeds_of(schema: Schema) -> list[Seed]:
    """Those that vary the most types come first, and among them the plainest."""
    fitting = [seed for seed in _by_operator().get((schema.domain, schema.name), ()) if _fits(seed, schema)]
    return sorted(fitting, key=lambda seed: (-len(seed.variables(schema)), len(seed.node.attribute)))
