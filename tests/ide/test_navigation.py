import re

import onnx
import pytest

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.navigation import definition, highlights, references
from onnx_lsp.ide.rename import prepare_rename, rename
from onnx_lsp.text.syntax.text import Span
from tests.ide.fixtures import MODEL, at, edited, marked, text_in, view_of
from tests.support import HEADER


def renamed(view, position, name):
    return edited(view, rename(view, position, name).changes[view.uri])


@pytest.mark.parametrize(
    ("place", "line", "name"),
    [
        ('Relu ("/a/s|um")', 6, '"/a/sum"'),
        ("] |y)", 16, "y"),
        ("Mul (|x", 19, "x"),
        ("2.0> (|x", 3, "x"),
        ("y = local.Sc|ale", 19, "Scale"),
        ("<fac|tor = 2", 19, "factor"),
        ("@|factor", 19, "factor"),
        ("{ p|ast", 3, "past"),
        ("(float[bat|ch,?] e", 3, "batch"),
    ],
)
def test_definition(place, line, name):
    view, position = marked(MODEL, place)
    found = definition(view, position).range
    assert (found.start.line + 1, text_in(view, found)) == (line, name)


def test_definition_in_a_schemas_file(tmp_path):
    (tmp_path / "ops.onnxtxt").write_text('<domain: "my">\nOp (float[N] x) => (float[N] y) { }')
    text = '# onnx-lsp: schemas = ["ops.onnxtxt"]\ng (float[2] x) => (float[2] y) { y = my.O$0p (x) }'
    view, position = at(text, path=tmp_path / "m.onnxtxt")
    found = definition(view, position)
    assert (found.uri, found.range.start.line) == ((tmp_path / "ops.onnxtxt").resolve().as_uri(), 1)
    with pytest.raises(OnnxLspError, match="schemas"):
        prepare_rename(view, position)


def test_references_and_highlights():
    view, position = marked(MODEL, "Add (|x")
    assert [each.range.start.line + 1 for each in references(view, position, with_definition=False)] == [6, 6, 9, 13]
    assert [each.kind.name for each in highlights(view, position)] == ["Write", "Read", "Read", "Read", "Read"]


@pytest.mark.parametrize(
    ("text", "name", "spelt"),
    [
        ("g (float <x>) => (float y) { y = Add (<x>, <x>) }\nf (x) => (y) { y = Neg (x) }", "größe 1", '"größe 1"'),
        ("g (float x) => (float <y>) { <y> = Neg (x) }", '"a\\"b"', '"a\\"b"'),
        ("g (float x) => (<y>) { <y> = Neg (x) }", "float", '"float"'),
        ("g (float[1] <w>) => () <float[1] <w> = {1}> { y = Neg (<w>) }", "v", "v"),
        ("g (float x) => () { <a> = Neg (x)  b = Abs (<a>)  a = Neg (x)  c = Abs (a) }", "first", "first"),
        ("g (float x) => () { b = Abs (<a>)  <a> = Neg (x) }", "late", "late"),
        ("g (float <x>) => () {\n b = Elu <alpha = > (<x>)\n c = Add (<x>,\n d = Neg (<x>)\n}", "z", "z"),
        ("g (bool c) => () { y = If (c) <then_branch = a () => (<t>) { <t> = Not (c) }, "
         "else_branch = b () => (t) { t = Not (c) }> }", "u", "u"),
        ("g (float x) => (float y) { <typo> = Neg (x) }", "y", "y"),
        ("a = Neg (<free>)\nb = Abs (<free>)", "x", "x"),
        ('g () => () { a = d.<F> ()  b = d.F:o () }\n<domain: "d">\n<F> () => (y) { }\n'
         '<domain: "d", overload: "o">\nF () => (y) { }', "G", "G"),
        ('g () => () { a = d.F <<k> = 1> () b = d.G <k = 1> () }\n<domain: "d">\n'
         'F <<k>> () => (y) { y = Constant <value_int: int = @<k>> () }', "n", "n"),
        ("g (float x) => () { [<n>] a = Neg (x) }", "/a/n", '"/a/n"'),
    ],
)  # fmt: skip
def test_rename(text, name, spelt):
    """Each `<name>` is renamed, from whichever of them the cursor is on."""
    marks = list(re.finditer(r"<(\w+)>", text))
    for mark in marks:
        with_cursor = re.sub(r"<(\w+)>", lambda m, mark=mark: "$0" * (m.start() == mark.start()) + m[1], text)
        assert renamed(*at(with_cursor), name) == re.sub(r"<\w+>", lambda _: spelt, text)


