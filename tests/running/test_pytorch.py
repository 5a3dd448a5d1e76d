import collections
import dataclasses
import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import onnx_lsp
from onnx_lsp import processes
from onnx_lsp.files.workspace.documents import read_document
from onnx_lsp.files.workspace.saving import save_document
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.running.pytorch.inputs import ModuleCall
from onnx_lsp.running.pytorch.signature import Argument, Signature, misfits
from onnx_lsp.running.samples.feeding import inputs_of
from onnx_lsp.text.syntax.parser import parse

pytestmark = pytest.mark.filterwarnings("ignore")
DIRECTIVE = '# onnx-lsp: reference = "model.py:build"\n'


def command(folder, *arguments):
    return subprocess.run([sys.executable, "-m", "onnx_lsp", *arguments], cwd=folder, capture_output=True, text=True)


def problems(path):
    return [(d.code, d.message) for d in onnx_lsp.check(path) if d.severity != "hint"]


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_LSP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def folder(torch, cache, tmp_path_factory):
    """The transformer's code, its export as a user would make it, and that as text."""
    folder = tmp_path_factory.mktemp("transformer")
    shutil.copy(Path(__file__).with_name("transformer.py"), folder / "model.py")
    module, args, kwargs = runpy.run_path(str(folder / "model.py"))["build"]()
    past = [{name: {0: "batch", 2: "past"} for name in ("key", "value")} for _ in range(2)]
    axes = {"ids": {0: "batch", 1: "seq"}, "past": past}
    torch.onnx.export(module, args, folder / "own.onnx", kwargs=kwargs, dynamic_shapes=axes, verbose=False)
    save_document(read_document(folder / "own.onnx"), folder / "own.onnxtxt")
    first = command(folder, "compare", "own.onnxtxt", "model.py:build")
    assert first.returncode == 0, first.stdout + first.stderr
    return folder


@pytest.fixture
def no_export(folder, monkeypatch):
    call = processes.call

    def guarded(module, request, *rest):
        assert "pytorch" not in module or request.calls
        return call(module, request, *rest)

    monkeypatch.setattr(processes, "call", guarded)


def test_its_own_export_matches_the_module(folder, no_export):
    assert onnx_lsp.compare(folder / "own.onnx", folder / "model.py:build")
    result = onnx_lsp.run(folder / "own.onnx", reference=folder / "model.py:build")
    assert (result.first_difference, result.diagnostics) == (None, [])
    assert result.dims == {"batch": 2, "seq": 3, "past": 5}
    other_sizes = onnx_lsp.run(folder / "own.onnx", reference=folder / "model.py:build", dims={"seq": 1, "past": 9})
    assert other_sizes.first_difference is None
    assert other_sizes.inputs["past_1_key"].shape[2] == 9


def test_nested_tensors_go_in_and_come_out(folder, torch, in_process):
    module, (ids,), kwargs = runpy.run_path(str(folder / "model.py"))["build"]()
    expected = module(ids, **kwargs)
    found = onnx_lsp.run(folder / "own.onnx", {"ids": ids, "mask": None, **kwargs}).nested(expected)
    assert found["attentions"] is None
    np.testing.assert_allclose(found["present"][1]["value"], expected["present"][1]["value"].detach(), atol=1e-5)
    np.testing.assert_allclose(found["logits"], expected["logits"].detach(), atol=1e-5)


@pytest.mark.parametrize("which", [0, 2])
def test_an_edited_epsilon_is_found_by_structure_and_by_numbers(folder, no_export, which):
    text = DIRECTIVE + (folder / "own.onnxtxt").read_text()
    found = list(re.finditer(r"(epsilon[^=]*= )[0-9.e-]+", text))[which]
    line, path = text.count("\n", 0, found.start()) + 1, folder / "edited.onnxtxt"
    path.write_text(f"{text[: found.start()]}{found[1]}0.001{text[found.end() :]}")
    assert [(d.code, d.line) for d in onnx_lsp.check(path) if d.severity == "error"] == [("reference-mismatch", line)]
    result = command(folder, "run", path.name, "--trust", "--format", "json")
    difference = json.loads(result.stdout)["first_difference"]
    assert (result.returncode, difference["line"]) == (1, line)
    assert 1e-4 < difference["max_error"] < 1e-2


def test_an_optimised_copy_differs_in_structure_and_not_in_numbers(folder, no_export):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    onnxruntime.InferenceSession(folder / "own.onnx", options)
    assert onnx_lsp.compare(folder / "optimised.onnx", folder / "model.py:build").isomorphic is False
    result = onnx_lsp.run(folder / "optimised.onnx", reference=folder / "model.py:build")
    assert (result.first_difference, result.diagnostics) == (None, [])


