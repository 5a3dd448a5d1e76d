import ast
import random
import warnings

import pytest

from onnx_lsp.text.syntax.text import Edit, Span, apply_edits
from tests.files.embedded.support import check_host, snippets

GRAPH = "g (float x) => (float y) { y = «Reloo» (x) }"
QUIET = GRAPH.replace("«", "").replace("»", "")
TEMPLATE = GRAPH.replace("{", "{{").replace("}", "}}")


def check(text):
    return check_host("test.py", text)


@pytest.mark.parametrize(
    "code",
    [
        f'onnx.parser.parse_graph("{GRAPH}")',
        f'ir.from_onnx_text(model_text=r"""{GRAPH}""")',
        f'from onnx.parser import parse_graph as read\nread(b"{GRAPH}")',
        f'parse_graph(textwrap.dedent("""\\\n    {GRAPH}\n    """).strip())',
        f'def test():\n    text: str = "{GRAPH}"\n    again = dedent(text)\n    return parser.parse_graph(again)',
        f'def test():\n    parse_graph(TEXT)\nTEXT = "{GRAPH}"',
        f'class T:\n    TEXT = "{GRAPH}"\n    def test(self):\n        parse_graph(self.TEXT)',
        f'if a:\n    t = "{GRAPH}"\nelse:\n    t = "{GRAPH}"\nparse_graph(t)',
        f'parse_graph("{GRAPH}" if a else "{GRAPH}")',
        f"CASES = ['HEADER {GRAPH}']",
        'parse_graph("g (float x) => (float y) {"  # a "comment"\n  \' y = «Reloo»\' "(x)" + " }")',
        'é = "😀"; parse_graph("g\\t(float \\"\\u00e9\\") => (float y) {\\n y = Neg («\\x78») }")',
        'from onnx import parser\nparser.parse_node("y = «Reloo» (x)")',
        "parse_function('<opset_import: [\"\" : 21]> f (float x) => (y) { y = Neg («z») }')",
        f'parse_graph("{TEMPLATE.replace("float x", "{t} x")}".format(t=kind))',
        f'T = "{TEMPLATE.replace("float x", "{0:>{w}} x")}"\nparse_graph(T.format(kind, w=1))',
        f'parse_graph("{GRAPH.replace("float x", "float[%d,%(n)s] x")}" % sizes)',
        f'parse_graph(Template("{GRAPH.replace("float x", "${t}[$n] x")}").substitute(t=a, n=b))',
        f't = "{GRAPH.replace("float x", "TYPE x")}"\nt = t.replace("TYPE", kind)\nparse_graph(t)',
        f'parse_graph(header + "{GRAPH}" + functions)',
        f'parse_graph("g (" + kind + "{GRAPH.removeprefix("g (float")}")',
        f"helper('HEADER {TEMPLATE.replace('float x', '{t} x')}')",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_is_found_and_findings_land_on_the_hosts_own_characters(code, newline):
    assert check(code.replace("\n", newline))


@pytest.mark.parametrize(
    "code",
    [
        f'onnx = "{QUIET}"',
        f'# onnx.parser.parse_graph("{QUIET}")',
        'yolo.parse_model("backbone = (1, 2)")',
        f'def a():\n    text = "{QUIET}"\ndef b(text):\n    parse_graph(text)',
        f'text = "{QUIET}"\ndef b():\n    text = make()\n    parse_graph(text)',
        f'text = "{QUIET}"\ndef b(text):\n    parse_graph(text)',
        f'text = "{QUIET}"\ntext = make()\nparse_graph(text)',
        f'parse_graph("{QUIET}")\ndef broken(:',
        "H = 'HEADER'\nparse_model(H + 'g (float x) => (float y) { y = Neg (x) }')",
        "t = 'HEADER g (float x) => (float y) {'\nt += body + '}'\nparse_model(t)",
        "lines = ['HEADER g (float x) => (float y) {', 'y = Neg (x)', '}']",
        "parse_model('HEADER g (float x) => (float y) {' + '\\n'.join(f'v{i} = Neg (x)' for i in r) + '}')",
        "assert '<ir_version: 10' in printed",
        'onnx.parser.parse_model("")',
        'parse_graph(\'g () => (float[2] w) <float[2] w = ["location": "elsewhere.bin"]> {}\')',
        'ir.from_onnx_text("g (float x) => (float y) { y = Add (x, w) }", initializers=[w])',
        'g = parse_graph("g (float x) => (float y) { y = Add (x, w) }")\ng.initializer.append(w)',
        'g = parse_graph("g () => (float y) { y = Neg (outer) }")\nmake_node("If", ["c"], ["y"], then_branch=g)',
        'g = parse_graph("g (bool c) => (float y) { y = If (c) }")\ng.node[0].attribute.extend(branches)',
        "infer_shapes(parse_model('HEADER g (float x) => (y) { y = Neg (x) }'))",
        'g = parse_graph("g (float x) => (float y) { y = Mine (x) }")\nonnx.defs.register_schema(mine)',
        "x = 1" + " + 1" * 5000 + "  # parse_model",
    ],
)
def test_quiet(code):
    assert not check(code)


WEIGHTLESS = '"""HEADER g (float x) => (float y) { y = Add (x, «w») }"""'
HELPERS = """
import onnx
from support import fill
class Test(Base):
    def add_weights(self, size, model):
        self.put(model.graph, size)
    def put(self, graph, size):
        graph.initializers["w"] = tensor(size)
    def run_text(self, text):
        self.add_weights(3, onnx.parser.parse_model(text))
    def verify(self, model, size=1):
        onnx.checker.check_model(model)
        self.add_weights(size, self.other)
    def again(self, model):
        self.again(model)
    def test(self):
"""


@pytest.mark.parametrize(
    "code",
    [
        "m = onnx.parser.parse_model(TEXT); self.add_weights(3, m)",
        "self.add_weights(model=onnx.parser.parse_model(TEXT), size=3)",
        "m = onnx.shape_inference.infer_shapes(onnx.parser.parse_model(TEXT)); self.put(m.graph, 3)",
        "self.run_text(TEXT)",
        "m = onnx.parser.parse_model(TEXT); fill(m)",
        "m = onnx.parser.parse_model(TEXT); self.inherited(m)",
        "return onnx.parser.parse_model(TEXT)\nTest().add_weights(3, Test().test())",
        "self.model = onnx.parser.parse_model(TEXT)\n    def later(self): fill(self.model)",
    ],
)
def test_a_helper_may_add_the_initializers(code):
    assert not check(f"{HELPERS}        {code}".replace("TEXT", WEIGHTLESS.replace("«w»", "w")))


@pytest.mark.parametrize(
    "code",
    [
        "m = onnx.parser.parse_model(TEXT); self.add_weights(3, another)",
        "m = onnx.parser.parse_model(TEXT); self.verify(m); self.again(m)",
        "m = onnx.parser.parse_model(TEXT); print(m); self.assertEqual(m, m); onnx.save(m, 'm.onnx')",
        "m = onnx.parser.parse_model(TEXT); fill(m.SerializeToString())",
    ],
)
def test_code_that_adds_nothing_to_the_model_is_no_excuse(code):
    assert [found.code for found in check(f"{HELPERS}        {code}".replace("TEXT", WEIGHTLESS))] == ["undefined-name"]


def test_lines_in_messages_and_notes_are_the_hosts():
    (found,) = check('\n\nparse_graph("g (float x) => (float y) {\\n\\n y = Neg (x)"\n "«y» = Abs (x) }")')
    assert found.message == "`y` is already defined on line 3"
    assert (found.notes[0].location.line, found.notes[0].location.column) == (3, 45)
    assert found.location.excerpt == ' "y = Abs (x) }")'


def random_literal(chance):
    pieces = [
        "a",
        " ",
        "é😀",
        "\\n",
        "\\\\",
        "\\'",
        '\\"',
        "\\x41",
        "\\101",
        "\\u00e9",
        "\\N{BULLET}",
        "\\q",
        "\\\n",
        "#",
    ]
    prefix, quote = chance.choice(["", "r", "f", "Rf", "u"]), chance.choice(["'", '"', "'''", '"""'])
    pieces += ["{{", "}}", "\\{{"] + ["\n"] * (len(quote) > 1)
    body = "".join(chance.choices(pieces, k=chance.randrange(8)))
    return prefix + quote + (body.replace("{BULLET}", "") if prefix == "Rf" else body) + quote


def value_of(code):
    with warnings.catch_warnings(action="ignore"):
        argument = ast.parse(code).body[0].value.args[0]
    return "".join(part.value for part in getattr(argument, "values", [argument]))


def test_values_are_pythons_own_and_what_is_written_into_them_reads_back():
    chance = random.Random(0)
    for _ in range(300):
        code = f"onnx.parser.parse_model('=' {random_literal(chance)}  # ''\n {random_literal(chance)})"
        (snippet,) = snippets("python", code)
        assert snippet.text == value_of(code), code
        at = chance.randint(1, len(snippet.text))
        edit = Edit(Span(at, at), chance.choice(['"a"', "{1}", "'", "\\", "\n"]))
        if all(run.quoting.escapes for run in snippet.runs) and "\\" not in snippet.text:
            edited = apply_edits(code, [Edit(snippet.outer(edit.span), snippet.spelt(edit))])
            assert value_of(edited) == apply_edits(snippet.text, [edit]), (code, edited)
