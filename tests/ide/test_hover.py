import numpy as np
import onnx
import pytest

from onnx_lsp.files.workspace.documents import read_document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.ide.hover import hover
from onnx_lsp.ide.markup import Markup
from onnx_lsp.ide.tensor_summary import describe_values
from tests.ide.fixtures import MODEL, PLAIN, RICH, at, marked, text_in
from tests.support import HEADER


def shown(text, client=RICH, path=None):
    result = hover(*at(text, client, path))
    return result and result.contents.value


@pytest.mark.parametrize(
    ("place", "words"),
    [
        (
            "Add (|x",
            ['float[batch, "größe 😀"] x', "Input 1 of `main`", '`4 * batch * "größe 😀"` bytes', "Operand `A`"],
        ),
        ('Relu ("/a/|sum', ["Result of `Add` on line 6"]),
        ("ri|ght", ["Result 3 of `Split`"]),
        ("] |y)", ["output 1 of `main`"]),
        ("h|alf", ["Values: `{1, 2}`", "min 1, max 2, mean 1.5", "2 elements, 4 bytes"]),
        ("wo|rd", ['`{"}"}`']),
        ("f|ar", ["Stored in `w.bin`", "not read"]),
        ("|one", ["Values: `{1}`"]),
        ("int = 1|1", ["to: int = 11  # double", "Required"]),
        ("<ax|is", ["Which axis to split on", "Default: `0`"]),
        ("= Ca|st", ["output = Cast <saturate = 1, to: int> (input)", "since opset 21", "**Attributes**"]),
        ("local.Sc|ale (", ["out = local.Scale <factor = 1.0> (x)"]),
        ("@fac|tor", ["`2.0` in the call on line 13", "`1.0` in the call on line 16"]),
        ("Mul (x, |k", ["`float {2}` in the call on line 13", "`float {1}` in the call on line 16"]),
        ('"past + ba|tch', ["axis 0 of `x`"]),
        ("{ pa|st", ["past = 2", "Bound by"]),
        ("flo|at16", ["16 bits", "bit patterns"]),
        ("unused-v|alue", ["(hint)"]),
        ("ir_v|ersion", ["file format"]),
        ('"" : 2|1', ["operators"]),
        ("ma|in", ["bool flag", "6 nodes"]),
    ],
)
def test_each_kind_of_part(place, words):
    value = hover(*marked(MODEL, place)).contents.value
    assert [word for word in words if word not in value] == [], value


def test_the_range_is_the_name():
    view, position = marked(MODEL, '"größe 😀"] |x')
    assert text_in(view, hover(view, position).range) == "x"


def test_documentation_is_that_of_the_imported_opset():
    text = '<ir_version: 7, opset_import: ["" : %d]>\ng (float[1,2] x) => (float[2] y) { y = Squ$0eeze (x) }'
    assert "Squeeze <axes?: ints> (data)" in shown(text % 11)
    assert "Squeeze (data, axes?)" in shown(text % 13)


def test_conditions_of_a_node_and_of_a_dimension():
    text = "g (float[2,N] a, float[M,3] b) => (float[2,3] y) {\n y = MatMul (a, b) }"
    assert "**Runs only if**\n- `N == M`" in shown(text.replace("Mul", "$0Mul"))
    assert "`N == M`, for `MatMul` on line 2" in shown(text.replace("N]", "N$0]"))


def test_symbolic_contents():
    assert "`{N, 3}`" in shown("g (float[N,3] x) => (int64[2] s) { s$0 = Shape (x) }")


def test_a_name_after_a_syntax_error():
    assert "float[2] a" in shown("g (float[2] a) => (float[2] y) {\n y = Elu <alpha = > (a$0)\n}")


def test_nothing_on_a_comment_or_an_undefined_name():
    assert shown("g (float a) => (float y) { y = Relu (a) }  # a$0 note") is None
    assert shown("g (float a) => (float y) { y = Relu (b$0) }") is None


def test_names_stay_text():
    value = shown('"`[a](b)`" (float "```\n# x$0") => (float y) { }')
    assert value.startswith("````onnxtxt\n") and '`` "`[a](b)`" ``' in value
    function = '<domain: "d", doc_string: "![i](http://a.b) <b>">\nf$0 (x) => (y) { y = Relu (x) }'
    assert r"\!\[i\]\(http\://a\.b) \<b\>" in shown(function)


def test_plain_text():
    result = hover(*at(HEADER + "g (float[2] x$0) => (float[2] y) { y = Relu (x) }", PLAIN))
    assert (result.contents.kind, result.contents.value) == (
        "plaintext",
        "float[2] x\n\nInput 1 of g · 2 elements, 8 bytes",
    )


@pytest.mark.parametrize(
    ("type_", "value", "numbers", "statistics"),
    [
        ("float", "0.5", 20_000, "min 0.5, max 0.5"),
        ("int4", "33", 10_000, "min 1, max 2"),
        ("bool", "0", 20_000, "zero"),
    ],
)
def test_a_large_tensor_has_statistics(type_, value, numbers, statistics):
    text = shown(f"g () => () <{type_}[20000] w$0 = {{{', '.join([value] * numbers)}}}> {{ }}")
    assert statistics in text


def test_the_range_is_of_all_values_of_a_weight_inside_a_binary_model(tmp_path):
    values = np.r_[np.zeros(200_000, np.float32), np.float32(7)]
    model = onnx.parser.parse_model(f"{HEADER}g () => (float[200001] y) {{ y = Neg (w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, "w"))
    onnx.save(model, tmp_path / "m.onnx")
    snapshot = analyze_document(read_document(tmp_path / "m.onnx"))
    tensor, weights = snapshot.tree.main.values[0].tensor, snapshot.inference.environment.weights
    text = " ".join(describe_values(tensor, weights, Markup(markdown=False)))
    assert tensor.data is None and "min 0, max 7," in text and "Stored in" not in text


def test_external_data(tmp_path):
    (tmp_path / "w.bin").write_bytes(np.array([9, 1, np.nan, 3], np.float32).tobytes())
    text = 'g () => () <float[3] w$0 = ["location" : "w.bin", "offset" : "4"]> { }'
    assert "min 1, max 3, mean 2, std 1, 1 NaN" in shown(text, path=tmp_path / "m.onnxtxt")
