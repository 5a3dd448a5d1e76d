import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace import saving
from onnx_lsp.files.workspace.documents import Document, as_document, read_document
from onnx_lsp.files.workspace.saving import save_document, warnings_of
from onnx_lsp.files.workspace.tidying import tidied
from tests.files.workspace.models import weighty_model
from tests.random_protos import canonical, random_proto
from tests.support import HEADER

SUFFIXES = (".onnxtxt", ".onnx", ".json", ".textproto")


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("first", SUFFIXES)
@pytest.mark.parametrize("second", SUFFIXES)
def test_between_all_formats_and_folders(tmp_path, first, second):
    (tmp_path / "other").mkdir()
    model, one, two = weighty_model(), tmp_path / f"a{first}", tmp_path / "other" / f"b é{second}"
    assert not save_document(as_document(model), one).warnings
    saved = save_document(read_document(one), two)
    assert sorted(saved.files) == sorted(two.parent.iterdir())
    assert len(saved.files) == 1 + (second == ".onnxtxt")
    save_document(read_document(two), tmp_path / "back.onnx")
    assert canonical(onnx.load(tmp_path / "back.onnx")) == canonical(model)
    if second != ".onnxtxt":
        assert canonical(onnx.load(two)) == canonical(model)


def test_onnx_reads_the_text_and_its_weights(tmp_path):
    model = weighty_model()
    save_document(as_document(model), tmp_path / "a.onnxtxt")
    read = onnx.parser.parse_model((tmp_path / "a.onnxtxt").read_text())
    onnx.load_external_data_for_model(read, str(tmp_path))
    assert read.graph.initializer[0].raw_data == model.graph.initializer[0].raw_data


def test_any_proto_through_files(tmp_path):
    for seed in range(1000, 1060):
        model = random_proto(seed)
        (folder := tmp_path / str(seed)).mkdir()
        save_document(as_document(model), folder / "a.onnxtxt")
        save_document(read_document(folder / "a.onnxtxt"), folder / "b.onnx")
        assert canonical(onnx.load(folder / "b.onnx", load_external_data=False)) == canonical(model), seed


def test_weights_that_only_a_comment_names(tmp_path):
    model = weighty_model()
    model.training_info.add().initialization.CopyFrom(weighty_model(seed=1).graph)
    save_document(as_document(model), tmp_path / "a.onnxtxt")
    assert (tmp_path / "a.onnxtxt").stat().st_size < 4000
    save_document(read_document(tmp_path / "a.onnxtxt"), tmp_path / "b.onnx")
    assert canonical(onnx.load(tmp_path / "b.onnx")) == canonical(model)


def test_past_protobufs_limit_the_weights_go_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_PROTOBUF_BYTES", 10_000)
    model, reports = weighty_model(), []
    save_document(as_document(model), tmp_path / "a.onnx", progress=lambda *report: reports.append(report))
    assert names_in(tmp_path) == ["a.onnx", "a.onnx.data"]
    assert canonical(onnx.load(tmp_path / "a.onnx")) == canonical(model)
    assert reports == sorted(reports)
    assert len(reports) == 2
    assert reports[-1][0] == reports[-1][1]


