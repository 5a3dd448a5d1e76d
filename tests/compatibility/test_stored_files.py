"""Whatever a release wrote or read opens whole."""

import json
import re
import tomllib

import numpy as np
import onnx
import pytest

import onnx_lsp
from tests.compatibility import originals
from tests.compatibility.doors import command_line


def canonical(model):
    """The same for every way to encode the initializers. Bytes, since a NaN is not equal to itself."""
    for tensor in model.graph.initializer:
        data = onnx.numpy_helper.to_array(tensor).tobytes()
        for field in ("float_data", "int32_data", "data_location", "external_data"):
            tensor.ClearField(field)
        tensor.raw_data = data
    return model.SerializeToString(deterministic=True)


@pytest.mark.parametrize(
    ("name", "make"), [("weighted", originals.weighted_model), ("carrying", originals.carrying_model)]
)
def test_a_text_gives_the_model_that_it_was_made_from(release, name, make):
    command_line(release, "convert", f"{name}.onnxtxt", "back.onnx")
    back, original = onnx.load(release / "back.onnx"), make()
    assert canonical(back) == canonical(original), f"{back}\nis not\n{original}"
    assert [found for found in onnx_lsp.check(release / f"{name}.onnxtxt") if found.severity == "error"] == []


def test_the_texts_hold_all_that_they_are_meant_to_guard(release):
    text = (release / "carrying.onnxtxt").read_text("utf-8")
    assert set(re.findall(r"carry v1 (\w+)", text)) == {"model", "graph", "node", "value", "tensor"}
    assert set(re.findall(r'"\$(\w+)"', text)) == {"shown", "real", "base64", "bits", "unknown", "unset", "sparse"}
    assert (release / "weighted.onnxtxt").read_text("utf-8").count('"weighted.onnxtxt.data"') == 2


def described(value):
    if isinstance(value, np.ndarray):
        return ("text", value.tolist()) if value.dtype.kind in "UO" else (value.dtype, value.shape, value.tobytes())
    if isinstance(value, dict):
        return [(key, described(item)) for key, item in value.items()]
    return (type(value), *map(described, value)) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("name", ["sample.json", "sample.npz"])
def test_a_sample_has_its_structure_types_and_values(release, name):
    assert described(onnx_lsp.load_sample(release / name)) == described(originals.sample())


def test_directives_bind_compare_and_ignore(release):
    path = release / "directives.onnxtxt"
    assert onnx_lsp.infer_shapes(path).shape("y") == tuple(originals.SIZES.values())
    (found,) = onnx_lsp.check(path)
    assert (found.code, "Tanh" in found.message) == ("reference-mismatch", True)


@pytest.mark.parametrize("name", ["onnx-lsp.toml", "pyproject.toml"])
def test_a_settings_file_with_every_key_applies(release, name):
    folder = release / "project"
    text = (folder / "onnx-lsp.toml").read_text("utf-8")
    keys = json.loads((release / "surface.json").read_text("utf-8"))["protocol"]["setting keys"]
    assert set(tomllib.loads(text)) == {*keys.split(), "exclude"}
    (folder / "onnx-lsp.toml").unlink()
    (folder / name).write_text("[tool.onnx-lsp]\n" * (name == "pyproject.toml") + text, "utf-8")

    assert onnx_lsp.infer_shapes(folder / "model.onnxtxt").shape("y") == (2, 5)
    # Its reference lies outside the folder, so it takes the upgrade step.
    found = json.loads(command_line(folder, "check", ".", "--trust", "--format", "json", status=1))
    assert {(each["path"], each["code"], each["severity"]) for each in found} == {
        ("model.onnxtxt", "unused-value", "error"),
        ("model.onnxtxt", "reference-mismatch", "error"),
    }
