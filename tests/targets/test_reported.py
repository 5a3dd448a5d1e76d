"""Models on which a verdict was once wrong, or missing."""

import onnx
import pytest

import onnx_lsp
from scripts.targets.agreement import compare
from scripts.targets.cases import Case
from scripts.targets.seeds import ones_for
from tests.targets.real import real_runtime

HEADER = '<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>\n'
WEB, WASM, JSEP, WEBGPU = (f"onnxruntime-web{build}" for build in ("", "-wasm", "-jsep", "-webgpu"))
PARTS = [f"y{at}" for at in range(16)]

KERAS_LOOP = """(float[1] x) => (float[1] y, float[1] z) <int64 n = {3}, bool c = {1}> {
  y, z = Loop (n, c, x, x) <body = f (int64 i, bool k, float[1] p, float[1] w) => (bool l, float[1] q, float[1] w) {
    l = Identity (k)
    q = Add (p, w)
  }>
}"""
DYNAMIC_WEIGHTS = "(float[1,3,8,8] x, float[o,3,kh,kw] k) => (float[1,?,?,?] y) { y = Conv (x, k) }"
DYNAMIC_POOL = "(float[n,c,4,4] x) => (float[n,c,1,1] y) { y = GlobalLpPool (x) }"
THROUGH_DOUBLE = "(float[2] x) => (float[2] y) { d = Cast <to = 11> (x) e = Mul (d, d) y = Cast <to = 1> (e) }"
THROUGH_INT16 = THROUGH_DOUBLE.replace("11", "5")
THROUGH_STRINGS = "(float[2] x) => (float[2] y) { s = Cast <to = 8> (x) y = Cast <to = 1> (s) }"
CLASSICAL = "(float[1,2] x) => (float[1,2] y) { y = ai.onnx.ml.Binarizer (x) }"
CEIL_POOL = """(float[1,1,6,6] x) => (float[1,1,3,3] y) {
  y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)
}"""
WIDE_SPLIT = f"(float[16,3] x) => (float[1,3] {', float[1,3] '.join(PARTS)}) {{ {', '.join(PARTS)} = Split (x) }}"
ON_THE_WEB = [
    (THROUGH_DOUBLE, [WEBGPU]),
    (THROUGH_INT16, [WEBGPU]),
    (THROUGH_STRINGS, [WEBGPU]),
    (CLASSICAL, [WEBGPU]),
    (CEIL_POOL, [JSEP]),
    (WIDE_SPLIT, [JSEP, WEBGPU]),
]


def summary(graph, target):
    return onnx_lsp.info(f"{HEADER}g {graph}", target=target).targets[0]


def said(graph, target, code):
    return " ".join(each.message for each in onnx_lsp.check(f"{HEADER}g {graph}", target=target) if each.code == code)


def case(graph):
    model = onnx.parser.parse_model(f"{HEADER}g {graph}")
    return Case(graph, model, ones_for(model.graph))


@pytest.mark.parametrize(
    ("graph", "words"),
    [(KERAS_LOOP, "`w` is both"), (DYNAMIC_WEIGHTS, "--dim kh=SIZE"), (DYNAMIC_POOL, "a fixed batch")],
)
def test_openvino_refuses(graph, words):
    assert words in said(graph, "openvino", "target-restriction")
    assert summary(graph, "onnxruntime").verdict == "supported"


@pytest.mark.parametrize(("graph", "refusing"), ON_THE_WEB)
def test_what_only_some_builds_refuse_is_not_called_supported(graph, refusing):
    verdicts = {target: summary(graph, target).verdict for target in (WEB, WASM, JSEP, WEBGPU)}
    assert verdicts == dict.fromkeys((WASM, JSEP, WEBGPU), "supported") | {WEB: "unknown"} | dict.fromkeys(
        refusing, "refused"
    )
    assert f"refused by {' and '.join(refusing)}" in said(graph, WEB, "unknown-support")


@pytest.mark.parametrize("build", [JSEP, WEBGPU])
def test_chromium_agrees(build):
    with real_runtime(build) as runtime:
        result = compare(runtime, [case(graph) for graph, _ in ON_THE_WEB])
        assert result.agreed == len(ON_THE_WEB), str(result)
        for element, node in (("float", "Softplus (x)"), ("float", "Add (x, x)"), ("int64", "Add (x, x)")):
            graph = f"({element}[2] x) => ({element}[2] y) {{ y = {node} }}"
            assert runtime.answer(case(graph).model, None, "gpu").runs == (not said(graph, build, "webgpu-gap"))


