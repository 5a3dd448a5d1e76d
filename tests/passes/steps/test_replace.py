"""`--replace`, and the attributes that a pattern leaves open."""

import onnx
import pytest

import onnx_lsp
from onnx_lsp.passes.steps.registry import all_steps
from onnx_lsp.text.syntax.text import Span
from tests.edits import snapshot_of, transformed
from tests.running.conftest import in_process as in_process
from tests.support import HEADER, cli

GEMM = "t = MatMul (a, b) y = Add (t, c)", "y = Gemm (a, b, c)"


def model(nodes, values=""):
    return f"{HEADER}g (float[2,2] x, float[2,2] w) => (float[] out) {values} {{\n  {nodes}\n}}\n"


def replaced(nodes, *texts, values=""):
    edited = onnx_lsp.edit(model(nodes, values), replace=texts, verify=False)
    return " ".join(edited.text.partition("out) ")[2].split()).strip("{ }")


@pytest.mark.parametrize(
    ("nodes", "texts", "after"),
    [
        ("m = MatMul (x, w) out = Add (x, m)", GEMM, "out = Gemm (x, w, x)"),
        (
            "m = MatMul (x, w) [sum] s = Add (m, x) out = Mul (s, m)",
            GEMM,
            "m = MatMul (x, w) [sum] s = Gemm (x, w, x) out = Mul (s, m)",
        ),
        (
            "a = LeakyRelu <alpha = 0.5> (x) out = LeakyRelu (a)",
            ("y = LeakyRelu <...> (x)", "y = Elu <alpha = @alpha> (x)"),
            "a = Elu <alpha = 0.5> (x) out = Elu <alpha = 0.01> (a)",
        ),
        (
            "a = Gemm <transA = 1> (x, w) out = Gemm <alpha = 2.0> (a, w)",
            ("y = Gemm <...> (a, b)", "t = Gemm <...> (a, b) y = Neg (t)"),
            "a_t = Gemm <transA = 1> (x, w) a = Neg (a_t) out_t = Gemm <alpha = 2.0> (a, w) out = Neg (out_t)",
        ),
        (
            "a = Gemm <transA = 1, alpha = 3.0> (x, w) out = Gemm <alpha = 2.0> (a, w)",
            ("y = Gemm <transA = 1, ...> (a, b)", "t = Transpose (a) y = Gemm <...> (t, b)"),
            "a_t = Transpose (x) a = Gemm <alpha = 3.0> (a_t, w) out = Gemm <alpha = 2.0> (a, w)",
        ),
        (
            "a = Softmax <axis = 0> (x) b = Softmax <axis = 1> (a) out = Softmax <axis = 1> (b)",
            ("t = Softmax <axis = @k> (x) y = Softmax <axis = @k> (t)", "y = LogSoftmax <axis = @k> (x)"),
            "a = Softmax <axis = 0> (x) out = LogSoftmax <axis = 1> (a)",
        ),
        (
            "a = Relu (x) b = Relu (a) out = Relu (b)",
            ("t = Relu (x) y = Relu (t)", "y = Abs (x)"),
            "b = Abs (x) out = Relu (b)",
        ),
        (
            "a = Neg (x) b = Abs (a) out = Add (a, b)",
            ("t = Neg (x) y = Abs (t)", "t = Sin (x) y = Cos (t)"),
            "a = Neg (x) b_t = Sin (x) b = Cos (b_t) out = Add (a, b)",
        ),
        (
            "k = Constant <value_float = 2.0> () out = Pow (x, k)",
            ("two = Constant <value = float {2}> () y = Pow (x, two)", "y = Mul (x, x)"),
            "out = Mul (x, x)",
        ),
        (
            "s, t = Split <num_outputs = 2> (x) out = Relu (s)",
            ("u, v = Split <...> (x) y = Relu (u)", "r = Relu (x) y, v = Split <...> (r)"),
            "out_r = Relu (x) out, t = Split <num_outputs = 2> (out_r)",
        ),
        (
            "[one] a = Sin (x) [two] b = Cos (x) out = Add (a, b)",
            ("y = Sin (x) z = Cos (x)", "y = Tan (x) z = Tanh (x)"),
            "[one] a = Tan (x) [two] b = Tanh (x) out = Add (a, b)",
        ),
        (
            "a = Neg (x) out = Neg (a)",
            ("y = Neg (x)", "g (x) => (y) <float w = {-1}> { y = Mul (x, w) }"),
            "<float w_2 = {-1.0}> { a = Mul (x, w_2) out = Mul (a, w_2)",
        ),
    ],
)
def test_what_takes_the_patterns_place(nodes, texts, after):
    assert replaced(nodes, *texts) == after


