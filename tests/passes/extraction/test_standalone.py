import re

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp import OnnxLspError
from tests.passes.extraction.support import checked, clean, computed, cut
from tests.support import HEADER

CHAIN = f"""{HEADER}g (float[N,2] x, float[2] b) => (float[N,2] y) <float[2] w = {{2, 3}}, float[2] idle = {{0, 0}}> {{
  [scale] scaled = Mul (x, w)
  [shift] shifted = Add (scaled, b)
  active = Relu (shifted)
  y = Sub (active, scaled)
}}
"""
BRANCH = f"""{HEADER}g (float[2] x, bool c) => (float[2] y) <float[2] w = {{2, 3}}> {{
  a = Neg (x)
  b = Abs (x)
  y = If (c) <
    then_branch = yes () => (float[2] out) {{
      t = Mul (a, w)
      u = Add (t, b)
      out = Neg (u)
    }},
    else_branch = no () => (float[2] out) {{
      t = Relu (b)
      out = Neg (t)
    }}
  >
}}
"""
FUNCTIONS = """<ir_version: 10, opset_import: ["" : 21, "local" : 1, "ai.onnx.ml" : 3]>
g (float[N,2] x) => (float[N,2] y) {
  a = local.F:double (x)
  b = local.F:leaky <slope = 0.5> (a)
  y = ai.onnx.ml.Binarizer (b)
}
# Twice the input.
<domain: "local", overload: "double", opset_import: ["" : 21, "local" : 1]>
F (x) => (y) { y = local.Plus (x, x) }
<domain: "local", opset_import: ["" : 21]>
Plus (p, q) => (r) { r = Add (p, q) }
<domain: "local", overload: "leaky", opset_import: ["" : 21]>
F <slope, axis, alpha: float = 2> (x, low) => (y) {
  l = LeakyRelu <alpha: float = @slope> (x)
  e = Elu <alpha: float = @alpha> (l)
  c = Clip (e, low)
  y = Softmax <axis: int = @axis> (c)
}
"""


def signature(part):
    return re.sub(r"\(\s+|\s+\)", lambda m: m[0].strip(), " ".join(part.text.split())).split("_part ")[1].split(" {")[0]


def test_a_cut_keeps_comments_and_takes_only_what_it_needs():
    part = cut(
        """
        # About the whole.
        <ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3], metadata_props: ["k" : "v"]>
        g (float[N,2] x) => (float[N,2] y) <
        \tfloat[2] idle = {0, 0},
        \t# Learnt.
        \tfloat[2] w = {2, 3}  # by hand
        > {
        \ta = Neg (x)  # not this
        \t# The scale.
        \tb   = Mul (a, w)  # beside

        \tc = Elu <
        \t\talpha = 0.5  # inside
        \t> (b)
        \ty = Abs (c)
        }
        """,
        ["a"],
        ["c"],
    )
    assert part.text == clean("""
        <ir_version: 10, opset_import: ["" : 21], metadata_props: ["k" : "v"]>
        g_part (float[N,2] a) => (float[N,2] c) <
        \t# Learnt.
        \tfloat[2] w = {2, 3}  # by hand
        > {
        \t# The scale.
        \tb   = Mul (a, w)  # beside

        \tc = Elu <
        \t\talpha = 0.5  # inside
        \t> (b)
        }
        """)


def test_named_inputs_come_first_and_the_rest_is_reported():
    part = cut(CHAIN, ["active", "b"], ["y"])
    assert part.inputs == ("active", "b", "x")
    assert part.notes == (
        "the cut also needs `x`, added after the inputs that were named",
        "the outputs do not depend on `b`",
    )


def test_everything_that_a_value_needs():
    part = cut(CHAIN, outputs="shifted")
    assert computed(part.text, x=[[1, 1]], b=[1, 0]) == [[[3, 3]]]
    assert "idle" not in part.text


def test_with_no_outputs_the_cut_ends_where_the_model_does():
    assert cut(CHAIN, ["scaled"]).outputs == ("y",)


