"""Random edits of a model, each far from the others. They need not keep it runnable."""

import random
from collections import defaultdict

import onnx
from onnx import helper

from tests.random_models import all_graphs, graphs_in

_UNARY = ("Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Sin", "Cos", "Softsign", "Sqrt", "Erf")
_ORDERED = ("Sub", "Div", "MatMul", "Concat", "Gemm", "Reshape")


def edited(model, seed, count, kinds=None):
    """A copy with up to so many edits, and the names of the edits that were made."""
    chance, copy = random.Random(seed), onnx.ModelProto.FromString(model.SerializeToString())
    around, touched, done = _neighbours(copy), set(), []
    for attempt in range(200 * count):
        graph = chance.choices(graphs := all_graphs(copy), [len(graph.node) for graph in graphs])[0]
        index, edit = chance.randrange(len(graph.node)), chance.choice(kinds or EDITS)
        node = graph.node[index]
        near = {other for name in (*node.input, *node.output) for other in around[name]}
        if near & touched:
            continue
        if extra := edit(graph, index, chance, f"new{attempt}", touched):
            touched.update(near, *(around[name] for name in extra if name in around), extra)
            done.append(edit.__name__)
            if len(done) == count:
                break
    return copy, done


def _neighbours(model):
    around = defaultdict(set)
    for graph in all_graphs(model):
        for node in graph.node:
            for name in (*node.input, *node.output):
                around[name].update(node.input, node.output)
    return around


def other_operator(graph, index, chance, fresh, touched):
    node = graph.node[index]
    for family in (_UNARY, ("Add", "Sub", "Mul", "Div")):
        if node.op_type in family:
            node.op_type = chance.choice([name for name in family if name != node.op_type])
            return list(node.output)
    return None


def other_attribute(graph, index, chance, fresh, touched):
    node = graph.node[index]
    for attribute in node.attribute:
        if attribute.type == attribute.FLOAT and not attribute.ref_attr_name:
            attribute.f += 1
        elif attribute.name in ("axis", "transB"):
            attribute.i += 1
        elif attribute.name == "value" and attribute.t.float_data:
            attribute.t.float_data[0] += 1
        else:
            continue
        return list(node.output)
    return None


def other_weight(graph, index, chance, fresh, touched):
    for tensor in getattr(graph, "initializer", ()):
        if tensor.name in graph.node[index].input and tensor.float_data:
            tensor.float_data[-1] += 1
            return [tensor.name]
    return None


def swapped_operands(graph, index, chance, fresh, touched):
    node = graph.node[index]
    if node.op_type not in _ORDERED or len(node.input) < 2 or node.input[0] == node.input[1]:
        return None
    node.input[0], node.input[1] = node.input[1], node.input[0]
    return list(node.output)


def other_operand(graph, index, chance, fresh, touched):
    node = graph.node[index]
    earlier = [name for other in graph.node[:index] for name in other.output if name not in (*touched, *node.input)]
    if not earlier or not node.input:
        return None
    node.input[chance.randrange(len(node.input))] = name = chance.choice(earlier)
    return [name]


def inserted_node(graph, index, chance, fresh, touched):
    node = graph.node[index]
    if not node.input:
        return None
    position = chance.randrange(len(node.input))
    new = [helper.make_node(chance.choice(_UNARY), [node.input[position]], [fresh])]
    if chance.random() < 0.3:
        new = [
            helper.make_node("Constant", [], [f"{fresh}_c"], value_float=chance.random()),
            helper.make_node("Mul", [node.input[position], f"{fresh}_c"], [fresh]),
        ]
    node.input[position] = fresh
    for added in reversed(new):
        graph.node.insert(index, added)
    return [fresh]


def removed_node(graph, index, chance, fresh, touched):
    node = graph.node[index]
    if node.op_type not in _UNARY or node.output[0] in [getattr(result, "name", result) for result in graph.output]:
        return None
    (source,), (result,) = node.input, node.output
    del graph.node[index]
    for inner in graphs_in(graph):
        for reader in inner.node:
            reader.input[:] = [source if name == result else name for name in reader.input]
    return [source]


EDITS = (other_operator, other_attribute, other_weight, swapped_operands, other_operand, inserted_node, removed_node)
