"""`onnx-lsp edit`, and faults that changes once had."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_lsp
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.text import Edit, apply_edits
from tests.edits import act, after_fix, check_action, edited, snapshot_of, tidy, transformed
from tests.files.workspace.models import affine_result, save_affine
from tests.passes.extraction.support import checked, selection
from tests.random_models import run
from tests.support import HEADER, analysis, cli

pytestmark = pytest.mark.usefixtures("here")
MODEL = tidy("""
    <ir_version: 7, opset_import: ["" : 11]>
    g (float[N,1,M] x, float[M] shift) => (float[N,M] y) {
      spare = Abs (x)
      s = Squeeze <axes = [1]> (x)  # flat
      y = Add (s, shift)
    }
    """)
STEPS = ("--fix", "--opset", "13", "--dim", "N=2", "--dim=M=3", "--outputs", "s")


def at(opset, graph):
    return f'<ir_version: 7, opset_import: ["" : {opset}]>\n{tidy(graph)}'


@pytest.mark.parametrize("source", ["m.onnxtxt", "m.onnx", "m.json"])
def test_steps_apply_in_order_to_any_format(source):
    Path("t.onnxtxt").write_text(MODEL)
    cli("convert", "t.onnxtxt", source)
    done = cli("edit", source, *STEPS, "--no-verify", "-o", "out.onnx")
    assert (done.exit_code, "do not depend on `shift`" in done.stderr) == (0, True)
    onnx.checker.check_model(model := onnx.load("out.onnx"), full_check=True)
    assert [node.op_type for node in model.graph.node] == ["Constant", "Squeeze"]
    assert "g (float[2,1,3] x) => (float[2,3] s)" in onnx.printer.to_text(model)
    assert (
        onnx_lsp.edit(source, fix=True, opset=13, dim={"N": 2, "M": 3}, outputs=["s"]).to_proto().graph.node
        == model.graph.node
    )
    assert cli("edit", source, "--outputs", "spare", "--fix", "-o", "-").exit_code == 0
    assert cli("edit", source, "--fix", "--outputs", "spare", "-o", "-").exit_code == 2


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ((), "Give a step"),
        (("--opset",), "takes a whole number"),
        (("--opset", "3"), "only from and to opsets 7"),
        (("--dim", "n=2"), "did you mean `N`"),
        (("--dim", "N"), "not NAME=SIZE"),
        (("--outputs", "ss"), "did you mean `s`"),
        (("--fix=3",), "takes no value"),
        (("--inline", "s"), "no call of a local function"),
        (("--free-size", "x:7"), "no axis of an input"),
        (("--simplfy",), "No such option"),
    ],
)
def test_a_refusal_writes_nothing(steps, words):
    Path("m.onnxtxt").write_text(MODEL)
    done = cli("edit", "m.onnxtxt", *steps, "-o", "out.onnx")
    assert (done.exit_code, words in done.stderr, Path("out.onnx").exists()) == (2, True, False), done.stderr


def test_force_lets_a_step_add_an_error():
    Path("m.onnxtxt").write_text(MODEL.replace("float[M] shift", "float[4] shift"))
    assert "--force" in cli("edit", "m.onnxtxt", "--dim", "M=3", "-o", "out.onnx").stderr
    done = cli("edit", "m.onnxtxt", "--dim", "M=3", "--force", "-o", "out.onnx")
    assert (done.exit_code, "it has 1 error" in done.stderr) == (0, True)


@pytest.mark.parametrize("data", [None, "m.onnx.data"])
def test_a_model_is_edited_in_place_with_its_weights(data):
    save_affine("m.onnx", data=data)
    assert cli("edit", "m.onnx", "--outputs", "t", "-o", "m.onnx").exit_code == 0
    assert (affine_result("m.onnx"), len(list(Path().iterdir()))) == (20, 3 if data else 1)  # the old data stays


def test_a_remark_follows_an_attribute_that_becomes_an_operand_and_back():
    old = at(11, "g (float[2,3,1] x) => (float[2,3] y) {\n  y = Squeeze <\n    axes = [2]  # the last\n  > (x)\n}\n")
    nodes = "  # the last\n  y_axes = Constant <value = int64[1] {2}> ()\n  y = Squeeze (x, y_axes)\n"
    new = transformed(old, "opset", 13)
    assert nodes in new
    assert transformed(old.replace(": 11", ": 13"), "fix") == new
    back = transformed(new.replace("> ()", "> ()  # beside"), "opset", 11)
    assert "{\n  # the last\n  # beside\n  y = Squeeze <axes = [2]> (x)\n}" in back


def test_a_remark_outlives_its_directive_and_its_declaration():
    graph = "g (float[N] x) => (float[N] y) <\n  float[N] a  # the inner one\n> { a = Neg (x) y = Neg (a) }"
    assert transformed("# onnx-lsp: dims = { N = 2 }  # as deployed\n" + graph, "dim", {"N": 2}).startswith(
        "# as deployed\ng"
    )
    assert "# the inner one" in transformed(graph, "strip-types")
    check_action(
        "Remove the unused ignore", "y = Neg (x)  # onnx-lsp: ignore[$0unknown-operator]  # why", "y = Neg (x)  # why"
    )


def test_taking_the_references_version_keeps_a_setting_beside_the_node(here):
    Path("r.onnxtxt").write_text("g (float[N] x) => (float[N] y) { y = Neg (x) }")
    text = '# onnx-lsp: reference = "r.onnxtxt"\n'
    text += "g (float[N] x) => (float[N] y) {\n  a = Abs (x)  # onnx-lsp: dims = { N = 2 }\n  y = Neg (a)\n}"
    snapshot = analysis(text, here / "m.onnxtxt")
    assert after_fix(snapshot, snapshot.findings[0].fixes[0]) == text.replace("a = Abs (x)  ", "").replace("(a)", "(x)")


def test_no_edit_writes_a_bound_size_unasked():
    graph = "g (float[N,4] x) => (float[N,4] y) <float[N,4] a> {\n  $a = Neg (x)\n  y = Abs (a)$\n}\n"
    snapshot, site, indexes = selection(f"# onnx-lsp: dims = {{ N = 2 }}\n{HEADER}{graph}")
    outlined = snapshot_of(transformed(snapshot, "outline", snapshot.model.nodes_of(site, indexes)))
    assert transformed(outlined, "inline-functions") == snapshot.text


BRANCHES = (
    "<then_branch = t () => ({0} p{1}) {{ p{1} = Neg ({1}) }}, else_branch = e () => ({0} q{1}) {{ q{1} = Abs ({1}) }}>"
)


@pytest.mark.parametrize(
    ("types", "selected", "other"),
    [
        (("float[2,3]", "float[2,3,4]"), "Transpose <perm = [1, 0]> (a)", "Transpose (b)"),
        (("float[1,1,5]", "float[1,1,5,5]"), "Conv <kernel_shape = [5]> (a, a)", "Conv (b, b)"),
        (("float[1,1,5]", "float[1,1,5,5]"), "Conv <strides = [1]> (a, a)", "Conv (b, b)"),
        (
            ("float[2]", "int64[2]"),
            f"If (c) {BRANCHES.format('float[2]', 'a')}",
            f"If (c) {BRANCHES.format('int64[2]', 'b')}",
        ),
    ],
)
def test_only_nodes_that_the_function_stands_for_are_replaced(types, selected, other):
    graph = f"g ({types[0]} a, {types[1]} b, bool c) => (float[] x, float[] y, {types[1].split('[')[0]}[] z) {{\n"
    same = selected.replace("pa", "p2").replace("qa", "q2")
    snapshot, site, indexes = selection(f"{HEADER}{graph}$x = {selected}$\ny = {same}\nz = {other}\n}}")
    after = transformed(snapshot, "outline-all", snapshot.model.nodes_of(site, indexes))
    assert ("y = local.Block" in after, f"z = {other}" in after) == (True, True)


@pytest.mark.parametrize("node", ["Clip (x, k, k)", "Pad (x, pads, k)"])
def test_a_double_is_not_rounded_into_an_attribute(node):
    text = at(13, f"g (double[2] x) => (double[?] y) <double k = {{0.1}}, int64[2] pads = {{1, 1}}> {{ y = {node} }}")
    spelt_out = ReferenceEvaluator(checked(transformed(text, "opset", 10)))
    assert spelt_out.run(None, {"x": np.float64([-1, 1])})[0][0] == 0.1
    assert "0.5" in checked(transformed(text.replace("0.1", "0.5"), "opset", 10)).graph.node[0].__str__()


def test_softmax_keeps_working_on_an_empty_tensor():
    text = at(11, "g (float[N,S,3] x) => (float[N,S,3] y) { y = Softmax <axis = 1> (x) }")
    assert run(checked(transformed(text, "opset", 14)), {"x": np.zeros((2, 0, 3), np.float32)})[0].shape == (2, 0, 3)
    with pytest.raises(onnx_lsp.OnnxLspError, match="opset 14"):
        transformed(text, "opset", 13)
    assert run(checked(transformed(text.replace("S,", "4,"), "opset", 13)), {"x": np.zeros((0, 4, 3), np.float32)})[
        0
    ].shape == (0, 4, 3)


def test_a_function_is_extracted_at_a_bare_cursor():
    text = HEADER + "g (float x) => (float y) { y = N$0eg (x) }"
    assert "y = local.Block (x)" in act(text, "Extract this node into a function", ["refactor.extract.function"])


def test_outlining_is_no_difference_if_the_user_says_so(here):
    examples = Path(__file__).parents[3] / "examples"
    Path("attention_reference.onnxtxt").write_text((examples / "attention_reference.onnxtxt").read_text())
    text = (examples / "attention.onnxtxt").read_text()
    Path("m.onnxtxt").write_text(outlined := onnx_lsp.edit(text, outline=["scores"]).text)
    snapshot = analysis(outlined, here / "m.onnxtxt")
    (finding,) = snapshot.findings
    assert (finding.code, "only the functions differ" in finding.message) == ("reference-mismatch", True)
    accepted = after_fix(snapshot, finding.fixes[0])
    assert analysis(accepted, here / "m.onnxtxt").findings == []

    done = cli("compare", "m.onnxtxt", "attention_reference.onnxtxt")
    assert (done.exit_code, "--inline-functions" in done.stderr) == (1, True)
    assert cli("compare", "attention_reference.onnxtxt", "m.onnxtxt", "--inline-functions").exit_code == 0


def test_with_functions_inlined_a_difference_stands_on_the_call_or_its_own_line():
    graph = "g (float x) => (float y) {\n  a = %s\n  b = Sin (a)\n  y = %s (b)\n}\n"
    function = '<domain: "f", opset_import: ["" : 21]>\nF (p) => (r) {\n  q = Abs (p)\n  r = %s (q)\n}\n'
    reference = HEADER + graph % ("Abs (x) n = Neg (a)", "Cos")
    header, reference = HEADER.replace("21", '21, "f" : 1'), reference.replace("Sin (a)", "Sin (n)")
    for inner, outer, lines in (("Neg", "Cos", []), ("Exp", "Cos", [3]), ("Neg", "Tan", [5])):
        model = header + graph % ("f.F (x)", outer) + function % inner
        assert [each.line for each in onnx_lsp.compare(model, reference, inline_functions=True).differences] == lines


LOCAL = '<ir_version: 10, opset_import: ["" : 11, "local" : 1]>\n'
FUNCTION = '\n<domain: "local", opset_import: ["" : 11]>\n'
CALLER = LOCAL + "g (float[2,2,2] x, bool c) => (float[2,2,2] y) { t = Neg (x) y = local.F (t, c) }" + FUNCTION
GIVEN_BRANCHES = "r = If (q) <then_branch: graph = @b, else_branch: graph = @b>"
BRANCHES = (
    "If (q) <then_branch = a () => (float[N] t) { t = Neg (p) }, else_branch = b () => (float[N] e) { e = Abs (p) }>"
)


@pytest.mark.parametrize("names", [["a", "y"], ["y", "a"]])
def test_outputs_come_in_the_order_given_and_keep_what_they_carry(names):
    declared = '<float[] a  # onnx-lsp: carry v1 value {"doc_string": "kept"}\n>'
    text = f"{HEADER}g (float[2] x) => (float[2] y) {declared} {{ a = Neg (x) y = Abs (a) }}"
    onnx.checker.check_model(model := onnx_lsp.edit(text, outputs=names).to_proto(), full_check=True)
    assert [(each.name, each.doc_string) for each in model.graph.output] == [(n, "kept" * (n == "a")) for n in names]


def test_an_output_of_unknown_rank_gets_a_note():
    text = HEADER + "g (float[2] x, int64[?] s) => (float[2] y) { a = Reshape (x, s) y = Neg (x) }"
    assert "the rank of `a` is not known" in onnx_lsp.edit(text, outputs=["a"]).notes[0]


def test_a_graph_that_is_an_attributes_default_keeps_its_meaning():
    default = "b: graph = b () => (float[2,2,2] o) { o = Softmax (t) }"
    text = f"{CALLER}F <{default}> (p, q) => (r) {{ t = Neg (p) {GIVEN_BRANCHES} }}"
    assert onnx_lsp.edit(text, fix=True).text == text
    with pytest.raises(onnx_lsp.OnnxLspError, match="default in `F` has Softmax"):
        onnx_lsp.edit(text, opset=13)
    with pytest.raises(onnx_lsp.OnnxLspError, match="reads `t`"):
        onnx_lsp.edit(text, inline_functions=True)


def test_functions_at_two_versions_of_a_domain_are_not_merged():
    text = LOCAL + "g (float[2] x) => (float[2] y) { a = local.F1 (x) y = local.F2 (a) }"
    text += "".join(
        f'<domain: "local", opset_import: ["my" : {n}]> F{n} (p) => (r) {{ r = my.Op (p) }}' for n in (1, 2)
    )
    with pytest.raises(onnx_lsp.OnnxLspError, match="opset 2 is not the same as at opset 1"):
        onnx_lsp.edit(text, inline_functions=True)


def test_an_inlined_body_shares_no_name_of_a_value_or_a_size():
    nodes = "a = local.F (z, c) b = local.G (a) y = local.F (b, c)"
    text = LOCAL + f"g (float[N] x, float[3] z, bool c) => (float[N] w, float[3] y) {{ w = Neg (x) {nodes} }}"
    text += f"{FUNCTION}F (p, q) => (r) {{ r = {BRANCHES} }}{FUNCTION}G (p) => (r) {{ t = Exp (p) r = Relu (t) }}"
    given = {"x": np.ones(2, "f"), "z": np.ones(3, "f"), "c": np.array(True)}
    after = onnx_lsp.edit(text, inline_functions=True, dim={"N": 2}).text
    np.testing.assert_equal(run(checked(after), given), run(checked(text), given))


def test_very_many_edits_reach_the_editor_as_one():
    nodes = "".join(f"  v{n + 1} = Neg (v{n})\n  spare{n} = Abs (v{n})\n" for n in range(2100))
    text = f"{HEADER}g (float[2] v0) => (float[2] v2100) {{\n{nodes}}}\n"
    snapshot = snapshot_of(text)
    edits = [Edit(node.span, "") for node in snapshot.model.nodes("Abs")]
    (one,) = View(snapshot).text_edits(edits)
    assert edited(text, [one]) == apply_edits(text, edits)
