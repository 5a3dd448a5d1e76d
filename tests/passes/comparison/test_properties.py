"""Over random graphs with bodies, captures and functions."""

import random

import numpy as np
import onnx
import pytest
from onnx.printer import to_text

import onnx_lsp
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.inference import Environment
from onnx_lsp.passes.comparison.adoption import adopt
from onnx_lsp.passes.comparison.comparing import compare_models
from onnx_lsp.passes.comparison.options import Side
from onnx_lsp.passes.comparison.plan import Plan
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source
from tests.passes.comparison.edits import edited
from tests.random_models import all_graphs, feeds, random_model, run, scrambled
from tests.support import HEADER


def outcome(text, reference):
    tree = parse(text)
    assert not tree.has_errors, text
    return compare_models(Side(tree), Side(parse(reference)))


@pytest.mark.parametrize("seed", range(25))
def test_a_scrambled_copy_is_isomorphic(seed):
    model = random_model(seed, dead=seed % 3 == 0)
    copy = scrambled(model, seed)
    result = onnx_lsp.compare(copy, model)
    assert result.isomorphic is True
    assert [result.values[output.name] for output in copy.graph.output] == [
        output.name for output in model.graph.output
    ]


def test_graphs_called_isomorphic_compute_the_same():
    verdicts = []
    for seed in range(60):
        model, chance = random_model(seed, 8), random.Random(seed)
        copy = scrambled(model, seed)
        # Only some of these operators are commutative, and the comparison must know which.
        operators = ("Add", "Sub", "Mul", "Max", "Min", "Mean", "Greater", "Concat")
        nodes = [node for graph in all_graphs(copy) for node in graph.node if node.op_type in operators]
        for node in chance.sample(nodes, min(len(nodes), 2)):
            node.input.reverse()
        verdicts.append(onnx_lsp.compare(copy, model).isomorphic)
        if verdicts[-1]:
            for ours, theirs in zip(run(copy, feeds(copy)), run(model, feeds(model)), strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    assert min(verdicts.count(True), verdicts.count(False)) >= 10


@pytest.mark.parametrize("seed", range(30))
def test_scattered_edits_are_as_many_differences_and_each_fix_removes_one(seed):
    model = random_model(seed, 30)
    changed, edits = edited(model, seed, 1 + seed % 5)
    text, reference = to_text(scrambled(changed, seed) if seed % 3 else changed), to_text(model)
    found = outcome(text, reference)
    assert len(found.differences) == len(edits) > 0
    aligned = adopted(found, found.differences)
    assert outcome(aligned, reference).isomorphic
    onnx.checker.check_model(onnx.parser.parse_model(aligned), full_check=True)
    fixed = adopted(found, found.differences[:1])
    assert len(outcome(fixed, reference).differences) == len(edits) - 1


@pytest.mark.parametrize("seed", range(20))
def test_even_an_unrelated_reference_can_be_aligned(seed):
    text, reference = to_text(random_model(seed, 6)), to_text(scrambled(random_model(seed + 100, 6), seed))
    assert onnx_lsp.compare(text, reference).isomorphic is False
    aligned = adopted(found := outcome(text, reference), found.differences)
    assert outcome(aligned, reference).isomorphic, aligned


@pytest.mark.parametrize("count", [4, 9, 200])
def test_edits_among_identical_branches(count):
    nodes = [f"a{n} = Relu (x) b{n} = Tanh (a{n}) c{n} = Tanh (a{n}) d{n} = Add (b{n}, c{n})" for n in range(count)]
    total = f"y = Sum ({', '.join(f'd{n}' for n in range(count))})"
    text = f"{HEADER} g (float x) => (float y) {{ {' '.join(nodes)} {total} }}"
    for seed in range(3):
        assert onnx_lsp.compare(scrambled(onnx.parser.parse_model(text), seed), text).isomorphic
        changed = scrambled(onnx.parser.parse_model(text.replace("Relu", "Erf", 2)), seed)
        assert len(onnx_lsp.compare(changed, text).differences) == 2


def adopted(found, differences):
    tree = found.pairing.ours.model.tree
    adopt(
        Plan(found, differences), edit := Editor(Model(Source(tree.text), tree, Environment()), None), with_opsets=True
    )
    return edit.commit().source.text