def test_nodes_go_by_label_result_or_line():
    by_name = cut(CHAIN, nodes=["scale", "shifted"])
    assert (by_name.inputs, by_name.outputs) == (("x", "b"), ("scaled", "shifted"))
    assert cut(CHAIN, lines=range(3, 5)).text == by_name.text


def test_an_initializer_that_is_named_becomes_an_input():
    assert signature(cut(CHAIN, ["x", "w"], ["scaled"])) == "(float[N,2] x, float[2] w) => (float[N,2] scaled)"


def test_an_input_may_be_the_output():
    assert computed(cut(CHAIN, ["active"], ["active"]).text, active=[[1, 2]]) == [[[1, 2]]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CHAIN, {"outputs": ["shiftd"]}, "there is no value `shiftd`; did you mean `shifted`?"),
        (CHAIN, {"inputs": ["scaeld"], "outputs": ["y"]}, "there is no value `scaeld`; did you mean `scaled`?"),
        (CHAIN, {"outputs": ["shift"]}, "`shift` is a node, not a value; its result is `shifted`"),
        (CHAIN, {"outputs": [""]}, "there is no value ``"),
        (
            CHAIN,
            {"nodes": ["scal"]},
            "no node has the label or the result `scal`, and no block that path; did you mean `scale`?",
        ),
        (CHAIN, {"nodes": ["scale", "y", "active"]}, "not convex: values leave it and come back through `shift` (Add,"),
        (CHAIN, {"lines": range(1, 2)}, "there is no node on line 1"),
        (CHAIN, {"lines": range(90, 99)}, "there is no node on lines 90 to 98"),
        (CHAIN, {}, "say what to extract"),
        (CHAIN, {"outputs": ["y"], "nodes": ["y"]}, "say what to extract"),
        (CHAIN, {"outputs": ["y"], "dims": {"M": 1}}, "`M`"),
        (CHAIN.replace("(x, w)", "(x, w"), {"outputs": ["y"]}, "syntax error on line 3"),
        (BRANCH, {"outputs": ["t"]}, "the body `yes` on line 6 (scope `y.then_branch`) and the body `no` on line 11"),
        (BRANCH, {"outputs": ["t"], "scope": "yess"}, "no graph, body or function `yess`; did you mean `yes`?"),
        (BRANCH, {"nodes": ["a", "u"]}, "not in one graph: `a` is in the graph `g` on line 2 and `u` is in the body"),
        (BRANCH, {"inputs": ["u"], "outputs": ["y"]}, "no one graph can see all of these values"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(text, options, message):
    with pytest.raises(OnnxLspError, match=re.escape(message)):
        onnx_lsp.extract(text, **options)


def test_a_boundary_that_onnx_cannot_infer_has_its_type():
    part = cut(
        f"""{HEADER}g (float[N,M] x) => (float[?] y) <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
          shape = Shape (x)
          count = ReduceProd (shape)
          flat = Reshape (x, count)
          y = Relu (flat)
        }}""",
        ["flat"],
    )
    assert signature(part) == "(float[M_times_N] flat) => (float[M_times_N] y)"


def test_an_unknown_type_or_rank_is_named_and_the_cut_is_still_written():
    part = onnx_lsp.extract(
        """<ir_version: 10, opset_import: ["" : 21, "mine" : 1]>
        g (float[2] x, int64[?] s) => (float[2] y) {
          odd = mine.Op (x)
          any = Reshape (x, s)
          y = Add (odd, any)
        }""",
        nodes=["y"],
    )
    assert signature(part) == "(odd, float[] any) => (float[2] y)"
    assert [problem.partition(" is not known")[0] for problem in part.problems] == [
        "the type of `odd`",
        "the rank of `any`",
    ]


def test_captured_values_become_inputs_and_captured_weights_go_along():
    part = cut(BRANCH, nodes=["y"])
    assert part.inputs == ("c", "a", "b")
    assert computed(part.text, c=True, a=[1, 1], b=[1, 1]) == [[-3, -4]]


def test_a_cut_inside_a_body_takes_what_it_needs_from_outside():
    assert computed(cut(BRANCH, outputs=["u"]).text, x=[1, -1]) == [[-1, 4]]
    assert cut(BRANCH, lines=range(7, 9)).inputs == ("a", "b")
    assert computed(cut(BRANCH, ["b"], ["t"], scope="y.else_branch").text, b=[1, -1]) == [[1, 0]]


def test_a_body_input_may_have_the_name_of_an_outer_value():
    part = cut(
        f"""{HEADER}g (float[2] x, int64 n) => (float[2] y) {{
          a = Neg (x)
          y = Loop (n, "", x) <body = step (int64 i, bool c, float[2] x) => (bool d, float[2] z) {{
            d = Identity (c)
            z = Add (x, a)
          }}>
        }}""",
        ["x"],
        ["z"],
    )
    assert part.inputs == ("x", "x_2")
    assert computed(part.text, x=[10, 10], x_2=[1, 2]) == [[9, 8]]


def test_a_body_may_not_define_a_name_that_is_now_an_input():
    text = BRANCH.replace("(float[2] y)", "(float[2] z)").replace("  >\n", "  >\n  t = Sin (x)\n  z = Add (y, t)\n")
    assert computed(cut(text, ["t"], ["z"]).text, t=[10, 10], x=[1, 1], c=False) == [[9, 9]]


def test_one_result_of_a_split_may_be_an_input():
    part = cut(
        f"""{HEADER}g (float[4] x) => (float[2] y) {{
          a, b = Split <num_outputs = 2> (x)
          y = Sub (a, b)
        }}""",
        ["a"],
    )
    assert computed(part.text, a=[10, 10], x=[1, 2, 3, 4]) == [[7, 6]]


def test_results_that_nothing_reads_are_outputs_only_if_the_node_has_no_other():
    text = f"""{HEADER}g (float[4] x) => (float[2] y) {{
      a, b = Split <num_outputs = 2> (x)
      c, d = Split <num_outputs = 2> (x)
      y = Neg (a)
    }}"""
    assert cut(text, nodes=["a", "c"]).outputs == ("a", "c", "d")


def test_only_the_overloads_and_opsets_that_are_called_go_along():
    model = checked((part := cut(FUNCTIONS, outputs=["a"])).text)
    assert [(f.name, f.overload) for f in model.functions] == [("F", "double"), ("Plus", "")]
    assert [opset.domain for opset in model.opset_import] == ["", "local"]
    assert "# Twice the input." in part.text
    assert [f.overload for f in checked(cut(FUNCTIONS, nodes=["b"]).text).functions] == ["leaky"]


def test_a_cut_inside_a_function_is_that_of_its_call():
    part = cut(FUNCTIONS, outputs=["y"], scope="local.F:leaky")
    assert signature(part) == "(float[N,2] x) => (float[N,2] y)"
    assert all(code in part.text for code in ("<alpha = 0.5>", "<alpha: float = 2>", 'Clip (e, "")', "Softmax (c)"))
    assert part.notes == ("types and attributes are those of the call on line 4",)


def test_constants_are_copied_but_random_draws_are_not():
    part = cut(
        f"""{HEADER}g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {{1, 2, 3, 4}}> {{
          two = Constant <value_float = 2.0> ()
          turned = Transpose (w)
          doubled = Mul (turned, two)
          noise = RandomNormalLike (w)
          y = Sum (x, doubled, noise)
        }}""",
        nodes=["y"],
    )
    assert computed(part.text, x=[[0, 0], [0, 0]], noise=[[0, 0], [0, 1]]) == [[[2, 6], [4, 9]]]


def test_a_long_chain_of_constants_needs_no_recursion():
    nodes = "".join(f"c{i + 1} = Neg (c{i})\n" for i in range(3000))
    text = f"{HEADER}g (float x) => (float y) <float c0 = {{1}}> {{\n{nodes}y = Add (x, c3000) }}"
    assert cut(text, nodes=["y"]).inputs == ("x",)


def test_an_input_keeps_its_default():
    text = f"{HEADER}g (float x, float k = {{2}}, float m) => (float y) <float m = {{3}}> {{ y = Sum (x, k, m) }}"
    part = cut(text, nodes=["y"])
    assert (computed(part.text, x=1), computed(part.text, x=1, k=0, m=0)) == ([6], [1])


def test_before_ir_version_4_initializers_are_inputs_too():
    part = cut(
        """<ir_version: 3, opset_import: ["" : 8]>
        g (float[2] x, float[2] w, float[2] idle) => (float[2] y) <float[2] w = {2, 3}, float[2] idle = {0, 0}> {
          n = Neg (w)
          y = Mul (x, n)
        }""",
        nodes=["y"],
    )
    assert [given.name for given in checked(part.text).graph.input] == ["x", "w"]
    assert computed(part.text, x=[1, 1]) == [[-2, -3]]


CACHE = f"""{HEADER}g (float[past,2] old, float[seq,2] new) => (float[?,2] y) <float[1,2] row = {{0, 0}}> {{
  all = Concat <axis = 0> (old, new)
  more = Concat <axis = 0> (all, row)
  y = Concat <axis = 0> (more, new)
}}"""


def test_an_expression_gets_a_name_where_its_own_names_are_gone():
    part = cut(CACHE, ["all"], ["more"])
    assert signature(part).startswith('(float[past_plus_seq,2] all) => (float["past_plus_seq + 1", 2] more)')
    assert part.text.startswith("# past_plus_seq is past + seq in the whole model\n")
    shapes = onnx_lsp.infer_shapes(cut(CACHE, ["all", "new"]).text, dims={"past_plus_seq": 7, "seq": 2})
    assert shapes.shape("y") == (10, 2)


def test_an_expression_stays_where_its_names_are_still_inputs():
    assert 'float["past + seq", 2] all' in cut(CACHE, ["all", "old", "new"]).text


def test_a_size_that_follows_from_a_quotient_is_inferred_in_the_cut():
    pool = "MaxPool <kernel_shape = [2], strides = [2]>"
    text = f"{HEADER}g (float[1,1,H] x) => (float[1,1,?] y) {{ half = {pool} (x) y = {pool} (half) }}"
    assert signature(cut(text, ["half"])) == '(float[1,1,H_div_2] half) => (float[1, 1, "H_div_2 // 2"] y)'


def test_dims_fix_sizes_but_the_setting_does_not():
    assert signature(cut(CACHE, ["all"], ["all"], dims={"past": 3, "seq": 1})).startswith("(float[4,2] all)")
    part = cut("# onnx-lsp: dims = { past = 3, seq = 1 }\n" + CACHE, ["new"], ["new"])
    assert part.text.startswith("# onnx-lsp: dims = { seq = 1 }\n")
    assert "float[seq,2] new" in part.text


def test_an_input_that_is_a_shape_says_what_it_holds():
    text = f"{HEADER}g (float[N,2] x) => (float[N,2] y) {{ s = Shape (x) y = ConstantOfShape (s) }}"
    assert "# holds N, 2 in the whole model\n  int64[2] s\n" in cut(text, ["s"]).text


def test_sequences_cross_the_boundary():
    text = f"""{HEADER}g (float[N] x) => (float[?] y) {{
      s = SequenceConstruct (x, x)
      y = ConcatFromSequence <axis = 0> (s)
    }}"""
    assert signature(cut(text, ["s"])) == '(seq(float[N]) s) => (float["2 * N"] y)'


def test_text_with_no_header_gets_an_opset_at_which_it_is_valid():
    part = cut("g (float[1,2] x) => (float[2] y) { y = Squeeze <axes = [0]> (x) }", nodes=["y"])
    assert checked(part.text).opset_import[0].version == 11
    assert part.notes == ('the text names no opsets, so the cut imports ["" : 11]',)


def test_the_free_names_of_a_list_of_nodes_are_inputs():
    assert onnx_lsp.extract("a = Neg (x)\nb = Add (a, y)", ["y"], ["b"]).inputs == ("y", "x")


def test_crlf_and_a_byte_order_mark_change_nothing_else():
    plain = cut(BRANCH, outputs=["y"]).text
    assert cut("\ufeff" + BRANCH.replace("\n", "\r\n"), outputs=["y"]).text == plain.replace("\n", "\r\n")


def test_a_string_with_line_breaks_is_not_indented_anew():
    text = f"""{HEADER}g (bool c) => (string y) {{
      y = If (c) <then_branch = a () => (string s) {{
            s = Constant <value_string = "one
              # two"> ()
      }}, else_branch = b () => (string t) {{ t = Constant <value_string = ""> () }}>
    }}"""
    assert checked(cut(text, outputs=["s"]).text).graph.node[0].attribute[0].s == b"one\n              # two"


def test_directives_about_the_whole_stay_behind(tmp_path):
    (tmp_path / "ops.onnxtxt").write_text('<domain: "mine">\nTwice (float[N] x) => (float["2 * N"] y) {}')
    path = tmp_path / "model.onnxtxt"
    path.write_text("""# onnx-lsp: schemas = ["ops.onnxtxt"]
        <ir_version: 10, opset_import: ["" : 21, "mine" : 1]>
        g (float[N] x) => (float[?] y) {
          # onnx-lsp: reference = "model.onnxtxt"
          t = mine.Twice (x)  # onnx-lsp: ignore_weights = true
          unread = Abs (x)  # onnx-lsp: ignore[unused-value]
          y = Neg (t)
        }""")
    (tmp_path / ".git").mkdir()
    (tmp_path / "parts").mkdir()
    onnx_lsp.extract(path, nodes=["t", "unread", "y"]).save(target := tmp_path / "parts" / "part.onnxtxt")
    assert re.findall("onnx-lsp: (.*)", target.read_text()) == ['schemas = ["../ops.onnxtxt"]', "ignore[unused-value]"]
    assert onnx_lsp.infer_shapes(target).shape("t") == ("2 * N",)
    assert "schemas" not in onnx_lsp.extract(path, nodes=["y"]).text


def test_metadata_and_sparse_initializers_travel_with_their_items():
    model = onnx.parser.parse_model(CHAIN.replace("float[2] w = {2, 3}, ", ""))
    graph, helper = model.graph, onnx.helper
    values, indices = helper.make_tensor("w", 1, [1], [5]), helper.make_tensor("", 7, [1], [1])
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    graph.node[0].metadata_props.add(key="layer", value="0")
    graph.node[2].doc_string = "left behind"
    graph.input[0].doc_string, graph.doc_string = "the data", "the graph"
    graph.quantization_annotation.extend(onnx.TensorAnnotation(tensor_name=name) for name in ("scaled", "active"))
    model.training_info.add().algorithm.name = "left behind"
    part = onnx_lsp.extract(model, outputs=["shifted"])
    made = part.to_proto().graph
    assert (made.sparse_initializer, made.node[0], made.input[0]) == (
        graph.sparse_initializer,
        graph.node[0],
        graph.input[0],
    )
    assert (made.doc_string, [a.tensor_name for a in made.quantization_annotation]) == ("the graph", ["scaled"])
    assert "left behind" not in part.text


def test_a_carry_comment_after_the_closing_bracket_is_the_last_items():
    text = CHAIN.replace("{0, 0}> {", '{0, 0}> {  # onnx-lsp: carry v1 tensor {"doc_string": "kept"}')
    assert onnx_lsp.extract(text, outputs=["idle"]).to_proto().graph.initializer[0].doc_string == "kept"
    assert "kept" not in onnx_lsp.extract(text, outputs=["y"]).text


def test_weights_inside_a_proto_come_back_in_the_part():
    weights = onnx.numpy_helper.from_array(np.arange(4096, dtype=np.float32), "w")
    model = onnx.parser.parse_model(f"{HEADER}g (float[4096] x) => (float[4096] y) {{ n = Neg (x) y = Add (n, w) }}")
    model.graph.initializer.append(weights)
    assert onnx_lsp.extract(model, ["n"]).to_proto().graph.initializer[0].raw_data == weights.raw_data
