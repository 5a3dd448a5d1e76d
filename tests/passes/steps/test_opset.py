import numpy as np
import onnx
import pytest

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import as_document
from tests.edits import check_action, transformed
from tests.random_models import feeds, random_model, run
from tests.support import assert_close

X = {"x": np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)}


def model(opset, nodes, values="", rank=4):
    header = f'<ir_version: 7, opset_import: ["" : {opset}]>'
    return f"{header}\ng (float[2,3,4,5] x) => (float[{','.join('?' * rank)}] y) <{values}> {{\n  {nodes}\n}}"


def changed(text, opset):
    return transformed(text, "opset", opset)


def assert_computes_the_same(text, opsets, inputs):
    expected = run(onnx.parser.parse_model(text), inputs)
    for opset in opsets:
        proto = onnx.parser.parse_model(text := changed(text, opset))
        onnx.checker.check_model(proto, full_check=True)
        assert proto.opset_import[0].version == opset
        for got, wanted in zip(run(proto, inputs), expected, strict=True):
            assert_close(got, wanted, rtol=1e-5, atol=1e-6, err_msg=text)


@pytest.mark.parametrize(
    ("text", "back"),
    [
        (model(9, "y = Softmax (x)"), 9),
        (model(11, "y = LogSoftmax <axis = 3> (x)"), 9),
        (model(13, "y = Softmax <axis = 1> (x)"), 9),
        (model(13, "y = Hardmax (x)"), 9),
        (model(9, "y = Clip <max = 0.1> (x)"), 9),
        (model(9, "y = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5> (x)"), 9),
        (model(9, "y = Slice <starts = [1], ends = [3], axes = [2]> (x)"), 9),
        (model(9, "y, i = TopK <k = 2> (x)"), 9),
        (model(9, "t = ReduceSum <axes = [1]> (x) y = ReduceMean <axes = [2, 3]> (t)"), 9),
        (model(11, "t = Unsqueeze <axes = [-1, 0]> (x) y = Squeeze <axes = [0, -1]> (t)"), 9),
        (model(9, "t, y = Split (x)"), 9),
        (model(9, "t, y = Split <axis = 1, split = [1, 2]> (x)"), 9),
        (model(18, "t, y = Split <axis = -1, num_outputs = 2> (x)"), 9),
        (model(9, "y, mask = Dropout <ratio = 0.2> (x)"), 9),
        (model(15, "s = Shape <start = -2> (x) y = ConstantOfShape (s)", rank=2), 9),
        (model(14, "s = Constant <value_ints = [6, 20]> () y = Reshape <allowzero = 1> (x, s)", rank=2), 9),
        (model(13, "t = Flatten (x) y = Gemm <transB = 1> (t, t)", rank=2), 9),
        (model(7, "y = Upsample <scales = [1.0, 1.0, 1.5, 2.5]> (x)"), 11),
        (model(9, 'y = Upsample <mode = "linear"> (x, s)', "float[4] s = {1, 1, 2, 1.5}"), 11),
        (model(10, "y = Resize (x, s)", "float[4] s = {1, 1, 0.6, 0.7}"), 11),
        (model(10, 'y = Resize <mode = "linear"> (x, s)', "float[4] s = {1, 1, 0.6, 1.7}"), 11),
        (model(13, 'y = Resize (x, "", "", s)', "int64[4] s = {2, 3, 7, 3}"), 11),
        (model(9, "y = Scatter (x, i, u)", "int64[1,1,1,1] i = {1}, float[1,1,1,1] u = {9}"), 11),
        (model(10, "y = RoiAlign (x, r, b)", "float[1,4] r = {0, 1, 2, 3}, int64[1] b = {1}"), 10),
        (model(16, 'y = GridSample <mode = "bicubic"> (x, p)', "float[2,1,1,2] p = {0.1, 0.2, -0.3, 0.4}"), 16),
        (model(17, "t = Unsqueeze (x, a) y = DFT (t)", "int64[1] a = {4}", rank=5), 17),
        (model(20, "t = Unsqueeze (x, a) y = DFT (t)", "int64[1] a = {4}", rank=5), 17),
    ],
    ids=lambda value: str(value).rpartition("= ")[2][:12],
)
def test_up_and_down_in_onnxruntime(text, back):
    assert_computes_the_same(text, (21, back, 18), X)


@pytest.mark.parametrize("seed", range(10))
def test_bodies_and_functions(seed):
    proto = random_model(seed)
    assert_computes_the_same(as_document(proto).text, (11, 17, 21), feeds(proto))


def test_comments_stay_and_spare_constants_go():
    old = """
        <ir_version: 8, opset_import: ["" : {}]>
        g (float[2,3] x) => (float[2,1] y) {{
        {}  # each row
          y = ReduceMax {}  # the best
        }}
        """
    at_17 = ("", "<axes = [1]> (x)")
    at_18 = ("  y_axes = Constant <value = int64[1] {1}> ()\n        ", "(x, y_axes)")
    check_action("Change the opset to 18", old.format("$017", *at_17), old.format(18, *at_18))
    check_action("Change the opset to 17", old.format("$018", *at_18), old.format(17, *at_17))


@pytest.mark.parametrize(
    ("text", "opset", "reason"),
    [
        (model(22, "y = Det (x)"), 10, "the Det on line 3: it exists only from opset 11"),
        (model(18, "a = NonZero (x) b = ReduceMax <keepdims = 0> (a) y = ReduceMax (x, b)"), 17, "`b` is no constant"),
        (model(19, 'y = Pad <mode = "wrap"> (x, p)', "int64[8] p = {0, 0, 0, 0, 0, 0, 0, 1}"), 18, "wrap"),
        (model(12, "t = ArgMax <select_last_index = 1> (x) y = Abs (x)"), 11, "`select_last_index` exists only from"),
        (model(14, "t = Cast <to = 3> (x) u = Add (t, t) y = Abs (x)"), 13, "needs opset 14"),
        (model(22, "y = MaxPool <kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1> (x)"), 21, "last window"),
        (model(12, "t, m = Dropout (x) y = Where (m, t, x)"), 11, "its mask is used"),
        (model(6, "y = Abs (x)"), 13, "only from and to opsets 7"),
        ("g (float x) => (y) { y = Abs (x) }", 13, "no import"),
    ],
)
def test_refusals(text, opset, reason):
    with pytest.raises(OnnxLspError, match=reason):
        changed(text, opset)


def test_from_the_newest_opset():
    text = changed(model(29, "y = MeanVarianceNormalization (x)"), 21)
    onnx.checker.check_model(onnx.parser.parse_model(text), full_check=True)
