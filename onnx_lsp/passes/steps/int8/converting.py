"""Puts the int8 forms of some layers into a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import onnx
from numpy.typing import NDArray

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Graph, Node, Value
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.passes.steps.int8.bench import Quantised
from onnx_lsp.passes.steps.int8.layers import Layer, Stored, key_of, operands_of, with_its_activation
from onnx_lsp.passes.steps.weight_inputs import raise_ir_version
from onnx_lsp.text.spec.tensor_data import array_of
from onnx_lsp.text.syntax.tree import Callee

Level = Literal["stored", "computed"]
Choice = Mapping[Layer, Level]  # the other layers stay in float


def convert(edit: Editor, choice: Choice) -> Model:
    """Commits, and returns the result."""
    raise_ir_version(edit, 4)  # before that, each new weight would have to be an input too
    edit.commit()
    main, constants = edit.main, dict[tuple[object, ...], Value]()
    computed = {key: each for layer in choice if choice[layer] == "computed" for key, each in layer.quantised.items()}
    stored = {key: each for layer in choice for key, each in layer.weights.items()}
    made = []
    for node in list(main.nodes()):
        if node.results and (quantised := computed.get(key_of(node.results[0]))):
            made += _compute(with_its_activation(node) if quantised.has_activation else [node], quantised, constants)
    for node in made:
        _pass_codes_on(node)
    for domain in {node.callee.domain for node in made} - main.opsets.keys():
        edit.set_import(main.site, domain, 1)
    weights = dict.fromkeys(each for node in main.nodes() for each in node.inputs if each.is_constant)
    for value in (each for each in weights if each.first_name and key_of(each) in stored):
        _store(value, stored[key_of(value)])
    return edit.commit()


def _store(value: Value, stored: Stored) -> None:
    """A runtime folds a Cast and a Mul when it loads the model, but would run a DequantizeLinear each time."""
    graph = value.graph
    builder = Builder.after(value.producer) if value.producer else Builder(graph, graph.end.next)
    codes, scales = builder.constant(stored.codes, f"{value}_int8"), builder.constant(stored.scales, f"{value}_scale")
    floats = builder.Mul(
        builder.Cast(codes, to=onnx.TensorProto.FLOAT, name=f"{value}_codes"), scales, name=f"{value}_float"
    )
    graph.replace_uses(value, floats)
    graph.prune([value], heir=floats.producer)


def _compute(nodes: list[Node], quantised: Quantised, constants: dict[tuple[object, ...], Value]) -> list[Node]:
    """Replaces the nodes, and returns the new ones."""
    graph, layer, builder = nodes[0].graph, quantised.graph, Builder.before(nodes[0])
    stem, results = nodes[-1].results[0].name, nodes[-1].results
    values = {"": OMITTED} | dict(zip((each.name for each in layer.input), operands_of(nodes), strict=True))
    for tensor in layer.initializer:
        values[tensor.name] = _shared(graph, array_of(tensor), f"{stem}_{_role_in(tensor.name)}", constants)
    for proto in layer.node:
        values |= {name: graph.new_value(f"{stem}_{_role_in(name)}") for name in proto.output if name}
        attributes = {each.name: _plain(onnx.helper.get_attribute_value(each)) for each in proto.attribute}
        operands, outputs = ([values[name] for name in names] for names in (proto.input, proto.output))
        builder.node(Callee(proto.domain, proto.op_type), operands, outputs, attributes)
    # The node that does the work takes the old one's place, with its label and its comments.
    made = list(builder.made)
    heir = next(
        node
        for node in made
        if nodes[0].callee.name.replace("Gemm", "MatMul") in node.operator.replace("Gemm", "MatMul")
    )
    graph.replace(nodes[0], heir)
    after = Builder.after(heir)
    for node in made[made.index(heir) + 1 :]:
        after.add(node)
    for node in nodes[1:]:
        graph.remove(node, heir=heir)
    for old, declared in zip(results, layer.output, strict=True):
        graph.hand_over(old, values[declared.name])
    graph.prune([*(each for node in nodes for each in node.inputs), *values.values()], heir=heir)
    return made


def _role_in(name: str) -> str:
    """The quantiser names a value after the one that it comes from, as in `v1_zero_point`."""
    return name.partition("_")[2].lower() or "float"


def _plain(value: Any) -> Any:
    return (
        list(map(_plain, value)) if isinstance(value, list) else value.decode() if isinstance(value, bytes) else value
    )


def _shared(graph: Graph, array: NDArray[Any], name: str, known: dict[tuple[object, ...], Value]) -> Value:
    """Layers that shared a weight share its codes too."""
    key = graph, array.dtype, array.shape, array.tobytes()
    if key not in known or known[key] not in graph.initializers:
        known[key] = Builder(graph).constant(array, name)
    return known[key]


def _pass_codes_on(node: Node) -> None:
    """Between two static layers, a value need not become a float and then the same codes again."""
    before = node.input.producer if node.operator == "QuantizeLinear" else None
    if before and before.operator == "DequantizeLinear" and before.inputs[1:] == node.inputs[1:]:
        node.graph.replace_uses(node.output, before.input)
        node.graph.prune([node.output])
