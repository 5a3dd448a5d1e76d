"""One small network, as each kind of exporter would name its parts."""

import numpy as np
import onnx

from tests.support import HEADER

STYLES = ("metadata", "paths", "weights", "bare")
SOURCE_LINE = 7


def network(style, layers=4, source="/home/me/net.py"):
    """An embedding, layers of `attn` and `mlp` that share a mask, and a head."""
    model = onnx.parser.parse_model(
        f"{HEADER}g (int64[batch,seq] ids, float[batch,seq,8] mask) => (float[batch,seq,3] y) {{}}"
    )
    graph, random = model.graph, np.random.default_rng(0)

    def add(path, operator, *inputs, output=None, **attributes):
        leaf, count = f"/{'/'.join((*path, operator))}", len(graph.node)
        earlier = sum(node.name.startswith(leaf) for node in graph.node)
        label = f"{leaf}_{earlier}" if earlier else leaf
        result = output or (f"{label}_output_0" if style == "paths" else f"val_{count}")
        graph.node.append(
            onnx.helper.make_node(operator, inputs, [result], label if style == "paths" else f"n{count}", **attributes)
        )
        if style == "metadata":
            modules = "".join(
                f"/{'.'.join(path[: n + 1])}: net.{step.rstrip('.0123456789').title()}" for n, step in enumerate(path)
            )
            stack = f'File "{source}", line {SOURCE_LINE}, in forward\n    x = f(x)\n'
            stack += '  File "/lib/torch/nn/a.py", line 1, in f\n    y'
            graph.node[-1].metadata_props.add(key="namespace", value=f": net.Net{modules}/{result}: aten.op")
            graph.node[-1].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=stack)
        return result

    def weight(path, *shape):
        name = f"w{len(graph.initializer)}" if style == "bare" else ".".join((*path, "weight"))
        graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
        return name

    def linear(path, x, *shape, output=None):
        return add(path, "MatMul", x, weight(path, *shape), output=output)

    x = add(["embed"], "Gather", weight(["embed"], 50, 8), "ids")
    for layer in (f"layers.{number}" for number in range(layers)):
        attn, mlp = [layer, "attn"], [layer, "mlp"]
        query = linear([*attn, "query"], x, 8, 8)
        scaled = add(attn, "Mul", query, add(attn, "Constant", value_float=0.5))
        mixed = add(attn, "Softmax", add(attn, "Add", scaled, "mask"))
        shaped = add(attn, "Reshape", mixed, add(attn, "Shape", query))
        x = add([layer], "Add", x, linear([*attn, "out"], shaped, 8, 8))
        hidden = add(mlp, "Relu", linear([*mlp, "up"], x, 8, 32))
        x = add([layer], "Add", x, linear([*mlp, "down"], hidden, 32, 8))
    linear(["head"], x, 8, 3, output="y")
    return model


def breadth_first(model):
    """As some optimisers leave a model: all constants first, and then the nodes by their depth."""
    depths = {}
    for node in model.graph.node:
        depths[node.output[0]] = max((depths.get(name, 0) + 1 for name in node.input), default=0)
    nodes = sorted(model.graph.node, key=lambda node: depths[node.output[0]])
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model
