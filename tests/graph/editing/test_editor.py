import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.lint.analysis.reviewing import editor_of
from onnx_lsp.passes.steps import registry
from onnx_lsp.text.syntax.text import Edit, Span, apply_edits
from tests.edits import act, snapshot_of, tidy
from tests.files.workspace.models import SIZE, affine_result, save_affine
from tests.random_models import run
from tests.support import HEADER, cli

MODEL = HEADER + tidy("""
    g (float[N] x, bool c, float[1] d = {5}) => (float[N] y) <float[1] w = {2}, float[N] a> {
      a = Identity (x)
      b = Identity (a)
      k = Constant <value_ints = [3, 4]> ()
      y = If (c) <
        then_branch = yes () => (float[N] t) { t = Mul (b, w) },
        else_branch = no () => (float[N] e) { e = Add (b, b) }
      >
    }
    """)


def test_handles_reach_across_bodies():
    model = snapshot_of(MODEL).model
    b, w, d, k, y = (model.value(model.main, name) for name in "bwdky")
    assert [(use.node.callee.name, use.operand) for use in b.uses] == [("Mul", 0), ("Add", 0), ("Add", 1)]
    assert (b.producer.input.name, str(b.type), b.uses[0].node.holder) == ("a", "float[N]", y.producer)
    assert (w.constant.tolist(), k.constant.tolist(), d.constant, b.constant) == ([2], [3, 4], None, None)
    assert (y.is_graph_output, d.is_graph_input, b.is_graph_output) == (True, True, False)
    assert [node.output.name for node in model.nodes("Add", "Identity")] == ["a", "b", "e"]


def test_a_name_that_a_body_has_for_itself_is_another_value():
    body = "b (int64 i, bool c, float x) => (bool c, float r) { r = Add (x, a) }"
    edit = editor_of(
        snapshot_of(f'{HEADER}g (float x, int64 n) => (float y) {{ a = Neg (x) y = Loop (n, "", a) <body = {body}> }}')
    )
    x, a = map(edit.main.value, "xa")
    assert [use.node.callee.name for use in x.uses] == ["Neg"]
    edit.main.replace_uses(a, x)
    with pytest.raises(onnx_lsp.OnnxLspError, match="another value"):
        edit.finish()


def test_edits_are_minimal_and_a_node_read_too_early_moves_up():
    edit = editor_of(snapshot_of(MODEL))
    next(edit.main.nodes("Mul")).set_operand(0, Builder(edit.main).Neg(edit.main.value("x"), name="n"))
    edits = edit.finish()
    assert apply_edits(MODEL, edits) == MODEL.replace("(b, w)", "(n, w)").replace("  y = If", "  n = Neg (x)\n  y = If")
    assert sum(span.end - span.start + len(text) for span, text in edits) < 25


def test_overlapping_edits_are_refused():
    with pytest.raises(onnx_lsp.OnnxLspError, match="overlap"):
        apply_edits("abcdef", [Edit(Span(0, 4), ""), Edit(Span(1, 2), "x")])
    edit = editor_of(snapshot_of(MODEL))
    edit.replace_token(Span(1, 5), "a")
    edit.replace_token(Span(3, 8), "b")
    with pytest.raises(onnx_lsp.OnnxLspError, match="overlap"):
        edit.finish()


@pytest.mark.parametrize(("name", "words"), [("y", "no node computes the output `y`"), ("b", "`b` is not defined")])
def test_a_new_error_is_refused_even_if_the_settings_hide_it(name, words):
    edit = editor_of(snapshot_of('# onnx-lsp: ignore = ["undefined-name"]\n' + MODEL))
    edit.main.remove(edit.main.value(name).producer)
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        edit.finish()


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_steps", dict(registry.all_steps()))
    registry.all_steps.cache_clear()
    yield
    registry.all_steps.cache_clear()


@pytest.mark.parametrize("target", ["out.onnx", "out.onnxtxt"])
def test_weights_are_added_and_dropped(here, own_registry, target):
    @registry.step("double", "Double the shift", promise=None)
    def double(edit):
        shift = (node := next(edit.main.nodes("Add"))).inputs[1]
        node.set_operand(1, Builder.before(node).constant(shift.constant * 2, shift.name))
        edit.main.prune([shift])

    save_affine("m.onnx")
    assert cli("edit", "m.onnx", "--double", "-o", target).exit_code == 0
    assert affine_result(target) == 26
    assert sum(path.stat().st_size for path in Path().glob("out*")) < 9 * SIZE

    cli("convert", "m.onnx", "m.onnxtxt")
    double(edit := editor_of(analyze_document(Document(Path("m.onnxtxt").read_text(), Path("m.onnxtxt")))))
    edit.finish()
    assert np.all(edit.model.value(edit.model.main, "B_2").constant == 6)


def test_the_example_of_the_architecture_page_is_an_action_a_step_and_a_call(here, own_registry):
    page = (Path(__file__).parents[3] / "docs" / "architecture.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n([^`]*@step[^`]*)```", page)
    assert example.count("\n") < 30
    exec(example, {})
    wanted = MODEL.replace("  a = Identity (x)\n  b = Identity (a)\n", "").replace(", float[N] a", "")
    wanted = wanted.replace("(b, w)", "(x, w)").replace("(b, b)", "(x, x)")
    assert onnx_lsp.edit(MODEL, remove_identity=True).text == wanted
    onnx.save(onnx.parser.parse_model(MODEL), "m.onnx")
    assert "Identity" not in cli("edit", "m.onnx", "--remove-identity", "-o", "-").stdout != ""
    assert act("$0" + MODEL, "Remove Identity nodes", ["source"]) == wanted


def small(nodes):
    return f"{HEADER}g (float[2] x) => (float[2] y) {{ {nodes} }}"


def changed(text, change):
    edit = editor_of(snapshot_of(text))
    change(edit, {n.output.name: n for top in edit.model.top_level for n in edit.graph(top)})
    return apply_edits(text, edit.finish())


def test_attributes_are_read_and_written_as_python_values():
    def change(edit, nodes):
        assert (nodes["y"].operator, nodes["y"].attribute("perm"), nodes["y"].attribute("no", 1)) == (
            "Transpose",
            (0,),
            1,
        )
        nodes["y"].set_operand(0, Builder(edit.main, nodes["k"]).Constant(value=np.array([1, 2], np.float32)))
        nodes["y"].attributes["perm"] = list(np.arange(1))

    after = changed(small("k = Neg (x) y = Transpose <perm = [0]> (k)"), change)
    assert onnx.numpy_helper.to_array(onnx.parser.parse_model(after).graph.node[0].attribute[0].t).tolist() == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        '<ir_version: 3, opset_import: ["" : 9]> g (float[2] x) => (float[2] y) { y = Add (x, x) }',
        '<ir_version: 8, opset_import: ["" : 9, "l" : 1]> g (float[2] x) => (float[2] z) { z = l.F (x) }'
        '<domain: "l", opset_import: ["" : 9]> F (x) => (y) { y = Add (x, x) }',
    ],
)
def test_a_weight_is_added_where_there_are_no_plain_initializers(text):
    def change(edit, nodes):
        nodes["y"].set_operand(1, Builder.before(nodes["y"]).constant(np.ones(2, np.float32), "w"))

    model = onnx.parser.parse_model(changed(text, change))
    onnx.checker.check_model(model, full_check=True)
    assert run(model, {"x": np.zeros(2, np.float32)})[0].tolist() == [1, 1]
