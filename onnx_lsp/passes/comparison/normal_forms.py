"""What a node means, apart from how it is spelt and which opset it stands in."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from onnx_lsp.graph import traits
from onnx_lsp.passes.comparison.contents import Contents
from onnx_lsp.text.proto import protos
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.tree import Attribute, Graph, Operation, Reference, Tensor, TypeExpr

# A "result" stands for a node's second or later output. A "free" value is read, but defined nowhere.
Kind = Literal["scope", "input", "output", "constant", "node", "result", "free"]
NormalValue = Hashable  # of an attribute: numbers that a tolerance applies to are Contents
BODY = "a graph"

_SCAN_DEFAULTS = dict.fromkeys(
    ("scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"), 0
)
_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
_GRID_MODES: dict[NormalValue, str] = {"bilinear": "linear", "bicubic": "cubic"}
_CONSTANT_ELEMENTS = {"value_float": "float", "value_int": "int64", "value_string": "string"}
KERNEL_OPERANDS = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "DeformConv": 1, "QLinearConv": 3}


class FunctionCall(NamedTuple):
    """The operator of a node that calls a local function. A link says which."""


@dataclass(frozen=True, eq=False, slots=True)
class NormalForm:
    """Vertices that are spelt alike share one."""

    kind: Kind
    operator: Hashable = None
    attributes: dict[str, NormalValue] = field(default_factory=dict)  # with the defaults filled in
    results: tuple[bool, ...] = ()  # which outputs have a name
    edition: Hashable = None  # equal for opsets at which the operator means the same
    opset: int | None = None
    commutative: bool = False
    broken: bool = False
    kernel_shape: NormalValue = None  # of a convolution, where it is optional and only repeats the shape of the kernel
    implied: Mapping[str, NormalValue] = field(default_factory=dict)  # lists that say nothing if their length fits

    @property
    def contents(self) -> Contents | None:
        """Returns the contents of a constant, or of an input's default."""
        value = self.attributes.get("value") if self.kind in ("constant", "input") else None
        return value if isinstance(value, Contents) else None


def of_operator(
    operation: Operation, results: tuple[bool, ...], opset: int | None, weights: Weights | None
) -> NormalForm:
    domain, name, overload = operation.callee
    domain = "" if domain == "ai.onnx" else domain
    written = values_of(operation.attributes, weights)
    if (domain, name, results) == ("", "Constant", (True,)) and (contents := _constant(operation, written)):
        return NormalForm("constant", attributes={"value": contents})
    if not schemas.history(domain, name):
        # Nothing says that two versions of an unknown operator agree.
        return NormalForm("node", (domain, name, overload), written, _trimmed(results), opset, opset)
    attributes = _defaults(domain, name, opset) | written
    if domain:
        return NormalForm("node", (domain, name, overload), attributes, _trimmed(results), None, opset)
    _drop_implied(name, attributes, len(results))
    implied = {key: value for key, value in written.items() if key not in attributes and isinstance(value, tuple)}
    edition = traits.edition_of(name, opset, traits.Usage(attributes, results))
    commutative = name in traits.COMMUTATIVE and not attributes.get("broadcast")
    results = results if name == "Split" else _trimmed(results)
    kernel_shape = attributes.pop("kernel_shape", None) if name in KERNEL_OPERANDS else None
    operator = (domain, name, overload)
    return NormalForm(
        "node", operator, attributes, results, edition, opset, commutative, kernel_shape=kernel_shape, implied=implied
    )


def of_call(operation: Operation, results: tuple[bool, ...], function: Graph, weights: Weights | None) -> NormalForm:
    defaults = {name: value for name, value in values_of(function.attributes, weights).items() if value is not None}
    return NormalForm("node", FunctionCall(), defaults | values_of(operation.attributes, weights), _trimmed(results))


def _trimmed(results: tuple[bool, ...]) -> tuple[bool, ...]:
    while results and not results[-1]:
        results = results[:-1]
    return results


