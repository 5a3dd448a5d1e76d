"""No code action takes the others down with it, and none writes large weights into the text."""

import pytest

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.actions import registry
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.text import Edit, Span
from tests.edits import actions
from tests.support import HEADER, analysis

UNDEFINED = HEADER + "g (float[2] x) => (float[2] y) { y = Add (x, $0xx) }"


def test_an_undefined_name_leaves_the_actions_and_gives_each_step_a_message():
    offered = actions(UNDEFINED, None)
    assert any("`x`" in title for title in offered)
    for action in (each for each in offered.values() if each.edit):
        try:
            action.edit()
        except OnnxLspError as error:
            assert "onnx-lsp failed" not in str(error)


def test_a_provider_that_fails_costs_only_its_own_actions(monkeypatch):
    usual, providers = set(actions(UNDEFINED, None)), list(registry.providers())
    monkeypatch.setattr(registry, "providers", lambda: [(("quickfix",), lambda *_: 1 / 0), *providers])
    assert set(actions(UNDEFINED, None)) == usual


def test_any_edit_that_would_spell_out_a_weight_is_refused():
    view = View(analysis(text := HEADER + "g (float x) => (float y) { y = Neg (x) }"))
    node = f"w = Constant <value = float[100000] {{{'1, ' * 99_999}1}}> () "
    with pytest.raises(OnnxLspError, match="100,000 numbers"):
        view.text_edits([Edit(Span(at := text.index("y = "), at), node)])
