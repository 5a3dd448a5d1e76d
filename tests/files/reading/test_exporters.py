"""`info` on the habits of Paddle, TensorFlow and other exporters."""

import base64
import gzip
import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import onnx_lsp
from tests.files.reading.test_info import down_and_up
from tests.graph.shapes.test_turn_counts import KERAS, looping
from tests.support import HEADER, cli

TABLE = f"""{HEADER}g (float[N,T,1] x) => (float[N,T,?] y)
<float[1,19,1] table = {{{", ".join("1" * 19)}}}, int64[1] one = {{1}}, int64[1] ten = {{10}}, int64[1] nine = {{9}},
 int64[1] rest = {{-1}}> {{
  t = Shape <start = 1, end = 2> (x)  first = Sub (ten, t)  end = Add (nine, t)
  window = Slice (table, first, end, one)
  span = Sub (end, first)  target = Concat <axis = 0> (rest, one, span)
  positions = Reshape (window, target)
  y = MatMul (x, positions)
}}"""


def told(text, *options):
    return " ".join(cli("info", "-", *options, input=text).stdout.split())


def unnamed_network(head=()):
    """As Paddle writes it: all weights are Constant nodes at the top, and no name has a path."""
    constants, nodes, channels = [], [], 3
    widths = [(width, 2 if not turn else 1) for width in (4, 6, 8) for turn in range(5)]
    for number, (width, stride) in enumerate(widths):
        kernel = numpy_helper.from_array(np.ones((width, channels, 1, 1), np.float32))
        constants.insert(0, helper.make_node("Constant", [], [f"conv2d_{number}.w_0"], value=kernel))
        nodes += [
            helper.make_node("Conv", [f"x{number}", f"conv2d_{number}.w_0"], [f"c{number}"], strides=[stride] * 2),
            helper.make_node("Sigmoid", [f"c{number}"], [f"s{number}"]),
            helper.make_node("Mul", [f"c{number}", f"s{number}"], [f"x{number + 1}"]),
        ]
        channels = width
    nodes += (helper.make_node("Conv", [f"x{at}", name], [f"x{at + 1}"]) for at, name in enumerate(head, len(widths)))
    weights = [numpy_helper.from_array(np.ones((8, 8, 1, 1), np.float32), name) for name in head]
    given, result = (
        helper.make_tensor_value_info(name, 1, shape)
        for name, shape in (("x0", [None, 3, None, None]), (nodes[-1].output[0], [None] * 4))
    )
    graph = helper.make_graph([*constants, *nodes], "g", [given], [result], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def test_a_network_without_names_has_its_stages_in_order():
    info = onnx_lsp.info(unnamed_network())
    assert [(stage.name, stage.parameters, [each.name for each in stage.blocks]) for stage in info.blocks] == [
        ("stage.0", 12 + 4 * 16, ["layer.0-3"]),
        ("stage.1", 24 + 4 * 36, ["layer.4-7"]),
        ("stage.2", 48 + 4 * 64, ["layer.8-11"]),
    ]
    assert (info.weight_bytes, info.is_complete) == ({"float": 4 * info.parameters}, True)


def test_a_backbone_without_names_has_stages_below_a_named_head():
    blocks = onnx_lsp.info(unnamed_network([f"head.{name}.weight" for name in "abc"])).blocks
    assert [block.name for block in blocks] == ["stage.0", "stage.1", "stage.2", "head"]


def test_the_joined_names_of_fused_nodes_give_one_block():
    text = f'{HEADER}g (float x) => (float y) {{ ["net/relu/Relu;net/conv/BiasAdd"] y = Relu (x) }}'
    assert [block.name for block in onnx_lsp.info(text).blocks] == ["net/relu"]


def test_the_output_of_a_keras_loop_has_the_length_of_the_input():
    assert "x float[x:0,2] flag bool outputs y float[x:0,2]" in told(looping(KERAS).replace("[T,2]", "[unk__7,2]"))


@pytest.mark.parametrize("name", ['"p2o.DynamicDimension.1"', "unk__214", "?", '"-1"'])
def test_a_poor_name_gives_way_to_the_axis_and_tiny_sizes_are_left_out(name):
    text = told(down_and_up(4, True).replace("width", name))
    assert "float[1,1,p0:2]" in text
    assert "p0:2 must be a multiple of 16, or up to 3 less; in place of p0:2 = 100, take 96 or 109" in text
    assert "figures are at p0:2 = 128" in text


def test_json_keeps_the_names_of_the_model():
    info = onnx_lsp.info(down_and_up(2, True).replace("width", "unk__3"))
    assert (info.inputs["p0"].shape, list(info.conditions[0].nearest)) == ((1, 1, "unk__3"), ["unk__3"])


def test_a_table_that_is_too_short_sets_a_plain_bound():
    assert "outputs y float[N, T, 2 * T - 1] sizes T must be at most 10 parameters" in told(TABLE)
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(TABLE).SerializeToString())
    assert session.run(None, {"x": np.ones((2, 10, 1), np.float32)})[0].shape == (2, 10, 19)
    for length in range(11, 60):
        with pytest.raises(Exception, match="Reshape"):
            session.run(None, {"x": np.ones((2, length, 1), np.float32)})


def test_a_length_past_the_table_blames_the_slice():
    (error,) = onnx_lsp.check(TABLE, dims={"T": 14})
    assert (error.line, error.message.startswith("Slice takes -4 to 23 on axis 1 of `table`")) == (6, True)
    assert re.search("not met: T must be at most 10.* line 6: Slice takes", told(TABLE, "--dim", "T=14"))


def test_a_height_that_must_pool_to_one_row_is_a_range():
    text = f"""{HEADER}g (float[1,1,H] x) => (float[1,1] y) <int64[1] last = {{2}}> {{
      p = MaxPool <kernel_shape = [16], strides = [16]> (x)  y = Squeeze (p, last) }}"""
    assert [str(each) for each in onnx_lsp.info(text).conditions] == ["H must be at least 16 and at most 31"]


def test_the_ir_version_metadata_data_files_and_highest_rank(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1]> g (float[300] x) => (float[300] y)'
        "<int64[4] axes = {0, 1, 2, 3}> { a = Unsqueeze (x, axes)  b = Squeeze (a, axes)  y = Mul (b, w) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.ones(300, np.float32), "w"))
    metadata = {"labels": "cat\ndog\n" * 999, "note": "</script><b>\x1b[2J"}
    helper.set_model_props(model, metadata)
    onnx.save(model, path := tmp_path / "m.onnx", save_as_external_data=True, location="m.bin")
    report = json.loads(cli("info", path, "--format", "json").stdout)
    wanted = {"ir_version": 9, "metadata": metadata, "data_files": {"m.bin": 1200}, "highest_rank": 5}
    assert {key: report[key] for key in wanted} == wanted

    text = cli("info", path, "--html", tmp_path / "m.html").stdout
    for line in ("opset 17, IR version 9", "labels: cat dog cat", "note: </script><b>\\x1b[2J", "m.bin (1.2 kB)"):
        assert line in text
    assert max(map(len, text.splitlines())) < 130
    page = (tmp_path / "m.html").read_text("utf-8")
    facts = json.loads(gzip.decompress(base64.b64decode(re.search('id="model">(.*?)<', page)[1])))["facts"]
    assert ("<b>" in page, ["", "note: </script><b>\\x1b[2J"] in facts) == (False, True)
