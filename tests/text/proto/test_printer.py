"""Protobuf to text and back loses nothing, and onnx.parser reads the text."""

import random
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnx_lsp
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.files.workspace.models import model_of
from tests.random_models import feeds, random_model, run
from tests.random_protos import canonical, random_proto, random_tensor

FLOATS = helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 3])


def model_with(nodes, outputs=(FLOATS,), inputs=(), **more):
    graph = helper.make_graph(nodes, "g", inputs, outputs, **more)
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("my", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def sparse(dims, count=2, name="w"):
    values = numpy_helper.from_array(np.arange(1, count + 1, dtype=np.float32), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.arange(count) * 3 + 1), dims)


def assert_round_trip(model):
    document = as_document(model)
    onnx.parser.parse_model(document.text)
    restored = model_of(document, load_weights=document.weights is not None)
    assert canonical(restored) == canonical(model), document.text[:3000]
    return document


def errors(model):
    return [str(found) for found in onnx_lsp.check(model) if found.severity in ("error", "warning")]


def test_layout():
    node = helper.make_node("Gemm", ["x", "w", "/b 0"], ["y"], name="fc", alpha=0.1, doc_string="the layer")
    weights = [
        numpy_helper.from_array(np.zeros((64, 3), np.float32), "w"),
        helper.make_tensor("/b 0", 1, [3], [1, 2, 3]),
    ]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 64])]
    assert as_document(model_with([node], inputs=inputs, initializer=weights)).text == (
        '<\n  ir_version: 10,\n  opset_import: ["" : 21, "my" : 1]\n'
        '>  # onnx-lsp: carry v1 model {"$unset": ["NodeProto.domain"]}\n'
        "g (float[N,64] x) => (float[2,3] y) <\n"
        '  float[64,3] w = ["location" : "(inline)", "offset" : "0", "length" : "768"],\n'
        '  float[3] "/b 0" = {1.0, 2.0, 3.0}\n'
        "> {\n"
        '  [fc] y = Gemm <alpha = 0.1> (x, w, "/b 0")  # onnx-lsp: carry v1 node {"doc_string": "the layer"}\n'
        "}\n"
    )


def test_conformance_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        models = [case.model for case in collect_testcases(None)]
    assert len(models) > 1000
    for model in models:
        assert not assert_round_trip(model).caveats


@pytest.mark.parametrize("seed", range(8))
def test_any_proto(seed):
    for each in range(40 * seed, 40 * seed + 40):
        model = random_proto(each)
        if b"location" not in model.SerializeToString():
            assert_round_trip(model)


@pytest.mark.parametrize("seed", range(5))
def test_onnx_alone_computes_the_same(seed):
    model = random_model(seed)
    read = onnx.parser.parse_model(assert_round_trip(model).text)
    for got, wanted in zip(run(read, feeds(model)), run(model, feeds(model)), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("data_type", range(1, 29))
def test_every_bit_of_every_type(data_type):
    chance = random.Random(data_type)
    for dims in ([], [0], [7], [5, 51]):
        for raw in (True, False):
            tensor = random_tensor(chance, data_type, dims, raw=raw)
            tensor.name = "w"
            model = model_with([helper.make_node("Constant", [], ["y"], value=tensor)], initializer=[tensor])
            document = assert_round_trip(model)
            if data_type != TensorProto.STRING:  # onnx's own decoding is the judge of the packing
                got = numpy_helper.to_array(model_of(document, load_weights=True).graph.initializer[0])
                assert got.tobytes() == numpy_helper.to_array(tensor).tobytes() or (not raw and data_type in (1, 14))


def test_a_signalling_nan_in_an_attribute():
    attribute = onnx.AttributeProto.FromString(b"\x0a\x05alpha\x15\x01\x00\x80\x7f\xa0\x01\x01")
    model = model_with([onnx.NodeProto(op_type="Elu", input=["y"], output=["z"], attribute=[attribute])])
    assert '"$real": {"$bits": "7f800001"}' in assert_round_trip(model).text


def test_graphs_and_functions():
    model = next(model for model in map(random_model, range(20)) if model.functions)
    assert canonical(onnx.ModelProto(graph=model_of(as_document(model.graph)).graph)) == canonical(
        onnx.ModelProto(graph=model.graph)
    )
    (function,) = model_of(as_document(model.functions[0])).functions
    assert canonical(onnx.ModelProto(functions=[function])) == canonical(onnx.ModelProto(functions=model.functions[:1]))


@pytest.mark.parametrize(("dims", "count"), [([2, 3], 2), ([10**6, 10**6], 2), ([10**6, 10**6], 5000)])
def test_sparse_tensors_are_sound(dims, count):
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name in "yz"]
    nodes = [
        helper.make_node("Neg", ["w"], ["y"]),
        helper.make_node("Constant", [], ["z"], sparse_value=sparse(dims, count)),
    ]
    model = model_with(nodes, outputs, sparse_initializer=[sparse(dims, count)])
    document = assert_round_trip(model)
    assert errors(model) == []
    assert len(document.text) < 3000
    assert len(document.caveats) == (0 if dims == [2, 3] else 2)
    if not document.caveats:
        for got in run(onnx.parser.parse_model(document.text), {}):
            assert got.tolist() == [[0, 1, 0], [0, 2, 0]] or got.tolist() == [[0, -1, 0], [0, -2, 0]]