@pytest.mark.parametrize(
    ("nodes", "texts", "words"),
    [
        ("out = Relu (x)", ("y = Neg (x)", "y = Abs (x)"), "does not occur$"),
        ("out = Elu <alpha = 2.0> (x)", ("y = Elu (x)", "y = Abs (x)"), "Elu of `out` had the same `alpha`"),
        ("out = Relu (x)", ("y = Relu (x)", "z = Abs (x)"), "such as `y`"),
        ("out = Relu (x)", ("y = Relu (x)", "y = Add (x, w)"), "reads `w`"),
        ("out = Relu (x)", ("y = Relu (x)", "y = Abs (x"), "replacement has a syntax error"),
        ("out = Relu (x)", ("y = Relu <...> (x)", "y = Elu <alpha = @alpha> (x)"), "no nodes of the pattern"),
        (
            "a = Elu (x) out = Elu (a)",
            ("t = Elu <...> (x) y = Elu <...> (t)", "y = Elu <alpha = @alpha> (x)"),
            "2 nodes",
        ),
        ("out = Relu (x)", ("y = Relu (x)", "y = Not (x)"), "would put an error"),
        ("a, m = Dropout (x) out = Where (m, a, x)", ("y, m = Dropout (x)", "y = Abs (x)"), "lacks a result"),
        ("out = Transpose (x)", ("y = Transpose <perm = [2, 1, 0]> (x)", "y = Abs (x)"), "another rank"),
    ],
)
def test_what_is_refused(nodes, texts, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        replaced(nodes, *texts)


def test_it_reaches_bodies_and_functions_and_imports_a_new_domain():
    text = (
        '<ir_version: 10, opset_import: ["" : 21, "my" : 1]> g (bool c, float[2] x) => (float[2] y) {'
        " y = If <then_branch = a () => (float[2] p) { p = Elu (x) },"
        " else_branch = b () => (float[2] q) { q = my.F <k = 2.0> (x) }> (c) }\n"
        '<domain: "my", opset_import: ["" : 21]> F <k> (x) => (y) { y = Elu <alpha: float = @k> (x) }'
    )
    texts = "y = Elu <...> (x)", "y = com.microsoft.QuickGelu <alpha = @alpha> (x)"
    edited = onnx_lsp.edit(text, replace=texts, verify=False)
    onnx.checker.check_model(edited.to_proto())
    assert all(f"QuickGelu <{each}> (x)" in edited.text for each in ("alpha = 1.0", "alpha: float = @k"))


def test_the_heir_keeps_the_metadata_and_a_dropped_result_its_type_no_longer():
    proto = onnx.parser.parse_model(model("[n] out, mask = Dropout (x)", "<bool[2,2] mask>"))
    proto.graph.node[0].doc_string = "why"
    proto.graph.node[0].metadata_props.add(key="namespace", value="layer")
    graph = (
        onnx_lsp.edit(proto, replace=("y, m = Dropout (x)", "t = Neg (x) y = Neg (t)"), verify=False).to_proto().graph
    )
    assert [(n.name, n.doc_string, len(n.metadata_props)) for n in graph.node] == [("", "", 0), ("n", "why", 1)]
    assert not graph.value_info


def test_a_node_may_omit_its_first_result():
    text = HEADER + 'g (float[2,1,1] x, float[1,3,1] w) => (float[] h) { "", h = GRU <hidden_size = 1> (x, w, w) }'
    texts = '"", y = GRU <...> (x, w, r)', 't = Neg (x) "", y = GRU <...> (t, w, r)'
    assert [n.op_type for n in onnx_lsp.edit(text, replace=texts, verify=False).to_proto().graph.node] == ["Neg", "GRU"]


def test_a_functions_default_is_carried_over():
    text = (
        '<ir_version: 10, opset_import: ["" : 21, "my" : 1]> g (float[2] x) => (float[2] y) { y = my.F (x) }\n'
        '<domain: "my", opset_import: ["" : 21]> F <k: float = 0.25> (x) => (y) { y = Elu <alpha: float = @k> (x) }'
    )
    edited = onnx_lsp.edit(text, replace=("y = my.F <...> (x)", "y = Elu <alpha = @k> (x)"), verify=False)
    assert edited.to_proto().graph.node[0].attribute[0].f == 0.25


def test_an_operator_of_another_opset_is_neither_found_nor_written():
    def at(opset, node):
        return f'<ir_version: 8, opset_import: ["" : {opset}]> g (float[2,2,2] x) => (float[] y) {{ y = {node} (x) }}'

    old, new = at(11, "Softmax <axis = 1>"), at(13, "Softmax <axis = @k>")
    assert (len(onnx_lsp.find(new, old)), len(onnx_lsp.find("y = Softmax <axis = @k> (x)", old))) == (0, 1)
    with pytest.raises(onnx_lsp.OnnxLspError, match="not the same as at opset 11"):
        onnx_lsp.edit(old, replace=("y = Softmax <axis = @k> (x)", new), verify=False)


def test_the_command_takes_a_file_and_proves_the_result(tmp_path, in_process):
    source, pattern, target = (tmp_path / name for name in ("m.onnxtxt", "p.onnxtxt", "out.onnx"))
    source.write_text(model("m = MatMul (x, w) out = Add (m, x)"))
    pattern.write_text(GEMM[0])
    result = cli("edit", "--replace", pattern, GEMM[1], source, "-o", target)
    assert "replaced 1 occurrence" in result.stderr and "gives the same results" in result.stderr
    assert [node.op_type for node in onnx.load(target).graph.node] == ["Gemm"]
    assert "not the same" in cli("edit", source, "--replace", pattern, "y = Gemm (b, a, c)", "-o", target).stderr


def test_a_rule_in_a_comment_is_offered_on_its_line():
    text = model(f"# {GEMM[0]} ==> {GEMM[1]}\n  m = MatMul (x, w)\n  out = Add (m, x)")
    offers, at = all_steps()["replace"].offers, text.index("==>")
    (offer,) = offers(snapshot_of(text).model, Span(at, at))
    assert "out = Gemm (x, w, x)" in transformed(text, "replace", offer.argument)
    assert not list(offers(snapshot_of(text).model, Span(len(text) - 5, len(text) - 5)))


def test_find_takes_any_attributes_and_names_the_one_in_the_way(tmp_path):
    text = model('a = Elu <alpha = 2.0> (x) b = Elu (w) out = Add (a, b)  # "..."')
    assert len(onnx_lsp.find("y = Elu <...> (x)", text)) == 2
    for operands in ("p, q", "q, p"):
        (match,) = onnx_lsp.find(f"p = Elu (u) q = Elu <...> (v) y = Add ({operands})", text)
        assert match.values["p"] == "b"
    (tmp_path / "m.onnxtxt").write_text(text)
    result = cli("find", "y = Elu <alpha = 3.0> (x)", tmp_path / "m.onnxtxt")
    assert (result.exit_code, "had the same `alpha`" in result.stderr) == (1, True)
