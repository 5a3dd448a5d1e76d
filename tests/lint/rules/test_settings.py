import pytest

from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document, overrides
from onnx_lsp.lint.project.settings import KEYS, Layer, read_layer
from tests.support import check

GRAPH = "g (float[N,M] x) => (y) {\n  t = Abs (x)\n  y = Foo (x)\n}\n"


def analyse(folder, text=GRAPH, **given):
    return analyze_document(Document(text, folder / "a.onnxtxt"), overrides(given, "the command line"))


def reported(snapshot):
    return [(finding.code, finding.severity) for finding in snapshot.findings]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ('select = ["unused-value"]', [("unused-value", "hint")]),
        ('ignore = "unused-value"', [("unknown-operator", "error")]),
        ('severity = { unknown-operator = "info" }', [("unused-value", "hint"), ("unknown-operator", "info")]),
    ],
)
def test_every_place_takes_the_same_keys(tmp_path, setting, expected):
    assert reported(analyse(tmp_path, f"# onnx-lsp: {setting}\n{GRAPH}")) == expected
    (tmp_path / "pyproject.toml").write_text(f"[tool.onnx-lsp]\n{setting}")
    assert reported(analyse(tmp_path / "sub")) == expected
    (tmp_path / "pyproject.toml").unlink()
    (tmp_path / "onnx-lsp.toml").write_bytes(f"\ufeff{setting}\r\n".encode())
    assert reported(analyse(tmp_path)) == expected


def test_the_nearest_place_wins_and_tables_merge(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.onnx-lsp]\ndims = { A = 1, B = 1, M = 1, N = 1 }")
    (tmp_path / "onnx-lsp.toml").write_text("dims = { B = 2, M = 2, N = 2 }")
    snapshot = analyse(tmp_path, "# onnx-lsp: dims.N = 4\n" + GRAPH, dims={"M": 3, "N": 3})
    assert snapshot.settings.dims == {"A": 1, "B": 2, "M": 3, "N": 4}
    assert "unknown-dimension" not in dict(reported(snapshot))


def test_only_the_nearest_folder_with_settings_counts(tmp_path):
    inner = tmp_path / "a" / "b"
    inner.mkdir(parents=True)
    (tmp_path / "onnx-lsp.toml").write_text("rtol = 0.5")
    (inner.parent / "onnx-lsp.toml").write_text('schemas = ["ops.onnxtxt"]')
    (inner / "pyproject.toml").write_text('[project]\ndependencies = ["onnx-lsp"]')
    settings = analyse(inner).settings
    assert (settings.rtol, settings.schemas) == (None, (inner.parent / "ops.onnxtxt",))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("onnx-lsp.toml", b"selct = []", "onnx-lsp.toml: `selct` is not a setting; did you mean `select`?"),
        ("onnx-lsp.toml", b"select = [", "cannot be read"),
        ("onnx-lsp.toml", "rtol = 1".encode("utf-16"), "cannot be read"),
        ("onnx-lsp.toml", b"a = " + b"[" * 5000, "cannot be read"),
        ("pyproject.toml", b"[tool.onnx-lsp]\ndims = 3", "pyproject.toml: `dims` must be a table"),
        ("pyproject.toml", b"[tool]\nonnx-lsp = 3", "must be a table"),
    ],
    ids=range(6),
)
def test_a_bad_file_costs_one_warning(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    first, *others = analyse(tmp_path).findings
    assert (first.code, len(others)) == ("bad-setting", 2)
    assert words in first.message


@pytest.mark.parametrize("key", KEYS)
def test_values_of_the_wrong_kind_are_refused(key):
    for value in (float("nan") if key.startswith("min-") else -1, [[]], {"a": []}, [{}]):
        values, complaints = read_layer(Layer({key: value}, None, ""))
        assert not values
        assert str(complaints[0]).startswith(f"`{key}` ")


def test_bad_directives():
    check("""
        g (float[N] x) => (x) {}
        y (a) => () {}   # onnx-lsp: reference = model.onnx
        #                            ^ bad-setting: a line of TOML
        z (a) => () {}   # onnx-lsp: dims = { M = 1 }
        #                            ^ unknown-dimension
    """)


def test_ignore_comments():
    check(
        """
        g (float x) => (a, b, c, d) {
          a = Foo (u)  # onnx-lsp: ignore[unknown-operator, undefined-name] until the kernel is there
          # onnx-lsp: ignore[unknown-operator]

          # about b
          b = Foo (x)
          c = Foo (x)  # onnx-lsp: ignore[unused-value]
          #   ^^^ unknown-operator
          #                               ^^^^^^^^^^^^ unused-ignore
          d = my.Op <s = "# onnx-lsp: ignore[undefined-name]"> (u)
          #                                                     ^ undefined-name
        }
        """,
        hints=True,
    )


def test_an_ignore_is_not_unused_while_its_finding_may_be_hidden(tmp_path):
    line = "g (float x) => (y) { y = Abs (x) }  # onnx-lsp: ignore[shape-mismatch]"
    assert reported(analyse(tmp_path, line, ignore=["shape-mismatch"])) == []
    assert reported(analyse(tmp_path, line.replace("(x) }", "(x }"))) == [("syntax-error", "error")]
