"""Recurrent layers, attention and quantisation."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.problems import Result, operand_name
from onnx_lsp.targets.kinds import Kind, Origin, Untold
from onnx_lsp.targets.restrictions.registry import ANY_OPERATOR, Violation, refused_values, restriction

refused_values("recurrent-batch-first", "GRU LSTM RNN", "layout", 1)
refused_values("lstm-batch-first", "LSTM", "layout", 1)
refused_values("matmul-odd-bits", "com.microsoft.MatMulNBits", "bits", 3, 5, 6, 7)
refused_values("lstm-coupled-gates", "LSTM", "input_forget", 1)


@restriction("recurrent-two-activations", "GRU LSTM RNN", "needs the same activations in both directions of {}")
def two_activations(node: Kind) -> Violation | None:
    names = node.attribute("activations", ()) if node.attribute("direction") == "bidirectional" else ()
    return Violation("they differ", "activations") if names[: len(names) // 2] != names[len(names) // 2 :] else None


@restriction("recurrent-other-activations", "GRU LSTM RNN", "has only the activations Sigmoid, Tanh and Relu for {}")
def other_activations(node: Kind) -> Violation | None:
    others = [name for name in node.attribute("activations", ()) if name.lower() not in ("sigmoid", "tanh", "relu")]
    return Violation(f"this has {others[0]}", "activations") if others else None


@restriction("recurrent-no-hidden-size", "GRU LSTM RNN", "needs the `hidden_size` of {}")
def no_hidden_size(node: Kind) -> Violation | None:
    return None if node.attribute("hidden_size") else Violation("it is left out")


def _has_plain_mask(node: Kind) -> bool:
    """With a window, runtimes broadcast the mask into one of their own."""
    return node.has(3) and max(node.attribute("left_window_size", -1), node.attribute("right_window_size", -1)) < 0


@restriction("attention-vector-mask", "Attention", "needs a mask of rank 2 or more")
def vector_mask(node: Kind) -> Violation | None:
    return Violation(node.describe(3), 3) if _has_plain_mask(node) and len(node.shape(3)) < 2 else None


@restriction("attention-one-row-mask", "Attention", "needs a row of the mask for each query")
def one_row_mask(node: Kind) -> Violation | None:
    is_shared = _has_plain_mask(node) and node.shape(3)[-2:-1] == (1,) and not dims.same(node.shape(0)[-2], 1)
    return Violation(node.describe(3), 3) if is_shared else None


@restriction("attention-packed", "com.microsoft.MultiHeadAttention", "takes no packed queries, keys and values")
def packed_attention(node: Kind) -> Violation | None:
    return next((Violation(node.describe(at), at) for at in (0, 1) if node.fact(at).rank == 5), None)


@restriction("dequantize-partial-block", "DequantizeLinear", "needs whole blocks for {}")
def partial_block(node: Kind) -> Violation | None:
    block = node.attribute("block_size", 0)
    is_partial = block and dims.differ(node.shape(0)[node.attribute("axis", 1)] % block, 0)
    return Violation(f"{node.describe(0)}, in blocks of {block}", 0) if is_partial else None


@restriction("attention-short-mask", "Attention", "needs a mask as long as all the keys")
def short_mask(node: Kind) -> Violation | None:
    if not node.has(3) or not node.shape(3):
        return None
    keys = node.shape(1)[-2] + (node.shape(4)[-2] if node.has(4) else 0)
    return Violation(node.describe(3), 3) if dims.below(node.shape(3)[-1], keys) else None


@restriction("attention-plain", "Attention", "runs {} only at rank 4, with no cache, no softcap and one result")
def plain_attention(node: Kind) -> Violation | None:
    breaches = [
        *(Violation(f"it has {operand_name(at)}", at) for at in (4, 5, 6) if node.has(at)),
        *(Violation("this asks for another", Result(at)) for at in (1, 2, 3) if node.gives(at)),
        *(Violation(f"it has `{name}`", name) for name in ("softcap", "qk_matmul_output_mode") if node.attribute(name)),
    ]
    other_ranks = (Violation(node.describe(at), at) for at in range(4) if node.has(at) and len(node.shape(at)) != 4)
    return breaches[0] if breaches else next(other_ranks, None)


@restriction("attention-unpadded-lengths", "Attention", "takes no `nonpad_kv_seqlen` for {}")
def unpadded_lengths(node: Kind) -> Violation | None:
    return Violation(f"it has {operand_name(6)}", 6) if node.has(6) else None


@restriction("attention-scores", "Attention", "has no `softcap` for {}, and does not give its scores")
def scores(node: Kind) -> Violation | None:
    if node.gives(3):
        return Violation("this asks for them", Result(3))
    return Violation("this has one", "softcap") if node.attribute("softcap") else None


@restriction("gemm-matrices-only", "Gemm", "runs {} only on matrices")
def matrices_only(node: Kind) -> Violation | None:
    return None if node.fact(0).rank in (None, 2) else Violation(node.describe(0), 0)


@restriction("matmul-two-vectors", "MatMul", "cannot multiply two vectors")
def two_vectors(node: Kind) -> Violation | None:
    return Violation(node.describe(0), 0) if node.fact(0).rank == node.fact(1).rank == 1 else None


@restriction("random-like", "RandomNormalLike RandomUniformLike", "takes the sizes of {} from an attribute `shape`")
def random_like(node: Kind) -> Violation | None:
    return Violation("ONNX has no such attribute")


@restriction("tensor-scatter-layout", "TensorScatter", "runs {} only at rank 4, along axis -2")
def tensor_scatter_layout(node: Kind) -> Violation | None:
    if len(node.shape(0)) != 4:
        return Violation(node.describe(0), 0)
    return None if node.attribute("axis", -2) in (-2, 2) else Violation(f"`axis` is {node.attribute('axis')}", "axis")


@restriction("zero-point-not-zero", "DequantizeLinear QuantizeLinear", "needs a zero point of 0 for {}")
def symmetric_only(node: Kind) -> Violation | None:
    if not node.has(2):
        return None
    if not all(isinstance(value, int | float) for value in node.values(2)):
        raise Untold(2, f"what {operand_name(2)} holds")
    other = next((value for value in node.values(2) if value), 0)
    return Violation(f"{operand_name(2)} holds {other}", 2) if other else None


@restriction("dequantize-int32", "DequantizeLinear", "runs {} on no int32, so a bias must stay in floats")
def quantised_bias(node: Kind) -> Violation | None:
    return Violation(node.describe(0), 0) if node.fact(0).element == "int32" else None


@restriction("uint8-inside", ANY_OPERATOR, "has uint8 only for the inputs and outputs of a model")
def uint8_inside(node: Kind) -> Violation | None:
    """Weights in uint8 are widened when they are read, and so is what a node makes of them alone."""
    if node.gives_an_output or not (node.gives(0) and node.results[0] and node.results[0].element == "uint8"):
        return None
    is_from_weights = node.fact(0).element == "uint8" and node.origins[0] < Origin.COMPUTED
    return None if is_from_weights else Violation(f"this {node.callee} gives it to another node", Result(0))


def _single(name: str, operator: str, *operands: int) -> None:
    @restriction(name, operator, "takes only a single number for this operand of {}")
    def test(node: Kind) -> Violation | None:
        several = (at for at in operands if node.has(at) and dims.differ(dims.product(node.shape(at)), 1))
        return next((Violation(node.describe(at), at) for at in several), None)


_single("conv-integer-by-channel", "ConvInteger", 3)
_single("matmul-integer-by-row", "MatMulInteger", 2)
_single("qlinear-matmul-by-row", "QLinearMatMul", 1, 2, 6, 7)
