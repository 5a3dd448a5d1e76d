import random

from onnx_lsp.editing.composition import coarse, compose
from onnx_lsp.syntax.text import Edit, Span, apply_edits


def random_edits(text, chance, count):
    cuts = sorted(chance.randint(0, len(text)) for _ in range(2 * count))
    return [Edit(Span(*cuts[at : at + 2]), chance.choice(["", "X", "YZ"])) for at in range(0, len(cuts), 2)]


def test_composed_edits_give_the_same_text():
    chance = random.Random(0)
    for _ in range(2000):
        original = text = "abcdefghijkl"
        edits = []
        for _ in range(3):
            step = random_edits(text, chance, chance.randint(0, 3))
            edits, text = compose(edits, text, step), apply_edits(text, step)
        assert apply_edits(original, edits) == text


def test_very_many_edits_become_one():
    text = "0123456789" * 1000
    edits = random_edits(text, random.Random(0), 3000)
    (one,) = coarse(text, edits)
    assert apply_edits(text, [one]) == apply_edits(text, edits)
