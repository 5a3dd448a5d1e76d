"""Operators on strings."""

from __future__ import annotations

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.registry import operator


@operator("StringSplit")
def string_split(node: Call) -> list[Shape]:
    return [(*node.shape(0), node.fresh()), node.shape(0)]


@operator("StringNormalizer")
def string_normalizer(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 1, 2)
    shape = operands.require_shape(node, 0, (1, UNKNOWN)[-len(shape) :])
    return (*shape[:-1], node.fresh()) if node.attribute("stopwords") else shape


@operator("TfIdfVectorizer")
def tf_idf(node: Call) -> Shape:
    operands.at_least(node, "max_gram_length", operands.at_least(node, "min_gram_length", 1))
    operands.at_least(node, "max_skip_count", 0)
    operands.exactly_one(node, "pool_int64s", "pool_strings")
    indexes, starts = operands.filled(node, "ngram_indexes"), operands.filled(node, "ngram_counts")
    operands.require_least(node, indexes, 0, "ngram_indexes")
    operands.require_least(node, starts, 0, "ngram_counts")
    if node.attribute("max_gram_length") > len(starts):
        message = f"`ngram_counts` lists n-grams of at most {len(starts)} items"
        node.fail(message, "ngram_counts", "max_gram_length", code="attribute-value")
    pool = node.attribute("pool_int64s") or node.attribute("pool_strings")
    spans = [end - start for start, end in zip(starts, (*starts[1:], len(pool)), strict=True)]
    if any(span < 0 or span % items for items, span in enumerate(spans, 1)):
        message = f"`ngram_counts` must cut the pool of {len(pool)} items into whole 1-grams, 2-grams and so on"
        node.fail(message, "ngram_counts", code="attribute-value")
    if node.has_attribute("weights"):
        operands.require_length(node, node.attribute("weights"), len(indexes), "weights", "one for each n-gram")
    return *operands.shape_of_rank(node, 0, 1, 2)[:-1], max(indexes) + 1