def values_of(attributes: Iterable[Attribute], weights: Weights | None) -> dict[str, NormalValue]:
    return {attribute.name: _value_of(attribute, weights) for attribute in attributes}


def _value_of(attribute: Attribute, weights: Weights | None) -> NormalValue:
    def item(value: Any) -> NormalValue:
        match value:
            case Tensor():
                return Contents(value, weights)
            case TypeExpr():
                return protos.type_to_proto(value).SerializeToString(deterministic=True)
            case Graph():
                return protos.graph_to_proto(value).SerializeToString(deterministic=True)
        return _plain(value)

    if attribute.body:
        return BODY
    if attribute.is_list:
        return _plain(attribute.values) if attribute.kind == "floats" else tuple(map(item, attribute.values))
    return item(attribute.values[0]) if attribute.values else None


def _plain(value: Any) -> NormalValue:
    is_list = isinstance(value, tuple) and not isinstance(value, Reference)
    numbers = value if is_list else (value,)
    if numbers and isinstance(numbers[0], float):
        return Contents.of("float", numbers, is_list=is_list, is_attribute=True)
    return value if isinstance(value, Hashable) else value.SerializeToString(deterministic=True)


def _constant(operation: Operation, written: dict[str, NormalValue]) -> Contents | None:
    if len(operation.attributes) != 1 or operation.has_references:
        return None
    (attribute,), (value,) = operation.attributes, written.values()
    if attribute.name == "value":
        return value if isinstance(value, Contents) and not value.is_attribute else None
    element = _CONSTANT_ELEMENTS.get(attribute.name.removesuffix("s"))
    if element is None or attribute.name != f"value_{attribute.kind}":
        return None
    return Contents.of(element, attribute.values, is_list=attribute.is_list)


@cache
def _defaults(domain: str, name: str, opset: int | None) -> dict[str, NormalValue]:
    """An attribute that this version lacks counts as at its default, which is how later versions keep the meaning."""
    current = schemas.find(domain, name, opset)
    versions = [*reversed(schemas.history(domain, name)), *filter(None, [current])]
    defaults = {
        attribute.name: _plain(attribute.default)
        for schema in versions
        for attribute in schema.attributes.values()
        if attribute.default is not None
    }
    if (domain, name) == ("", "RoiAlign") and current and current.since < 16:
        defaults["coordinate_transformation_mode"] = "output_half_pixel"
    if (domain, name) == ("", "HammingWindow") and current and current.since < 29:
        defaults |= {key: _plain(value) for key, value in traits.OLD_HAMMING.items()}
    if (domain, name) == ("", "ConstantOfShape"):
        defaults["value"] = Contents.of("float", (0.0,), is_list=True)
    return defaults


def _drop_implied(name: str, attributes: dict[str, NormalValue], result_count: int) -> None:
    """Remove what holds anyway, though the schema gives no default."""

    def drop(key: str, implied: Callable[[int], tuple[Any, ...]]) -> None:
        if isinstance(value := attributes.get(key), tuple) and value == implied(len(value)):
            del attributes[key]

    attributes.pop("consumed_inputs", None)
    is_windowed = name in traits.WINDOWED
    for key, entry in (traits.WINDOW_DEFAULTS if is_windowed else _SCAN_DEFAULTS if name == "Scan" else {}).items():
        drop(key, (entry,).__mul__)
    if name == "Transpose":
        drop("perm", lambda rank: tuple(reversed(range(rank))))
    elif name == "Slice":
        drop("axes", lambda count: tuple(range(count)))
    elif name in _ACTIVATIONS:
        drop("activations", lambda count: _ACTIVATIONS[name] * (count // len(_ACTIVATIONS[name])))
    elif name == "Split" and attributes.get("num_outputs") == result_count:
        del attributes["num_outputs"]
    elif name == "GridSample":
        attributes["mode"] = _GRID_MODES.get(attributes["mode"], attributes["mode"])
