"""Each way to spell a node out, on each of onnx's conformance cases for its operator."""

import numpy as np
import onnx
import pytest

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.rules import rules_of
from onnx_lsp.passes.steps.expand.search import spellings_for
from onnx_lsp.passes.steps.registry import all_steps
from onnx_lsp.running.runtimes.backends import is_about_loading
from scripts.targets.cases import conformance_cases
from tests.edits import snapshot_of
from tests.random_models import run
from tests.support import assert_close

all_steps()
OPERATORS = sorted({rule.pattern.operator for rule in rules_of("spelling")})
NEWEST_THAT_RUNS = 22


def models_of(operator):
    """Yields each case twice: with all operands fed, and with all but the first as constants."""
    for case in conformance_cases():
        graph = case.model.graph
        if [node.op_type for node in graph.node] != [operator] or not case.feeds:
            continue
        if any(each.data_type > onnx.TensorProto.UINT64 or each.data_type == each.STRING for each in case.feeds):
            continue
        for fed in dict.fromkeys((len(case.feeds), 1)):
            model = onnx.ModelProto.FromString(case.model.SerializeToString())
            model.opset_import[0].version = min(max(model.opset_import[0].version, 7), NEWEST_THAT_RUNS)
            model.ir_version = 10
            del model.graph.input[fed:]
            model.graph.initializer.extend(case.feeds[fed:])
            if sum(np.prod(each.dims) for each in case.feeds[fed:]) < 1000:
                yield case.name, model, {each.name: onnx.numpy_helper.to_array(each) for each in case.feeds[:fed]}


def spelt_versions(model):
    snapshot = snapshot_of(onnx.printer.to_text(model))
    (node,) = Editor(snapshot.model, None).main
    for at, _ in enumerate(spellings_for(node)):
        edit = Editor(snapshot.model, None)
        (node,) = edit.main
        way = list(spellings_for(node))[at]
        if way.rewrite.__name__ != "by_definition" and Driver().apply_at(way.rewrite, node.outputs, way.bound):
            yield way.rewrite.__name__, onnx.parser.parse_model(edit.commit().source.text)


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_way_gives_what_the_node_gives(operator):
    for name, model, feeds in models_of(operator):
        try:
            wanted = run(model, feeds)
        except Exception:  # onnxruntime lacks the case, or that needs a later opset
            continue
        for way, spelt in spelt_versions(model) if "training" not in name else ():
            try:
                results = run(spelt, feeds)
            except Exception as error:  # the search passes over a way whose nodes do not take these types
                assert is_about_loading(str(error)) or "Type Error" in str(error), (name, way)
                continue
            for got, expected in zip(results, wanted, strict=True):
                slack = 1e-2 if expected.dtype == np.float16 else 1e-4
                assert_close(got, expected, rtol=slack, atol=slack / 10, err_msg=f"{name}, by {way}")