def test_rename_a_dimension_in_expressions_and_directives():
    text = '# onnx-lsp: dims = { %s = 2 }\ng (float[%s,"min(%s, 4) + 1","N-ish"] x) => (seq(float[%s]) y) { }'
    text += "\nf (float[N] x) => (y) { }"
    view, position = at(text % ("N", "N", "$0N", "N"))
    assert renamed(view, position, "n") == text % ("n", "n", "n", "n")
    spaced = renamed(view, position, "a b")
    assert spaced == text % ('"a b"', '"a b"', '\\"a b\\"', '"a b"')
    assert str(view_of(spaced).snapshot.inference.main.fact("x")) == 'float[2,3,"N-ish"]'
    assert renamed(*marked(spaced, '\\"a| b'), "N") == view.snapshot.text


@pytest.mark.parametrize(
    ("place", "name", "words"),
    [
        ("pic|ked", "one", "already in use on line 8"),
        ("pic|ked", "e", "already in use"),
        ("{ |t =", "flag", "already in use"),
        ("pic|ked", " ", "blank"),
        ("bat|ch", "past", "already in use"),
        ("bat|ch", "past + 1", "read as a size"),
        ("= y|es", "float", "misreads"),
        ("= Ca|st", "Foo", "cannot be renamed"),
        ("<ax|is", "dim", "cannot be renamed"),
    ],
)
def test_rename_refuses(place, name, words):
    with pytest.raises(OnnxLspError, match=words):
        rename(*marked(MODEL, place), name)


def test_rename_refuses_where_it_might_miss_a_place():
    with pytest.raises(OnnxLspError, match="syntax error hides what `y` means on line 1"):
        rename(*at("g (float x) = (float y) {\n $0y = Neg (x)\n}"), "z")


def test_a_function_cannot_take_the_name_of_another():
    text = HEADER + 'g () => () { }\n<domain: "d">\nF$0 <a, b> () => (y) { }\n<domain: "d">\nG () => (y) { }'
    with pytest.raises(OnnxLspError, match="line 6"):
        rename(*at(text), "G")
    with pytest.raises(OnnxLspError, match="line 4"):
        rename(*at(text.replace("$0 <a", " <$0a")), "b")


def test_prepare_rename_offers_the_name_without_quotes():
    view, position = marked(MODEL, '"größe| 😀"')
    prepared = prepare_rename(view, position)
    assert (prepared.placeholder, text_in(view, prepared.range)) == ("größe 😀", '"größe 😀"')
    assert prepare_rename(*marked(MODEL, "flo|at")) is None


def test_every_rename_keeps_the_findings_and_can_be_undone():
    view, places = view_of(MODEL), {}
    codes = [finding.code for finding in view.snapshot.findings]
    for offset in range(len(MODEL)):
        try:
            if prepared := prepare_rename(view, view.position(offset)):
                places[view.span(prepared.range)] = prepared.placeholder
        except OnnxLspError:
            continue
    assert len(places) > 50
    for span, name in places.items():
        edits = rename(view, view.position(span.start), "fresh").changes[view.uri]
        after = view_of(edited(view, edits))
        onnx.parser.parse_model(after.snapshot.text)
        assert [finding.code for finding in after.snapshot.findings] == codes, name
        assert renamed(after, after.position(after.snapshot.text.index("fresh")), name) == MODEL, Span.of(span, MODEL)
