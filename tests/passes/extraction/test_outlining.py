import pytest

from onnx_lsp import OnnxLspError
from onnx_lsp.lint.analysis.reviewing import editor_of
from onnx_lsp.passes.steps.occurrences import other_occurrences
from tests.edits import transformed
from tests.passes.extraction.support import checked, clean, computed, selection

HEADER = '<ir_version: 10, opset_import: ["" : 21]> '


def outlined(text, everywhere=False):
    snapshot, site, indexes = selection(text)
    return transformed(snapshot, "outline-all" if everywhere else "outline", snapshot.model.nodes_of(site, indexes))


def main_nodes(text):
    return [f"{', '.join(n.output)} = {n.op_type} ({', '.join(n.input)})" for n in checked(text).graph.node]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_move_with_their_nodes_and_the_rest_is_untouched(newline):
    text = clean("""
        <ir_version: 10, opset_import: [ "" : 21 ]>
        g (float[2] x)=>(float[2] y) <
            float[2] w = {2, 3},  # stays
            float[2] b  # goes
        > {
            a=Neg(x)   # odd layout
            # Scale.
            $b = Mul (a, w)  # beside
            # onnx-lsp: target = "onnx"
            c = Relu (b)$
            # After.
            y = Add (c, a)
        }  # end
        """)
    assert outlined(text.replace("\n", newline)) == clean("""
        <ir_version: 10, opset_import: [ "" : 21, "local" : 1 ]>
        g (float[2] x)=>(float[2] y) <
            float[2] w = {2, 3}  # stays
        > {
            a=Neg(x)   # odd layout
            # onnx-lsp: target = "onnx"
            c = local.MulRelu (a, w)
            # After.
            y = Add (c, a)
        }  # end

        <domain: "local", opset_import: ["" : 21]>
        MulRelu (a, w) => (c) <
            float[2] b  # goes
        > {
            # Scale.
            b = Mul (a, w)  # beside
            c = Relu (b)
        }
        """).replace("\n", newline)


def test_nodes_on_one_line_and_the_only_declared_type():
    text = outlined(HEADER + "g (float x) => (float y) <float a> { $a = Neg (x) b = Abs (a)$ y = Sin (b) }")
    assert "g (float x) => (float y) { b = local.NegAbs (x) y = Sin (b) }" in text
    assert checked(text).functions[0].value_info[0].name == "a"


def test_an_old_model_gets_an_ir_version_with_functions_and_keeps_its_constants():
    text = outlined("""<ir_version: 3, opset_import: ["" : 8]>
        g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> { $y = Mul (x, w)$ }""")
    model = checked(text)
    assert (model.ir_version, [given.name for given in model.graph.input]) == (8, ["x"])
    assert computed(text, x=[3]) == [[6]]


def test_attribute_references_are_passed_on_and_the_name_is_new():
    text = outlined("""<ir_version: 10, opset_import: ["" : 21, "local" : 2]>
        g (float x) => (float y) { y = local.Block <slope = 0.5> (x) }
        <domain: "local", opset_import: ["" : 21]>
        Block <slope> (x) => (y) { $y = LeakyRelu <alpha: float = @slope> (x)$ }""")
    assert "y = local.Block_2 <slope: float = @slope> (x)" in text
    assert [(o.domain, o.version) for o in checked(text).functions[0].opset_import] == [("", 21), ("local", 2)]
    assert computed(text, x=-2) == [-1]


def test_text_with_no_header_is_refused():
    with pytest.raises(OnnxLspError, match="add a header"):
        outlined("g (float x) => (float y) { $y = Neg (x)$ }")


def test_every_other_occurrence_is_replaced_also_with_other_weights_and_interleaved():
    start = f"""{HEADER}g (float[1] x) => (float[1] y) <float[1] v = {{2}}, float[1] w = {{3}}> {{
      $a = Mul (x, v)
      b = Sub (a, x)$
      c = Mul (w, b)  # second
      early = Neg (c)
      late = Cos (b)
      d = Mul (b, v)
      e = Sub (c, b)
      f = Sub (d, late)
      y = Sum (e, f, early)
    }}"""
    text = outlined(start, everywhere=True)
    assert main_nodes(text) == [
        "a, b = MulSub (x, v)",
        "late = Cos (b)",
        "d = Mul (b, v)",
        "c, e = MulSub (b, w)",
        "early = Neg (c)",
        "f = Sub (d, late)",
        "y = Sum (e, f, early)",
    ]
    assert "# second" in text
    assert computed(text, x=[1]) == computed(start.replace("$", ""), x=[1])


def test_a_node_that_reads_an_occurrence_waits_for_its_call_with_the_edits_in_its_body():
    start = f"""{HEADER}g (float[1] x, bool k) => (float[1] y) {{
      $a = Neg (x)
      b = Sub (a, k1)$
      c = Neg (b)
      early = If (k) <
        then_branch = t () => (float[1] q) {{ p = Neg (c) q = Sub (p, x) }},
        else_branch = e () => (float[1] r) {{ r = Abs (c) }}
      >
      late = Cos (b)
      d = Sub (c, late)
      y = Add (d, early)
    }}""".replace("bool k)", "bool k, float[1] k1)")
    text = outlined(start, everywhere=True)
    assert main_nodes(text)[1:4] == ["late = Cos (b)", "c, d = NegSub (b, late)", "early = If (k)"]
    assert "p, q = local.NegSub (c, x)" in text
    assert computed(text, x=[1], k=True, k1=[2]) == computed(start.replace("$", ""), x=[1], k=True, k1=[2])


def test_occurrences_that_would_need_a_cycle_are_left():
    text = outlined(
        f"""{HEADER}g (float x, float z) => (float b, float d, float g, float h) {{
          $a = Neg (x)
          b = Sub (a, z)$
          c = Neg (b)
          between = Cos (c)
          d = Sub (c, between)
          e = Neg (x)
          f = Neg (z)
          g = Sub (e, f)
          h = Sub (f, e)
        }}""",
        everywhere=True,
    )
    assert sum("NegSub" in node for node in main_nodes(text)) == 2


def test_constants_must_be_equal_and_go_only_if_nothing_else_reads_them():
    text = outlined(
        f"""{HEADER}g (float x) => (float y) {{
          $two = Constant <value_float = 2.0> ()
          a = Pow (x, two)$
          private = Constant <value_float = 2.0> ()
          b = Pow (a, private)
          shared = Constant <value_float = 2.0> ()
          c = Pow (b, shared)
          three = Constant <value_float = 3.0> ()
          d = Pow (c, three)
          y = Add (d, shared)
        }}""",
        everywhere=True,
    )
    assert main_nodes(text) == [
        *("a = Block (x)", "b = Block (a)", "shared = Constant ()", "c = Block (b)"),
        *("three = Constant ()", "d = Pow (c, three)", "y = Add (d, shared)"),
    ]


def test_constants_whose_values_cannot_be_read_are_not_taken_for_equal():
    constant = 'Constant <value = float[99] = ["location": "gone.bin", "offset": "{}"]> ()'
    snapshot, site, indexes = selection(
        f"""{HEADER}g (float[99] x) => (float[99] y) {{
          $v = {constant.format(0)} a = Mul (x, v)$
          w = {constant.format(396)} y = Mul (a, w)
        }}"""
    )
    assert other_occurrences(editor_of(snapshot), snapshot.model.nodes_of(site, indexes)) == []
