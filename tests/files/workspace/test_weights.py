"""A text reads the bytes that it was written for, or none."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import onnx_lsp
from onnx_lsp import limits
from onnx_lsp.files.workspace.detaching import detached
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.files.workspace.weights import FolderWeights
from tests.files.workspace.models import SIZE, affine_result, change_one_weight, hub_cache, save_affine, weighty_model
from tests.random_protos import canonical, random_proto
from tests.support import HEADER, check, cli

pytestmark = pytest.mark.usefixtures("here")
posix = pytest.mark.skipif(os.name != "posix", reason="it needs links")
USES = [
    ("convert", "a.onnxtxt", "out.onnx"),
    ("convert", "a.onnxtxt", "out.onnxtxt", "--force"),
    ("extract", "a.onnxtxt", "--outputs", "y", "-o", "out.onnx"),
    ("shapes", "a.onnxtxt", "-o", "out.onnx"),
    ("edit", "a.onnxtxt", "--fix", "--no-verify", "-o", "a.onnxtxt"),
    ("compare", "a.onnxtxt", "a.onnx"),
    ("run", "a.onnxtxt", "--force"),
]


@pytest.fixture
def text():
    save_affine("a.onnx")
    cli("convert", "a.onnx", "a.onnxtxt")
    assert affine_result("a.onnxtxt") == 23


@pytest.fixture
def bytes_read(monkeypatch):
    lengths, read = [], FolderWeights.read_unchecked
    monkeypatch.setattr(FolderWeights, "read_unchecked", lambda *call: lengths.append(call[3]) or read(*call))
    return lengths


@pytest.mark.parametrize("command", USES)
def test_one_changed_byte_of_a_large_file_stops_every_use(text, monkeypatch, command):
    monkeypatch.setattr(limits, "VERIFIED_BYTES", 0)
    change_one_weight("a.onnxtxt.data")
    done = cli(*command)
    assert (done.exit_code, "no longer holds the weights" in done.stderr) == (2, True)
    assert not list(Path().glob("out*"))


def test_opening_checks_a_small_file_in_full_and_a_large_one_by_samples(text, monkeypatch, bytes_read):
    change_one_weight("a.onnxtxt.data")
    (found,) = onnx_lsp.check("a.onnxtxt")
    assert (found.code, found.severity, "convert the model to text again" in found.message) == (
        "external-data",
        "error",
        True,
    )
    monkeypatch.setattr(limits, "VERIFIED_BYTES", 0)
    data = Path("a.onnxtxt.data").read_bytes()
    Path("a.onnxtxt.data").write_bytes(data[4 * SIZE :] + data[: 4 * SIZE])
    bytes_read.clear()
    assert [found.code for found in onnx_lsp.check("a.onnxtxt")] == ["external-data"]
    assert 0 < sum(bytes_read) <= 2 * 3 * 1024


def test_a_copy_of_a_text_keeps_its_weights_when_the_text_is_made_again(text):
    shutil.copy("a.onnxtxt", "mine.onnxtxt")
    save_affine("a.onnx", 5, 7, order="BA")
    cli("convert", "a.onnx", "a.onnxtxt")
    assert (affine_result("mine.onnxtxt"), affine_result("a.onnxtxt")) == (23, 57)


@pytest.mark.parametrize("command", [("convert", "m.onnx", "-"), ("extract", "m.onnx", "--outputs", "y", "-o", "-")])
def test_a_printed_text_knows_its_bytes(command):
    save_affine("m.onnx", data="m.data")
    Path("t.onnxtxt").write_text(cli(*command).stdout)
    assert onnx_lsp.check("t.onnxtxt") == []
    save_affine("m.onnx", order="BA", data="m.data")
    assert [found.code for found in onnx_lsp.check("t.onnxtxt")] == ["external-data"]


PRINTINGS = {
    "convert": lambda: cli("convert", "m.onnx", "-").stdout,
    "edit": lambda: cli("edit", "m.onnx", "--fix", "-o", "-").stdout,
    "extract": lambda: cli("extract", "m.onnx", "--outputs", "y", "-o", "-").stdout,
    "Edited.text": lambda: onnx_lsp.edit("m.onnx", fix=True, verify=False).text,
    "Extracted.text": lambda: onnx_lsp.extract("m.onnx", outputs=["y"]).text,
}


@pytest.mark.parametrize("data", [None, "m.data"])
@pytest.mark.parametrize("printing", PRINTINGS)
def test_a_printed_text_gives_the_whole_model_and_never_a_damaged_one(monkeypatch, printing, data):
    monkeypatch.setattr(limits, "VERIFIED_BYTES", 0)
    save_affine("m.onnx", data=data)
    Path("t.onnxtxt").write_text(PRINTINGS[printing]())
    assert (cli("convert", "t.onnxtxt", "whole.onnx").exit_code, affine_result("whole.onnx")) == (0, 23)
    change_one_weight(data or "m.onnx")
    done = cli("convert", "t.onnxtxt", "damaged.onnx")
    assert (done.exit_code, "no longer holds" in done.stderr, Path("damaged.onnx").exists()) == (2, True, False)


def test_a_text_whose_checksums_cover_only_samples_opens_and_gets_whole_ones(text):
    whole = Path("a.onnxtxt").read_text()
    Path("a.onnxtxt").write_text(short := re.sub(r"(t1-\w{8})-\w{16}", r"\1", whole))
    assert short != whole
    assert (onnx_lsp.check("a.onnxtxt"), cli("convert", "a.onnxtxt", "-").stdout) == ([], whole)


def test_a_printed_text_finds_small_and_typed_weights_in_the_binary():
    model = weighty_model(rows=2)
    model.graph.initializer.append(onnx.helper.make_tensor("typed", onnx.TensorProto.FLOAT, [9000], range(9000)))
    onnx.save(model, "m.onnx")
    done = cli("convert", "m.onnx", "-")
    assert (done.stdout.count('"location" : "m.onnx"'), "`m.onnx`" in done.stderr) == (3, True)
    assert canonical(made_whole(done.stdout)) == canonical(model)
    assert "delete" not in cli("convert", "back.onnx", "t.onnxtxt").stderr


def made_whole(text):
    Path("t.onnxtxt").write_bytes(text.encode())
    Path("back.onnx").unlink(missing_ok=True)
    assert cli("convert", "t.onnxtxt", "back.onnx").exit_code == 0
    return onnx.load("back.onnx", load_external_data=False)


def test_weights_that_are_in_no_file_are_written_out():
    trained = weighty_model()
    trained.training_info.add().initialization.CopyFrom(weighty_model(seed=1).graph)
    for model in (trained, *map(random_proto, range(1000, 1030))):
        document = as_document(model)
        assert canonical(made_whole(detached(document.text, document.weights).text)) == canonical(model)


def test_new_weights_are_printed_unless_they_are_too_many(monkeypatch):
    save_affine("m.onnx")
    command = ("edit", "m.onnx", "--float16", "--no-verify", "-o", "-")
    made_whole(cli(*command).stdout)
    assert affine_result("back.onnx") == 23
    monkeypatch.setattr(limits, "SPELLED_BYTES", SIZE)
    done = cli(*command)
    assert (done.exit_code, done.stdout, "save the model to a file" in done.stderr) == (2, "", True)


@pytest.mark.parametrize("data", [None, "m.data"])
def test_a_part_is_not_saved_with_the_weights_of_a_later_export(data):
    save_affine("m.onnx", data=data)
    part = onnx_lsp.extract("m.onnx", outputs=["y"])
    save_affine("m.onnx", order="BA", data=data)
    with pytest.raises(onnx_lsp.OnnxLspError, match="has changed"):
        part.save("part.onnx")


def with_entry(key, value):
    save_affine("m.onnx", data="m.data")
    model = onnx.load("m.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data.add(key=key, value=value or hashlib.sha1(Path("m.data").read_bytes()).hexdigest())
    Path("m.onnx").write_bytes(model.SerializeToString())


def test_onnxs_own_checksum_is_checked_and_carried_over():
    with_entry("checksum", None)
    assert cli("convert", "m.onnx", "out.onnx", "--external-data").exit_code == 0
    entries = onnx.load("out.onnx", load_external_data=False).graph.initializer[0].external_data
    assert entries[-1].value == hashlib.sha1(Path("out.onnx.data").read_bytes()).hexdigest()
    change_one_weight("m.data")
    assert [(found.code, found.severity) for found in onnx_lsp.check("m.onnx")] == [("external-data", "error")]
    assert "--force" in cli("convert", "m.onnx", "other.onnx").stderr
    assert cli("convert", "m.onnx", "other.onnx", "--force").exit_code == 0


@pytest.mark.parametrize(
    ("key", "value", "severity", "loads"),
    [
        ("ofset", "4", "error", False),
        ("basepath", ".", "warning", False),
        ("checksum", "beef", "warning", True),
        ("prepacked_0", "x", None, True),
    ],
)
def test_keys_of_external_data_are_judged_as_onnxruntime_does(key, value, severity, loads):
    with_entry(key, value)
    assert {found.severity for found in onnx_lsp.check("m.onnx")} == {severity} - {None}
    if loads:
        assert affine_result("m.onnx") == 23
    else:
        with pytest.raises(Exception, match="model format error"):
            affine_result("m.onnx")


def test_a_misspelt_offset_is_not_taken_for_none():
    Path("w.bin").write_bytes(b"wrongright!!")
    text = HEADER + 'g () => (uint8[5] w) <uint8[5] w = ["location": "w.bin", "ofset": "5"]> {}\n'
    check(text + "#" + " " * 56 + "^ external-data: did you mean `offset`?", Path("a.onnxtxt"))
    Path("a.onnxtxt").write_text(text)
    assert "faulty entries" in cli("convert", "a.onnxtxt", "a.onnx").stderr
    assert b"wrong" not in Path("a.onnx").read_bytes()


@posix
def test_the_hugging_face_cache_is_read(here):
    model = hub_cache(here)
    save_affine("new.onnx", 5, 7)
    assert onnx_lsp.check(model) == []
    assert set(onnx_lsp.run(model, {"x": [10.0] * SIZE}).outputs["y"].tolist()) == {23}
    assert len(onnx_lsp.compare("new.onnx", model).differences) == 2
    assert [found.code for found in onnx_lsp.check("new.onnx", reference=model)] == ["reference-mismatch"] * 2
    onnx_lsp.extract(model, outputs=["y"]).save("part.onnx")
    assert affine_result("part.onnx") == 23


@posix
@pytest.mark.parametrize("trick", ["data elsewhere", "model is no link", "other blobs", "path"])
def test_no_other_way_out_of_the_folder_is(here, trick):
    model = hub_cache(here)
    data = model.with_name("m.onnx_data")
    if trick == "model is no link":
        content = model.read_bytes()
        model.unlink()
        model.write_bytes(content)
    elif trick == "path":
        proto = onnx.load(model, load_external_data=False)
        proto.graph.initializer[0].external_data[0].value = "../../blobs/2e"
        model.write_bytes(proto.SerializeToString())
    else:
        (folder := here / "private" / ("blobs" if trick == "other blobs" else "")).mkdir(parents=True)
        shutil.copy(data, folder / "2e")
        data.unlink()
        data.symlink_to(folder / "2e")
    (found,) = onnx_lsp.check(model)
    assert "leads out of the model's folder" in found.message


def test_weights_that_cannot_be_read_give_no_verdict_unless_all_else_differs():
    save_affine("m.onnx", data="m.data")
    save_affine("new.onnx", 5, 7)
    os.truncate("m.data", 10)
    done = cli("compare", "m.onnx", "new.onnx", "--format", "json")
    assert (done.exit_code, json.loads(done.stdout)["isomorphic"], "too short" in done.stderr) == (2, None, True)
    assert cli("compare", "m.onnx", "new.onnx", "--ignore-weights").exit_code == 0
    assert ("not-compared", "warning") in {(d.code, d.severity) for d in onnx_lsp.check("new.onnx", reference="m.onnx")}
    Path("t.onnxtxt").write_text(cli("convert", "m.onnx", "-").stdout.replace("Add", "Sub"))
    assert cli("compare", "t.onnxtxt", "new.onnx").exit_code == 1


def test_the_same_bytes_of_the_same_file_are_equal_unread(bytes_read):
    save_affine("m.onnx", data="m.data")
    shutil.copy("m.onnx", "copy.onnx")
    assert onnx_lsp.compare("m.onnx", "copy.onnx")
    assert sum(bytes_read) < 16
    swapped = cli("convert", "m.onnx", "-").stdout.replace("x, A", "x, B").replace("t, B", "t, A")
    Path("swapped.onnxtxt").write_text(swapped)
    assert onnx_lsp.compare("swapped.onnxtxt", "m.onnx").isomorphic is False
    Path("m.data").unlink()
    assert onnx_lsp.compare("m.onnx", "copy.onnx")
    assert onnx_lsp.compare("swapped.onnxtxt", "m.onnx").isomorphic is None
    Path("far").mkdir()
    assert onnx_lsp.compare("m.onnx", Path(shutil.copy("m.onnx", "far"))).isomorphic is None


def test_texts_that_mean_other_bytes_at_one_place_are_not_called_equal(monkeypatch):
    monkeypatch.setattr(limits, "VERIFIED_BYTES", 0)
    for name, shift in (("b", 99), ("a", 3)):
        save_affine("a.onnx", shift=shift)
        Path(f"{name}_view.onnxtxt").write_text(cli("convert", "a.onnx", "-").stdout)
    assert cli("compare", "a_view.onnxtxt", "b_view.onnxtxt").exit_code == 2
    cli("convert", "a.onnx", "m.onnxtxt")
    Path("m.onnxtxt").rename("old.onnxtxt")
    Path("m.onnxtxt.data").unlink()
    change_one_weight("a.onnx")
    cli("convert", "a.onnx", "m.onnxtxt")
    assert cli("compare", "old.onnxtxt", "m.onnxtxt").exit_code == 2


def test_a_wrong_length_does_not_make_a_stub_of_a_whole_model():
    with_entry("length", "4")
    save_affine("good.onnx")
    assert (cli("convert", "m.onnx", "good.onnx").exit_code, affine_result("good.onnx")) == (2, 23)


def test_weights_that_only_a_comment_names_are_checked():
    model = onnx.parser.parse_model(HEADER + "g (float[9000] x) => (float[9000] y) { y = Add (x, s) }")
    values, places = from_array(np.ones(2000, np.float32), "s"), from_array(np.arange(2000))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [9000]))
    onnx.save(model, "m.onnx")
    cli("convert", "m.onnx", "m.onnxtxt")
    assert onnx_lsp.check("m.onnxtxt") == []
    change_one_weight("m.onnxtxt.data")
    assert [found.code for found in onnx_lsp.check("m.onnxtxt")] == ["external-data"]


def test_the_limit_on_opening_is_for_all_files_together(monkeypatch, bytes_read):
    save_affine("m.onnx")
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    Path("m.onnxtxt").write_text(cli("convert", "m.onnx", "-").stdout)
    monkeypatch.setattr(limits, "VERIFIED_BYTES", 5 * SIZE)
    bytes_read.clear()
    assert onnx_lsp.infer_shapes("m.onnxtxt").diagnostics == []
    assert 4 * SIZE < sum(bytes_read) < 6 * SIZE


@posix
def test_a_file_in_place_of_a_refused_link_is_noticed(here):
    Path("in").mkdir()
    Path("in/w").symlink_to(Path("../w"))
    weights = FolderWeights(here / "in" / "m.onnx")
    with pytest.raises(onnx_lsp.OnnxLspError, match="leads out"):
        weights.size("w")
    Path("in/w").unlink()
    Path("in/w").touch()
    assert weights.is_outdated


def test_json_holds_the_largest_float():
    Path("m.onnxtxt").write_text(HEADER + "g () => (float w) <float w = {-3.4028235e+38}> {}")
    assert cli("convert", "m.onnxtxt", "m.json").exit_code == 0
    assert onnx.load("m.json").graph.initializer[0].float_data == [np.finfo(np.float32).min]


def test_a_binary_model_is_not_replaced_under_a_text_that_reads_it():
    save_affine("m.onnx")
    Path("t.onnxtxt").write_text(cli("convert", "m.onnx", "-").stdout)
    done = cli("edit", "m.onnx", "--float16", "--no-verify", "-o", "m.onnx")
    assert (done.exit_code, "t.onnxtxt reads its weights from it" in done.stderr) == (2, True)
    assert onnx_lsp.check("t.onnxtxt") == []


def test_a_piped_text_is_not_saved_without_the_weights_of_its_binary():
    save_affine("m.onnx")
    Path("out").mkdir()
    done = cli("convert", "-", "out/m.onnx", input=cli("convert", "m.onnx", "-").stdout)
    assert (done.exit_code, list(Path("out").iterdir())) == (2, [])
