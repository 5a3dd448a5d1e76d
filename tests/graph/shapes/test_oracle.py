"""Inferred shapes, contents and conditions against what onnxruntime computes."""

import os
import random

import pytest

from onnx_lsp.graph.shapes.inference import Environment, infer
from onnx_lsp.text.syntax.parser import parse
from tests.graph.shapes.symbolic_graphs import REFUSALS, USUAL, Builder, run, text_of

SEEDS = range(int(os.environ.get("ONNX_LSP_SEEDS", "40")))


def is_known_exception(node, outcome, values):
    """The cases that docs/shapes.md lists, from which on symbolic sizes may be off."""
    operator, operands = node.operation.callee.name, [values.get(name) for name in node.inputs]
    if operator == "Reshape":
        return any(
            size == 0 and known != 0
            for size, known in zip(operands[1], outcome.inputs[1].contents or (0, 0), strict=True)
        )
    if operator in ("MaxPool", "Conv"):
        return operands[0].shape[-1] < 3
    return operator in ("Add", "MatMul", "Expand") and values[node.outputs[0]].size == 0


def compare(scope, sizes, values):
    """Returns how many sizes were exact, and how many there were."""
    exact = total = 0

    def size_of(symbol):
        return sizes.get(symbol.name)

    for node, outcome in zip(scope.graph.nodes, scope.outcomes, strict=True):
        if is_known_exception(node, outcome, values):
            break
        where = f"{node.outputs} = {node.operation.callee} {outcome.inputs} -> {outcome.outputs} at {sizes}"
        is_empty = any(values[name].size == 0 for name in (*node.inputs, *node.outputs) if name)
        if outcome.has_errors or any(c.substitute(size_of).verdict() is False for c in outcome.conditions):
            assert is_empty, where  # onnxruntime skips its checks on empty tensors
            break
        assert not any(problem.code == "not-checked" for problem in outcome.problems), where
        for name, fact in zip(node.outputs, outcome.outputs, strict=True):
            real, fact = values[name], fact.substitute(size_of)
            total += real.ndim
            pairs = list(zip(fact.shape, real.shape, strict=True)) if fact.shape is not None else []
            exact += sum(isinstance(size, int) for size, _ in pairs)
            pairs += zip(fact.contents, real.flat, strict=True) if fact.contents else ()
            pairs += zip(fact.extent, (real.min(), real.max()), strict=True) if fact.extent and real.size else ()
            for claimed, true in pairs:
                assert not isinstance(claimed, int | float) or claimed == pytest.approx(float(true)), where
    return exact, total


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed):
    lines, chance = Builder(seed).grow(10), random.Random(seed)
    tree = parse(text_of(lines))
    symbolic = infer(tree).main
    others = [{name: chance.choice(options) for name in USUAL} for options in ((0, 1, 4), (1, 2, 3), (5, 7, 10, 13))]
    assert len(lines) > 1, "onnxruntime refused every node"
    for sizes in (USUAL, *others):
        values = run(lines, sizes)
        if values is None and sizes is not USUAL:  # the graph was grown to run at the usual sizes only
            continue
        assert values is not None, "onnxruntime refused the graph"
        for scope in (symbolic, infer(tree, Environment(sizes)).main):
            _, compared = compare(scope, sizes, values)
            assert compared or sizes is not USUAL


@pytest.mark.parametrize("error", [RuntimeError, *REFUSALS])
def test_a_random_graph_fails_if_onnxruntime_runs_nothing(monkeypatch, error):
    def refuse(*_):
        raise error("broken")

    monkeypatch.setattr("onnxruntime.InferenceSession", refuse)
    with pytest.raises((AssertionError, RuntimeError), match=r"refused|broken"):
        test_random_graph(0)


def test_nearly_all_sizes_are_exact():
    counts = [
        compare(infer(parse(text_of(lines))).main, USUAL, run(lines, USUAL))
        for lines in (Builder(seed).grow(10) for seed in range(15))
    ]
    exact, total = map(sum, zip(*counts, strict=True))
    assert exact > 0.98 * total > 400
