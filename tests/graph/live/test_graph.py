"""A live graph shows each change at once, and writes just what it showed."""

import random

import numpy as np
import onnx
import pytest

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.importing import take_in
from onnx_lsp.text.syntax.tree import Callee
from tests.edits import snapshot_of, tidy
from tests.random_models import run
from tests.support import HEADER

MODEL = HEADER + tidy("""
    g (float[2,3] x, bool c) => (float[2,3] y) <float[1] w = {2}, float[2,3] a> {
      a = Neg (x)  # negated
      b = Mul (a, w)
      y = If (c) <
        then_branch = yes () => (float[2,3] t) { t = Add (a, b) },
        else_branch = no () => (float[2,3] e) { e = Abs (b) }
      >
    }
    """)


def editor(text=MODEL):
    return Editor(snapshot_of(text).model, None)


def test_uses_reach_into_bodies_and_follow_each_change():
    graph = editor().main
    a, b, x, w = map(graph.value, "abxw")
    assert [use.node.operator for use in a.uses] == ["Mul", "Add"]
    graph.replace_uses(b, x)
    graph.prune([b])
    assert ([node.operator for node in x.readers], list(graph.initializers)) == (["Neg", "Add", "Abs"], [])
    assert (a.is_read_once, w.is_used, graph.value("y").producer.captures) == (True, False, [a, x])


def test_types_and_constants_are_current():
    graph = editor().main
    a, b = map(graph.value, "ab")
    builder = Builder.before(a.producer)
    assert str(b.fact) == "float[2,3]"
    flat = builder.Reshape(graph.value("x"), [-1])
    assert (str(flat.fact), flat.producer.inputs[1].constant.tolist()) == ("float[6]", [-1])
    a.producer.set_operand(0, flat)
    assert (str(b.fact), builder.Shape(flat).fact.contents) == ("float[6]", (6,))
    assert builder.Constant(value=np.array([1.5], np.float32)).constant.tolist() == [1.5]


def test_a_fact_says_whether_it_is_certain():
    nodes = "p = MaxPool <kernel_shape = [3]> (x) r = Relu (p) s = Shape (x) f = Cast <to = 1> (s) y = Relu (x)"
    edit = editor(f"{HEADER}g (float[1,2,n] x) => (float[1,2,n] y) {{ {nodes} }}")
    doubts = {name: edit.model.cautious.main.fact(name).doubt for name in "prsfy"}
    assert doubts == {"p": "", "r": "", "s": "", "f": "contents", "y": ""}
    assert (edit.main.value("r").fact.shape[:2], edit.main.value("f").fact.contents) == ((1, 2), None)
    # A pool still runs where its window is too large, and its result then has another size than `n - 2`.
    assert edit.main.value("r").fact.shape[2] != edit.main.value("x").fact.shape[2] - 2


def test_a_value_is_renamed_and_retyped_wherever_it_stands():
    edit = editor()
    a = edit.main.value("a")
    a.name = "my value"
    a.retype("double")
    wanted = MODEL.replace("float[2,3] a", 'double[2,3] "my value"').replace(" a =", ' "my value" =')
    assert edit.commit().source.text == wanted.replace("(a,", '("my value",')


def test_another_models_graph_is_taken_in_with_its_weights_and_comments():
    other = snapshot_of(
        f"{HEADER}h (float[2,3] x) => (float[2,3] y) <float w = {{10}}> "
        "{\n  # shifts\n  a = Add (x, w)\n  y = Relu (a)\n}"
    )
    edit = editor()
    product = edit.main.value("b").producer
    copy = take_in(Builder.before(product), other.model, other.model.main, {"x": product.input})
    product.set_operand(0, copy.outputs[0])
    assert str(copy.outputs[0].fact) == "float[2,3]"
    text = edit.commit().source.text
    (result,) = run(onnx.parser.parse_model(text), {"x": np.ones((2, 3), np.float32), "c": np.array(False)})
    assert ("  # shifts\n  a_2 = Add (a, w_2)\n" in text, result.max()) == (True, 18)


def described(graph):
    return [(n.operator, [*map(str, n.inputs)], [*map(str, n.outputs)], [*map(described, n.bodies)]) for n in graph]


@pytest.mark.parametrize("seed", range(40))
def test_the_text_after_any_changes_is_the_graph_that_was_shown(seed):
    edit, choice = editor(), random.Random(seed)
    for number in range(12):
        node = choice.choice([each for each in edit.main.nodes() if not each.bodies and each.inputs])
        match choice.randrange(6):
            case 0:
                node.set_operand(0, Builder.before(node).Sin(node.input))
            case 1:
                result, raw = node.output, node.graph.new_value("raw")
                node.replace_result(result, raw)
                node.graph.hand_over(result, Builder.after(node).Cos(raw))
            case 2 if not node.output.is_pinned:
                node.graph.replace_uses(node.output, node.input)
                node.graph.prune(node.outputs, heir=choice.choice([None, node.graph.outputs[0].producer]))
            case 3:
                node.output.name = f"name {number}"
            case 4:
                node.graph.replace(node, Builder.before(node).node(Callee("", "Tanh"), node.inputs[:1], node.outputs))
    shown = described(edit.main)
    facts = {value.name: value.fact for node in edit.main if not node.bodies for value in node.outputs}
    assert ("# negated" in edit.commit().source.text, described(edit.main)) == (True, shown)
    assert facts == {name: edit.main.value(name).fact for name in facts}