def test_inputs_that_are_not_the_modules(folder, no_export):
    past = ", ".join(f'float[2,2,5,8] "past.{n}"' for n in ("0.value", "0.key", "1.key"))
    path = folder / "inputs.onnxtxt"
    path.write_text(f"{DIRECTIVE}g (int32[2,3] ids, {past}, float scale) => (float y) {{ y = Identity (scale) }}")
    assert {message for code, message in problems(path) if code == "module-signature"} == {
        "`ids` is int32[2,3], but the module's `ids` is int64[2,3]",
        "`past.0.key` follows `past.0.value`, but the module's `forward` takes it first",
        "`scale` is an input, but the module gets a Python float for it",
        "the model has no input for the module's `past_1_value`, which is float[2,2,5,8]",
    }


def test_the_cache_goes_by_content(folder, no_export):
    path, code = folder / "linted.onnxtxt", (folder / "model.py").read_bytes()
    path.write_text(DIRECTIVE + (folder / "own.onnxtxt").read_text())
    (folder / "model.py").write_bytes(code + b"# another version\n")
    stale = problems(path)
    (folder / "model.py").write_bytes(code)
    assert [code for code, _ in stale] == ["reference-not-exported"]
    assert problems(path) == []


def test_linting_runs_no_python(tmp_path):
    (tmp_path / "model.py").write_text("open('ran', 'w')")
    numbers = '# onnx-lsp: compare = "numbers"\n'
    (tmp_path / "a.onnxtxt").write_text(DIRECTIVE + numbers + "g (float x) => (float y) { y = Relu (x) }")
    (tmp_path / "b.onnxtxt").write_text("g (float x) => (float y) { y = Relu (x) }")
    (tmp_path / "onnx-lsp.toml").write_text('reference = "model.py:build"')
    result = command(tmp_path, "check", ".", "--format", "json")
    assert [found["code"] for found in json.loads(result.stdout)] == ["reference-not-exported"] * 2
    assert not (tmp_path / "ran").exists()


def test_an_error_comes_back_with_its_own_file_and_line(torch, tmp_path):
    (tmp_path / "layers.py").write_text("def make():\n    print('noise')\n    return {}['width']\n")
    (tmp_path / "model.py").write_text("import layers\ndef build():\n    return layers.make()\n")
    found = onnx_lsp.check("g (float x) => (float y) { y = Relu (x) }", reference=tmp_path / "model.py:build")
    assert [d.code for d in found] == ["bad-reference"]
    assert found[0].message.endswith(f"{tmp_path / 'layers.py'}:3: KeyError while building the module: 'width'")


def test_an_export_that_is_unlike_its_module_and_what_it_depends_on(torch, tmp_path):
    (tmp_path / "factor.txt").write_text("2")
    (tmp_path / "model.py").write_text(
        "import torch\n"
        "FACTOR = float(open('factor.txt').read())\n"
        "class Sly(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return x * (FACTOR if torch.onnx.is_in_onnx_export() else 3.0)\n"
        "def build():\n"
        "    return Sly(), (torch.ones(2),), {}, {'dynamo': False}\n"
    )
    path = tmp_path / "m.onnxtxt"
    path.write_text(DIRECTIVE + "g (float[2] x) => (float[2] y) <float two = {2}> { y = Mul (x, two) }")
    result = onnx_lsp.run(path, trust=True)
    assert (result.first_difference.reference_value, result.first_difference.max_error) == ("output", 1)
    assert "the module's own `output`" in result.diagnostics[0].message
    assert problems(path) == []
    (tmp_path / "factor.txt").write_text("4.0")
    assert [code for code, _ in problems(path)] == ["reference-not-exported"]


MEAN = """
import torch
class Mean(torch.nn.Module):
    def forward(self, x):
        return x.sum(1) / int(x.shape[1])
def build():
    return Mean(), (torch.arange(10.0).reshape(2, 5),), {}, {"dynamo": False}
"""


@pytest.mark.parametrize("sample", [[], [{"x": np.arange(74, dtype=np.float32).reshape(2, 37)}]], ids=["made up", "37"])
def test_the_module_decides_at_sizes_where_its_export_is_wrong(torch, tmp_path, sample):
    (tmp_path / "net.py").write_text(MEAN)
    head = '<ir_version: 8, opset_import: ["" : 18]> g (float[2,n] x) => (float[2] y) <int64[1] a = {1}, float k = {5}>'
    right, traced = "y = ReduceMean <keepdims = 0> (x, a)", "s = ReduceSum <keepdims = 0> (x, a) y = Div (s, k)"
    results = (
        onnx_lsp.run(f"{head} {{ {nodes} }}", *sample, reference=tmp_path / "net.py:build") for nodes in (right, traced)
    )
    assert [result.first_difference is None for result in results] == [True, False]


