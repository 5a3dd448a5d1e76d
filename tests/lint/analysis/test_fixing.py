import random

import numpy as np
import onnx
import pytest

from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.lint.analysis.reviewing import safe_fixes
from onnx_lsp.lint.findings.catalog import all_rules
from tests.edits import after_fix, snapshot_of, transformed
from tests.random_models import all_graphs, feeds, random_model, run
from tests.random_text import EXAMPLES, random_edit
from tests.support import HEADER


def fixed(text):
    """Checks that the edits give the text, and that nothing is left to fix."""
    if not safe_fixes(snapshot_of(text)):
        return text
    snapshot = snapshot_of(transformed(text, "fix"))
    assert transformed(snapshot, "fix") == snapshot.text
    return snapshot.text


def spoil(model, chance):
    """In ways that have safe fixes, and leave no doubt about what was meant."""
    for graph in all_graphs(model):
        for node in graph.node:
            node.name = "same" if chance.random() < 0.2 else node.name
            for attribute in node.attribute:
                if attribute.name == "axis" and chance.random() < 0.5:
                    attribute.CopyFrom(onnx.helper.make_attribute("axis", float(attribute.i)))
    for value in model.graph.value_info:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_value and chance.random() < 0.5:
                dim.dim_value += 1
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.graph.node]
    chance.shuffle(nodes)
    del model.graph.node[:], model.opset_import[1:]
    model.graph.node.extend(nodes)


@pytest.mark.parametrize("seed", range(30))
def test_the_fixed_model_is_valid_and_computes_the_same(seed):
    model = random_model(seed, dead=True)
    inputs = feeds(model)
    expected = run(model, inputs)
    if seed % 3:
        model = onnx.shape_inference.infer_shapes(model)
        spoil(model, random.Random(seed))
    text = fixed(as_document(model).text if seed % 2 else onnx.printer.to_text(model))
    assert all("the input" in finding.message or not finding.fixes for finding in snapshot_of(text).findings)
    result = onnx.parser.parse_model(text)
    onnx.checker.check_model(result, full_check=True)
    for got, wanted in zip(run(result, inputs), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    "graph",
    [
        "g (float x) => (float y) { image = Abs (x) y = Neg (imag) }",
        "g (float x) => (float y) { t = Abs (x) }",
        "g (float x) => (float y) { t = Abs (x) y = Add (x) }",
        "g (float x) => (float y) { t = Abs (x) y = Neg (x }",
        "g (float x) => (float y) { t = my.Print (x) y = Neg (x) }",
        "g (float x) => (float y) {\nt = Abs (x)  # onnx-lsp: ignore[unused-value]\ny = Neg (x) }",
        "g (float[2,3] x) => (float[2,3] y) { y = Transpose (x) }",
        "g (float x, int64 n) => (float y) { y = Mul (x, n) }",
        "g () => (float16[2] k) <float16[2] k = {1, 2}> {}",
        "g () => (float16[2] k) <float16[2] k = {15360, 0.5}> {}",
        "g (float x) => (float y) { y = Neg (t) t = Abs (y) }",
    ],
)
def test_nothing_is_guessed(graph):
    assert snapshot_of(HEADER + graph.replace("# onnx-lsp", "#")).findings
    assert fixed(HEADER + graph) == HEADER + graph


def test_fixes_that_touch_take_turns():
    text = "g (float[2,3] x) => (y) {\n  y = Squeeze <axes = [0]> (s) // c\n"
    text += "  s = ReduceSum <axes = [0]> (x)\n  t = Abs (s)\n}"
    assert fixed(f"\ufeff{HEADER}{text}") == HEADER + (
        "g (float[2,3] x) => (float[3] y) {\n"
        "  y_axes = Constant <value = int64[1] {0}> ()\n"
        "  s_axes = Constant <value = int64[1] {0}> ()\n"
        "  s = ReduceSum (x, s_axes)\n"
        "  y = Squeeze (s, y_axes) # c\n}"
    )


def test_more_findings_than_are_shown():
    dead = "".join(f"t{number} = Abs (x)\n" for number in range(2500))
    assert fixed(f"g (float x) => (x) {{\n{dead}}}") == "g (float x) => (x) {\n}"


def test_more_stale_declarations_than_are_traced():
    declared = ", ".join(f"float[2] v{number}" for number in range(1, 2500))
    nodes = "".join(f"v{number + 1} = Abs (v{number})\n" for number in range(2499))
    text = f"g (float[3] v0) => (v2499) <{declared}> {{\n{nodes}}}"
    (finding,) = snapshot_of(text).findings
    assert "499 more are stale further on" in finding.message
    assert after_fix(snapshot_of(text), finding.fixes[0]) == text.replace("[2]", "[3]")


def test_damaged_texts_converge():
    chance = random.Random(0)
    texts = [*EXAMPLES, *sorted(rule.bad for rule in all_rules().values() if len(rule.bad) < 1000)]
    tried = 0
    for text in (random_edit(chance.choice(texts), chance) for _ in range(500)):
        if safe_fixes(snapshot_of(text)):
            fixed(text)
            tried += 1
    assert tried > 5
