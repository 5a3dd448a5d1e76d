"""No edit makes the parser raise, and the tree after any run of edits is the fresh one."""

import dataclasses
import os
import random
import weakref

import numpy as np
import pytest

from onnx_lsp.text.syntax import chunks
from onnx_lsp.text.syntax.parser import layout_of, parse
from onnx_lsp.text.syntax.text import Edit, Source, Span, apply_edits
from onnx_lsp.text.syntax.tree import Node, Operation
from tests.random_text import EXAMPLES, Writer, random_edit, random_edits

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


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_several_edits_at_once(seed):
    chance = random.Random(seed)
    for original in (*EXAMPLES, Writer(chance).model(), Writer(chance).nodes(0)):
        for _ in range(6):
            source, tree = Source(original), parse(original)
            for _ in range(3):
                before = source
                for _ in range(chance.randint(1, 2)):
                    source = source.edited(random_edits(source.text, chance))
                tree = parse(source.text, tree, edits=source.edits_since(before))
                assert plain(tree) == plain(parse(source.text)), (before.text, source.text)


def test_distant_edits_share_all_between_them():
    nodes = "\n".join(f"  t{n + 1} = Neg (t{n})" for n in range(50))
    text = f"g (bool c) => (y) {{\n y = If (c) <then_branch = b () => (t50) {{\n{nodes}\n }}>\n}}"
    edits = [Edit(Span(at, at + 3), "Relu") for at in (text.index("Neg (t40"), text.index("Neg (t5"))]
    old = parse(text)
    new = parse(apply_edits(text, edits), old, edits=edits)
    before, after = (tree.main.nodes[0].operation.bodies[0].nodes for tree in (old, new))
    assert [n for n in range(50) if before[n] is not after[n]] == [5, 40]


def test_a_source_knows_its_edits_and_keeps_no_earlier_text():
    first = Source("one two three")
    second = first.edited([Edit(Span(0, 3), "1")])
    third, gone = second.edited([Edit(Span(6, 11), "3")]), weakref.ref(second)
    del second
    assert gone() is None
    assert third.edits_since(first) == [(Span(0, 3), "1"), (Span(8, 13), "3")]
    assert third.edits_since(Source("other")) == [(Span(0, 5), "1 two 3")]


@pytest.mark.parametrize("searches", [0, 2000])
def test_readers(searches, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 2)
    monkeypatch.setattr(chunks, "_SEARCHES_BEFORE_INDEXING", searches)
    text = 'a = Add (x, x) b = Clip (a, "") c = If (b) <g = g () => (r) { r = Neg (x) }> d = Neg (a)'
    readers = parse(text).main.chunks.readers
    assert [readers(name) for name in ("x", "a", "r", "d", "")] == [[0, 2], [1, 3], [], [], []]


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
    earlier = [source]
    for _ in range(2000):
        ends = sorted(chance.randint(0, len(source.text)) for _ in range(2 * chance.randint(0, 3)))
        spans = map(Span, ends[::2], ends[1::2])
        source = source.edited(Edit(s, "".join(chance.choices("\r\na😀", k=chance.randint(0, 6)))) for s in spans)
        fresh = Source(source.text)
        assert [source.line_span(n) for n in range(source.line_count)] == [
            fresh.line_span(n) for n in range(fresh.line_count)
        ]
        assert all(apply_edits(before.text, source.edits_since(before)) == source.text for before in earlier)
        earlier = [*earlier[-4:], source]


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 7), ("utf-16", 4), ("utf-32", 3)])
def test_positions(encoding, column):
    source = Source("a\r\né😀 x\rb")
    assert source.position(6, encoding) == (1, column)
    assert source.offset(1, column, encoding) == 6
    assert (source.offset(1, 99, encoding), source.offset(9, 0, encoding)) == (7, 9)
