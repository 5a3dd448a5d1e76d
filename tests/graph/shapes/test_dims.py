"""The algebra of sizes against Python's integers."""

import itertools
import operator
import os
import random

import pytest

from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.assumptions import straightened
from onnx_lsp.graph.shapes.conditions import Condition, essential
from onnx_lsp.graph.shapes.expressions import UNKNOWN, bounds_of

SEEDS = range(int(os.environ.get("ONNX_LSP_SEEDS", "40")))
SYMBOLS = {name: dims.symbol(name) for name in "ab"}
POINTS = [dict(zip("ab", pair, strict=True)) for pair in itertools.product((0, 1, 2, 3, 5, 8, 13, 100), repeat=2)]
OPERATIONS = [(operation, operation) for operation in (operator.add, operator.add, operator.sub, operator.mul)]
OPERATIONS += [(dims.minimum, min), (dims.maximum, max), (dims.less, lambda x, y: int(x < y))]


def random_size(chance, depth):
    """A size, and its value at each point."""
    if not depth:
        leaf = chance.choice(["a", "a", "b", chance.randint(-4, 6)])
        return SYMBOLS.get(leaf, leaf), [point.get(leaf, leaf) for point in POINTS]
    left, values = random_size(chance, depth - 1)
    if chance.random() < 0.35:
        by = chance.choice([2, 2, 3, 4, 8, -2, SYMBOLS["b"] + 1])
        divide = chance.choice([operator.floordiv, operator.floordiv, operator.mod])
        return divide(left, by), list(map(divide, values, evaluated(by)))
    right, others = random_size(chance, chance.randrange(depth))
    symbolic, plain = chance.choice(OPERATIONS)
    return symbolic(left, right), list(map(plain, values, others))


def evaluated(printed):
    code = compile(str(printed) if isinstance(printed, Condition) else dim_text.show(printed), "size", "eval")
    return [eval(code, {}, point) for point in POINTS]


def read(text):
    return dim_text.parse(text, SYMBOLS.get)


@pytest.mark.parametrize("seed", SEEDS)
def test_sizes_keep_their_value(seed):
    chance = random.Random(seed)
    for size, values in (random_size(chance, chance.randint(1, 5)) for _ in range(25)):
        if size is UNKNOWN:
            continue
        assert evaluated(size) == evaluated(straightened(size)) == values
        assert bounds_of(size)[0] <= min(values) <= max(values) <= bounds_of(size)[1]
        for point, value in chance.sample(list(zip(POINTS, values, strict=True)), 3):
            assert dims.substitute(size, lambda symbol, point=point: point[symbol.name]) == value
        if (again := read(dim_text.show(size))) not in (None, UNKNOWN):
            assert evaluated(again) == values


@pytest.mark.parametrize("seed", SEEDS)
def test_proofs_and_conditions_are_sound(seed):
    chance = random.Random(seed)
    relations = {"at-most": operator.le, "equal": operator.eq, "broadcast": lambda x, y: x == y or 1 in (x, y)}
    for _ in range(25):
        (left, xs), (right, ys) = random_size(chance, 3), random_size(chance, chance.randrange(3))
        for relation, holds in relations.items() if UNKNOWN not in (left, right) else ():
            condition, truth = Condition(relation, left, right), list(map(holds, xs, ys))
            if (verdict := condition.verdict()) is not None:
                assert set(truth) == {verdict}, condition
            else:
                assert evaluated(condition) == evaluated(condition.simplified()) == truth


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("((a + 1) // 2 + 1) // 2", "(a + 3) // 4"),
        ("a + (4 - a % 4) % 4", "4 * ((a + 3) // 4)"),
        ("a // 2 + (a + 1) // 2", "a"),
        ("a // 4 - (a + 4) // 8", "a // 8"),
        ("min(a, 4) + max(a - 4, 0)", "a"),
        ("a - max(a - 4, 0)", "min(a, 4)"),
        ("(a * b * 12 + a * 12) // (b + 1)", "12 * a"),
        ("2 % (4 * a + 4) + (-2) % (4 * a + 4)", "4 * a + 4"),
        ("max(a, min(a, 512))", "a"),
    ],
)
def test_equal_sizes_have_one_form(written, shown):
    assert dim_text.show(read(written)) == shown


def test_a_size_past_the_limit_is_unknown():
    size = SYMBOLS["a"] + SYMBOLS["b"]
    for _ in range(40):
        size *= size
    assert size is UNKNOWN


def test_only_the_tightest_bound_is_essential():
    bounds = [Condition("at-most", 1, read(size)).simplified() for size in ("a", "a // 8", "b", "a // 2")]
    assert list(map(str, essential(bounds))) == ["a >= 8", "b >= 1"]


def test_a_growing_maximum_compares_only_what_is_new(monkeypatch):
    many = dims.maximum(*(dims.symbol(f"grown{n}") for n in range(12)))
    at_most, pairs = dims.at_most, []
    monkeypatch.setattr(dims, "at_most", lambda *pair: pairs.append(pair) or at_most(*pair))
    assert "another" in dim_text.show(dims.maximum(many, dims.symbol("another")))
    assert 0 < len(pairs) <= 2 * 12


def test_a_maximum_of_very_many_sizes_is_unknown():
    assert dims.maximum(*(dims.symbol(f"many{n}") for n in range(17))) is UNKNOWN
