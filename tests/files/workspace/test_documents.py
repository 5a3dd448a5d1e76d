"""Reading each format, and where its findings stand."""

import random

import onnx
import pytest
from google.protobuf import json_format, text_format

import onnx_lsp
from onnx_lsp.files.workspace.documents import UnreadableError, decode_document, read_document
from onnx_lsp.files.workspace.models import model_of
from onnx_lsp.text.spec.weights import WeightsError
from tests.files.workspace.models import weighty_model

PROTOBUF_TEXT = """\
# A comment with a { brace.
ir_version: 10
opset_import { domain: "" version: 21 }
graph {
  name: "g" "_continued"
  input { name: "c" type { tensor_type { elem_type: 9 shape {} } } }
  input { name: 'x' type { tensor_type { elem_type: 1 shape { dim: [{dim_value: 2}] } } } }
  node {
    input: ["c"] output: "y" op_type: "If" doc_string: "node { }"
    attribute { name: "then_branch" type: GRAPH g: <
      name: "a"
      node { input: "x" output: "p" op_type: "Neg" }
      output { name: "p" }
    > }
    attribute { name: "else_branch" type: GRAPH g {
      name: "b"
      node { input: "x" output: "q" op_type: "Neg" }
      node {
        input: "q" output: "r" op_type: "Reloo"
      }
      output { name: "r" }
    } }
  }
  node { input: "y" output: "x" op_type: "Neg" }
  output { name: "y" type { tensor_type { elem_type: 1 shape { dim { dim_value: 2 } } } } }
}
"""


def errors(model):
    return [found for found in onnx_lsp.check(model) if found.severity != "hint"]


