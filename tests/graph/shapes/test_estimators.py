"""Classifiers, regressors and trees: an error just where onnxruntime refuses or never ends."""

from contextlib import closing

import pytest

from tests.graph.shapes.operand_mutants import Runtime, written
from tests.graph.shapes.test_operators import codes, inferred, table
from tests.support import analysis

_LINEAR = "@21 float[3,2] x | y, s = ai.onnx.ml.LinearClassifier"
_TWO_CLASSES = "coefficients = [1.0, 2.0, 3.0, 4.0], intercepts = [0.0, 0.0]"
_OLD_TREE = """@21 float[3,2] x | y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1, nodes_treeids = [0, 0, 0, 0],
        nodes_nodeids = [0, 1, 2, 3], nodes_featureids = [1, 0, 0, 0], nodes_values = [5.0, 5.0, 5.0, 5.0],
        nodes_modes = ["BRANCH_LEQ", "BRANCH_LEQ", "LEAF", "LEAF"], target_treeids = [0], target_nodeids = [2],
        target_ids = [0], target_weights = [1.0]"""

RUNS = f"""
    {_LINEAR} <coefficients = [1.0, 2.0], intercepts = [0.0]> (x) ==> int64[3] float[3,1] ==> -
    @21 float[3,2] x | y = ai.onnx.ml.SVMRegressor <coefficients = [1.0, 2.0], rho = [0.0], n_supports = -1,
        kernel_params = [1.0, 0.0, 1.0]> (x) ==> float[3,1] ==> beyond-spec
    {_OLD_TREE}, nodes_truenodeids = [1, 2, 0, 0], nodes_falsenodeids = [2, 3, 0, 0]> (x) ==> float[3,1] ==> -
"""

REFUSED = f"""
    {_LINEAR} <{_TWO_CLASSES}> (x) ==> missing-attribute
    {_LINEAR} <{_TWO_CLASSES}, classlabels_ints = [1]> (x) ==> attribute-value
    {_OLD_TREE}, nodes_truenodeids = [1, 0, 0, 0], nodes_falsenodeids = [2, 3, 0, 0]> (x) ==> attribute-value
    {_OLD_TREE}, nodes_truenodeids = [1, 3, 0, 0], nodes_falsenodeids = [2, 0, 0, 0]> (x) ==> attribute-value
    {_OLD_TREE}, nodes_truenodeids = [3, 1, 0, 0], nodes_falsenodeids = [2, 3, 0, 0]> (x) ==> attribute-value
"""


@pytest.fixture(scope="module")
def runtime():
    with closing(Runtime()) as child:
        yield child


@pytest.mark.parametrize(("case", "results", "code"), table(RUNS))
def test_runs(runtime, case, results, code):
    scope, sample = inferred(case), written(case)
    facts = [scope.fact(name) for name in sample.results]
    assert (" ".join(map(str, facts)), codes(scope) or ["-"]) == (results, [code])
    assert [fact.shape for fact in facts] == runtime.shapes(sample)


@pytest.mark.parametrize(("case", "code"), table(REFUSED))
def test_refused(case, code):
    assert codes(inferred(case)) == [code]


def tree(second_is_leaf):
    return f"""
        <ir_version: 10, opset_import: ["ai.onnx.ml" : 5]>
        g (float[3,2] x) => (float[3,1] y) {{
          y = ai.onnx.ml.TreeEnsemble <n_targets = 1, tree_roots = [0], nodes_featureids = [0, 1],
            nodes_modes = uint8[2] {{0, 0}}, nodes_splits = float[2] {{5, 5}}, leaf_targetids = [0, 0],
            leaf_weights = float[2] {{1, 2}}, nodes_truenodeids = [1, 0], nodes_trueleafs = [0, {second_is_leaf}],
            nodes_falseleafs = [1, 1], nodes_falsenodeids = [0, 1]> (x)
        }}
    """


def test_a_cycle_in_a_tree_ensemble():
    assert not analysis(tree(1)).findings
    (finding,) = analysis(tree(0)).findings
    assert (finding.severity, finding.message) == ("error", "the nodes of a tree form a cycle: 0 -> 1 -> 0")
