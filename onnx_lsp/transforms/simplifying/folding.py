"""Results that are known before the model runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from onnx_lsp.shapes.expressions import UNKNOWN
from onnx_lsp.spec.elements import dtype_of
from onnx_lsp.transforms.simplifying.plan import SMALL, Array, Plan, Step

_FREE_BYTES = 256  # about what the node itself takes
PLAIN_TYPES = ("float", "double", "float16", "int64", "int32", "int8", "uint8", "bool")
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Abs": np.abs,
    "Where": np.where,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "Not": np.logical_not,
    "And": np.logical_and,
    "LessOrEqual": np.less_equal,
    "GreaterOrEqual": np.greater_equal,
    "Or": np.logical_or,
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Max": lambda *operands: reduce(np.maximum, operands),
}
_OF_FLOATS: dict[str, Callable[..., Any]] = {
    "Div": np.divide,
    "Pow": np.power,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Exp": np.exp,
    "Log": np.log,
    "Sin": np.sin,
    "Cos": np.cos,
    "Floor": np.floor,
    "Ceil": np.ceil,
}


def known_integers(plan: Plan, step: Step) -> str | None:
    """Such as the sizes that are fixed, though the tensor that they are taken from is not."""
    fact = plan.fact(step.output)
    if fact.contents is None or step.outputs[1:] or not all(isinstance(each, int) for each in fact.contents):
        return None
    if (plan.is_constant(step.operand(0)) and step.name == "Identity") or plan.count(step.output) > SMALL:
        return None
    shape: Any = fact.shape
    return plan.constant(np.array(fact.contents, dtype_of(fact.element)).reshape(shape), step.output)


def of_constants(plan: Plan, step: Step) -> str | None:
    """Unless the file would grow."""
    fact, count, operands = plan.fact(step.output), plan.count(step.output), [name for name in step.inputs if name]
    if not operands or step.outputs[1:] or not all(map(plan.is_constant, operands)) or plan.opset < 7:
        return None
    if count > 1 << 40 or any(plan.fact(name).element not in PLAIN_TYPES for name in (step.output, *operands)):
        return None
    size = {name: plan.count(name) * dtype_of(plan.fact(name).element).itemsize for name in (step.output, *operands)}
    own = (name for name in set(operands) if name not in plan.site.graph.captures)
    freed = sum(size[name] for name in own if plan.uses[name] == operands.count(name))
    if size[step.output] > max(min(freed, plan.room), _FREE_BYTES):
        return None
    if (evaluate := _evaluator(plan, step)) is None:
        return None
    arrays = [plan.array(name, np.inf) for name in operands]
    if any(array is None for array in arrays):
        return None
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(evaluate(*arrays)).astype(dtype_of(fact.element), copy=False)
    except (IndexError, ValueError):  # it fails when it runs, too
        return None
    return plan.constant(result, step.output) if result.shape == fact.shape else None


def _evaluator(plan: Plan, step: Step) -> Callable[..., Array] | None:
    name, result, operand = step.name, plan.fact(step.output), plan.fact(step.inputs[0])
    shape: Any = result.shape
    is_float = result.element in ("float", "double")
    if name in RESHAPES:
        return lambda data, *_: data.reshape(shape)
    # Between floats and integers, runtimes differ on what is out of range.
    if name == "Cast" and (is_float or result.element in ("float16", "bool") or "int" in operand.element):
        return lambda data: data
    if name == "Slice" and plan.opset >= 10 and all(step.inputs):
        return _sliced
    movers: dict[str, Callable[..., Array]] = {
        "Transpose": lambda data: np.transpose(data, step.get("perm")),
        "Concat": lambda *parts: np.concatenate(parts, step.get("axis")),
        "Gather": lambda data, indices: np.take(data, indices, step.get("axis", 0)),
        "Expand": lambda data, _: np.broadcast_to(data, shape),
        "Tile": np.tile,
    }
    return movers.get(name) or _FUNCTIONS.get(name) or (_OF_FLOATS.get(name) if is_float else None)


def _sliced(data: Array, starts: Array, ends: Array, axes: Any = None, steps: Any = None) -> Array:
    if steps is not None and (steps < 0).any():  # numpy clamps those in another way
        raise ValueError
    index = [slice(None)] * data.ndim
    for at, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(int(starts[at]), int(ends[at]), None if steps is None else int(steps[at]))
    return data[tuple(index)]


def sizes_of_an_input(plan: Plan, step: Step) -> bool:
    """A list of sizes that an input has side by side is read from that, in one step."""
    fact = plan.fact(step.output)
    sizes = fact.contents
    if not sizes or (fact.element, plan.rank(step.output), step.outputs[1:]) != ("int64", 1, []) or UNKNOWN in sizes:
        return False
    for name in plan.site.graph.inputs.by_name if step.name != "Identity" else ():
        shape = plan.fact(name).shape or ()
        for start in range(len(shape) - len(sizes) + 1):
            limits = {key: at for key, at in (("start", start), ("end", start + len(sizes))) if 0 < at < len(shape)}
            if shape[start : start + len(sizes)] == sizes and (plan.opset >= 15 or not limits):
                return (step.name, step.inputs) != ("Shape", [name]) and step.become("Shape", name, **limits)
    return False
