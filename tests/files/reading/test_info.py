"""`onnx-lsp info`."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp
from onnx_lsp.text.spec.weights import Weights
from tests.files.reading.networks import network
from tests.support import HEADER, cli


def test_it_fits_a_screen_and_reads_no_weights(tmp_path, monkeypatch):
    onnx.save(network("metadata", 200), path := tmp_path / "m.onnx", save_as_external_data=True, size_threshold=300)
    monkeypatch.setattr(Weights, "pieces", None)
    lines = cli("info", path).stdout.splitlines()
    assert len(lines) < 40
    assert any(line.split()[:3] == ["layers.0-199", "\N{MULTIPLICATION SIGN}200", "2,600"] for line in lines)


def test_json_is_symbolic_or_at_the_given_sizes(tmp_path):
    onnx.save(network("paths"), path := tmp_path / "m.onnx")
    report = json.loads(cli("info", path, "--format", "json", "--depth", "1", "--dim", "batch=2").stdout)
    assert report["inputs"]["ids"] == {"type": "int64", "shape": [2, "seq"]}
    assert (report["operators"]["MatMul"], report["multiply_adds"]) == (17, "5168 * seq")
    assert [block["blocks"] for block in report["blocks"]] == [[], [], []]
    assert cli("info", path, "--dim", "bacth=2").exit_code == 2


def test_the_peak_is_of_the_values_that_are_still_needed():
    text = HEADER + (
        "g (float[n] x) => (float[n] y) <int64[1] times = {10}, int64[2] rows = {10, -1}, int64[1] zero = {0}> {"
        "a = Neg (x) wide = Tile (a, times) r = Reshape (wide, rows)"
        " s = ReduceSum <keepdims = 0> (r, zero) y = Add (s, x) }"
    )
    assert onnx_lsp.info(text).peak_memory == "84 * n"  # x, wide and r


def down_and_up(steps, ceil):
    pads = "kernel_shape = [3], pads = [1, 1]" if ceil else "kernel_shape = [2]"
    nodes = "".join(f"p{n + 1} = MaxPool <strides = [2], {pads}> (p{n})\n" for n in range(steps))
    return (
        f"{HEADER}g (float[1,1,width] p0) => (float[1,2,?] y) <float[3] up = {{1, 1, 4}}> {{ {nodes}"
        f'u = Resize (p{steps}, "", up) y = Concat <axis = 1> (u, p{steps - 2}) }}'
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (down_and_up(2, True), "width must be a multiple of 4"),
        (down_and_up(4, True), "width must be a multiple of 16, or up to 3 less"),
        (down_and_up(4, False), "width must be a multiple of 16, or up to 3 more"),
    ],
)
def test_a_condition_in_words_and_the_nearest_sizes_are_what_onnxruntime_takes(text, words):
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString())

    def runs(width):
        try:
            return bool(session.run(None, {"p0": np.ones((1, 1, width), np.float32)}))
        except Exception:
            return False

    (condition,) = onnx_lsp.info(text, dims={"width": 102}).conditions
    assert (condition.words.startswith(words), condition.holds) == (True, False)
    below, above = condition.nearest["width"]
    assert [width for width in range(below, above + 1) if runs(width)] == [below, above]


def test_only_conditions_that_a_caller_can_act_on_are_listed(tmp_path):
    (path := tmp_path / "m.onnxtxt").write_text(
        HEADER + "g (float[n] x, float[m] z, float[k] w) => (float[?] y, float[?] s)"
        " <int64[1] flat = {-1}, int64[1] five = {5}> {"
        "where = NonZero (x) at = Reshape (where, flat) some = Gather (x, at) y = Add (some, z) s, i = TopK (w, five) }"
    )
    assert [each.words for each in onnx_lsp.info(path).conditions] == ["k must be at least 5"]
    assert cli("shapes", path).stdout.endswith("It runs only if:\n  k >= 5\n    k must be at least 5\n")


def test_a_profile_has_the_time_of_each_block():
    info = onnx_lsp.info(network("paths"), profile=True, dims={"batch": 8, "seq": 512})
    (layers,) = (block for block in info.blocks if block.repeats == 4)
    assert info.seconds > 0
    assert layers.seconds >= sum(block.seconds for block in layers.blocks) > 0


def test_a_page_never_takes_the_place_of_a_model(tmp_path):
    onnx.save(network("paths"), path := tmp_path / "m.onnx")
    assert cli("info", path, "--html", path).exit_code == 2
    assert onnx.load(path) == network("paths")
