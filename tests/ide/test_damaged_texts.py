"""No feature raises anywhere in a damaged text, and each answer keeps the protocol's rules."""

import random
from contextlib import suppress
from itertools import pairwise

import pytest

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.code_lens import code_lenses
from onnx_lsp.ide.completion.items import completions
from onnx_lsp.ide.folding import folding_ranges
from onnx_lsp.ide.hover import hover
from onnx_lsp.ide.inlay_hints import inlay_hints
from onnx_lsp.ide.links import document_links
from onnx_lsp.ide.navigation import definition, highlights, references
from onnx_lsp.ide.outline import outline
from onnx_lsp.ide.rename import rename
from onnx_lsp.ide.selection import selection_range
from onnx_lsp.ide.semantic_tokens import semantic_tokens
from onnx_lsp.ide.signature_help import signature_help
from onnx_lsp.ide.workspace_symbols import SymbolIndex
from tests.ide.fixtures import MODEL, PLAIN, RICH, everything, view_of

PIECES = [*'"\\#()[]{}<>,:=.@?\n\t é😀-0', "=>", "\r\n", "//", "float", '""', "seq(", "1e99", "9" * 19, " x ", "..."]


def damaged(rng, text=MODEL):
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 1, 3, 12, 80, 400])
        other = rng.randrange(len(text) + 1)
        text = text[:start] + rng.choice(["", rng.choice(PIECES), text[other : other + 20]]) + text[end:]
    return text[: rng.randrange(len(text) + 1)] if rng.random() < 0.2 else text


def contains(outer, inner):
    return outer.start <= inner.start <= inner.end <= outer.end


def check_symbols(symbols, parent):
    for symbol in symbols:
        assert symbol.name.strip() and contains(parent, symbol.range) and contains(symbol.range, symbol.selection_range)
        check_symbols(symbol.children or (), symbol.range)


def check_whole_text(view):
    whole, symbols = everything(view), outline(view)
    if view.client is RICH:
        check_symbols(symbols, whole)
    assert all(whole.start <= hint.position <= whole.end for hint in inlay_hints(view, whole))
    assert all(0 <= fold.start_line < fold.end_line <= whole.end.line for fold in folding_ranges(view))
    assert all(contains(whole, each.range) for each in (*code_lenses(view), *document_links(view)))
    assert all(found.name.strip() for found in SymbolIndex().search("a", view.client, [view], []))
    data = semantic_tokens(view).data
    assert min(data, default=0) >= 0
    assert all(data[at] or data[at + 1] >= data[at - 3] for at in range(5, len(data), 5)), "tokens overlap"


def check_position(view, position):
    hover(view, position), definition(view, position), signature_help(view, position)
    assert len(highlights(view, position)) == len(references(view, position, with_definition=True))
    for range_ in (item.text_edit.range for item in completions(view, position).items[::20]):
        assert range_.start.line == range_.end.line and range_.start <= position <= range_.end
    selection = selection_range(view, position)
    while selection.parent:
        assert contains(selection.parent.range, selection.range)
        selection = selection.parent
    with suppress(OnnxLspError):
        edit = rename(view, position, "fresh")
        assert all(a.range.end <= b.range.start for a, b in pairwise(edit.changes[view.uri] if edit else ()))


@pytest.mark.parametrize("seed", range(1, 4))
def test_every_position(seed, tmp_path):
    rng = random.Random(seed)
    preferences = {"inlayHints": {"operands": True}}
    view = view_of(damaged(rng), rng.choice([RICH, PLAIN]), tmp_path / "m.onnxtxt", preferences=preferences)
    check_whole_text(view)
    for offset in range(len(view.snapshot.text) + 1):
        check_position(view, view.position(view.offset(view.position(offset))))


def test_many_texts():
    rng = random.Random(0)
    for _ in range(150):
        check_whole_text(view_of(damaged(rng)))
