"""Convolution, pooling, padding and normalisation."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.problems import Result
from onnx_lsp.targets.kinds import Kind
from onnx_lsp.targets.restrictions.registry import Violation, fixing_step, refused_values, restriction

_POOLS = "AveragePool LpPool MaxPool"
_NARROW_PADS = "needs the pads of {} to be smaller than its kernel"

refused_values("pool-ceil-mode", "AveragePool MaxPool", "ceil_mode", 1)
refused_values("pad-wrap", "Pad", "mode", "wrap")


def _ranks(name: str, operators: str, demand: str, *ranks: int) -> None:
    restriction(name, operators, demand)(lambda n: None if len(n.shape(0)) in ranks else Violation(n.describe(0), 0))


_ranks("pool-rank", _POOLS, "runs {} along three axes at most", 3, 4, 5)
_ranks("global-pool-rank", "GlobalAveragePool GlobalMaxPool", "runs {} along three axes at most", 3, 4, 5)
_ranks("conv-rank", "Conv ConvTranspose", "runs {} along three axes at most", 3, 4, 5)
_ranks("conv-volume", "Conv", "runs {} along two axes at most", 3, 4)
_ranks("deform-conv-volume", "DeformConv", "runs {} along two axes at most", 3, 4)
_ranks("lrn-rank", "LRN", "runs {} only at rank 4", 4)


def _is_dilated(node: Kind) -> bool:
    return any(step != 1 for step in node.attribute("dilations", ()))


@restriction("conv-same-dilated", "Conv ConvInteger QLinearConv", "cannot work out the `auto_pad` of a dilated {}")
def same_padding_dilated(node: Kind) -> Violation | None:
    is_same = node.attribute("auto_pad", "").startswith("SAME")
    return Violation("written `pads` work", "auto_pad") if is_same and _is_dilated(node) else None


def _fixed(name: str, operators: str, demand: str, operand: int, axes: slice) -> None:
    @restriction(name, operators, demand)
    def test(node: Kind) -> Violation | None:
        if all(isinstance(size, int) for size in node.shape(operand)[axes]):
            return None
        step = fixing_step(node.fact(operand))  # with none, the runtime may know a size that we do not
        return Violation(node.describe(operand), operand, step, is_certain=step is not None)


_fixed("conv-dynamic-weights", "Conv ConvTranspose", "needs fixed sizes for the weights of {}", 1, slice(None))
_fixed("global-lp-pool-dynamic", "GlobalLpPool", "needs a fixed batch and fixed channels for {}", 0, slice(2))


@restriction("pool-dilated", _POOLS, "runs {} only with `dilations` of 1")
def dilated_pool(node: Kind) -> Violation | None:
    return Violation(f"they are {list(node.attribute('dilations'))}", "dilations") if _is_dilated(node) else None


def _averages_data_only(node: Kind) -> bool:
    return node.callee.name == "AveragePool" and not node.attribute("count_include_pad")


@restriction("pool-wide-pads", _POOLS, _NARROW_PADS)
def window_of_pads(node: Kind) -> Violation | None:
    return None if _averages_data_only(node) else _wide_pads(node)


@restriction("pool-empty-average", "AveragePool", _NARROW_PADS)
def empty_average(node: Kind) -> Violation | None:
    return _wide_pads(node) if _averages_data_only(node) else None


def _wide_pads(node: Kind) -> Violation | None:
    pads, kernel = node.attribute("pads", ()), node.attribute("kernel_shape", ())
    is_wide = any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False))
    return Violation(f"they are {list(pads)} and {list(kernel)}", "pads") if is_wide else None


@restriction("pad-wide-reflection", "Pad", "reflects less than the whole of an axis")
def wide_reflection(node: Kind) -> Violation | None:
    if node.attribute("mode") != "reflect":
        return None
    pads, shape = node.fact(1).contents if node.has(1) else node.attribute("pads"), node.fact(0).shape
    axes = node.fact(3).contents if node.has(3) else range(len(shape or ()))
    for axis, pad in zip([*(axes or ())] * 2 if shape else (), pads or (), strict=False):
        if shape and isinstance(axis, int) and isinstance(pad, int) and pad > 0 and dims.at_most(shape[axis], pad):
            return Violation(f"{node.describe(0)}, and axis {axis} gets {pad} more", 1 if node.has(1) else "pads")
    return None


@restriction("pad-negative", "Pad", "cannot crop with {}")
def negative_pads(node: Kind) -> Violation | None:
    pads = node.fact(1).contents if node.has(1) else node.attribute("pads")
    crop = next((pad for pad in pads or () if isinstance(pad, int) and pad < 0), None)
    return None if crop is None else Violation(f"a pad is {crop}", 1 if node.has(1) else "pads")


@restriction("pad-value-vector", "Pad", "needs the value of {} to be a scalar")
def value_vector(node: Kind) -> Violation | None:
    return Violation(node.describe(2), 2) if node.has(2) and node.fact(2).shape == (1,) else None


@restriction("batch-norm-training", "BatchNormalization", "runs {} only outside training")
def training_statistics(node: Kind) -> Violation | None:
    return Violation("this asks for the statistics", Result(1)) if node.gives(1) else None


@restriction("max-unpool-rank", "MaxUnpool", "runs {} along three axes at most")
def max_unpool_rank(node: Kind) -> Violation | None:
    return Violation(node.describe(0), 0) if len(node.attribute("kernel_shape", ())) > 3 else None


@restriction("col2im-rank", "Col2Im", "runs {} only along two axes")
def col2im_rank(node: Kind) -> Violation | None:
    return Violation(node.describe(1), 1) if dims.differ(dims.product(node.shape(1)), 2) else None


@restriction("deform-conv-uneven-pads", "DeformConv", "needs {} to pad both ends of an axis alike")
def uneven_pads(node: Kind) -> Violation | None:
    pads = node.attribute("pads", ())
    return Violation(f"`pads` is {list(pads)}", "pads") if pads[: len(pads) // 2] != pads[len(pads) // 2 :] else None


@restriction("lrn-even-size", "LRN", "needs an odd `size` for {}")
def even_size(node: Kind) -> Violation | None:
    return None if node.attribute("size", 1) % 2 else Violation(f"it is {node.attribute('size')}", "size")


@restriction("first-result-only", "LayerNormalization MaxPool", "gives only the first result of {}")
def first_result_only(node: Kind) -> Violation | None:
    return next((Violation("this asks for another", Result(at)) for at in (1, 2) if node.gives(at)), None)


@restriction("hardmax-dynamic-axis", "Hardmax", "needs a fixed size on the axis of {}")
def hardmax_axis(node: Kind) -> Violation | None:
    size = node.shape(0)[node.attribute("axis", -1 if node.opset >= 13 else 1)]
    return None if isinstance(size, int) else Violation(node.describe(0), 0)
