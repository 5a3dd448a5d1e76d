import random
import textwrap

import onnx
import pytest

from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.text.syntax.formatter import format_edits
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source, apply_edits
from onnx_lsp.text.syntax.tokens import tokenize
from tests.random_models import random_model
from tests.random_text import EXAMPLES, Writer
from tests.support import analysis


def format_text(text: str) -> str:
    return apply_edits(text, format_edits(Source(text), parse(text)))


def formats(before, after=None):
    before, after = (textwrap.dedent(text).lstrip("\n") for text in (before, after or before))
    assert format_text(before) == after
    assert format_text(after) == after
    assert format_text(before.replace("\n", "\r\n")) == after.replace("\n", "\r\n")
    assert format_text(f"\ufeff{before}") == f"\ufeff{after}"


def test_model():
    formats(
        """
        <ir_version:10,opset_import:["":21,"lib":1]>
        g(float [ N , "M + 1" ]x,seq ( map(int64,float[2, 3]) ) s)=>(float y)<float[2]w={ 1,2 },float t,
        string[2] k={"a,b","c"}, float[2] e=["location":"w.bin"]>{[ n ]t,u=lib . F : v<a:ints=[1,2],b=float{1}>(x,,w)
        \ty=Relu(t)<alpha=1.0>}
        <domain:"lib">F<a,b:int=1>(p)=>(q){q=Elu<alpha:float=@ a>(p)}
        """,
        """
        <
          ir_version: 10,
          opset_import: ["" : 21, "lib" : 1]
        >
        g (float[N,"M + 1"] x, seq(map(int64, float[2,3])) s) => (float y) <
          float[2] w = {1, 2},
          float t,
          string[2] k = {"a,b", "c"},
          float[2] e = ["location" : "w.bin"]
        > {
          [n] t, u = lib.F:v <a: ints = [1, 2], b = float {1}> (x, , w)
          y = Relu (t) <alpha = 1.0>
        }

        <
          domain: "lib"
        >
        F <a, b: int = 1> (p) => (q) {
          q = Elu <alpha: float = @a> (p)
        }
        """,
    )


def test_bodies():
    formats(
        "g (bool c) => (y) { y = If <then_branch = a () => (p) { p = Not (c) }, else_branch = b () => (c) {}> (c) }\n",
        """
        g (bool c) => (y) {
          y = If <
            then_branch = a () => (p) {
              p = Not (c)
            },
            else_branch = b () => (c) {
            }
          > (c)
        }
        """,
    )


def test_comments_and_empty_lines():
    formats(
        """
           # the model


        g (float x, # pixels
           float z) => (y) {   // open

        # first
        t = Add (x, # left
        z)# sum



              y = Neg (t)

           # last
        }   # end
        # after

        """,
        """
        # the model

        g (
          float x,  # pixels
          float z
        ) => (
          y
        ) {  // open
          # first
          t = Add (x,  # left
            z)  # sum

          y = Neg (t)

          # last
        }  # end
        # after
        """,
    )


def test_rows_of_a_tensor_and_open_lists_stay():
    formats("""
        g () => (y) <
          float[2,2] w = {1, 0,
                          0, 1}
        > {
          y = Conv <
            pads = [1, 1],
            group = 1
          > (w, w)
        }
        """)


def test_bare_nodes():
    formats("  a=Relu(x) b=Neg(a)\n", "a = Relu (x)\nb = Neg (a)\n")
    formats("{a=Relu(x)}\n", "{\n  a = Relu (x)\n}\n")


@pytest.mark.parametrize(
    "text",
    [
        "g (float x)=>(float y) { y = Reloo(x) }  # onnx-lsp: ignore[unknown-operator]",
        "# onnx-lsp: ignore[unknown-operator]\n\ng (float x)=>(float y) { y = Reloo(x) }",
        "g (float x) => (float y) {\ny = Add (x,\nz)  # onnx-lsp: ignore[undefined-name]\n}",
    ],
)
def test_an_ignore_comment_still_covers_its_finding(text):
    assert format_text(text) != text
    assert analysis(text).findings == analysis(format_text(text)).findings == []


@pytest.mark.parametrize("text", ["g (float x)=>(y) { y=Relu(x }", "", " # only a comment "])
def test_what_is_no_model_is_left_alone(text):
    assert format_text(text) == text


def test_huge_values_are_not_touched():
    values = ",".join(["1"] * 100_000)
    assert f"{{{values}}}" in format_text(f"g () => (w) <float[100000] w={{{values}}}> {{}}")


@pytest.mark.parametrize("seed", range(20))
def test_the_printer_writes_formatted_text(seed):
    model = random_model(seed)
    model.graph.node[0].doc_string = model.graph.input[0].doc_string = "carried" * (seed % 2)
    text = as_document(model).text
    assert format_text(text) == text
    assert onnx.parser.parse_model(format_text(onnx.printer.to_text(model))) == onnx.parser.parse_model(
        onnx.printer.to_text(model)
    )


def test_random_texts_keep_their_protobuf_and_comments():
    def words(text):
        return [token.text.rstrip() for token in tokenize(text)]

    for text in [*EXAMPLES, *(Writer(random.Random(seed)).model() for seed in range(80))]:
        for variant in (text, text.replace('# a "comment', "# onnx-lsp: ignore[x]")):
            formatted = format_text(variant)
            assert words(formatted) == words(variant)
            assert format_text(formatted) == formatted
            before, after = map(onnx.parser.parse_model, (variant, formatted))
            assert before.SerializeToString() == after.SerializeToString()
