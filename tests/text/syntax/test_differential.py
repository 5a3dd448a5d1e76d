"""Our parser against onnx's."""

import os
import random
import warnings

import onnx
import pytest

from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.text.proto import protos
from onnx_lsp.text.syntax.parser import parse
from tests.random_text import EXAMPLES, Writer, random_edit

ROUNDS = int(os.environ.get("ONNX_LSP_FUZZ", "1"))
# onnx refuses these, and we read them all the same.
FORGIVEN = {"slash-comment", "byte-order-mark", "misread-body-name"}


def theirs(text):
    try:
        return onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, UnicodeDecodeError):
        return None


def assert_same_model(text, expected):
    tree = parse(text, kind="model")
    assert not tree.problems, text
    assert protos.model_to_proto(tree).SerializeToString() == expected.SerializeToString(), text


def test_conformance_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        texts = [onnx.printer.to_text(case.model) for case in collect_testcases(None)]
    assert len(texts) > 1000
    for text in texts:
        assert_same_model(text, onnx.parser.parse_model(text))


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_generated_models(seed):
    writer = Writer(random.Random(seed))
    for _ in range(100):
        text = writer.model()
        assert_same_model(text, onnx.parser.parse_model(text))


def test_bare_graphs_functions_and_nodes():
    writer = Writer(random.Random(0))
    for _ in range(100):
        graph, function, node = writer.graph("g"), writer.function(), writer.node(0)
        for ours, expected in (
            (protos.graph_to_proto(parse(graph).graphs[0]), onnx.parser.parse_graph(graph)),
            (protos.function_to_proto(parse(function).graphs[0]), onnx.parser.parse_function(function)),
            (protos.node_to_proto(parse(node).main.nodes[0]), onnx.parser.parse_node(node)),
        ):
            assert ours.SerializeToString() == expected.SerializeToString()


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_damaged_models_are_accepted_and_refused_alike(seed):
    chance = random.Random(seed)
    writer, accepted = Writer(chance), 0
    for _ in range(150):
        text = random_edit(chance.choice([writer.model, lambda: chance.choice(EXAMPLES)])(), chance)
        if (expected := theirs(text)) is not None:
            assert_same_model(text, expected)
            accepted += 1
            continue
        findings = analyze_document(Document(text, kind="model")).findings
        codes = {"syntax-error", "tensor-literal", "unreadable-file", "dropped-list", *FORGIVEN}
        assert codes & {finding.code for finding in findings}, text
    assert 10 < accepted < 140


def test_an_arrow_can_end_the_values():
    text = '<ir_version: 10, opset_import: ["" : 21]> g () => (float[0] w) <float[0] w => {}'
    assert_same_model(text, onnx.parser.parse_model(text))
