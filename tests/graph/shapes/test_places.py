"""`INPUT:AXIS` names a size wherever a dimension's name does."""

import pytest

import onnx_lsp
from onnx_lsp.ide.dimensions import dimensions
from tests.ide.fixtures import view_of
from tests.running.conftest import in_process as in_process
from tests.support import HEADER

MODEL = (
    f'{HEADER}g (float[?,3,None] "in:0", float[batch,batch] square) => (float[?,?,?] y, float[?,?] z)'
    ' { y = Relu ("in:0") z = Neg (square) }'
)


def shapes(**dims):
    found = onnx_lsp.infer_shapes(MODEL, dims={name.replace("_", ":"): size for name, size in dims.items()})
    return [str(found[name]) for name in "yz"]


def test_a_place_binds_its_axis_or_the_name_that_it_has():
    assert shapes(in_0_0=2, in_0_1=3, in_0_2=5, square_1=4) == ["float[2,3,5]", "float[4,4]"]
    assert shapes(in_0_2=5) == ["float[?,3,5]", "float[batch,batch]"]
    assert shapes(square_0=2, square_1=4)[1] == "float[2,4]"
    assert shapes(square_0=2, batch=3)[1] == "float[2,3]"


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ("in:0:1", "axis 1 of `in:0` is fixed at 3"),
        ("square:2", "`square` has rank 2"),
        ("other", "it has `batch`, `in:0:0`, `in:0:2`"),
    ],
)
def test_a_wrong_place_is_refused(place, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.infer_shapes(MODEL, dims={place: 7})


@pytest.mark.usefixtures("in_process")
def test_every_job_takes_a_place():
    dims = {"in:0:0": 2, "in:0:2": 5, "square:0": 4}
    assert 'float[2,3,5] "in:0", float[4,4] square' in onnx_lsp.edit(MODEL, dim=dims).text
    assert "float[2,3,5] y" in onnx_lsp.extract(MODEL, outputs=["y"], dims=dims).text
    assert str(onnx_lsp.info(MODEL, dims=dims).outputs["y"]) == "float[2,3,5]"
    assert onnx_lsp.run(MODEL, dims=dims).outputs["y"].shape == (2, 3, 5)
    assert [each.code for each in onnx_lsp.check(MODEL, dims={"square:5": 1})] == ["unknown-dimension"]


def test_an_editor_offers_the_places_that_have_no_name():
    listed = dimensions(view_of(f'# onnx-lsp: dims = {{ "in:0:2" = 5 }}\n{MODEL}'))
    assert [(each["name"], each["value"]) for each in listed] == [("in:0:0", None), ("in:0:2", 5), ("batch", None)]


def test_a_slice_to_a_billion_goes_to_the_end():
    text = (
        f"{HEADER}g (float[n,4] x) => (float[n,4] y) <int64[1] a = {{0}}, int64[1] b = {{1000000000}}>"
        " { s = Slice (x, a, b) t = Add (s, x) w = Constant <value = float[4,4] {"
        + "1," * 15
        + "1}> () y = MatMul (t, w) }"
    )
    info = onnx_lsp.info(text)
    assert (info.conditions, info.multiply_adds) == ([], "16 * n")
