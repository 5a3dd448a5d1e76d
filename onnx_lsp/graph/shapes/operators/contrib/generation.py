"""Whole decoding loops, and their helpers."""

from __future__ import annotations

from onnx_lsp.graph.shapes import elements, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator

_DECODER_ONLY, _WHISPER = 0, 2


def _setting(node: Call, operand: int, name: str) -> Dim:
    """A size that the caller usually passes in."""
    needs.one_value(node, operand)
    value = elements.whole(operands.single(node, operand))
    operands.require_least(node, (value,), 1, operand)
    return node.fresh(name) if value is UNKNOWN else value


def _scored_words(node: Call) -> Dim:
    """The decoder's first result holds the logits."""
    logits = next((result.shape for result in node.infer_body("decoder", ()).results), None)
    return logits[-1] if logits and isinstance(logits[-1], int) else UNKNOWN


def _prompt(node: Call, masks: int) -> tuple[Dim, Dim, Dim]:
    """Checks the prompt and the masks. Returns the batch size, the greatest length, and the size of the vocabulary."""
    kind = node.attribute("model_type")
    prompt, longest = node.shape(0, rank=3 if kind == _WHISPER else 2), _setting(node, 1, "length")
    if kind == _DECODER_ONLY:
        message = f"{node.name(1)} allows {show(longest)} tokens, which leaves no room after {node.name(0)}"
        node.require_at_most(prompt[1] + 1, longest, f"{message}: {node.describe(0)}", 0, 1, code="operand-value")
    if kind != _WHISPER:
        operands.require_shape(node, masks + 2, prompt, "that of the token ids")
    words = node.attribute("vocab_size") if node.attribute("vocab_size") > 0 else _scored_words(node)
    needs.one_value(node, *range(2, masks))
    (words,) = operands.require_shape(node, masks, (words,), "a flag for each word")
    _, words = operands.require_shape(node, masks + 1, (prompt[0], words), "a flag for each batch entry and word")
    return prompt[0], longest, words


@operator("GreedySearch", "Sampling", domain=MICROSOFT)
def greedy_search(node: Call) -> list[Shape]:
    batch, longest, words = _prompt(node, masks=4)
    return [(batch, longest), (batch, words)]


@operator("BeamSearch", "WhisperBeamSearch", domain=MICROSOFT)
def beam_search(node: Call) -> list[Shape]:
    batch, longest, words = _prompt(node, masks=7)
    beams, returned = _setting(node, 3, "beams"), _setting(node, 4, "returned")
    message = f"{node.name(4)} asks for {show(returned)} sequences, but there are only {show(beams)} beams"
    node.require_at_most(returned, beams, message, 3, 4, code="operand-value")
    steps = longest - node.shape(0, rank=2)[1] if node.attribute("model_type") == _DECODER_ONLY else UNKNOWN
    scores = [(batch, returned), (steps, batch, beams, words)]
    return [(batch, returned, longest), *scores, (batch, returned, UNKNOWN, UNKNOWN, UNKNOWN), (batch,)]


@operator("NGramRepeatBlock", domain=MICROSOFT)
def repeat_block(node: Call) -> Shape:
    operands.at_least(node, "ngram_size", 1)
    return operands.require_shape(node, 1, (node.shape(0, rank=2)[0], UNKNOWN), "scores for each batch entry")


@operator("BifurcationDetector", domain=MICROSOFT)
def bifurcation(node: Call) -> list[Shape | None]:
    return [(node.fresh(),) if node.has(3) else node.maybe_shape(1), node.maybe_shape(2)]


@operator("DynamicTimeWarping", domain=MICROSOFT)
def time_warping(node: Call) -> Shape:
    needs.one_shape_of(node, 0, (UNKNOWN, UNKNOWN), (1, UNKNOWN, UNKNOWN), meaning="one matrix of costs")
    return 2, node.fresh()


@operator("Tokenizer", domain=MICROSOFT)
def tokenizer(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 1, 2)
    return (*shape[:-1], 0) if 0 in shape else (*shape, node.fresh())


@operator("MurmurHash3", domain=MICROSOFT)
def murmur_hash(node: Call) -> Fact:
    return tensor(node.maybe_shape(0), element="uint32" if node.attribute("positive") == 1 else "int32")