def test_never_over_an_input(tmp_path):
    onnx.save(weighty_model(), tmp_path / "a.onnx", save_as_external_data=True, location="b.onnxtxt.data")
    (tmp_path / "c.onnx").write_bytes(b"reference")
    (tmp_path / "link.onnx").hardlink_to(tmp_path / "a.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("a.onnx", "link.onnx", "c.onnx"):
        with pytest.raises(OnnxLspError, match="one of the inputs"):
            save_document(read_document(tmp_path / "a.onnx"), tmp_path / name, inputs=[tmp_path / "c.onnx"])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    saved = save_document(read_document(tmp_path / "a.onnx"), tmp_path / "b.onnxtxt")
    assert saved.files[1].name == "b.onnxtxt.2.data"
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def interrupt(done, total):
        raise KeyboardInterrupt

    target = tmp_path / f"a{suffix}"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        save_document(as_document(weighty_model()), target, progress=interrupt)
    assert (names_in(tmp_path), target.read_text()) == ([target.name], "old")


def test_short_weights_are_an_error_and_missing_ones_a_warning(tmp_path):
    onnx.save(weighty_model(), tmp_path / "a.onnx", save_as_external_data=True, location="w.bin")
    (tmp_path / "w.bin").write_bytes(b"short")
    with pytest.raises(OnnxLspError, match="too short"):
        save_document(read_document(tmp_path / "a.onnx"), tmp_path / "b.onnxtxt")
    (tmp_path / "w.bin").unlink()
    assert names_in(tmp_path) == ["a.onnx"]
    (warning,) = warnings_of(save_document(read_document(tmp_path / "a.onnx"), tmp_path / "b.onnxtxt"))
    assert "`w.bin` is not in the model's folder" in warning
    assert '"w.bin"' in (tmp_path / "b.onnxtxt").read_text()


def test_a_file_outside_the_folder_is_not_copied(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "private").write_bytes(b"12345678")
    text = HEADER + 'g () => (float[2] w) <float[2] w = ["location": "../private"]> {}'
    (warning,) = warnings_of(save_document(Document(text, tmp_path / "in" / "a.onnxtxt"), tmp_path / "b.onnx"))
    assert "leads out of" in warning
    assert b"12345678" not in (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        (HEADER + "g (float x) => (float x) {}", "a.txt", "the suffix picks the format"),
        (HEADER + "g (float x) => (float x) {}", "no/a.onnx", "there is no folder"),
        (HEADER + "g (float x) => (float y) { y = Neg (x }", "a.onnx", "syntax error on line 2"),
        (HEADER + "g () => (float w) <float w = {1.2.3}> {}", "a.onnx", "faulty tensor on line 2"),
        (HEADER + "g () => (int4[2] w) <int4[2] w = ...> {}", "a.onnx", "left out"),
        ("g (float x) => (float x) {}", "a.onnx", "no header"),
        ("F (x) => (y) { y = Neg (x) }", "a.json", "a function"),
    ],
)
def test_refusals(tmp_path, text, name, words):
    with pytest.raises(OnnxLspError, match=words):
        save_document(Document(text), tmp_path / name)
    assert names_in(tmp_path) == []


def test_what_a_format_cannot_hold_is_said(tmp_path):
    model = weighty_model()
    model.graph.node.append(helper.make_node("Op", [], ["s"], domain="my", text=b"\xff"))
    (warning,) = save_document(as_document(model), tmp_path / "a.onnxtxt").warnings
    assert "onnx.parser alone reads another computation" in warning
    assert "`text` of the my.Op node of `s`" in warning
    assert not save_document(as_document(model), tmp_path / "a.json").warnings
    model.MergeFromString(b"\xc0\x3e\x07")
    (warning,) = save_document(as_document(model), tmp_path / "a.json").warnings
    assert "unknown fields" in warning


def test_tidying_onnx_printers_text(tmp_path):
    model = weighty_model()
    model.graph.initializer.append(numpy_helper.from_array(np.arange(3), "unused"))
    text = "// from a test\n" + onnx.printer.to_text(model)
    save_document(tidied(Document(text)), tmp_path / "a.onnxtxt")
    written = (tmp_path / "a.onnxtxt").read_text()
    assert written.startswith("# from a test\n")
    assert max(map(len, written.splitlines())) < 200
    assert not any("unused" in line and " w " in line for line in written.splitlines())
    save_document(read_document(tmp_path / "a.onnxtxt"), tmp_path / "b.onnx")
    assert canonical(onnx.load(tmp_path / "b.onnx")) == canonical(onnx.parser.parse_model(text[15:]))


def test_tidying_keeps_a_sparse_tensor_sparse(tmp_path):
    model = weighty_model()
    values, indices = numpy_helper.from_array(np.ones(1, np.float32), "s"), numpy_helper.from_array(np.array([7]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [20, 20]))
    save_document(as_document(model), tmp_path / "a.onnxtxt")
    save_document(tidied(read_document(tmp_path / "a.onnxtxt")), tmp_path / "b.onnx")
    assert canonical(onnx.load(tmp_path / "b.onnx")) == canonical(model)


def test_the_view_of_a_binary_model_lacks_its_weights(tmp_path):
    literal = f"<\n  float[200] more = {{{', '.join(['1'] * 200)}}},\n  float[100,90]"
    text = as_document(weighty_model()).text.replace("<\n  float[100,90]", literal)
    with pytest.raises(OnnxLspError, match="lacks its weights"):
        save_document(tidied(Document(text, tmp_path / "a.onnxtxt")), tmp_path / "b.onnx")
