"""Texts as they are between two keys: each has one fault, and gets one message."""

import pytest

from onnx_lsp.text.syntax.parser import parse

NODES = "{\n  a = Neg (x)\n  y = Neg (a)\n}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<ir_v>", "not a header key"),
        ("g (float[B,])", "expected a dimension"),
        ("g (float[B] ", "expected a name"),
        ("g (float x) => (float[B] ", "expected a name"),
        (f"g (float x) => (float y) < {NODES}", "expected a type and a name"),
        ("g (bool c) => () {\n  r = If (c) <then_branch = t (\n  y = Not (c)\n}", "expected a type and a name"),
        ("y = Constant <value = int> ()", "did you mean `int64`?"),
        ("y = F <t = flaot[1] {1}> ()", "did you mean `float`?"),
        ("y = Transpose <perm = []> (x)", "expected a value here"),
    ],
)
def test_one_message(text, words):
    (problem,) = parse(text).problems
    assert words in problem.message


def test_the_parts_of_a_broken_declaration_lie_inside_it():
    values = parse('g () => () <float[1] "a = {1}, string b = {"c"}> { }').main.values
    assert len(values) == 2 and all(value.name_span.end <= value.length for value in values)
