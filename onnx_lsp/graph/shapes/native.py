"""onnx's own inference: for an operator that has no rule here, and to see what it would refuse.

It is C++ that bad attributes can crash or hang, so it runs in a worker process, started on first need.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import onnx

from onnx_lsp import limits
from onnx_lsp.graph.shapes.call import Call, Undecided
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact
from onnx_lsp.processes import CrashError, OutOfTimeError, Worker
from onnx_lsp.text.proto import protos
from onnx_lsp.text.spec import tensor_faults
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES, ELEMENT_TYPES
from onnx_lsp.text.syntax.tree import Tensor, TypeExpr

_DEATHS_BEFORE_GIVING_UP = 3
_CPP_WORDING = re.compile(r"\[\w+Error\]|\(op_type:[^)]*\):?|^\w+(?:Error|Exception):")


_worker = Worker("-m", "onnx_lsp.graph.shapes.native_worker")


def ask(job: str, *arguments: object, seconds: float | None = None) -> Any:
    """The result of one of the worker's jobs. None if it crashed or ran out of time."""
    try:
        return _worker.call((job, arguments), seconds or limits.NATIVE_SECONDS)
    except (CrashError, OutOfTimeError):
        return None


def infer(node: Call, deaths: Counter[str]) -> list[Fact]:
    """The results as onnx sees them. `deaths` counts, by operator, the workers that this analysis has lost."""
    answer = _answer(node, deaths)
    if answer is None:
        node.warn(
            f"onnx's inference crashed or hung on {node.operator}, so this node is not checked", code="not-checked"
        )
        raise Undecided
    if isinstance(answer, str):
        node.fail(f"{node.operator} cannot run on these operands: {_CPP_WORDING.sub('', answer).strip()}")
    return answer


def refuses(node: Call, deaths: Counter[str]) -> bool:
    try:
        return isinstance(_answer(node, deaths), str)
    except Undecided:
        return False


def _answer(node: Call, deaths: Counter[str]) -> list[Fact] | str | None:
    """The results, onnx's complaint, or None after a crash."""
    operation = node.operation
    literals = [value for attribute in operation.attributes for value in attribute.values if isinstance(value, Tensor)]
    if node.schema.runtime_only or operation.bodies or operation.has_references:
        raise Undecided
    if not all(fact is None or fact.schema_type for fact in node.inputs) or not all(
        map(tensor_faults.is_readable, literals)
    ):
        raise Undecided
    sizes: list[Dim] = []
    given = {f"i{index}": fact for index, fact in enumerate(node.inputs) if fact}
    proto = onnx.NodeProto(
        op_type=node.operator,
        domain=node.schema.domain,
        input=[f"i{index}" if fact else "" for index, fact in enumerate(node.inputs)],
        output=[f"o{index}" if node.has_result(index) else "" for index in range(node.output_count)],
        attribute=map(protos.attribute_to_proto, operation.attributes),
    )
    types = {name: protos.type_to_proto(_type_of(fact, sizes)) for name, fact in given.items()}
    data = {name: constant for name, fact in given.items() if (constant := _constant_of(fact))}
    gave_up = deaths[node.operator] >= _DEATHS_BEFORE_GIVING_UP
    answer = None if gave_up else ask("node", proto, node.version, types, data)
    if answer is None:
        deaths[node.operator] += 1
        return None
    if isinstance(answer, str):
        return answer
    return [_fact_of(answer[name], sizes) if name in answer else ANYTHING for name in proto.output]


def _type_of(fact: Fact, sizes: list[Dim]) -> TypeExpr:
    def written(dim: Dim) -> int | str | None:
        if isinstance(dim, int) or dim is UNKNOWN:
            return dim if isinstance(dim, int) else None
        if dim not in sizes:
            sizes.append(dim)
        return f"#{sizes.index(dim)}"

    shape = None if fact.shape is None else tuple(map(written, fact.shape))
    return TypeExpr(fact.kind, fact.element, shape, inner=_type_of(fact.inner, sizes) if fact.inner else None)


def _constant_of(fact: Fact) -> onnx.TensorProto | None:
    if fact.element not in ("int32", "int64", "float", "double") or fact.contents is None:
        return None
    if not all(isinstance(value, int | float) and abs(value) < 1 << 31 for value in fact.contents):
        return None
    shape = [dim for dim in fact.shape or () if isinstance(dim, int)]
    return onnx.helper.make_tensor("", ELEMENT_TYPES[fact.element], shape, fact.contents)  # type: ignore[arg-type]


def _fact_of(proto: onnx.TypeProto, sizes: list[Dim]) -> Fact:
    def size(dim: onnx.TensorShapeProto.Dimension) -> Dim:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        return sizes[int(dim.dim_param[1:])] if dim.dim_param.startswith("#") else UNKNOWN

    match proto.WhichOneof("value"):
        case "tensor_type":
            tensor = proto.tensor_type
            element = ELEMENT_NAMES.get(tensor.elem_type, "") if tensor.elem_type else ""
            return Fact("tensor", element, map(size, tensor.shape.dim) if tensor.HasField("shape") else None)
        case "sequence_type":
            return Fact("seq", inner=_fact_of(proto.sequence_type.elem_type, sizes))
        case "optional_type":
            return Fact("optional", inner=_fact_of(proto.optional_type.elem_type, sizes))
    return ANYTHING
