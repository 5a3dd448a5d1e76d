import pytest

from onnx_lsp.graph.text_edits.directives import set_directive
from onnx_lsp.text.syntax.text import apply_edits
from tests.edits import snapshot_of

GRAPH = "g (float x) => (x) {}"


def written(text, key, value):
    snapshot = snapshot_of(text)
    return apply_edits(text, set_directive(snapshot.source, snapshot.tree, key, value))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"\ufeff# mine\r\n{GRAPH}", f"\ufeff# onnx-lsp: dims = {{ N = 2 }}\r\n# mine\r\n{GRAPH}"),
        (f'{GRAPH}  # onnx-lsp: dims = {{ "#" = 1 }}  # why', f"{GRAPH}  # onnx-lsp: dims = {{ N = 2 }}  # why"),
        (f"# onnx-lsp: dims.A = 1\n# onnx-lsp: dims.B = 1\n{GRAPH}", f"# onnx-lsp: dims = {{ N = 2 }}\n{GRAPH}"),
    ],
)
def test_one_directive_is_left(before, after):
    assert written(before, "dims", {"N": 2}) == after


@pytest.mark.parametrize("name", ["batch size", 'a"b\\', "größe 😀", "two\nlines\x7f", "a.b"])
def test_any_name_reads_back(name):
    assert snapshot_of(written(GRAPH, "dims", {name: 3})).settings.dims == {name: 3}
