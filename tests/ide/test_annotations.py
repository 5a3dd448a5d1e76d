import pytest
from lsprotocol import types as lsp

from onnx_lsp.ide.code_lens import code_lenses
from onnx_lsp.ide.hover import hover
from onnx_lsp.ide.inlay_hints import inlay_hints
from onnx_lsp.ide.semantic_tokens import legend_for, semantic_tokens
from tests.ide.fixtures import MODEL, edited, everything, text_in, view_of


def hinted(text, **preferences):
    view = view_of(text, preferences={"inlayHints": preferences})
    hints = inlay_hints(view, everything(view))
    return edited(view, [lsp.TextEdit(lsp.Range(hint.position, hint.position), f"«{hint.label}»") for hint in hints])


def test_types_and_small_contents():
    text = "g (float[N,3] x) => () {\n s = Shape (x)\n c = Cast <to = 7> (x)\n u = my.Op (x)\n b = Add (x,\n}"
    assert hinted(text).splitlines()[1:5] == [
        " s«: int64[2] {N, 3}» = Shape (x)",
        " c«: int64[N,3]» = Cast <to = 7« (int64)»> (x)",
        " u = my.Op (x)",
        " b = Add (x,",
    ]
    assert hinted(text, types=False) == text


def test_no_vague_hint_on_a_node_that_lacks_an_operand():
    assert "«" not in hinted("g (float[2,2] x) => () { y = MatMul (x) }")


def test_operand_names():
    text = "y = Gather (data, i)\nz = Relu (y)"
    assert hinted(text, types=False, operands=True) == "y = Gather (data, «indices:»i)\nz = Relu (y)"


def test_in_a_function_what_its_calls_agree_on():
    text = (
        'g (float[2,3] a, float[5,3] b) => () { p = d.F (a)  q = d.F (b) }\n<domain: "d">\nF (x) => (y) { y = Neg (x) }'
    )
    assert hinted(text).endswith("F (x«: float[?,3]») => (y) { y«: float[?,3]» = Neg (x) }")


def test_in_a_body_and_only_in_the_range():
    view = view_of(MODEL)
    (hint,) = inlay_hints(view, lsp.Range(lsp.Position(10, 0), lsp.Position(11, 0)))
    assert (hint.position.line, hint.label) == (10, ': float[batch, "größe 😀"]')


def decoded(view, range_=None):
    data, line, character, found = semantic_tokens(view, range_).data, 0, 0, []
    for lines, step, length, type_, bits in zip(*(data[field::5] for field in range(5)), strict=True):
        line, character = line + lines, step + (0 if lines else character)
        text = text_in(view, lsp.Range(lsp.Position(line, character), lsp.Position(line, character + length)))
        modifiers = [name for bit, name in enumerate(legend_for(view.client).token_modifiers) if bits >> bit & 1]
        found.append(" ".join([text, legend_for(view.client).token_types[type_], *modifiers]))
    return found


def test_semantic_tokens():
    view = view_of('g (float["😀"] x) => () <float w = {1}> {\n [n] y = ai.onnx.ml.Scaler <scale = [1.0]> (x, w, y)\n}')
    assert decoded(view) == [
        *("g function declaration", "float type", '"😀" typeParameter', "x parameter declaration", "float type"),
        *("w variable declaration readonly", "n decorator declaration", "y variable declaration"),
        *("ai.onnx.ml namespace", "Scaler function defaultLibrary", "scale property"),
        *("x parameter", "w variable readonly", "y variable"),
    ]
    assert decoded(view, lsp.Range(lsp.Position(1, 0), lsp.Position(1, 6))) == decoded(view)[6:8]


def titles(text, **preferences):
    return [
        lens.command.title for lens in code_lenses(view_of(text, preferences=preferences)) if not lens.command.command
    ]


