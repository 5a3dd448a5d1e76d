"""Local functions, inferred for each call, and operators that a `schemas` file declares."""

import pytest

import onnx_lsp
from tests.support import check, types

HEADER = '<ir_version: 10, opset_import: ["" : 21, "lib" : 1]>'
LIBRARY = '<domain: "lib", opset_import: ["" : 21, "lib" : 1]>'


def test_each_call_has_its_own_shapes():
    inferred = types(f"""
        {HEADER}
        g (float[N,3] x) => (float[?,?] p, float[?,?] q) {{
          p = lib.Twice (x)
          q = lib.Twice <along = 1> (p)
        }}
        {LIBRARY}
        Twice <along: int = 0> (a) => (b) {{ b = Concat <axis: int = @along> (a, a) }}
    """)
    assert (inferred["p"], inferred["q"]) == ("float[2 * N, 3]", "float[2 * N, 6]")


def test_an_omitted_operand_stays_omitted_inside():
    inferred = types(f"""
        {HEADER}
        g (float[2,1] x) => (float[2] y) {{ y = lib.Drop (x) }}
        {LIBRARY}
        Drop (a, axes) => (b) {{ b = Squeeze (a, axes) }}
    """)
    assert inferred["y"] == "float[2]"


def test_sizes_that_hang_on_data_differ_between_calls():
    shapes = onnx_lsp.infer_shapes(f"""
        {HEADER}
        g (float[4] a, float[4] b) => (int64[?,?] p, int64[?,?] q, int64[?,?] r) {{
          p, r = lib.Find (a)
          q, "" = lib.Find (b)
        }}
        {LIBRARY}
        Find (x) => (found, same) {{ found = NonZero (x) same = Neg (found) }}
    """)
    assert (shapes.same_shape("p", "r"), shapes.same_shape("p", "q"), shapes.same_shape("p", "a")) == (
        True,
        None,
        False,
    )


def test_a_fault_of_one_call_shows_at_every_level():
    check(f"""
        {HEADER}
        g (float[2,3] x, float[3,3] fine) => (float[?,?] y, float[?,?] z) {{
          y = lib.Outer (x)
        #     ^^^^^^^^^ call-fails: cannot multiply
          z = lib.Outer (fine)
        }}
        {LIBRARY}
        Outer (a) => (b) {{
          b = lib.Square (a)
        #     ^^^^^^^^^^ call-fails
        }}
        {LIBRARY}
        Square (a) => (b) {{
          b = MatMul (a, a)
        #                ^ shape-mismatch
        }}
    """)


def test_a_fault_of_the_function_itself_shows_only_there():
    check(f"""
        {HEADER}
        g (float[2] x) => (float[2] y) {{ y = lib.F (x) }}
        {LIBRARY}
        F (a) => (b) {{
          b = Reloo (a)
        #     ^^^^^ unknown-operator
        }}
    """)


CUSTOM = """
    # onnx-lsp: schemas = ["operators.onnxtxt"]
    <ir_version: 10, opset_import: ["" : 21, "my" : 1]>
    g (float[B,8] x, float[8,3] w, float[5,3] bad) => (float[?,?] y, float[?,?] z, float[?,?] u) {
      y = my.Project (x, w)
      z = my.Project (x, bad)
    #                    ^^^ shape-mismatch: K = 8
      u = MatMul (y, w)
    #                ^ shape-mismatch: 6 columns against 8 rows
    }
"""


def test_checking_goes_on_past_a_declared_operator(tmp_path):
    declaration = '<domain: "my">\nProject (undefined[N,K] x, undefined[K,M] w) => (undefined[N,"2 * M"] y) {}'
    (tmp_path / "operators.onnxtxt").write_text(declaration)
    snapshot = check(CUSTOM, tmp_path / "model.onnxtxt")
    assert str(snapshot.inference.main.fact("y")) == "float[B,6]"


def test_a_declared_type_on_an_unknown_operator_is_trusted():
    check("""
        g (float[2] x, float[4,4] w) => (float[?,?] y) <float[2,3] t> {
          t = my.Unknown (x)
          y = MatMul (t, w)
        #                ^ shape-mismatch
        }
    """)


def test_binding_from_python():
    text = "g (float[batch,seq] x, float[4,2] w) => (float[batch,2] y) { y = MatMul (x, w) }"
    assert onnx_lsp.infer_shapes(text).conditions == ["seq == 4"]
    assert onnx_lsp.infer_shapes(text, dims={"batch": 3, "seq": 4}).shape("y") == (3, 2)
    assert [found.code for found in onnx_lsp.infer_shapes(text, dims={"seq": 5}).diagnostics] == ["shape-mismatch"]
    with pytest.raises(onnx_lsp.OnnxLspError, match="did you mean `batch`"):
        onnx_lsp.infer_shapes(text, dims={"bach": 3})


def test_types_that_a_function_declares_for_another_call_stop_nothing():
    snapshot = check(f"""
        {HEADER}
        g (double[2] x) => (double[2] y, double[2] z) {{
          y = lib.Typed (x)
        #                ^ beyond-spec: declares `a`
          z = lib.Traced (x)
        }}
        {LIBRARY}
        Typed (float[K,3] a) => (float[K,3] b) {{ b = Relu (a) }}
        {LIBRARY}
        Traced (a) => (b) <double[5] t> {{
        #                  ^^^^^^^^^ declared-type
          t = Relu (a)
          b = Neg (t)
        }}
    """)
    assert {finding.severity for finding in snapshot.findings} == {"warning"}
    assert str(snapshot.inference.main.fact("y")) == "double[2]"


def test_a_call_names_every_result():
    check(f"""
        {HEADER}
        g (float[2] x) => (float[2] y, float[2] z) {{
          y = lib.Two (x)
        #     ^^^^^^^ wrong-arity: gives 2 results, not 1
          z, "" = lib.Two (x)
        }}
        {LIBRARY}
        Two (a) => (b, c) {{ b = Relu (a) c = Neg (a) }}
    """)


def test_sizes_that_hang_on_data_keep_their_names_apart_in_any_script():
    shapes = onnx_lsp.infer_shapes("""
        g (float[4] a, float[4] b) => (int64[1,?] y) {
          "左" = NonZero (a)
          "右" = NonZero (b)
          y = Concat <axis = 1> ("左", "右")
        }
    """)
    assert "左" in shapes.shape("左")[1]
    assert "右" in shapes.shape("右")[1]
