"""Scattering, ranking, reducing, and operands that must be known early."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.problems import operand_name
from onnx_lsp.targets.kinds import Kind, Origin
from onnx_lsp.targets.restrictions.registry import (
    Violation,
    constant_operands,
    fixing_step,
    folding_step,
    refused_values,
    restriction,
)

_REDUCTIONS = """
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
"""
_MOST_RANKED = 3839

refused_values("scatter-mean", "ScatterElements ScatterND", "reduction", "mean")
refused_values("scatter-nd-reduction", "ScatterND", "reduction", "add", "mul", "min", "max", "mean")
refused_values("top-k-unsorted", "TopK", "sorted", 0)
constant_operands("reduce-computed-axes", _REDUCTIONS, Origin.WRITTEN, 1)
constant_operands("squeeze-computed-axes", "Squeeze", Origin.FOLDABLE, 1)
constant_operands("unsqueeze-computed-axes", "Unsqueeze", Origin.FOLDABLE, 1)
constant_operands("cumsum-computed-axis", "CumSum", Origin.FOLDABLE, 1)
constant_operands("one-hot-computed-depth", "OneHot", Origin.FOLDABLE, 1)
constant_operands("stft-computed-window", "STFT", Origin.WRITTEN, 1, 2)
constant_operands("dropout-computed-mode", "Dropout", Origin.WRITTEN, 2)


@restriction("reduce-open-rank", _REDUCTIONS, "must know the rank of every value")
def dropped_computed_axes(node: Kind) -> Violation | None:
    if not node.has(1) or node.origins[1] <= Origin.FOLDABLE or node.attribute("keepdims", 1):
        return None
    is_open = node.shape(1) not in ((), (0,), (1,))
    return Violation(f"the axes in {operand_name(1)} are computed", 1, folding_step(node, 1)) if is_open else None


@restriction("squeeze-open-rank", "Squeeze", "must know the rank of every value")
def squeeze_of_open_sizes(node: Kind) -> Violation | None:
    if node.has(1) or node.attribute("axes") or all(isinstance(size, int) for size in node.shape(0)):
        return None
    return Violation(f"this Squeeze has no axes, and {node.describe(0)}", 0)


@restriction("reshape-open-rank", "ConstantOfShape Expand Reshape Tile", "must know the rank of every value")
def sizes_of_open_length(node: Kind) -> Violation | None:
    at = int(node.callee.name != "ConstantOfShape")
    is_open = node.has(at) and not all(isinstance(size, int) for size in node.shape(at))
    return Violation(node.describe(at), at) if is_open else None


@restriction("scatter-bool-extremum", "ScatterElements ScatterND", "lacks this `reduction` of {} on bool")
def bool_extremum(node: Kind) -> Violation | None:
    is_lacking = node.fact(0).element == "bool" and node.attribute("reduction") in ("min", "max")
    return Violation(node.describe(0), "reduction") if is_lacking else None


@restriction("top-k-large", "TopK", f"ranks {_MOST_RANKED:,} elements at most")
def large_k(node: Kind) -> Violation | None:
    count = node.values(1)[0] if node.has(1) else node.attribute("k", 0)
    if dims.at_most(count, _MOST_RANKED):
        return None
    is_certain, name = dims.below(_MOST_RANKED, count), operand_name(1) if node.has(1) else "`k`"
    return Violation(
        f"{name} {'is' if is_certain else 'can be'} more", 1 if node.has(1) else "k", is_certain=is_certain
    )


@restriction("top-k-computed", "TopK", "takes a computed count for {}")
def computed_k(node: Kind) -> Violation | None:
    if not node.has(1) or node.origins[1] == Origin.WRITTEN:
        return None
    fact = f"releases before 8.6 need {operand_name(1)} to be an initializer"
    return Violation(fact, 1, folding_step(node, 1), is_certain=False)


@restriction("dropout-training", "Dropout", "runs {} only outside training")
def dropout_training(node: Kind) -> Violation | None:
    return Violation(f"{operand_name(2)} is true", 2) if node.fact(2).contents == (1,) else None


@restriction("scatter-half-reduction", "ScatterElements ScatterND", "lacks this `reduction` of {} on 16-bit floats")
def half_reduction(node: Kind) -> Violation | None:
    element, reduction = node.fact(0).element, node.attribute("reduction", "none")
    is_spared = (node.callee.name, element) == ("ScatterElements", "float16") and reduction in ("min", "max")
    is_half = element in ("float16", "bfloat16") and reduction != "none" and not is_spared
    return Violation(node.describe(0), "reduction") if is_half else None


@restriction("mod-float-floored", "Mod", "runs {} on floats only with `fmod = 1`")
def floored_mod(node: Kind) -> Violation | None:
    is_float = "int" not in (node.fact(0).element or "int")
    return Violation(node.describe(0), 0) if is_float and not node.attribute("fmod") else None


@restriction("stft-complex", "STFT", "runs {} only on real signals")
def complex_signal(node: Kind) -> Violation | None:
    return Violation(node.describe(0), 0) if node.shape(0)[2:] == (2,) else None


@restriction("eye-like-dynamic", "EyeLike", "needs fixed sizes for {}")
def dynamic_eye(node: Kind) -> Violation | None:
    is_fixed = all(isinstance(size, int) for size in node.shape(0))
    return None if is_fixed else Violation(node.describe(0), 0, fixing_step(node.fact(0)))


@restriction("squeeze-no-axes-attribute", "Squeeze", "needs the `axes` of {} below opset 13")
def no_axes(node: Kind) -> Violation | None:
    return Violation("they are left out") if node.opset < 13 and not node.attribute("axes") else None


@restriction("einsum-implicit", "Einsum", "needs the `equation` of {} to name the axes of the result")
def implicit_einsum(node: Kind) -> Violation | None:
    return None if "->" in node.attribute("equation", "") else Violation("it has no `->`", "equation", is_certain=False)


# A shader has a buffer for the operand, and one for each result. Any device offers 8, and some offer up to 16.
@restriction("split-default-buffers", "Split", "gives 7 results of {} at most")
def default_buffers(node: Kind) -> Violation | None:
    return Violation(f"this has {len(node.results)}") if 8 <= len(node.results) < 16 else None


@restriction("split-device-buffers", "Split", "gives 7 to 15 results of {}, by the device")
def device_buffers(node: Kind) -> Violation | None:
    count = len(node.results)
    return Violation(f"this has {count}", is_certain=count >= 16) if count >= 8 else None
