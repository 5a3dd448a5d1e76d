import pytest

from onnx_lsp import OnnxLspError
from tests.edits import transformed
from tests.passes.extraction.support import checked, clean, computed, selection

HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]> '
LOCAL = '<domain: "local", opset_import: ["" : 21]> '


def inlined(text):
    """The calls that are selected."""
    snapshot, site, indexes = selection(text)
    return transformed(snapshot, "inline", snapshot.model.nodes_of(site, indexes))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_last_call_takes_the_function_and_its_import_along(newline):
    text = clean("""
        <ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        g (float[N] x) => (float[N] y) {
          t=Neg(x)  # stays
          $y = local.F (t)  # the call
        }

        <domain: "local", opset_import: ["" : 21]>
        F (a) => (b) <float[M] t> {
            # First.
            t = Elu <
                alpha = 2.0
            > (a)
            b = Add (t, a)  # second
        }
        """)
    assert inlined(text.replace("\n", newline)) == clean("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (float[N] x) => (float[N] y) <float[N] t_2> {
          t=Neg(x)  # stays
          # the call
          # First.
          t_2 = Elu <
              alpha = 2.0
          > (t)
          y = Add (t_2, t)  # second
        }
        """).replace("\n", newline)


def test_a_comment_does_not_swallow_the_rest_of_the_line():
    text = inlined(
        f"{HEADER}g (float x) => (float y) {{ $y = local.F (x) }} {LOCAL}F (a) => (b) {{ b = Neg (a) # c\n}}"
    )
    assert computed(text, x=1) == [-1]


def test_attributes_are_passed_defaulted_or_left_out_and_so_are_operands_and_results():
    start = f"""{HEADER}g (float[2] x) => (float[2] y) {{ $y = local.F <gain = 3.0> (x) }}
    {LOCAL}F <gain, beta, alpha: float = 0.25> (a, low) => (b, spare) {{
      k = Constant <value_float: float = @gain> ()
      h = HardSigmoid <beta: float = @beta, alpha: float = @alpha> (a)
      s = Selu <alpha: float = @alpha, gamma: float = @beta> (h)
      c = Clip (s, low, k)
      b = Elu (c) <alpha: float = @beta>
      spare = Neg (b)
    }}"""
    text = inlined(start)
    for code in ("<value_float = 3.0>", "HardSigmoid <alpha: float = 0.25> (x)", "Selu <alpha: float = 0.25> (h)"):
        assert code in text
    assert 'Clip (s, "", k)' in text and "y = Elu (c)\n" in text
    checked(text)
    assert computed(text, x=[1, -1]) == computed(start.replace("$y", "y, z"), x=[1, -1])


def test_two_calls_share_no_name_or_label_and_bodies_capture_the_right_values():
    start = f"""{HEADER}g (float x, bool c) => (float u) {{
      $t = local.F (x, c)
      u = local.F (t, c)$
    }}
    {LOCAL}F (a, k) => (b) {{
      [first] n = Neg (a)
      b = If (k) <
        then_branch = yes () => (float t) {{ x = Sin (n) t = Add (x, a) }},
        else_branch = no () => (float u) {{ u = Abs (n) }}
      >
    }}"""
    text = inlined(start)
    assert [node.name for node in checked(text).graph.node] == ["first", "", "first_2", ""]
    assert computed(text, x=1, c=True) == computed(start.replace("$", ""), x=1, c=True)


def test_one_of_several_calls_leaves_the_function_and_adds_the_imports_that_it_needs():
    text = inlined(f"""{HEADER}g (float[1] x) => (float[1] y) {{ $t = local.F:ml (x) y = local.F:ml (t) }}
    {LOCAL}F (a) => (b) {{ b = Neg (a) }}
    <domain: "local", overload: "ml", opset_import: ["ai.onnx.ml" : 3]>
    F (a) => (b) {{ b = ai.onnx.ml.Binarizer (a) }}""")
    model = checked(text)
    assert ([node.op_type for node in model.graph.node], len(model.functions)) == (["Binarizer", "F"], 2)
    assert [opset.domain for opset in model.opset_import] == ["", "local", "ai.onnx.ml"]


def test_a_reference_that_the_caller_passes_on_stays_a_reference():
    text = inlined(f"""{HEADER}g (float x) => (float y) {{ y = local.Outer <s = 0.5> (x) }}
    <domain: "local", opset_import: ["local" : 1]> Outer <s> (a) => (b) {{ $b = local.F <slope = @s> (a) }}
    {LOCAL}F <slope> (a) => (b) {{ b = LeakyRelu <alpha: float = @slope> (a) }}""")
    assert "b = LeakyRelu <alpha: float = @s> (a)" in text
    checked(text)
    assert computed(text, x=-2) == [-1]


@pytest.mark.parametrize(
    ("call", "function", "message"),
    [
        ("(x)", f"{LOCAL}F (a) => (b) {{ b = local.F (a) }}", "calls itself"),
        ("(x)", f"{LOCAL}F (a) => (b) {{ b = Add (a, x) }}", "does not define `x`"),
        ("(x)", f"{LOCAL}F (a) => (a) {{ }}", "has `a` twice"),
        ("(x, x)", f"{LOCAL}F (a) => (b) {{ b = Neg (a) }}", "more operands or results"),
        ("(x)", f"{LOCAL.replace('21', '11')}F (a) => (b) {{ b = Softmax (a) }}", "opset 11 is not the same"),
        ("<k = @outer> (x)", f"{LOCAL}F <k = 2.0> (a) => (b) {{ b = Elu <alpha = @k> (a) }}", "would be lost"),
    ],
)
def test_a_call_that_would_change_its_meaning_is_refused(call, function, message):
    with pytest.raises(OnnxLspError, match=message):
        inlined(f"{HEADER}g (float[2] x) => (float[2] y) {{ $y = local.F {call} }} {function}")
