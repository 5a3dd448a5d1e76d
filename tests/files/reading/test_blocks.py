"""The hierarchy, and all that goes by it."""

from itertools import pairwise

import onnx
import pytest

import onnx_lsp
from tests.files.reading.networks import STYLES, network
from tests.support import HEADER, cli


def tree(blocks):
    return [
        (block.name, block.repeats, tree(block.blocks)) if block.blocks or block.repeats > 1 else block.name
        for block in blocks
    ]


@pytest.mark.parametrize("style", ["metadata", "paths", "weights"])
def test_metadata_names_and_weights_give_the_same_blocks(style):
    layer = [("attn", 1, ["query", "out"]), ("mlp", 1, ["up", "down"])]
    assert tree(onnx_lsp.info(network(style)).blocks) == ["embed", ("layers.0-3", 4, layer), "head"]


def test_with_no_names_the_layers_are_found_by_their_structure():
    (layers,) = onnx_lsp.info(network("bare", 7)).blocks
    assert (layers.name, layers.repeats, layers.nodes, layers.parameters) == ("layer.0-6", 7, 7 * 13, 7 * 640)


def test_layers_of_another_size_are_no_repeats():
    nodes = "".join(f'["/l.{n}/MatMul"] x{n + 1} = MatMul (x{n}, w{n})\n' for n in range(5))
    sizes = (2, 2, 2, 3, 3, 3)
    weights = ", ".join(
        f"float[{a},{b}] w{n} = {{{', '.join('1' * a * b)}}}" for n, (a, b) in enumerate(pairwise(sizes))
    )
    text = f"{HEADER}g (float[1,2] x0) => (float[1,3] x5) <{weights}> {{ {nodes} }}"
    assert tree(onnx_lsp.info(text).blocks) == [("l.0-1", 2, []), "l.2", ("l.3-4", 2, [])]


@pytest.mark.parametrize("style", STYLES)
def test_the_figures_add_up(style):
    info = onnx_lsp.info(network(style), dims={"batch": 2, "seq": 5})
    assert (info.parameters, info.multiply_adds) == (400 + 4 * 640 + 24, 10 * (4 * 640 + 24))
    if style != "bare":
        assert sum(block.parameters for block in info.blocks) == info.parameters
        assert sum(block.multiply_adds for block in info.blocks) == info.multiply_adds


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["layers.1"], 13),
        (["/layers.1/mlp/"], 3),
        (["layers.1.mlp"], 3),
        (["layers.0-3"], 52),
        (["layers.[12]"], 26),
        (["/layers.3/*/MatMul", "layers.3"], 13),
    ],
)
def test_extraction_takes_a_block_or_a_glob(names, count):
    part = onnx_lsp.extract(network("paths"), nodes=names).to_proto()
    onnx.checker.check_model(part, full_check=True)
    assert len(part.graph.node) == count


def test_a_path_that_is_unclear_or_misspelt_says_so(tmp_path):
    onnx.save(network("metadata"), path := tmp_path / "m.onnx")
    assert "may be `layers.0/mlp`, `layers.1/mlp`" in cli("extract", path, "--nodes", "mlp", "-o", "-").stderr
    assert "did you mean `layers.1/mlp`" in cli("extract", path, "--nodes", "layers.1/mpl", "-o", "-").stderr


def test_a_finding_names_the_module_and_the_users_line():
    model = network("metadata")
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Relo"
    (found,) = onnx_lsp.check(model)
    assert found.message.endswith("(from Mlp `layers.0.mlp`, net.py:7)")


def test_the_error_grows_from_the_block_that_is_spoilt(tmp_path):
    onnx.save(network("paths"), reference := tmp_path / "r.onnx")
    model = network("paths")
    spoilt = next(each for each in model.graph.initializer if each.name == "layers.2.mlp.up.weight")
    spoilt.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(spoilt) * 2, spoilt.name))
    blocks = onnx_lsp.run(model, reference=reference).blocks
    assert [(block.name, block.error > 1e-3, round(block.share)) for block in blocks] == [
        *(("embed", False, 0), ("layers.0", False, 0), ("layers.1", False, 0)),
        *(("layers.2", True, 1), ("layers.3", True, 0), ("head", True, 0)),
    ]


def test_a_series_names_just_its_own_blocks_and_has_what_any_of_them_holds():
    nodes = "".join(
        f'["/l.{n}/{"ab"[n > 0]}/N"] x{n + 1} = {"Abs" if n == 3 else "Neg"} (x{n})\n' for n in (0, 1, 2, 3)
    )
    (series, _) = onnx_lsp.info(f"{HEADER}g (float x0) => (float x4) {{ {nodes} }}").blocks
    assert (series.name, [(block.name, block.nodes) for block in series.blocks]) == ("l.0-2", [("a", 1), ("b", 2)])
