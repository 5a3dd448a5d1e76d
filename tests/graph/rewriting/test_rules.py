"""Each rule's example is rewritten by that rule and gives the same in onnxruntime; and the driver's own promises."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.rewriting import rules
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.patterns import parse_pattern
from onnx_lsp.graph.rewriting.rules import Refusal, Room, Rule, rules_of
from onnx_lsp.passes.steps.registry import all_steps
from tests.edits import snapshot_of
from tests.random_models import run
from tests.support import HEADER, assert_close

all_steps()
EXAMPLES = list(dict.fromkeys((rule.rewrite, rule.example) for rule in rules_of()))
AN_OPERAND = r"(?=(?:, [\w.]+)*\))"


def model_of(example):
    declarations, nodes = example.split("->", 1)
    for at, number in enumerate(dict.fromkeys(re.findall(rf"(?<=, )[\d.]+{AN_OPERAND}", nodes))):
        declarations += f", float k{at} = {{{number}}}"
        nodes = re.sub(rf"(?<=, ){re.escape(number)}{AN_OPERAND}", f"k{at}", nodes)
    listed = re.findall(r"\w+(?:\[[^]]*\])? \w+(?: = \{[^}]*\})?", declarations)
    inputs, weights = (", ".join(each for each in listed if ("=" in each) == is_weight) for is_weight in (False, True))
    header = HEADER.replace("]>", ', "com.microsoft" : 1]>') if "com.microsoft" in nodes else HEADER
    return f"{header}g ({inputs}) => (y) {weights and f'<{weights}>'} {{ {nodes} }}"


def rewritten(text, chosen):
    edit, driver = Editor(snapshot_of(text).model, None), Driver(chosen, room=Room(1 << 20))
    driver.run(edit.main)
    return edit.commit().source.text, driver


def spelt_out(text, chosen):
    """Once for each node, since a spelling may bring its own operator."""
    edit, driver = Editor(snapshot_of(text).model, None), Driver()
    for node in edit.main:
        for pattern, rewrite, _ in chosen:
            if bound := next(pattern.matches(node, {}, lambda _: True), None):
                driver.apply_at(rewrite, node.outputs, bound)
    return edit.commit().source.text, driver


@pytest.mark.parametrize(("rewrite", "example"), EXAMPLES, ids=lambda each: getattr(each, "__name__", ""))
def test_the_example(rewrite, example):
    text = model_of(example)
    chosen = [rule for rule in rules_of() if rule.rewrite is rewrite]
    is_spelling = chosen[0] in rules_of("spelling", "approximation")
    after, driver = spelt_out(text, chosen) if is_spelling else rewritten(text, chosen)
    assert driver.rewrites
    old, new = map(onnx.parser.parse_model, (text, after))
    numbers, feeds = np.random.default_rng(0), {}
    for given in old.graph.input:
        type_ = given.type.tensor_type
        shape = [size.dim_value or 5 for size in type_.shape.dim]
        feeds[given.name] = numbers.normal(0, 3, shape).astype(onnx.helper.tensor_dtype_to_np_dtype(type_.elem_type))
    slack = 4e-4 if chosen[0] in rules_of("approximation") else 1e-5
    assert_close(run(new, feeds)[0], run(old, feeds)[0], rtol=1e-5, atol=slack)


def rule(pattern, rewrite):
    return Rule(parse_pattern(pattern), rewrite, "")


def small(nodes):
    return f"{HEADER}g (float[2] a, float[2] b) => (float[2] y) {{ {nodes} }}"


def test_a_new_node_is_matched_by_the_next_rule_and_operands_may_swap():
    to_difference = rule("n = Neg (b)  y = Add (a, n)", lambda match, graph: graph.Sub(match["a"], match["b"]))
    to_zero = rule("y = Sub (x, x)", lambda match, graph: graph.Sign(graph.Mul(match["x"], 0)))
    assert rewritten(small("n = Neg (b) y = Add (n, a)"), [to_difference, to_zero])[0] == small("y = Sub (a, b)")
    assert "y = Sign (" in rewritten(small("n = Neg (a) y = Add (a, n)"), [to_difference, to_zero])[0]


def test_an_attribute_that_is_not_listed_must_be_at_its_default():
    to_relu = [rule("y = LeakyRelu (x)", lambda match, graph: graph.Relu(match["x"]))]
    counts = [rewritten(small(f"y = LeakyRelu <alpha = {alpha}> (a)"), to_relu)[1].rewrites for alpha in (0.01, 0.5)]
    assert counts == [1, 0]


def test_a_guard_gives_its_reason_and_leaves_nothing_behind():
    shy = rule("y = Neg (x)", lambda match, graph: graph.Abs(match["x"]) and Refusal("it is shy"))
    text, driver = rewritten(small("y = Neg (a)"), [shy])
    assert (text, driver.refusals) == (small("y = Neg (a)"), {"it is shy": 1})


def test_rules_that_undo_each_other_come_to_an_end():
    swap = rule("y = Add (a, b)", lambda match, graph: graph.Add(match["b"], match["a"]))
    assert rewritten(small("y = Add (a, b)"), [swap])[0].count("Add") == 1


def test_the_rule_of_the_architecture_page_is_applied_by_simplify(monkeypatch):
    monkeypatch.setattr(rules, "_groups", {group: list(found) for group, found in rules._groups.items()})
    page = (Path(__file__).parents[3] / "docs" / "architecture.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n([^`]*@rewrite[^`]*)```", page)
    exec(example, {})
    assert onnx_lsp.edit(small("n = Neg (b) y = Add (n, a)"), simplify=True, verify=False).text == small(
        "y = Sub (a, b)"
    )
