"""Random runnable models, from a seed: with bodies, captures, local functions, initializers and multi-output nodes.

    model = random_model(seed)
    outputs = run(model, feeds(model))
    twin = scrambled(model, seed)  # other names and another order of nodes

They pass onnx's full check, and `onnx.printer` loses nothing of them. Every name is unique in the whole model. The
values that flow from one step to the next are all `float[N,4]`, and stay finite.
"""

import heapq
import random
from collections import defaultdict
from itertools import count

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

OPSET = 21
DOMAIN = "local"
WIDTH = 4
_UNARY = ("Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Sin", "Cos", "Softsign")
_BINARY = ("Add", "Sub", "Mul", "Max", "Min")


def random_model(seed, steps=12, *, bodies=True, functions=True, dead=False):
    """A step is one node or a few. With `dead`, some results may reach no output."""
    return _Generator(seed, bodies, functions).model(steps, dead)


def feeds(model, seed=0, rows=3):
    """Inputs by name. They depend only on the position, so a renamed copy gets the same ones."""
    numbers = np.random.default_rng(seed)
    return {given.name: numbers.uniform(-1, 1, (rows, WIDTH)).astype(np.float32) for given in model.graph.input}


def run(model, inputs):
    """The outputs in order, from onnxruntime with no optimisation."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, inputs)


def graphs_in(graph):
    """A graph or function, then its bodies at any depth."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def all_graphs(model):
    return [graph for top in (model.graph, *model.functions) for graph in graphs_in(top)]


def scrambled(model, seed):
    """A copy with new names for values, nodes, dimensions and functions, and its lists in another valid order."""
    chance, copy = random.Random(seed), onnx.ModelProto.FromString(model.SerializeToString())
    numbers = iter(chance.sample(range(10**7), 10 * sum(len(g.node) + 9 for g in all_graphs(copy))))
    names = defaultdict(lambda: f"r{next(numbers)}", {"": ""})
    # Lazily, since shuffling replaces a graph's nodes and with them its bodies.
    for graph in (inner for top in (copy.graph, *copy.functions) for inner in graphs_in(top)):
        _shuffle_nodes(graph, chance)
        for node in graph.node:
            node.name = names[node.name]
            node.input[:] = [names[name] for name in node.input]
            node.output[:] = [names[name] for name in node.output]
            if node.domain == DOMAIN:
                node.op_type = names[node.op_type]
        graph.name = names[graph.name]
        if isinstance(graph, onnx.FunctionProto):
            graph.input[:] = [names[name] for name in graph.input]
            graph.output[:] = [names[name] for name in graph.output]
            continue
        for tensor in graph.initializer:
            tensor.name = names[tensor.name]
        graph.initializer.sort(key=lambda tensor: tensor.name)
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = names[value.name]
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_param:
                    dim.dim_param = names[dim.dim_param]
    return copy


def _shuffle_nodes(graph, chance):
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    producer = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    waiting = [{producer[name] for name in _reads(node) if name in producer} for node in nodes]
    consumers = defaultdict(list)
    for index, sources in enumerate(waiting):
        for source in sources:
            consumers[source].append(index)
    ready = sorted((chance.random(), index) for index, sources in enumerate(waiting) if not sources)
    del graph.node[:]
    while ready:
        _, index = heapq.heappop(ready)
        graph.node.append(nodes[index])
        for consumer in consumers[index]:
            waiting[consumer].remove(index)
            if not waiting[consumer]:
                heapq.heappush(ready, (chance.random(), consumer))


def _reads(node):
    inner = (graph for attribute in node.attribute if attribute.HasField("g") for graph in graphs_in(attribute.g))
    return [*node.input, *(name for graph in inner for other in graph.node for name in other.input)]