@pytest.mark.parametrize("role", ["inputs", "value_info"])
def test_a_sparse_initializer_that_is_declared_sparse(role):
    declared = {role: [helper.make_sparse_tensor_value_info("w", TensorProto.FLOAT, [2, 3])]}
    model = model_with(
        [helper.make_node("Op", ["w"], ["y"], domain="my")], sparse_initializer=[sparse([2, 3])], **declared
    )
    onnx.checker.check_model(model, full_check=True)
    assert_round_trip(model)
    assert errors(model) == []


def test_lists_that_the_syntax_drops():
    body = helper.make_graph(
        [helper.make_node("Neg", ["x"], ["n"])], "body", [], [helper.make_value_info("n", FLOATS.type)]
    )
    lists = {"a": [helper.make_tensor("t", 1, [1], [2])], "b": [body], "c": [sparse([9])], "d": [FLOATS.type]}
    inputs = [helper.make_value_info("x", FLOATS.type)]
    model = model_with([helper.make_node("Op", [], ["y"], domain="my", **lists)], inputs=inputs)
    assert len(assert_round_trip(model).caveats) == 4
    assert errors(model) == []


def test_a_model_cannot_give_itself_directives():
    model = model_with([helper.make_node("Nope", [], ["y"], doc_string="# onnx-lsp: ignore[unknown-operator]")])
    model.doc_string = '\n# onnx-lsp: ignore = ["unknown-operator"]\n'
    assert_round_trip(model)
    assert [found.code for found in onnx_lsp.check(model)] == ["unknown-operator"]


def _untyped(model):
    model.graph.node[0].attribute[0].ClearField("type")


def _two_values(model):
    model.graph.node[0].attribute[0].i = 3


def _two_encodings(model):
    model.graph.node[0].attribute[0].t.raw_data = bytes(24)


def _short_raw_data(model):
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2], raw_data=b"12345")


def _stray_index(model):
    model.graph.sparse_initializer.append(sparse([3]))


def _nameless_body(model):
    body = helper.make_graph(
        [helper.make_node("Neg", ["y"], ["n"])], "", [], [helper.make_value_info("n", FLOATS.type)]
    )
    model.graph.node.append(helper.make_node("Op", [], ["z"], domain="my", body=body))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (_untyped, "`type` field is not set"),
        (_two_values, "has a value in `i`"),
        (_two_encodings, "has values in `raw_data`"),
        (_short_raw_data, "takes 8 bytes, not 5"),
        (_stray_index, "sparse tensor is not valid"),
        (_nameless_body, "has no name"),
    ],
)
def test_printing_hides_no_fault(spoil, words):
    model = model_with([helper.make_node("Constant", [], ["y"], value=helper.make_tensor("", 1, [2, 3], range(6)))])
    assert errors(model) == []
    spoil(model)
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(model, full_check=True)
    (error,) = errors(model)
    assert words in error