@pytest.mark.parametrize("name", ["a.onnxtxt", "a.textproto", "a.pbtxt"])
@pytest.mark.parametrize(("lead", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_protobuf_text_findings_stand_on_their_node(tmp_path, name, lead, newline):
    (tmp_path / name).write_text(lead + PROTOBUF_TEXT, "utf-8", newline=newline)
    unknown, repeated = errors(tmp_path / name)
    assert (unknown.code, unknown.line, unknown.column) == ("unknown-operator", 18, 7)
    assert unknown.as_text.location.excerpt.strip() == "r = Reloo (q)"
    assert (repeated.line, repeated.notes[0].location.line) == (24, 7)
    assert repeated.message == "`x` is already defined on line 7 (at the node of `x`)"


def test_directives_in_protobuf_text():
    text = PROTOBUF_TEXT.replace("      node {\n", "      node {  # onnx-lsp: ignore[unknown-operator]\n")
    (bad,) = errors(text + '# onnx-lsp: ignore = ["duplicate-name"]\n# onnx-lsp: dim = 1\n')
    assert (bad.code, bad.line) == ("bad-setting", 28)


@pytest.mark.parametrize("snake_case", [True, False])
def test_json_with_comment_lines(tmp_path, snake_case):
    text = json_format.MessageToJson(weighty_model(rows=99), preserving_proto_field_name=snake_case)
    lines = ["// RUN: a tool", *text.splitlines(), "// CHECK: {"]
    (tmp_path / "a.json").write_text("\n".join(lines))
    (found,) = errors(tmp_path / "a.json")
    assert found.code == "shape-mismatch"
    assert [line.strip() for line in lines[found.line - 1 : found.line + 2]] == ["{", '"input": [', '"x",']


def test_a_binary_models_finding_names_its_node_and_shows_its_line(tmp_path):
    onnx.save(weighty_model(rows=99), tmp_path / "a.onnx")
    (found,) = errors(tmp_path / "a.onnx")
    assert found.message.endswith("(at node `/fc/MatMul`)")
    assert found.location.is_printed
    assert found.location.excerpt == '  ["/fc/MatMul"] h = MatMul (x, w)'


def test_large_tensors_stay_in_the_file(tmp_path):
    model = weighty_model()
    onnx.save(model, tmp_path / "a.onnx")
    document = read_document(tmp_path / "a.onnx")
    assert model_of(document, load_weights=True) == model
    onnx.save(weighty_model(rows=101), tmp_path / "a.onnx")
    with pytest.raises(WeightsError, match="has changed"):
        model_of(document, load_weights=True)


def test_external_data_of_a_model_in_memory_is_no_fault(tmp_path):
    onnx.save(weighty_model(), tmp_path / "a.onnx", save_as_external_data=True, location="w.bin")
    assert errors(tmp_path / "a.onnx") == errors(onnx.load(tmp_path / "a.onnx", load_external_data=False)) == []
    (tmp_path / "w.bin").unlink()
    assert [found.code for found in errors(tmp_path / "a.onnx")] == ["external-data"]


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
MODEL = weighty_model()


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.onnx", b"", "empty"),
        ("a.onnx", POINTER, "Git LFS pointer"),
        ("a.onnxtxt", POINTER, "Git LFS pointer"),
        ("a.json", POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
        ("a.onnx", MODEL.SerializeToString()[:5000], "truncated: it has 5,000 bytes"),
        ("a.onnx", MODEL.SerializeToString()[:2], "holds no graph"),
        ("a.json", json_format.MessageToJson(MODEL).encode()[:5000], "truncated"),
        ("a.textproto", text_format.MessageToString(MODEL).encode()[:5000], "truncated"),
        ("a.onnxtxt", PROTOBUF_TEXT.encode()[:-2], "truncated"),
        ("a.onnxtxt", PROTOBUF_TEXT.replace("op_type", "op", 1).encode(), r"a.onnxtxt:9:\d+: .* no field named \"op\""),
        ("a.onnx", b"PK\x03\x04rest", "zip archive"),
        ("a.onnx", b"<ir_version: 10>\ng () => () {}", "this is text"),
        ("a.onnx", b"\xff" * 50, "not an ONNX model"),
        ("a.json", b'{"name": "a package"}', "not an ONNX model"),
        ("a.json", b'{"graph": {"node": 3}}', "not an ONNX model"),
        ("a.json", b" \n", "empty"),
        ("a.json", b'{"graph": {"node": [{"attribute": [{"f": "x"}]}]}}', "in `graph.node.attribute.f`: Could"),
        ("a.json", b'{"graph": {"node": [], "node": []}}', 'key "node" twice'),
        ("a.json", b'{"graph": %b}' % (b"1" * 5000), "cannot be read"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.textproto", b"graph { " + b"node { attribute { g { " * 2000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UnreadableError, match=words):
        read_document(tmp_path / name)


@pytest.mark.parametrize("suffix", [".onnx", ".json", ".textproto"])
def test_damage_gives_findings_and_never_a_crash(tmp_path, suffix):
    model = text_format.Parse(PROTOBUF_TEXT, onnx.ModelProto())
    path, chance, read = tmp_path / f"a{suffix}", random.Random(1), 0
    onnx.save(model, path)
    whole = path.read_bytes()
    for _ in range(150):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.choice((chance.randrange(128), *b'{}"[]:1'))
        path.write_bytes(data)
        codes = {found.code for found in onnx_lsp.check(path)}
        assert not codes & {"syntax-error", "not-checked", "carry-comment"}
        read += "unreadable-file" not in codes
    assert read > 5


def test_standard_input_may_be_binary():
    assert decode_document(MODEL.SerializeToString(), None).format == "binary"


@pytest.mark.parametrize("suffix", [".onnx", ".textproto"])
def test_a_note_in_a_reference_stands_in_its_file(tmp_path, suffix):
    model, reference = weighty_model(), tmp_path / f"reference{suffix}"
    onnx.save(model, reference)
    model.graph.node[2].op_type = "Add"
    (found,) = (each for each in onnx_lsp.check(model, reference=reference) if each.code == "reference-mismatch")
    there = next(note.location for note in found.notes if note.location.path == str(reference))
    if suffix == ".onnx":
        assert (there.is_printed, there.excerpt) == (True, "  y = MatMul (h, b)")
    else:
        assert reference.read_text().splitlines()[there.line - 1 : there.line + 1] == ["  node {", '    input: "h"']
