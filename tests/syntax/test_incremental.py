"""No edit makes the parser raise, and the tree after any run of edits is the fresh one."""

import dataclasses
import os
import random

import numpy as np
import pytest

from onnx_lsp.syntax.parser import layout_of, parse
from onnx_lsp.syntax.text import Source, Span, change_between
from onnx_lsp.syntax.tree import Node, Operation
from tests.random_text import EXAMPLES, Writer, random_edit

ROUNDS = int(os.environ.get("ONNX_LSP_FUZZ", "1"))


def plain(value):
    """A tree as nested lists."""
    if isinstance(value, Node):
        return plain(
            [value.label, value.outputs, value.operation, value.inputs, value.length, value.broken, layout_of(value)]
        )
    if isinstance(value, Operation):
        return plain([value.callee, value.attributes])
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return [plain(item) for item in value] if isinstance(value, list | tuple | np.ndarray) else repr(value)


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_edits(seed):
    chance = random.Random(seed)
    for original in (*EXAMPLES, Writer(chance).model(), Writer(chance).nodes(0)):
        text, tree = original, parse(original)
        for _ in range(25):
            before, text = text, original if chance.random() < 0.25 else random_edit(text, chance)
            tree = parse(text, tree)
            assert plain(tree) == plain(parse(text)), (before, text)
            assert all(0 <= problem.span.start <= problem.span.end <= len(text) for problem in tree.problems)


def test_every_prefix_parses():
    for text in EXAMPLES:
        for end in range(0, len(text), 3):
            assert all(problem.span.end <= end for problem in parse(text[:end]).problems)


def test_an_edit_shares_all_other_items():
    values = ", ".join(f"float k{n} = {{{n}}}" for n in range(50))
    nodes = "\n".join(f"  t{n + 1} = Add (t{n}, k{n})" for n in range(50))
    text = f'g (float t0) => (float t50) <{values}> {{\n{nodes}\n  z = Neg ("open)\n}}'
    old = parse(text)
    new = parse(text.replace("{20}", "{200}"), old).main
    assert [n for n in range(50) if new.values[n] is not old.main.values[n]] == [20]
    assert new.nodes.items == old.main.nodes.items
    new = parse(text.replace("Add (t30", "Mul (t30"), old).main
    assert [n for n in range(51) if new.nodes[n] is not old.main.nodes[n]] == [30]


def test_lines_follow_edits():
    chance, source = random.Random(0), Source("")
    for _ in range(2000):
        span = Span(*sorted(chance.randint(0, len(source.text)) for _ in range(2)))
        before, source = source.text, source.edited(span, "".join(chance.choices("\r\na😀", k=chance.randint(0, 12))))
        fresh = Source(source.text)
        assert [source.line_span(n) for n in range(source.line_count)] == [
            fresh.line_span(n) for n in range(fresh.line_count)
        ]
        start, old_end, new_end = change_between(before, source.text)
        assert before[:start] + source.text[start:new_end] + before[old_end:] == source.text


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 7), ("utf-16", 4), ("utf-32", 3)])
def test_positions(encoding, column):
    source = Source("a\r\né😀 x\rb")
    assert source.position(6, encoding) == (1, column)
    assert source.offset(1, column, encoding) == 6
    assert (source.offset(1, 99, encoding), source.offset(9, 0, encoding)) == (7, 9)
