import onnx
from click.testing import CliRunner

from onnx_lsp.cli.main import commands
from tests.files.workspace.models import weighty_model


def convert(*words, **more):
    return CliRunner().invoke(commands, ["convert", *map(str, words)], catch_exceptions=False, **more)


def test_to_text_and_back(tmp_path):
    onnx.save(weighty_model(), tmp_path / "a.onnx")
    result = convert(tmp_path / "a.onnx", tmp_path / "a.onnxtxt")
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr == f"note: the large weights are in {tmp_path / 'a.onnxtxt.data'}\n"
    assert convert(tmp_path / "a.onnxtxt", tmp_path / "b.onnx").output == ""
    assert (tmp_path / "b.onnx").read_bytes() == (tmp_path / "a.onnx").read_bytes()


def test_external_data_on_request_from_standard_input(tmp_path):
    model = weighty_model()
    assert convert("-", tmp_path / "a.onnx", "--external-data", input=model.SerializeToString()).exit_code == 0
    assert (tmp_path / "a.onnx").stat().st_size < 1000
    assert onnx.load(tmp_path / "a.onnx").graph.initializer[0].raw_data == model.graph.initializer[0].raw_data


def test_a_failure_is_one_message(tmp_path):
    (tmp_path / "a.onnx").write_bytes(weighty_model().SerializeToString()[:-100])
    result = convert(tmp_path / "a.onnx", tmp_path / "a.onnxtxt")
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert "truncated" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.onnx"]
