import re

import onnx
import pytest

from onnx_lsp.ide.completion.items import completions, resolved
from onnx_lsp.ide.signature_help import signature_help
from onnx_lsp.text.syntax.parser import parse
from tests.ide.fixtures import MODEL, PLAIN, RICH, at, edited, marked
from tests.support import HEADER

GRAPH = (
    HEADER
    + 'g (float[N,4] x, int64[2] shape, double[4] "/ä/d") => (float[N,4] y) {\n  a = Relu (x)\n  %s\n  z = Neg (a)\n}\n'
)


def labels(text, path=None):
    return [item.label for item in completions(*at(text, path=path)).items]


def accepted(text, label, client=RICH, path=None):
    view, position = at(text, client, path)
    item = next(item for item in completions(view, position).items if item.label == label)
    return edited(view, [item.text_edit])


def filled(snippet):
    return re.sub(r"\$\{\d+:?((?:\\.|[^}\\])*)\}", r"\1", snippet).replace("\\}", "}")


@pytest.mark.parametrize(
    ("typed", "label", "result"),
    [
        ("b = Ge$0", "Gemm", "b = Gemm (${1:A}, ${2:B})"),
        ("b = $0", "Cast", "b = Cast <to = ${1}> (${2:input})"),
        ("b = Re$0 (x)", "Relu", "b = Relu (x)"),
        ("b = ai.onnx.ml.Bin$0", "ai.onnx.ml.Binarizer", "b = ai.onnx.ml.Binarizer (${1:X})"),
        ("b = Transpose <$0> (x)", "perm", "b = Transpose <perm = [${1}]> (x)"),
        ("b = Softmax (x) <a$0", "axis", "b = Softmax (x) <axis = ${1:-1}"),
        ("b = Cast <to = in$0> (x)", "int64", "b = Cast <to = 7> (x)"),
        ('b = Pad <mode = "$0"> (x)', '"edge"', 'b = Pad <mode = "edge"> (x)'),
        ("b = Elu <alpha: $0", "float", "b = Elu <alpha: float"),
        ("b = Add (ä$0)", "/ä/d", 'b = Add ("/ä/d")'),
        ('b = Add ("/$0")', "/ä/d", 'b = Add ("/ä/d")'),
        ('b = Add ("/$0, "x")', "/ä/d", 'b = Add ("/ä/d", "x")'),
        ("b = Elu <alpha = > ($0", "a", "b = Elu <alpha = > (a"),
        ("b = Add (a,\n  $0", "x", "b = Add (a,\n  x"),
        ("$0", "y", "y"),
        ("b = Relu\n  $0", "y", "b = Relu\n  y"),
    ],
)
def test_in_a_node(typed, label, result):
    assert accepted(GRAPH % typed, label) == GRAPH % result


def test_values_that_fit_come_first_and_later_ones_are_left_out():
    assert labels(GRAPH % "b = Reshape (x, $0)") == ["shape", "a", "x", "/ä/d"]
    assert labels(GRAPH % 'b = Add ("/ä/d", $0') == ["/ä/d", "a", "x", "shape"]


def test_values_in_a_body_also_one_that_is_not_closed():
    assert set(labels(GRAPH % "b = If (x) <then_branch = t () => (r) { q = Neg (a)  r = Abs ($0) }>")) == {
        *("q", "a", "x", "shape", "/ä/d")
    }
    assert {"i", "a"} < set(labels(GRAPH % "b = Loop (x) <body = t (float i) => (r) oops { r = Abs ($0")) - {"b", "r"}
    assert "b" not in labels(GRAPH % "b = ConstantOfShape <value = float[1] {1}> ($0)")


def test_a_bracket_opens_the_list_only_where_a_name_must_follow():
    assert completions(*at(GRAPH % "b = Relu ($0)"), "(").items
    assert not completions(*at("<$0>"), "<").items and not completions(*at("g (float[N] x, float[$0"), "[").items


@pytest.mark.parametrize("signature", ["g (float x) => (float[N,4] %s)", "g (float x) => (float z) <float[N,4] %s>"])
def test_a_declared_name_is_offered_first_as_it_is_typed(signature):
    text = signature + " { y1 = Neg (x)  y2 = Neg (y1) }"
    assert labels(text % "y$0") == ["y", "y2", "y1"]
    assert labels(text % "y1$0") == ["y1"]
    assert labels(text % "$0") == ["y2", "y1"]
    assert labels(text % "other$0") == []


def test_operators_are_those_of_the_opset():
    text = '<ir_version: 7, opset_import: ["" : %d]>\ng () => () { y = $0 }'
    old, new = labels(text % 9), labels(text % 21)
    assert ("Gelu" in old, "Upsample" in old, "Gelu" in new, "Upsample" in new) == (False, True, True, False)


def test_every_operator_snippet_parses_once_its_blanks_are_filled():
    items = completions(*at(GRAPH % "b = $0")).items
    assert len(items) > 150
    for item in items:
        text = re.sub(r"(= |\[)\$\{\d+\}", r"\g<1>1", item.text_edit.new_text)
        assert not parse(f"b = {filled(text)}").has_errors, text