@pytest.mark.parametrize(
    ("inputs", "node", "work"),
    [
        ("float[N,3,4] a, float[4,5] b", "MatMul (a, b)", "60 * N"),
        ("float[4,3] a, float[4,5] b", "Gemm <transA = 1> (a, b)", "60"),
        ("float[1,4,8,8] a, float[6,2,3,3] b", "Conv <group = 2> (a, b)", "3,888"),
        ("float[1,4,8,8] a, float[4,2,3,3] b", "ConvTranspose (a, b)", "4,608"),
        ("float[7,2,3] a, float[7,3,5] b", 'Einsum <equation = "...ij,...jk->...ik"> (a, b)', "210"),
        ("float[5,2,3] a, float[1,16,3] w, float[1,16,4] r", "LSTM <hidden_size = 4> (a, w, r)", "1,120"),
        ("float[1,2,3,4] q, float[1,2,5,4] k, float[1,2,5,6] v", "Attention (q, k, v)", "300"),
        ("float[1000,1000] a", "MatMul (a, a)", "1.0 G"),
    ],
)
def test_multiply_adds(inputs, node, work):
    assert titles(f"g ({inputs}) => () {{ y = {node} }}")[0] == f"1 node · {work} multiply-adds"


def test_a_long_formula_gives_way_to_its_names():
    rows, columns = "r" * 60, "c" * 59
    title = titles(f"g (float[{rows},2] a, float[2,{columns}] b) => () {{ y = MatMul (a, b) }}")[0]
    assert title.startswith(f"1 node · multiply-adds depend on {columns}, rrr")


def test_the_lens_counts_calls_and_says_when_it_is_incomplete():
    text = """
        g (float[2,2] a, float[] u) => () <float[2,2] w = {1,2,3,4}, int64[1] s = {1}> {
          p = d.F (a)  q = d.F (w)  r = MatMul (u, u)  c = Constant <value = float[2] {1,2}> ()
        }
        <domain: "d">
        F (x) => (y) { y = MatMul (x, x) }
    """
    assert {"4 nodes · 6 parameters · at least 16 multiply-adds", "1 node"} <= set(titles(text))
    assert titles(text, codeLens=False) == []


@pytest.mark.parametrize(
    ("reference", "title"),
    [("Neg", "Isomorphic to r.onnxtxt"), ("Abs", "1 difference from r.onnxtxt"), ("(", "Not compared with r.onnxtxt")],
)
def test_the_lens_gives_the_verdict(tmp_path, reference, title):
    (tmp_path / "r.onnxtxt").write_text(f"r (float x) => (float y) {{ y = {reference} (x) }}")
    text = '# onnx-lsp: reference = "r.onnxtxt"\ng (float x) => (float y) { y = Neg (x) }'
    lenses = code_lenses(view_of(text, path=tmp_path / "m.onnxtxt"))
    assert {lens.command.title: lens.command.command for lens in lenses}[title] == "onnx-lsp.compare"


def test_long_size_names_are_short_in_hints_and_real_on_hover():
    sizes = "past_sequence_length, past_sequence_lengthy, past_seq_len, a_very_long_name_of_an_exporter"
    view = view_of(f"g (float[{sizes}] x) => (y) {{\n  y = Relu (x)\n}}")
    (hint,) = inlay_hints(view, lsp.Range(lsp.Position(0, 0), lsp.Position(9, 0)))
    assert hint.label == ": float[n2,n3,past_seq_len,n1]"
    assert "`n2` for `past_sequence_length`, " in hover(view, hint.position).contents.value


def test_a_short_size_name_is_not_one_that_an_output_has():
    nodes = "y = my.Op (x)\n  z = Relu (x)"
    view = view_of(f"g (float[past_sequence_length] x) => (float[past_seq_len] y, z) {{\n  {nodes}\n}}")
    assert inlay_hints(view, lsp.Range(lsp.Position(0, 0), lsp.Position(9, 0)))[-1].label == ": float[n1]"


def test_a_hint_that_would_push_the_operator_out_of_sight_follows_the_node():
    view = view_of("g (float[batch,heads,length,4] x) => (a) {\n  a, b = Split <axis = 3, num_outputs = 2> (x)\n}")
    (hint,) = inlay_hints(view, lsp.Range(lsp.Position(0, 0), lsp.Position(9, 0)))
    assert (hint.position.character, hint.label) == (46, " : float[batch,heads,length,2], float[batch,heads,length,2]")
