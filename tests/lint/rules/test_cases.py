"""Model-labelled files: `ok_*` get no error, `warn_*` a warning, `bad_*` an error on each marked line."""

from pathlib import Path

import pytest

import onnx_lsp

CASES = sorted((Path(__file__).parent / "cases").glob("*.onnxtxt"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    found = onnx_lsp.check(path)
    marked = {number for number, line in enumerate(path.read_text("utf-8").split("\n"), 1) if "# expect-error" in line}
    assert bool(marked) == path.name.startswith("bad_")
    assert {diagnostic.line for diagnostic in found if diagnostic.severity == "error"} == marked
    assert all(diagnostic.code != "not-checked" for diagnostic in found)
    if path.name.startswith("warn_"):
        assert any(diagnostic.severity == "warning" for diagnostic in found)
