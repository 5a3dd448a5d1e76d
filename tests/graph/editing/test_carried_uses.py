"""What quantization annotations and training information name is used, and they follow it."""

import numpy as np
import onnx
import pytest
from lsprotocol import types as lsp

import onnx_lsp
from onnx_lsp.files.workspace.documents import Document, as_document
from onnx_lsp.files.workspace.models import model_of
from onnx_lsp.ide.rename import rename
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.reviewing import editor_of
from tests.edits import edited, snapshot_of
from tests.support import HEADER

NETWORK = """
g (float[2,2] x) => (float[2,2] y)
<float[2,2] "onnx::MatMul_1" = {1, 2, 3, 4}, float "/q/Constant_output_0" = {0.5}, int8 zero = {0},
 float[2,2] "onnx::MatMul_2" = {5, 6, 7, 8}, float other_scale = {0.25}, float dead = {9}> {
  turned = Transpose ("onnx::MatMul_1")
  "/a/MatMul_output_0" = MatMul (x, turned)
  same = Identity ("/a/MatMul_output_0")
  early = Relu (same)
  late = MatMul (early, "onnx::MatMul_2")
  y = Tanh (late)
}
"""
WEIGHT, SCALE, PRODUCT = "onnx::MatMul_1", "/q/Constant_output_0", "/a/MatMul_output_0"
STEPS = [
    {"fix": True},
    {"simplify": True},
    {"readable": True},
    {"float16": True},
    {"outputs": ["early"]},
    {"outline": ["turned", PRODUCT, "same", "early"]},
]


def annotate(graph, tensor, *parameters):
    annotation = graph.quantization_annotation.add(tensor_name=tensor)
    for key, name in zip(("SCALE_TENSOR", "ZERO_POINT_TENSOR"), parameters, strict=False):
        annotation.quant_parameter_tensor_names.add(key=key, value=name)


def annotations(graph):
    return {a.tensor_name: [p.value for p in a.quant_parameter_tensor_names] for a in graph.quantization_annotation}


def annotated():
    model = onnx.parser.parse_model(HEADER + NETWORK)
    for tensor in (WEIGHT, PRODUCT, "same"):
        annotate(model.graph, tensor, SCALE, "zero")
    annotate(model.graph, "late", "other_scale")
    return model


def trained(algorithm=f'step = Mul (same, "{SCALE}")  new = Sub ("{WEIGHT}", step)', functions=""):
    model = onnx.parser.parse_model(HEADER.replace("21", '21, "local": 1') + NETWORK + functions)
    training = model.training_info.add()
    training.algorithm.CopyFrom(onnx.parser.parse_graph(f"train () => (float[2,2] new) {{ {algorithm} }}"))
    training.update_binding.add(key=WEIGHT, value="new")
    return model