def test_a_type_that_leaves_the_gpu():
    graph = "(int64[2,3] x) => (int64[2,3] y) { y = Add (x, x) }"
    assert "for Add on int64, so it would run on the CPU; that is so in both" in said(graph, WEB, "webgpu-gap")
    assert summary(graph, WEB).notes == ["WebGPU lacks 1 node"]
    assert summary(graph, WASM).notes == summary(graph.replace("int64", "int32"), WEB).notes == []


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Softplus (x)",
        "y = Max (x, x)",
        "y = PRelu (x, x)",
        "k = Constant <value_ints = [1]> () y, i = TopK (x, k)",
        "w = Constant <value = float[1,4,1] {1, 1, 1, 1}> () a, y = LSTM <hidden_size = 1> (x, w, w)",
    ],
)
def test_a_gap_of_the_older_provider_alone(nodes):
    graph = f"(float[1,1,1] x) => (float[1,1,1] y) {{ {nodes} }}"
    assert (said(graph, WEBGPU, "webgpu-gap"), bool(said(graph, JSEP, "webgpu-gap"))) == ("", True)
    assert "imports as `onnxruntime-web`" in said(graph, WEB, "webgpu-gap")
    assert summary(graph, WEB).notes == ["WebGPU lacks 1 node in `onnxruntime-web`"]


def test_an_identity_is_no_gap():
    assert said("(float[2] x) => (float[2] y) { a = Identity (x) y = Relu (a) }", WEB, "webgpu-gap") == ""


@pytest.mark.parametrize("target", [WEB, WASM, JSEP, WEBGPU])
def test_a_value_of_5_gb(target):
    graph = """(float[1,1,1] x) => (float[1,1,1] y) <int64[3] s = {20, 8192, 8192}> {
      e = Expand (x, s) y = ReduceMax (e)
    }"""
    assert "the result of Expand takes 5.0 GB" in said(graph, target, "target-restriction")
    assert summary(graph.replace("20,", "2,"), target).verdict == summary(graph, "onnxruntime").verdict == "supported"


def _with_data_file(folder, rows):
    """The file is sparse, and so takes no room."""
    length = rows * 2**20 * 4
    with (folder / "m.data").open("wb") as file:
        file.truncate(2 * length)
    weights = (
        f'float[{rows},{2**20}] {name} = ["location": "m.data", "offset": "{at * length}"]'
        for at, name in enumerate("vw")
    )
    (folder / "m.onnxtxt").write_text(
        f"{HEADER}g (int64[1] i) => (float[1,{2**20}] y) <{', '.join(weights)}> {{\n"
        "  a = Gather (v, i) b = Gather (w, i) y = Add (a, b)\n}"
    )
    return {
        each.name: each for each in onnx_lsp.info(folder / "m.onnxtxt", target=[WEB, WEBGPU, "onnxruntime"]).targets
    }


def test_weights_of_5_gb(tmp_path):
    found = _with_data_file(tmp_path, 640)
    assert found[WEB].refused == found[WEBGPU].unknown == ["the size of the weights"]
    assert found["onnxruntime"].verdict == "supported"


def test_a_page_must_hand_over_the_data_file(tmp_path):
    found = _with_data_file(tmp_path, 1)
    assert (found[WEB].verdict, found[WEB].notes) == ("supported", ["the page must pass `m.data` as `externalData`"])
    assert found["onnxruntime"].notes == []


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ("(float[2] x) => (float[2] y) { u = Cast <to = 2> (x) y = Cast <to = 1> (u) }", "uint8 only for the inputs"),
        ("(float[n,1,3] x) => (float[?,3] y) { y = Squeeze (x) }", "this Squeeze has no axes"),
        ("(uint8[4,3] x) => (float[3,4] y) { t = Transpose (x) y = Cast <to = 1> (t) }", "this Transpose gives it"),
        (
            """(float[1,1,4,4] x) => (float[1,1,4,4] y)
            <float s = {0.1}, int8 z = {0}, int8[1,1,1,1] w = {1}, int32[1] b = {1}, int32 bz = {0}> {
              q = QuantizeLinear (x, s, z) d = DequantizeLinear (q, s, z)
              wd = DequantizeLinear (w, s, z) bd = DequantizeLinear (b, s, bz) y = Conv (d, wd, bd)
            }""",
            "a bias must stay in floats, but `b` is int32[1]",
        ),
    ],
)
def test_tensorrt_refuses(graph, words):
    assert words in said(graph, "tensorrt", "target-restriction")
    assert said(graph, "tensorrt", "unknown-support") == ""


def test_cuda_runs_what_it_or_the_cpu_has():
    def found(element, node):
        graph = f"({element}[1,1,1] x) => ({element}[1,1,1] y) {{ y = {node} }}"
        result = summary(graph, "onnxruntime-cuda")
        return result.verdict, result.notes, summary(graph, "onnxruntime==1.29").verdict

    assert found("double", "Conv (x, x)") == ("supported", [], "refused")
    assert found("float", "Acosh (x)") == ("supported", ["CUDA lacks 1 node"], "supported")
    assert found("double", "Acosh (x)") == ("refused", [], "refused")
    assert summary(CEIL_POOL, "onnxruntime-cuda").is_documented_only
