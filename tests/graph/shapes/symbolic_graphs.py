"""Random graphs over symbolic sizes that mix tensor operators with shape arithmetic. onnxruntime picks the nodes."""

import random

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as native

INPUTS = {"x": ("A", "B", 4), "y": ("B", 4), "z": ("A", 2, "C"), "w": ("C",)}
USUAL = {"A": 4, "B": 6, "C": 9}
END = 2**63 - 1
REFUSALS = (native.Fail, native.InvalidArgument, native.InvalidGraph, native.RuntimeException)


def text_of(lines):
    inputs = ", ".join(f"float[{','.join(map(str, shape))}] {name}" for name, shape in INPUTS.items())
    body = "\n".join(lines)
    return f'<ir_version: 10, opset_import: ["" : 21]>\ng ({inputs}) => () {{\n{body}\n}}'


def run(lines, sizes):
    """Every value, or None if onnxruntime refuses."""
    model = onnx.parser.parse_model(text_of(lines))
    names = [name for node in model.graph.node for name in node.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    feeds = {name: np.ones([sizes.get(size, size) for size in shape], np.float32) for name, shape in INPUTS.items()}
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return feeds | dict(zip(names, session.run(None, feeds), strict=True))
    except REFUSALS:
        return None


class Builder:
    def __init__(self, seed):
        self.chance, self.lines = random.Random(seed), ["start = Identity (x)"]
        self.values = run(self.lines, USUAL)
        assert self.values is not None, "onnxruntime refused a lone Identity"

    def grow(self, steps):
        for _ in range(steps):
            kept = len(self.lines)
            self.step()
            values = run(self.lines, USUAL)
            if values is None or max(value.size for value in values.values()) > 20_000:
                del self.lines[kept:]
            else:
                self.values = values
        return self.lines

    def add(self, operator, *operands, results=1):
        names = [f"v{len(self.lines)}_{index}" for index in range(results)]
        self.lines.append(f"{', '.join(names)} = {operator} ({', '.join(operands)})")
        return names[-1]

    def ints(self, *values):
        return self.add(f"Constant <value_ints = {list(values)}>")

    def tensor(self):
        names = [
            name for name, value in self.values.items() if value.dtype == np.float32 and value.ndim and value.size > 1
        ]
        name = self.chance.choice(names)
        return name, self.values[name].ndim

    def size(self, depth=2):
        """An int64[1] that is computed from sizes."""
        pick = self.chance.choice
        kind = pick(
            ["number", "size", "size"] + ["binary", "binary", "divide", "float", "choice", "unary"] * bool(depth)
        )
        if kind == "number":
            return self.ints(pick([-3, -1, 0, 1, 2, 5]))
        if kind == "size":
            name, rank = self.tensor()
            return self.add("Gather", self.add("Shape", name), self.ints(self.chance.randrange(-rank, rank)))
        first = self.size(depth - 1)
        if kind == "unary":
            return self.add(pick(["Neg", "Abs", "Sign"]), first)
        if kind == "divide":
            return self.add(pick(["Div", "Mod", "Mod <fmod = 1>"]), first, self.ints(pick([2, 3, 4, -2])))
        if kind == "float":
            factor = self.add(f"Constant <value_float = {pick([0.5, 0.7, 1.5, 3.0, 0.1, -0.25])}>")
            scaled = self.add(pick(["Mul", "Div", "Add"]), self.add("Cast <to = 1>", first), factor)
            return self.add("Cast <to = 7>", self.add(pick(["Floor", "Ceil", "Identity"]), scaled))
        second = self.size(depth - 1)
        if kind == "binary":
            return self.add(pick(["Add", "Sub", "Mul", "Min", "Max"]), first, second)
        test = self.add(pick(["Less", "Equal", "GreaterOrEqual"]), first, second)
        return self.add("Where", test, pick([first, second]), pick([first, second, self.size(0)]))

    def joined(self, parts):
        return self.add("Concat <axis = 0>", *parts)

    def step(self):
        pick, add, ints = self.chance.choice, self.add, self.ints
        name, rank = self.tensor()
        axis = self.chance.randrange(rank)

        def on_axis(size, others):
            return self.joined(size if other == axis else ints(others) for other in range(rank))

        def bound():
            return self.size() if pick([0, 1]) else ints(pick([0, 1, -1, -4, 5, END, -END]))

        def window():
            padding = pick(
                [f"pads = [{pick([0, 1])}, {pick([0, 1])}]", 'auto_pad = "SAME_UPPER"', 'auto_pad = "VALID"']
            )
            return f"kernel_shape = [3], strides = [{pick([1, 2, 3])}], {padding}"

        def line():
            return add("Unsqueeze", add(f"Flatten <axis = {axis}>", name), ints(1))

        def kernel():
            return add("ConstantOfShape", ints(1, 1, 3))

        def count_up():
            ends = (add("Squeeze", size) for size in (self.size(1), self.size(), ints(pick([1, 1, 2, -1, -3]))))
            return add("Range", *ends)

        def scales():
            return add(f"Constant <value_floats = {[pick([1.0, 0.5, 0.7, 1.5, 2.0]) for _ in range(rank)]}>")

        pick(
            [
                *[lambda: add("Slice", name, bound(), bound(), ints(axis), ints(pick([1, 1, 2, -1, -2])))] * 4,
                lambda: add(f"Concat <axis = {axis}>", name, pick([name, self.tensor()[0]])),
                lambda: add("Add", name, self.tensor()[0]),
                lambda: add("MatMul", name, add("Transpose", self.tensor()[0])),
                lambda: add("Reshape", name, self.joined([pick([ints(0), ints(2), self.size(0)]), ints(-1)])),
                lambda: add("Pad", name, self.joined([on_axis(self.size(), 0), on_axis(self.size(1), 0)])),
                lambda: add("Tile", name, on_axis(self.size(1), 1)),
                lambda: add("Expand", name, self.joined([self.size(), *[ints(1)] * rank])),
                lambda: add(f"Split <axis = {axis}, num_outputs = 2>", name, results=2),
                lambda: add(f"ReduceSum <keepdims = {pick([0, 1])}>", name, ints(axis)),
                lambda: add(f"MaxPool <{window()}, ceil_mode = {pick([0, 1])}>", line()),
                lambda: add(f"{pick(['Conv', 'ConvTranspose'])} <{window()}>", line(), kernel()),
                lambda: add("Resize", name, '""', scales()),
                lambda: add(f"Gather <axis = {axis}>", name, count_up()),
                lambda: add("Cast <to = 1>", count_up()),
                lambda: add("ReduceProd", add("Shape", name)),
                lambda: self.size(3),
            ]
        )()
