"""`carry` comments are a stored format: these texts must keep their meaning in every release."""

import onnx
import pytest

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.models import model_of
from tests.support import HEADER, analysis, check

VERSION_1 = r"""<ir_version: 10, opset_import: ["" : 21]>  # onnx-lsp: carry v1 model {"$unset": ["NodeProto.domain"], "configuration": [{"name": "two", "num_devices": 2}], "$unknown": "wD4H"}
g (
  float[N,2] x  # onnx-lsp: carry v1 value {"type": {"tensor_type": {"shape": {"dim": {"[0]": {"denotation": "DATA_BATCH"}}}}}}
) => (float[N,2] y) <
  float[2] s = {0.0, 5.0},  # onnx-lsp: carry v1 tensor {"$sparse": {"values": {"dims": [1], "data_type": 1, "float_data": [5.0], "name": "s"}, "indices": {"dims": [1], "data_type": 7, "int64_data": [1]}, "dims": [2]}}
  float[2] w = {nan, 1.0},  # onnx-lsp: carry v1 tensor {"float_data": {"[0]": {"$shown": {"$bits": "7fc00000"}, "$real": {"$bits": "7fc00001"}}}}
  float[N,2] a  # onnx-lsp: carry v1 value {"doc_string": "a sum"}
> {  # onnx-lsp: carry v1 graph {"metadata_props": [{"key": "k", "value": "v"}]}
  a = Sum (x, w, s)  # onnx-lsp: carry v1 node {"domain": ""}
  y = Gelu <approximate = "none\\xff"> (a)  # onnx-lsp: carry v1 node {"attribute": {"approximate": {"s": {"$shown": "none\\xff", "$real": {"$base64": "bm9uZf8="}}}}}
}
"""  # noqa: E501


def graph_of(text):
    return model_of(Document(text)).graph


def noted(*lines):
    return HEADER + "g (float x) => (float y) {\n" + "\n".join(lines) + "\n}\n"


@pytest.mark.parametrize("text", [VERSION_1, "\ufeff" + VERSION_1.replace("\n", "\r\n").replace("  #", "\t#")])
def test_version_1(text):
    model = model_of(Document(text))
    graph = model.graph
    assert model.configuration[0].num_devices == 2
    assert model.SerializeToString().endswith(b"\xc0\x3e\x07")
    assert graph.input[0].type.tensor_type.shape.dim[0].denotation == "DATA_BATCH"
    assert [(s.values.name, s.indices.int64_data) for s in graph.sparse_initializer] == [("s", [1])]
    assert [b"\x01\x00\xc0\x7f" in tensor.SerializeToString() for tensor in graph.initializer] == [True]
    assert (graph.value_info[0].doc_string, graph.metadata_props[0].value) == ("a sum", "v")
    assert [node.HasField("domain") for node in graph.node] == [True, False]
    assert graph.node[1].attribute[0].s == b"none\xff"


def test_edits_to_the_text_win():
    edited = VERSION_1.replace("{nan,", "{2.0,").replace('= "none\\\\xff"', '= "tanh"').replace("{0.0, 5.0}", "{1, 5}")
    graph = graph_of(edited.replace("float[N,2] x", "seq(float) x"))
    assert [list(tensor.float_data) for tensor in graph.initializer] == [[1, 5], [2, 1]]
    assert not graph.sparse_initializer
    assert graph.node[1].attribute[0].s == b"tanh"
    assert graph.input[0].type.WhichOneof("value") == "sequence_type"


def test_a_renamed_sparse_initializer_stays_sparse():
    assert graph_of(VERSION_1.replace("float[2] s =", "float[2] t =")).sparse_initializer[0].values.name == "t"


def test_without_comments_it_is_what_onnx_reads():
    text = "\n".join(line.partition("  #")[0] for line in VERSION_1.splitlines())
    assert model_of(Document(text)) == onnx.parser.parse_model(text)


def test_which_node_a_comment_belongs_to():
    note = '# onnx-lsp: carry v1 node {"doc_string": "%s"}'
    text = noted(
        f"a = Neg (x) b = Neg (a)  {note % 'last on its line'}",
        f"# c = Neg (b)  {note % 'commented out'}",
        f"c = Add (b,  {note % 'inside'}\n b)",
        'd = my.Op <s = "\n# onnx-lsp: carry v1 node {}\n"> (c)',
        f"y = Neg (d)  # mine  {note % 'after a remark'}",
    )
    assert [node.doc_string for node in graph_of(text).node] == ["", "last on its line", "inside", "", "after a remark"]
    assert "carry-comment" not in [finding.code for finding in analysis(text).findings]


def test_an_ignore_may_follow():
    text = noted('y = Nope (x)  # onnx-lsp: carry v1 node {"doc_string": "d"}  # onnx-lsp: ignore[unknown-operator]')
    check(text)
    assert graph_of(text).node[0].doc_string == "d"


def test_a_comment_that_lost_its_node_is_a_warning():
    text = noted("y = Neg (x)", '# onnx-lsp: carry v1 node {"doc_string": "d"}')
    assert [(finding.code, finding.severity) for finding in analysis(text).findings] == [("carry-comment", "warning")]
    assert not graph_of(text).node[0].doc_string


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("v2 node {}", "needs a newer onnx-lsp"),
        ("node {}", "expected `v1`"),
        ('v1 node {"doc_string": ', "JSON"),
        ("v1 node []", "JSON object"),
        ('v1 node {"later": 1}', "knows no field `later`"),
        ('v1 node {"doc_string": 1}', "wrong type"),
        ('v1 node {"metadata_props": 1}', "needs a list"),
        ("v1 node " + "[" * 100_000, "JSON"),
    ],
    ids=range(8),
)
def test_a_broken_comment_is_an_error_and_stops_conversion(rest, words):
    text = noted(f"y = Neg (x)  # onnx-lsp: carry {rest}")
    (finding,) = analysis(text).findings
    assert (finding.code, finding.severity) == ("carry-comment", "error")
    assert words in finding.message
    with pytest.raises(OnnxLspError, match=f"line 3.*{words}"):
        graph_of(text)
