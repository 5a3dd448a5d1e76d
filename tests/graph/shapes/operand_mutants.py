"""Small models with the rank, a size or a value of an operand changed, and what onnxruntime makes of them."""

import copy
import multiprocessing
import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

FORMS = 10  # of an operator at its latest version; older ones get a third
PATIENCE = 10  # seconds


class Sample(NamedTuple):
    operator: str
    nodes: list
    opsets: dict
    values: dict
    constants: frozenset
    change: str = ""

    @property
    def results(self):
        return [name for node in self.nodes for name in node.output if name]

    @property
    def feeds(self):
        return {name: value for name, value in self.values.items() if name not in self.constants}

    def model(self, outputs=()):
        """Outputs have no type, so that no declaration interferes."""
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in self.feeds.items()
        ]
        constants = [numpy_helper.from_array(self.values[name], name) for name in sorted(self.constants)]
        graph = helper.make_graph(self.nodes, "g", inputs, [onnx.ValueInfoProto(name=n) for n in outputs], constants)
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid(*o) for o in self.opsets.items()]
        )


def written(case):
    """From `@opset operands | nodes`. An operand with values is a constant, and the others hold ones."""
    opset, case = case[1:].split(" ", 1) if case.startswith("@") else (23, case)
    operands, nodes = case.split(" | ")
    inputs, constants = ([d for d in operands.split("; ") if ("=" in d) == wanted] for wanted in (False, True))
    graph = onnx.parser.parse_graph(f"g ({', '.join(inputs)}) => () <{', '.join(constants)}> {{ {nodes} }}")
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    fixed = frozenset(values)
    for given in graph.input:
        tensor = given.type.tensor_type
        shape = [size.dim_value for size in tensor.shape.dim]
        values[given.name] = np.ones(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    operator = "+".join(f"{node.domain}.{node.op_type}".lstrip(".") for node in graph.node)
    opsets = {node.domain: 19 if node.domain == "com.ms.internal.nhwc" else 1 for node in graph.node}
    opsets |= {"": int(opset), "ai.onnx.ml": 3, "com.microsoft": 1}
    return Sample(operator, list(graph.node), opsets, values, fixed)


def written_in(name):
    text = re.sub(r"\n +", " ", Path(__file__).with_name(name).read_text("utf-8"))
    return [written(line) for line in text.split("\n") if line and not line.startswith("#")]


def _conformance_forms():
    """For each operator, a case for each set of operands and attributes, the most complete first."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    forms = defaultdict(dict)
    for case in sorted(cases, key=lambda case: (-len(case.model.graph.input), case.name)):
        graph = case.model.graph
        arrays = [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in case.data_sets[0][0]]
        if len(graph.node) != 1 or "_expanded" in case.name or not arrays:
            continue
        if not all(isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "biufOU" for array in arrays):
            continue
        node, values = graph.node[0], {given.name: np.asarray(a) for given, a in zip(graph.input, arrays, strict=True)}
        constants = frozenset(
            name
            for position, (name, value) in enumerate(values.items())
            if value.size <= 32 and (value.dtype.kind == "i" or value.ndim == 0 or (position and value.ndim == 1))
        )
        opsets = {"": 23} | {opset.domain: opset.version for opset in case.model.opset_import}
        form = (*map(bool, node.input), *((a.name, a.s) for a in node.attribute), *(v.ndim for v in values.values()))
        operator = f"{node.domain}.{node.op_type}".lstrip(".")
        forms[operator].setdefault(form, Sample(operator, [node], opsets, values, constants))
    return [list(samples.values()) for _, samples in sorted(forms.items())]


def seeds(runtime):
    """Models that onnxruntime runs: ours and onnx's conformance cases, at each version of their operator."""
    ours = [[seed] for seed in written_in("operand_seeds.txt")]
    history = defaultdict(set)
    for schema in onnx.defs.get_all_schemas_with_history():
        oldest = 1 if schema.domain else 7  # that onnxruntime loads
        history[schema.domain, schema.name].add(max(schema.since_version, oldest))
    for forms in (*ours, *_conformance_forms()):
        node, most = forms[0].nodes[-1], FORMS
        versions = history[node.domain, node.op_type] if len(forms[0].nodes) == 1 else ()
        for version in sorted(versions or [forms[0].opsets[node.domain]], reverse=True):
            samples = (form._replace(opsets=form.opsets | {node.domain: version}) for form in forms)
            running = [sample for sample in samples if runtime.shapes(sample) is not None]
            yield from running[:: -(-len(running) // most) or 1]
            most = FORMS // 3 if running else most


def _other_shapes(shape):
    shapes = [(), (1,), (0,), (2,), (1, 1), (1, *shape), (2, *shape), (*shape, 1), (*shape, 2), shape[1:], shape[:-1]]
    shapes += [(int(np.prod(shape)),), shape[::-1]]
    for axis, size in enumerate(shape):
        shapes += [(*shape[:axis], other, *shape[axis + 1 :]) for other in (0, 1, max(size - 1, 0), size + 1, 2 * size)]
    return [other for other in dict.fromkeys(shapes) if other != shape]


def _other_values(value):
    if value.dtype.kind not in "if" or not value.size:
        return
    flat = value.ravel()
    others = [flat[::-1], np.full_like(flat, flat[0]), np.zeros_like(flat), flat - 1, flat + 1]
    for place in (0, -1):
        for number in (0, 1, -1, -2, -50, 50, flat[place] + 1, *(0.5,) * (value.dtype.kind == "f")):
            others.append(flat.copy())
            others[-1][place] = number
    distinct = {other.tobytes(): other for other in others}
    yield from (other.reshape(value.shape) for key, other in distinct.items() if key != flat.tobytes())


def mutants(seed):
    """Operands of one shape also change together, as a scale and its zero point must."""
    alike = defaultdict(list)
    for name, value in seed.values.items():
        alike[value.shape].append(name)
    for names in dict.fromkeys([*((name,) for name in seed.values), *map(tuple, alike.values())]):
        for shape in _other_shapes(seed.values[names[0]].shape):
            values = seed.values | {name: np.resize(seed.values[name], shape) for name in names}
            change = f"{', '.join(names)} of shape {list(shape)}"
            yield seed._replace(values=values, change=change)
            if seed.constants.intersection(names):  # on loading, less is checked of an input
                yield seed._replace(values=values, constants=seed.constants.difference(names), change=f"input {change}")
    for name in sorted(seed.constants):
        for value in _other_values(seed.values[name]):
            yield seed._replace(values=seed.values | {name: value}, change=f"{name} = {value.tolist()}")


def node_mutants(seed):
    """Of a seed with one node: an operand is left out, or an integer attribute changes."""
    (node,) = seed.nodes
    for position, name in enumerate(node.input):
        if name:
            other = copy.deepcopy(node)
            other.input[position] = ""
            yield seed._replace(nodes=[other], change=f"no operand {position}")
    for position, attribute in enumerate(node.attribute):
        for number in sorted({-1, 0, 1, attribute.i + 1, 2 * attribute.i} - {attribute.i}) * attribute.HasField("i"):
            other = copy.deepcopy(node)
            other.attribute[position].i = number
            yield seed._replace(nodes=[other], change=f"{attribute.name} = {number}")


def _serve(pipe):
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    pipe.send("ready")
    while True:
        model, feeds = pipe.recv()
        try:
            results = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, feeds)
            pipe.send([getattr(result, "shape", None) for result in results])
        except Exception:
            pipe.send(None)


class Runtime:
    """onnxruntime in a child process, since mutants crash it."""

    def __init__(self):
        self._child = None

    def shapes(self, sample):
        """Of each result, with None for one that is no tensor. None if it is refused, crashes or hangs."""
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._child = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._child.start()
            theirs.close()
            self._pipe.recv()
        try:
            self._pipe.send((sample.model(sample.results).SerializeToString(), sample.feeds))
            if self._pipe.poll(PATIENCE):
                return self._pipe.recv()
        except (EOFError, OSError):
            pass
        self.close()
        return None

    def close(self):
        if self._child:
            self._child.kill()
            self._child.join()
            self._pipe.close()
        self._child = None