def weights(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def assert_kept(before, after, weight_names, value_names):
    for name in weight_names:
        assert weights(after)[name].dtype == weights(before)[name].dtype
        np.testing.assert_array_equal(weights(after)[name], weights(before)[name])
    values = onnx_lsp.infer_shapes(after)
    assert {values[name].type for name in value_names} == {"float"}
    assert any(WEIGHT in node.input for node in after.graph.node)  # and no folded copy in its place


def test_only_what_nothing_names_is_unused():
    assert [found.message for found in onnx_lsp.check(annotated())] == ["the initializer `dead` is never used"]
    assert SCALE not in str([found.message for found in onnx_lsp.check(trained())])


@pytest.mark.parametrize("step", STEPS, ids=lambda step: next(iter(step)))
def test_a_step_keeps_what_annotations_name(step):
    after = onnx_lsp.edit(before := annotated(), verify=False, **step).to_proto()
    assert_kept(before, after, [WEIGHT, SCALE, "zero"], [PRODUCT, "same"])
    wanted = annotations(before.graph)
    if "outputs" in step:  # the value is cut away, and so its annotation and its scale go
        del wanted["late"]
    assert (annotations(after.graph), "other_scale" in weights(after)) == (wanted, "late" in wanted)


@pytest.mark.parametrize("step", [*STEPS, {"outputs": [PRODUCT]}], ids=lambda step: next(iter(step)))
def test_a_step_keeps_what_training_names(step):
    after = onnx_lsp.edit(before := trained(), verify=False, **step).to_proto()
    assert_kept(before, after, [WEIGHT, SCALE], ["same"])
    assert after.training_info == before.training_info


def test_a_counter_that_training_changes_is_not_folded():
    model = onnx.parser.parse_model(HEADER + "g () => (int64 y) <int64 n = {1}> { y = Add (n, n) }")
    model.training_info.add().update_binding.add(key="n", value="y")
    assert [node.op_type for node in onnx_lsp.edit(model, verify=False, simplify=True).to_proto().graph.node] == ["Add"]


@pytest.mark.parametrize("step", [{"outputs": ["early"]}, {"inline_functions": True}])
def test_a_function_that_only_training_calls_stays(step):
    function = '<domain: "local", opset_import: ["" : 21]> Half (a) => (b) { b = Neg (a) }'
    after = onnx_lsp.edit(trained("new = local.Half (same)", function), verify=False, **step).to_proto()
    assert [each.name for each in after.functions] == ["Half"]


def test_a_step_that_cannot_keep_them_is_refused():
    edit = editor_of(snapshot_of(as_document(annotated()).text), force=True)
    (node,) = edit.main.nodes("Identity")
    edit.main.replace_uses(node.output, node.input)
    edit.main.remove(node)
    with pytest.raises(onnx_lsp.OnnxLspError, match="would lose `same`, which a quantization annotation names"):
        edit.finish()
    with pytest.raises(onnx_lsp.OnnxLspError, match="the training information uses `Softplus`"):
        onnx_lsp.edit(trained("new = Softplus (same)"), verify=False, opset=22)


def test_a_cut_takes_the_scales_of_its_values():
    part = onnx_lsp.extract(annotated(), inputs=["early"], outputs=["y"]).to_proto()
    assert (annotations(part.graph), set(weights(part))) == (
        {"late": ["other_scale"]},
        {"onnx::MatMul_2", "other_scale"},
    )


def test_an_annotation_in_a_body_follows_the_names_that_inlining_gives():
    model = onnx.parser.parse_model(
        HEADER.replace("21", '21, "local": 1')
        + """g (bool c, float t) => (float y) <float scale = {2}> { y = local.F (c, t, scale) }
        <domain: "local", opset_import: ["" : 21]> F (c, a, s) => (b) {
          b = If (c) <then_branch = yes () => (float t) { t = Neg (a) },
                      else_branch = no () => (float u) { u = Abs (a) }>
        }"""
    )
    annotate(model.functions[0].node[0].attribute[0].g, "t", "s")
    after = onnx_lsp.edit(model, verify=False, inline_functions=True, fix=True).to_proto()
    body = after.graph.node[0].attribute[0].g
    assert (annotations(body), body.output[0].name, list(weights(after))) == ({"t_2": ["scale"]}, "t_2", ["scale"])


def renamed(model, old, new):
    text = as_document(model).text
    view = View(snapshot_of(text))
    start = view.position(text.index(f'"{old}" = ') + 1)
    (edits,) = rename(view, lsp.Position(start.line, start.character), new).changes.values()
    return model_of(Document(edited(text, edits)))


def test_they_follow_a_rename():
    assert annotations(renamed(annotated(), SCALE, "s").graph)["same"] == ["s", "zero"]
    (training,) = renamed(trained(), WEIGHT, "w").training_info
    assert (training.update_binding[0].key, training.algorithm.node[1].input) == ("w", ["w", "step"])
    with pytest.raises(onnx_lsp.OnnxLspError, match="already in use in the training information"):
        renamed(trained(), WEIGHT, "step")


def test_a_weight_that_only_a_list_of_graphs_reads_is_used():
    text = HEADER.replace("21", '21, "my": 1') + 'g (float x) => (float y) <float "w.0" = {2}> { y = my.Switch (x) }'
    model, case = onnx.parser.parse_model(text), onnx.parser.parse_graph('case () => (float r) { r = Neg ("w.0") }')
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("cases", [case]))
    for after in (onnx_lsp.edit(model, verify=False, fix=True, readable=True), onnx_lsp.extract(model, outputs=["y"])):
        assert list(weights(after.to_proto())) == ["w.0"]
    assert renamed(model, "w.0", "v").graph.node[0].attribute[0].graphs[0].node[0].input == ["v"]


def test_what_a_gradient_names_is_used_and_follows_a_rename():
    call = f'ai.onnx.preview.training.Gradient <xs = ["{WEIGHT}"], zs = ["x"], y = "{PRODUCT}"> ("{WEIGHT}", x)'
    model = trained(f"new = {call}")
    after = onnx_lsp.edit(model, verify=False, simplify=True, readable=True).to_proto()
    assert_kept(model, after, [WEIGHT], [PRODUCT])
    assert renamed(model, WEIGHT, "w").training_info[0].algorithm.node[0].attribute[0].strings == [b"w"]
    assert renamed(model, PRODUCT, "loss").training_info[0].algorithm.node[0].attribute[2].s == b"loss"


def sharded(at):
    model = onnx.parser.parse_model(HEADER + NETWORK)
    node = model.graph.node[at]
    node.device_configurations.add(configuration_id="c").sharding_spec.add(tensor_name=node.input[0], device=[0, 1])
    return model


@pytest.mark.skipif(not hasattr(onnx, "ShardingSpecProto"), reason="this onnx has no device configurations")
@pytest.mark.parametrize("step", STEPS, ids=lambda step: next(iter(step)))
@pytest.mark.parametrize("at", [0, 3])
def test_a_sharding_names_an_operand_of_its_node_or_the_step_is_refused(step, at):
    model = sharded(at)
    try:
        after = onnx_lsp.edit(model, verify=False, **step).to_proto()
    except onnx_lsp.OnnxLspError as error:
        refusal = str(error)
    else:
        nodes = [*after.graph.node, *(node for function in after.functions for node in function.node)]
        (node,) = (node for node in nodes if node.device_configurations)
        assert node.device_configurations[0].sharding_spec[0].tensor_name == node.input[0]
        return
    assert ("a sharding" in refusal, "readable" in step) == (True, False)


@pytest.mark.skipif(not hasattr(onnx, "ShardingSpecProto"), reason="this onnx has no device configurations")
def test_a_sharding_follows_a_rename():
    assert renamed(sharded(0), WEIGHT, "w").graph.node[0].device_configurations[0].sharding_spec[0].tensor_name == "w"


def test_what_a_gradient_of_the_main_graph_names_is_kept():
    text = """<ir_version: 10, opset_import: ["" : 21, "ai.onnx.preview.training" : 1]>
      g (float[2] x) => (float[2] y, float[2] dw) <float[2] w = {2, 3}> {
        a = Mul (x, w) loss = Identity (a) y = Relu (loss)
        dw = ai.onnx.preview.training.Gradient <xs = ["w"], zs = ["x"], y = "loss"> (w, x) }"""
    assert "loss = " in onnx_lsp.edit(text, simplify=True, verify=False).text
