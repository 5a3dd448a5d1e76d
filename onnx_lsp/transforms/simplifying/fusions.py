"""Several steps that one standard operator does. These may change how a result is rounded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_lsp.shapes import dims
from onnx_lsp.shapes.expressions import bounds_of
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.transforms.simplifying.folding import RESHAPES
from onnx_lsp.transforms.simplifying.no_ops import has_shape_of
from onnx_lsp.transforms.simplifying.plan import Plan, Rule, Step

_FLOATS = ("float", "double", "float16")
Pattern = tuple[Any, ...] | str | float  # an operator with its operands, a variable, or a number
_ERF = ("Add", ("Erf", ("Div", "x", math.sqrt(2))), 1.0)
_ERF_BY_PRODUCT = ("Add", ("Erf", ("Mul", "x", math.sqrt(0.5))), 1.0)
_TANH = ("Add", ("Tanh", ("Mul", ("Add", "x", ("Mul", ("Pow", "x", 3.0), 0.044715)), math.sqrt(2 / math.pi))), 1.0)
_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_NORMALISED = ("Div", "centred", ("Sqrt", ("Add", ("ReduceMean", ("Pow", "centred", 2.0)), "epsilon")))


def _matches(plan: Plan, name: str, pattern: Pattern, found: dict[str, str]) -> Iterator[dict[str, str]]:
    """A ReduceMean must be over the last axis, and keep it."""
    if isinstance(pattern, str):
        yield from [found | {pattern: name}] if found.get(pattern, name) == name else ()
    elif isinstance(pattern, float):
        array = plan.array(name, 1)
        is_it = array is not None and array.shape in ((), (1,)) and math.isclose(array.item(), pattern, rel_tol=1e-6)
        yield from [found] if is_it else ()
    elif step := plan.made_by(name, pattern[0]):
        if step.name == "ReduceMean":
            is_last = plan.numbers(step, 1, "axes") in ([-1], [(plan.rank(name) or 0) - 1]) and step.get("keepdims", 1)
            yield from _matches(plan, step.inputs[0], pattern[1], found) if is_last else ()
            return
        for inputs in (step.inputs, step.inputs[::-1])[: 1 + (step.name in ("Add", "Mul"))]:
            for first in _matches(plan, inputs[0], pattern[1], found):
                yield from _matches(plan, inputs[1], pattern[2], first) if pattern[2:] else (first,)


def _gelu(plan: Plan, step: Step) -> bool:
    for gate in (
        (_ERF, _ERF_BY_PRODUCT, _TANH) if plan.opset >= 20 and plan.fact(step.output).element == "float" else ()
    ):
        for pattern in (
            ("Mul", ("Mul", "x", gate), 0.5),
            ("Mul", ("Mul", "x", 0.5), gate),
            ("Mul", "x", ("Mul", gate, 0.5)),
        ):
            if (found := next(_matches(plan, step.output, pattern, {}), None)) and plan.rank(found["x"]):
                return step.become("Gelu", found["x"], **({"approximate": "tanh"} if gate is _TANH else {}))
    return False


def _layer_normalization(plan: Plan, step: Step) -> bool:
    is_possible = plan.opset >= 17 and plan.fact(step.output).element == "float"
    for found in _matches(plan, step.output, ("Add", ("Mul", _NORMALISED, "scale"), "bias"), {}) if is_possible else ():
        whole, epsilon = next(_matches(plan, found["centred"], _CENTRED, {}), None), plan.array(found["epsilon"], 1)
        if whole is None or epsilon is None or epsilon.shape not in ((), (1,)):
            continue
        shape = plan.fact(whole["x"]).shape or (0,)  # onnxruntime cannot normalise an empty axis
        if bounds_of(shape[-1])[0] > 0 and plan.shape(found["scale"]) == plan.shape(found["bias"]) == shape[-1:]:
            operands = whole["x"], found["scale"], found["bias"]
            return step.become("LayerNormalization", *operands, epsilon=float(epsilon.item()))
    return False


def _gemm(plan: Plan, step: Step) -> bool:
    for name, bias in (step.inputs, step.inputs[::-1]) if plan.opset >= 7 else ():
        product = plan.made_by(name, "MatMul", alone=True)
        if product is None or plan.fact(name).element not in _FLOATS or not plan.is_constant(bias):
            continue
        if [*map(plan.rank, product.inputs), plan.rank(bias)] == [2, 2, 1] and has_shape_of(plan, step.output, name):
            return step.become("Gemm", *product.inputs, bias)
    return False


def _gemm_without_transposes(plan: Plan, step: Step) -> bool:
    for position, flag in enumerate(("transA", "transB")):
        before = plan.made_by(step.inputs[position], "Transpose")
        if before and tuple(before.get("perm", (1, 0))) == (1, 0):
            step.inputs[position], step.attributes[flag] = before.inputs[0], int(not step.get(flag, 0))
            return True
    return False


def _product_of_any_rank(plan: Plan, step: Step) -> bool:
    """A Gemm between two Reshapes that only fold and unfold its rows is a MatMul and an Add."""
    gemm = plan.made_by(step.inputs[0], "Gemm", alone=True)
    flat = gemm and plan.made_by(gemm.inputs[0], *RESHAPES)
    if not (gemm and flat and gemm.operand(2)) or plan.opset < 7 or plan.rank(gemm.inputs[2]) != 1:
        return False
    if (gemm.get("alpha", 1), gemm.get("beta", 1), gemm.get("transA", 0), gemm.get("transB", 0)) != (1, 1, 0, 0):
        return False
    source, (_, weight, bias) = flat.inputs[0], gemm.inputs
    before, matrix, after = plan.shape(source), plan.shape(weight), plan.shape(step.output)
    if not (before and matrix and after) or len(before) != len(after):
        return False
    if not all(map(dims.same, (*before, matrix[1]), (*after[:-1], matrix[0], after[-1]))):
        return False
    gemm.become("MatMul", source, weight)
    plan.uses[source] += 1
    plan.rename_result(
        gemm, plan.edit.fresh(plan.site, f"{gemm.output}_rows"), Fact("tensor", plan.fact(source).element, after)
    )
    return step.become("Add", gemm.output, bias)


def _batch_normalization(plan: Plan, step: Step) -> bool:
    convolution = plan.made_by(step.inputs[0], "Conv", alone=True)
    if (
        convolution is None
        or step.outputs[1:]
        or step.get("training_mode")
        or not step.get("spatial", 1)
        or plan.opset < 7
    ):
        return False
    names = [name for name in (convolution.inputs[1], *step.inputs[1:], convolution.operand(2)) if name]
    if plan.uses[names[0]] > 1 or 4 * plan.count(names[0]) > plan.room or plan.fact(names[0]).element != "float":
        return False
    arrays = [array.astype(np.float64) for name in names if (array := plan.array(name, math.inf)) is not None]
    if len(arrays) < len(names):
        return False
    weight, scale, shift, mean, variance, *bias = arrays
    factor = scale / np.sqrt(variance + step.get("epsilon", 1e-5))
    weight, shift = weight * factor.reshape(-1, *[1] * (weight.ndim - 1)), (sum(bias) - mean) * factor + shift
    new = (
        plan.constant(array.astype(np.float32), f"{names[0]}_{role}")
        for role, array in (("folded", weight), ("bias", shift))
    )
    attributes = {name: convolution.get(name) for name in convolution.attributes}
    return step.become("Conv", convolution.inputs[0], *new, **attributes)


RULES: dict[str, tuple[Rule, ...]] = {
    "Add": (_layer_normalization, _gemm),
    "BatchNormalization": (_batch_normalization,),
    "Gemm": (_gemm_without_transposes,),
    "Mul": (_gelu,),
    "Reshape": (_product_of_any_rank,),
}