def _rows(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", WIDTH])


def _scalar(name, element):
    return helper.make_tensor_value_info(name, element, [])


class _Block:
    """A graph, body or function under construction."""

    def __init__(self, visible, depth=0, in_function=False):
        self.visible = list(visible)
        self.unused = []
        self.depth = depth
        self.in_function = in_function
        self.nodes = []
        self.initializers = []


class _Generator:
    def __init__(self, seed, bodies, functions):
        self.chance = random.Random(seed)
        self.with_bodies = bodies
        self.with_functions = functions
        self.functions = []
        self.numbers = count()

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def model(self, steps, dead):
        for _ in range(self.chance.randint(1, 3) * self.with_functions):
            self.functions.append(self.function())
        inputs = [self.name("x") for _ in range(self.chance.randint(1, 3))]
        block = self.fill(_Block(inputs), steps)
        outputs = block.unused[-2:] if dead else self.results(block, self.chance.randint(1, 2))
        graph = helper.make_graph(block.nodes, "random", map(_rows, inputs), map(_rows, outputs), block.initializers)
        called = {node.op_type for inner in graphs_in(graph) for node in inner.node}
        for function in reversed(self.functions):
            if function.name in called:
                called.update(node.op_type for inner in graphs_in(function) for node in inner.node)
        functions = [function for function in self.functions if function.name in called]
        return helper.make_model(graph, ir_version=10, opset_imports=self.opsets(), functions=functions)

    def opsets(self):
        return [helper.make_opsetid("", OPSET), *[helper.make_opsetid(DOMAIN, 1)] * self.with_functions]

    def function(self):
        inputs = [self.name("p") for _ in range(self.chance.randint(1, 2))]
        block = _Block(inputs, depth=1, in_function=True)
        attributes = ["slope"] * (self.chance.random() < 0.5)
        if attributes:
            self.publish(block, self.node(block, "LeakyRelu", [inputs[0]]))
            block.nodes[-1].attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
        self.fill(block, self.chance.randint(2, 4))
        outputs = self.results(block, self.chance.randint(1, 2))
        return helper.make_function(DOMAIN, self.name("f"), inputs, outputs, block.nodes, self.opsets(), attributes)

    def fill(self, block, steps):
        kinds = [self.unary] * 3 + [self.binary] * 4 + [self.with_attribute, self.dense, self.halves, self.reshape]
        kinds += [self.branch, self.loop] * (self.with_bodies and block.depth < 2)
        kinds += [self.call] * 2 * bool(self.functions)
        for _ in range(steps):
            self.publish(block, self.chance.choice(kinds)(block))
        return block

    def publish(self, block, names):
        block.visible += names
        block.unused += names

    def results(self, block, wanted):
        """So many values of the block's own, which between them use all that is still unused."""
        while len(block.unused) < wanted:
            self.publish(block, self.node(block, "Cos", [self.chance.choice(block.visible)]))
        kept, rest = block.unused[: wanted - 1], block.unused[wanted - 1 :]
        return kept + (rest if len(rest) == 1 else self.node(block, "Mean", rest))

    def operand(self, block):
        name = self.chance.choice(block.visible[-3:] if self.chance.random() < 0.7 else block.visible)
        if name in block.unused:
            block.unused.remove(name)
        return name

    def node(self, block, operator, inputs, results=1, **attributes):
        outputs = [self.name("v") for _ in range(results)]
        label = self.name("n") if self.chance.random() < 0.3 else None
        block.nodes.append(helper.make_node(operator, inputs, outputs, label, **attributes))
        return outputs

    def constant(self, block, element, dims, values):
        if block.in_function or self.chance.random() < 0.3:
            return self.node(block, "Constant", [], value=helper.make_tensor("", element, dims, values))[0]
        block.initializers.append(helper.make_tensor(self.name("w"), element, dims, values))
        return block.initializers[-1].name

    def weights(self, block, *dims):
        values = [self.chance.randint(-32, 32) / 64 for _ in range(int(np.prod(dims)))]
        return self.constant(block, TensorProto.FLOAT, dims, values)

    def unary(self, block):
        return self.node(block, self.chance.choice(_UNARY), [self.operand(block)])

    def binary(self, block):
        operator, left = self.chance.choice(_BINARY), self.operand(block)
        right = self.weights(block, WIDTH) if self.chance.random() < 0.25 else self.operand(block)
        result = self.node(block, operator, [left, right])
        return self.node(block, "Tanh", result) if operator == "Mul" else result

    def with_attribute(self, block):
        if self.chance.random() < 0.3:
            return self.node(block, "Softmax", [self.operand(block)], axis=self.chance.choice((0, -1)))
        operator, alpha = self.chance.choice(("LeakyRelu", "Elu")), self.chance.randint(1, 7) / 8
        return self.node(block, operator, [self.operand(block)], alpha=alpha)

    def dense(self, block):
        operands = [self.operand(block), self.weights(block, WIDTH, WIDTH)]
        if self.chance.random() < 0.5:
            return self.node(block, "MatMul", operands)
        return self.node(block, "Gemm", [*operands, self.weights(block, WIDTH)], transB=self.chance.randint(0, 1))

    def halves(self, block):
        left, right = self.node(block, "Split", [self.operand(block)], 2, axis=1, num_outputs=2)
        return self.node(block, "Concat", [*self.node(block, self.chance.choice(_UNARY), [right]), left], axis=1)

    def reshape(self, block):
        source = self.operand(block)
        flat = self.node(block, "Reshape", [source, self.constant(block, TensorProto.INT64, [1], [-1])])
        return self.node(block, "Reshape", [*flat, *self.node(block, "Shape", [source])])

    def call(self, block):
        function = self.chance.choice(self.functions)
        attributes = {name: self.chance.randint(1, 7) / 8 for name in function.attribute}
        operands = [self.operand(block) for _ in function.input]
        return self.node(block, function.name, operands, len(function.output), domain=DOMAIN, **attributes)

    def inner(self, block, parameters=()):
        inner = _Block([*block.visible, *parameters], block.depth + 1, block.in_function)
        return self.fill(inner, self.chance.randint(1, 3))

    def branch(self, block):
        total = self.node(block, "ReduceSum", [self.operand(block)], keepdims=0)
        condition = self.node(block, "Greater", [*total, self.weights(block)])
        wanted, branches = self.chance.randint(1, 2), {}
        for key in ("then_branch", "else_branch"):
            inner = self.inner(block)
            outputs = list(map(_rows, self.results(inner, wanted)))
            branches[key] = helper.make_graph(inner.nodes, self.name("branch"), [], outputs, inner.initializers)
        return self.node(block, "If", condition, wanted, **branches)

    def loop(self, block):
        trips = self.constant(block, TensorProto.INT64, [], [self.chance.randint(1, 3)])
        always = self.constant(block, TensorProto.BOOL, [], [True])
        start = self.operand(block)
        step, going, carried = self.name("i"), self.name("going"), self.name("carried")
        inner = self.inner(block, [carried])
        result = self.node(inner, "Tanh", self.node(inner, "Sub", [carried, *self.results(inner, 1)]))
        body = helper.make_graph(
            inner.nodes,
            self.name("body"),
            [_scalar(step, TensorProto.INT64), _scalar(going, TensorProto.BOOL), _rows(carried)],
            [_scalar(self.node(inner, "Identity", [going])[0], TensorProto.BOOL), _rows(result[0])],
            inner.initializers,
        )
        return self.node(block, "Loop", [trips, always, start], body=body)
