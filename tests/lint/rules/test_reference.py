import re

import numpy as np
import onnx
import pytest

from tests.edits import after_fix
from tests.passes.comparison.support import function, model
from tests.support import analysis

DIRECTIVE = '# onnx-lsp: reference = "reference.onnxtxt"\n'


@pytest.fixture
def findings(tmp_path):
    def of(text, reference, code="reference-mismatch"):
        if reference is not None:
            (tmp_path / "reference.onnxtxt").write_text(reference, newline="\n")
        return [f for f in analysis(text + DIRECTIVE, tmp_path / "m.onnxtxt").findings if f.code == code]

    return of


@pytest.fixture
def taken(tmp_path):
    def of(text, reference):
        (tmp_path / "reference.onnxtxt").write_text(reference, newline="\n")
        snapshot = analysis(text + DIRECTIVE, tmp_path / "m.onnxtxt")
        (finding,) = [f for f in snapshot.findings if f.code == "reference-mismatch"]
        fixed = after_fix(snapshot, finding.fixes[0])
        assert DIRECTIVE.strip() in fixed
        return re.sub(rf"{re.escape(DIRECTIVE.strip())}\r?\n", "", fixed)

    return of


def test_a_difference_links_to_what_the_reference_has(findings):
    text, reference = model("a = Tanh (x); y = Neg (a)"), model("b = Relu (x); y = Neg (b)")
    (finding,) = findings(text, reference)
    (related,) = finding.related
    assert (finding.span.of(text), finding.severity) == ("Tanh", "error")
    assert (related.span.of(reference), related.message) == ("b = Relu (x)", "the reference has `b = Relu (x)`")


@pytest.mark.parametrize(
    ("text", "reference", "fixed"),
    [
        ("[n] a = Tanh (x) # why; y = Neg (a)", "b = Relu (x); y = Neg (b)", "[n] a = Relu (x) # why; y = Neg (a)"),
        ("a = Abs (x); b = Relu (a); y = Neg (b)", "c = Abs (x); y = Neg (c)", "a = Abs (x); y = Neg (a)"),
        (
            "a = Abs (x); y = Neg (a)",
            "c = Abs (x); a = Sin (c); y = Neg (a)",
            "a = Abs (x); a_1 = Sin (a); y = Neg (a_1)",
        ),
        ("y = Abs (x)", "c = Abs (x); z = Neg (c); y = Sin (z)", "c = Abs (x); z = Neg (c); y = Sin (z)"),
        ("a = Abs (x); y = Neg (a)", "y = Abs (x)", "y = Abs (x)"),
        ("y = Neg (lost)", "c = Abs (x); y = Neg (c)", "lost = Abs (x); y = Neg (lost)"),
        (
            "a = Abs (x); b = Sin (x); y = Sub (a, b)",
            "q = Sin (x); p = Abs (q); y = Sub (p, q)",
            "b = Sin (x); a = Abs (b); y = Sub (a, b)",
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_fix_takes_the_references_version_in_our_names(taken, text, reference, fixed, newline):
    text = model(text).replace("\n", newline)
    assert taken(text, model(reference)) == model(fixed).replace("\n", newline)


@pytest.mark.parametrize(
    "reference",
    [
        model("a = Abs (x); b = Mul (a, w); y = Neg (b)", values="float w = {2}"),
        model("a = Abs (x); b = Mul (a, w); y = Neg (b)", "float[4] w, float[2,3,4] x"),
        model("a = local.f (x); y = Neg (a)", rest=function("f", "r = Relu (p)")),
        model("a = Abs (x); y = Neg (a)", outputs="float[] y, float[] a"),
    ],
)
def test_a_fix_brings_along_what_it_needs(findings, taken, reference):
    text = model("a = Abs (x); y = Neg (a)")
    fixed = taken(text, reference)
    onnx.parser.parse_model(fixed)
    assert not findings(fixed, reference)


def test_no_fix_where_the_references_text_would_mean_something_else(findings):
    (finding,) = findings(model("y = Softmax (x)"), model("y = Softmax (x)", opset=11))
    assert not finding.fixes


@pytest.mark.parametrize("folder", [".", ".."])
def test_a_fix_points_at_weights_inside_a_binary_reference_only_within_reach(tmp_path, folder):
    (tmp_path / ".git").mkdir()
    (own := tmp_path / "own").mkdir()
    reference = onnx.parser.parse_model(model("y = MatMul (x, w)"))
    reference.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((4, 2048), np.float32), "w"))
    onnx.save(reference, own / folder / "r.onnx")
    text = f'# onnx-lsp: reference = "{folder}/r.onnx"\n' + model("y = Relu (x)")
    snapshot = analysis(text, own / "m.onnxtxt")
    (finding,) = [f for f in snapshot.findings if f.code == "reference-mismatch"]
    assert len(finding.fixes) == (folder == ".")
    for fix in finding.fixes:
        fixed = analysis(after_fix(snapshot, fix), own / "m.onnxtxt")
        assert not {"reference-mismatch", "external-data", "not-compared"} & {f.code for f in fixed.findings}


def test_a_syntax_error_hides_no_other_difference_and_adds_none(findings):
    chain = "a = Abs (x); b = {}; c = Sin (b); d = Cos (c); e = {} (d); y = Neg (e)"
    for broken in ("Add (a,", "Add (a a)", "Add <"):
        text = model(chain.format(broken, "Tanh"))
        assert [f.span.of(text) for f in findings(text, model(chain.format("Add (a, x)", "Relu")))] == ["Tanh"]


def test_a_missing_or_broken_reference_is_reported_on_the_directive(findings):
    text = model("y = Relu (x)")
    for reference, words in ((None, "there is no file"), (model("y = Relu (x"), "syntax error on line 3")):
        (finding,) = findings(text, reference, "bad-reference")
        assert words in finding.message and finding.span.of(text + DIRECTIVE).startswith("reference =")


def test_by_numbers_the_structure_is_free(findings):
    assert not findings('# onnx-lsp: compare = "numbers"\n' + model("y = Tanh (x)"), model("y = Relu (x)"))


def test_a_check_runs_no_python(tmp_path):
    (tmp_path / "net.py").write_text("import pathlib\npathlib.Path(__file__).with_name('ran').touch()\n")
    analysis('# onnx-lsp: reference = "net.py:build"\n' + model("y = Relu (x)"), tmp_path / "m.onnxtxt")
    assert not (tmp_path / "ran").exists()