def test_documentation_comes_on_resolve():
    item = next(item for item in completions(*at(GRAPH % "b = $0")).items if item.label == "Relu")
    assert item.documentation is None and "rectified" in resolved(RICH, item).documentation.value


def test_attributes_that_are_given_are_left_out():
    assert labels(GRAPH % "b = Gemm <alpha = 1.0, $0, transB = 1> (x, x)") == ["beta", "transA"]


def test_functions_and_their_attributes():
    def offered(place):
        return [item.label for item in completions(*marked(MODEL, place)).items]

    assert offered("y = local.|Scale") == ["local.Scale"]
    assert offered("<|factor = 2") == ["factor"] == offered("@|factor")
    assert offered("Mul (|x") == ["k", "x"]


def test_names_stay_text_in_snippets():
    text = HEADER + 'g () => () { y = $0 }\n<domain: "d">\n"a$1}" ("${x}") => (y) { }'
    assert r'd."a\$1\}" (${1:"\${x\}"})' in accepted(text, 'd."a$1}"')


@pytest.mark.parametrize("client", [RICH, PLAIN])
def test_the_skeletons_are_valid(client):
    model = filled(accepted("$0", "model", client))
    onnx.checker.check_model(onnx.parser.parse_model(model), full_check=True)
    assert len(onnx.parser.parse_model(filled(accepted(model + "fu$0", "function", client))).functions) == 1


def test_no_snippets_for_a_plain_client():
    assert accepted(GRAPH % "b = Ge$0", "Gemm", PLAIN) == GRAPH % "b = Gemm"
    assert accepted(GRAPH % "b = Transpose <$0", "perm", PLAIN) == GRAPH % "b = Transpose <perm = "


@pytest.mark.parametrize(
    ("text", "present", "absent"),
    [
        ("<ir_version: 10, $0", "opset_import", "ir_version"),
        (HEADER + "g () => () { }\n<$0", "overload", "ir_version"),
        ('<opset_import: ["" : 21, $0', '"ai.onnx.ml"', '""'),
        ('<opset_import: ["ai.onnx.ml" : $0', "3", "21"),
        ("g (fl$0", "float16", "undefined"),
        ("g (seq($0", "int64", "x"),
        ("g (float[batch,seq] x) => (float[$0", "batch", "float"),
        ("g (float[batch,seq] x, float[ba$0] z) => () { }", "batch", "ba"),
        ("g (float x) => (float $0) { r = Relu (x) }", "r", "float"),
        ("# $0", "onnx-lsp:", "dims"),
        ("# onnx-lsp: re$0", "reference", "exclude"),
        ("# onnx-lsp: compare = $0", "numbers", "true"),
        ("# onnx-lsp: dims = { M = 1, $0 }\ng (float[N,M] x) => () { }", "N", "M"),
        ("# onnx-lsp: ignore[$0", "unused-value", "dims"),
    ],
)
def test_outside_nodes(text, present, absent):
    offered = labels(text)
    assert present in offered and absent not in offered


@pytest.mark.parametrize(
    "typed",
    [
        "q $0",
        "b = Relu (x)$0",
        "b = Constant <value = int64[$0",
        "b = Relu (x, $0)",
        "# a note $0",
        "b = Relu $0",
        "b = Constant <value = float[2] {1, $0",
        'b = Relu ("x"$0)',
        "[$0",
    ],
)
def test_nothing_where_nothing_fits(typed):
    assert labels(GRAPH % typed) == []


def test_paths(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("sub/ref.onnx", "notes.txt", "other.onnxtxt", "m.onnxtxt"):
        (tmp_path / name).touch()
    path = tmp_path / "m.onnxtxt"
    assert labels('# onnx-lsp: reference = "$0"', path) == ["other.onnxtxt", "sub/"]
    assert accepted('# onnx-lsp: reference = "sub/r$0"', "ref.onnx", path=path).endswith('"sub/ref.onnx"')
    assert '"notes.txt"]' in accepted('g () => () <float w = ["location" : "n$0"]> { }', "notes.txt", path=path)


@pytest.mark.parametrize(
    ("typed", "active"),
    [
        ("b = Gemm ($0", "A"),
        ("b = Gemm (a, x, $0)", "C?"),
        ("b = Gemm (a, x, a, $0)", None),
        ('b = Gemm ("a,$0b", x)', "A"),
        ("b = Concat <axis = 0> (a, a, a$0)", "inputs…"),
        ("b = Gemm <alpha = 1.0, beta = $0", "beta = 1.0"),
        ("b = Transpose <perm = [1, $0", "perm?: ints"),
        ("b = Cast <$0", "to: int"),
    ],
)
def test_signature_help(typed, active):
    result = signature_help(*at(GRAPH % typed))
    (signature,) = result.signatures
    names = [signature.label[slice(*parameter.label)] for parameter in signature.parameters]
    assert [*names, None][result.active_parameter] == active


def test_signature_help_of_a_function_and_outside_a_call():
    (signature,) = signature_help(*marked(MODEL, "Scale (|picked", PLAIN)).signatures
    assert [parameter.label for parameter in signature.parameters] == ["factor = 1.0", "x"]
    assert signature_help(*at(GRAPH % "b = Relu (x)$0")) is None
    assert signature_help(*marked(MODEL, "{ t| = Relu")) is None