def test_a_module_that_cannot_be_exported_still_decides(torch, tmp_path):
    forward = "torch.from_numpy(x.numpy() * 2) if not torch.onnx.is_in_onnx_export() else 1 / 0"
    (tmp_path / "net.py").write_text(MEAN.replace("x.sum(1) / int(x.shape[1])", forward))
    text, reference = "g (float[2,n] x) => (float[2,n] y) { y = %s (x, x) }", tmp_path / "net.py:build"
    assert onnx_lsp.run(text % "Add", reference=reference).first_difference is None
    assert "could not be exported" in onnx_lsp.run(text % "Mul", reference=reference).notes[-1]


def test_without_torch_the_message_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "model.py").touch()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(onnx_lsp.OnnxLspError, match="pip install torch"):
        onnx_lsp.run("g (float x) => (float y) { y = Relu (x) }", reference=tmp_path / "model.py:build")


def test_input_info_follows_forward(torch):
    pair = collections.namedtuple("Pair", "key value")
    state = dataclasses.make_dataclass("State", ["hidden", "step"])
    t = [torch.zeros(n) for n in range(12)]

    class Module(torch.nn.Module):
        def forward(self, x, past, name="text", absent=None, *rest, bias=t[6], late, **extra):
            pass

    past = [pair(t[1], t[2]), {"z": t[3], "a": None, "b": state(t[4], 7)}]
    names, tensors = onnx_lsp.infer_input_info(
        Module(), t[0], past, "s", None, t[5], module=t[8], late=t[7], rest_0=t[9]
    )
    assert names == [
        *("x", "past_0_key", "past_0_value", "past_1_z", "past_1_b_hidden"),
        *("rest_0_1", "bias", "late", "module", "rest_0"),
    ]
    assert [len(tensor) for tensor in tensors] == list(range(10))
    with pytest.raises(onnx_lsp.OnnxLspError, match="missing a required argument: 'past'"):
        onnx_lsp.infer_input_info(Module(), t[0])


def test_input_info_opens_a_class_that_is_registered_with_torch(torch):
    class Cache:
        def __init__(self, keys):
            self.keys = keys

    pytree = torch.utils._pytree
    pytree.register_pytree_node(
        Cache,
        lambda cache: ([cache.keys], None),
        lambda children, _: Cache(*children),
        flatten_with_keys_fn=lambda cache: ([(pytree.GetAttrKey("keys"), cache.keys)], None),
    )
    assert onnx_lsp.infer_input_info(torch.nn.ReLU(), Cache([torch.ones(1)])).names == ["input_keys_0"]


def test_the_example_of_the_signature_rule():
    rule = all_rules()["module-signature"]
    signature = Signature([Argument(name, "float", (2,), False) for name in ("x", "mask")], [], [])
    counts = [len(list(misfits(signature, inputs_of(parse(text).main, {})))) for text in (rule.bad, rule.good)]
    assert counts == [1, 0]


CACHED_DECODER = """
import torch
from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

def build():
    torch.manual_seed(0)
    sizes = dict(vocab_size=20, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    module, cache = LlamaForCausalLM(LlamaConfig(**sizes)).eval(), DynamicCache()
    cache.update(torch.randn(2, 2, 5, 8), torch.randn(2, 2, 5, 8), 0)
    return module, (torch.randint(20, (2, 3)),), {"past_key_values": cache}
"""


def test_a_module_that_takes_a_cache_of_transformers_is_exported(torch, tmp_path):
    (tmp_path / "model.py").write_text(CACHED_DECODER)
    module, (ids,), kwargs = runpy.run_path(str(tmp_path / "model.py"))["build"]()
    names, _ = onnx_lsp.infer_input_info(module, ids, **kwargs)
    assert names == ["input_ids", "past_key_values_0_key", "past_key_values_0_value"]
    (tmp_path / "m.onnxtxt").write_text(
        f"g (int64[2,3] {names[0]}, float[2,2,past,8] {names[1]}, float[2,2,past,8] {names[2]})"
        " => (float[2,3,20] logits, float[] key, float[] value) <int64[3] size = {2, 3, 20}> {"
        f" logits = ConstantOfShape (size) key = Identity ({names[1]}) value = Identity ({names[2]}) }}"
    )
    result = onnx_lsp.run(tmp_path / "m.onnxtxt", reference=tmp_path / "model.py:build")
    assert result.errors["logits"].max_error == pytest.approx(module(ids, **kwargs).logits.abs().max().item(), 1e-4)
    assert result.errors["key"].max_error is None  # the module's has grown


def test_a_default_is_passed_only_if_an_input_replaces_it():
    def forward(x, cache=None, scale=2, shift=3, **rest):
        """Only its signature is read."""

    call = ModuleCall(forward, ("x",), {"old_name": "c"})
    values = [5 if leaf.name == "shift" else leaf.value for leaf in call.leaves()]
    assert call.with_leaves(values)(lambda *args, **kwargs: (args, kwargs)) == (("x",), {"shift": 5, "old_name": "c"})
