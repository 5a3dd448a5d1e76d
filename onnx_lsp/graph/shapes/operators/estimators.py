"""The classifiers and regressors of ai.onnx.ml."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn, TypeVar

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators.features import ML, column, require_parallel, require_type_of_input
from onnx_lsp.graph.shapes.registry import operator

_Key = TypeVar("_Key")
_OPTIONAL_COLUMNS = ("nodes_hitrates", "nodes_hitrates_as_tensor", "nodes_missing_value_tracks_true")


def _samples(node: Call) -> tuple[Dim, Dim]:
    """Rows and features. An operand of rank 1 is one row."""
    if node.maybe_shape(0) is None:
        return UNKNOWN, UNKNOWN
    shape = operands.shape_of_rank(node, 0, 1, 2)
    return shape[0] if len(shape) == 2 else 1, shape[-1]


def _labels(node: Call) -> tuple[str, Dim]:
    return column(node, operands.exactly_one(node, "classlabels_strings", "classlabels_ints", "classlabels_int64s"))


def _require_weights(node: Call, name: str, rows: int, features: Dim) -> None:
    """onnxruntime ignores surplus coefficients."""
    count = len(node.attribute(name, ()))
    message = (
        f"`{name}` has {count} entries, but needs {rows} for each of the {show(features)} features of {node.name(0)}"
    )
    node.require(
        Condition("equal" if name == "support_vectors" else "at-most", rows * features, count), message, 0, name
    )
    if isinstance(features, int) and rows * features < count:
        node.warn(message, 0, name)


def _require_features(node: Call, features: Dim) -> None:
    tested, modes = node.attribute("nodes_featureids", ()), node.attribute("nodes_modes")
    if isinstance(modes, tuple):
        tested = [feature for feature, mode in zip(tested, modes, strict=False) if mode != "LEAF"]
    operands.require_least(node, tested, 0, "nodes_featureids")
    highest = max(tested, default=-1)
    message = f"the trees test feature {highest}, but {node.describe(0)}"
    node.require_at_most(highest + 1, features, message, 0, "nodes_featureids", code="index-out-of-range")


@operator("LinearClassifier", domain=ML)
def linear_classifier(node: Call) -> list[Fact]:
    scores, (rows, features) = len(node.attribute("intercepts", ())), _samples(node)
    is_labelled = node.attribute("classlabels_ints") or node.attribute("classlabels_strings")
    element, classes = _labels(node) if is_labelled or scores != 1 else ("int64", 1)  # one score alone gives 0 or 1
    if scores:
        message = f"`intercepts` has entries for {scores} classes, but there are labels for {show(classes)}"
        node.require_at_most(scores, classes, message, "intercepts", code="attribute-value")
        _require_weights(node, "coefficients", scores, features)
    return [tensor((rows,), element=element), tensor((rows, 2 if (scores, classes) == (1, 2) else scores or UNKNOWN))]


@operator("LinearRegressor", domain=ML)
def linear_regressor(node: Call) -> Shape:
    targets, (rows, features) = operands.at_least(node, "targets", 1), _samples(node)
    _require_weights(node, "coefficients", targets, features)
    return rows, targets


@operator("SVMClassifier", domain=ML)
def svm_classifier(node: Call) -> list[Fact]:
    (element, classes), (rows, features) = _labels(node), _samples(node)
    require_parallel(node, "prob_a", "prob_b")
    operands.filled(node, "coefficients")
    operands.require_least(node, node.attribute("vectors_per_class", ()), 0, "vectors_per_class")
    if node.attribute("vectors_per_class") and isinstance(classes, int):
        operands.require_length(node, node.attribute("vectors_per_class"), classes, "vectors_per_class", "one a class")
    vectors = sum(node.attribute("vectors_per_class", ()))
    if vectors > 0:
        _require_weights(node, "support_vectors", vectors, features)
    by_pairs = vectors > 0 and not node.attribute("prob_a") and classes != 2
    return [tensor((rows,), element=element), tensor((rows, classes * (classes - 1) // 2 if by_pairs else classes))]


@operator("SVMRegressor", domain=ML)
def svm_regressor(node: Call) -> Shape:
    vectors, (rows, features) = node.attribute("n_supports"), _samples(node)
    if vectors < 0:
        node.warn(f"`n_supports` is {vectors}; onnxruntime takes that for 0, a linear model", "n_supports")
        vectors = 0
    operands.filled(node, "coefficients")
    _require_weights(node, "support_vectors" if vectors else "coefficients", vectors or 1, features)
    return rows, 1


def _check_trees(node: Call, leaf: str) -> Dim:
    """Returns the number of rows."""
    is_old = node.version < 5
    for prefix in ("nodes_", leaf):
        names = [name for name in node.schema.attributes if name.startswith(prefix) and node.attribute(name)]
        require_parallel(node, *(name for name in names if not (is_old and name in _OPTIONAL_COLUMNS)))
    if is_old:
        _check_old_links(node, leaf)
    if node.version >= 3:
        node.shape(0, rank=2)
    for name in node.schema.attributes:
        if node.has_attribute(name) and node.has_attribute(f"{name}_as_tensor"):
            message = f"{node.operator} takes `{name}` or `{name}_as_tensor`, not both"
            node.fail(message, name, f"{name}_as_tensor", code="attribute-value")
    rows, features = _samples(node)
    _require_features(node, features)
    return rows


def _check_old_links(node: Call, leaf: str) -> None:
    """Before version 5, a node is named by its tree and its number."""
    for name in node.schema.attributes:
        if name.startswith(("nodes_", leaf)) and name.endswith(("ids", "modes")):
            operands.filled(node, name)
    trees, modes = node.attribute("nodes_treeids"), node.attribute("nodes_modes")
    keys = list(zip(trees, node.attribute("nodes_nodeids", ()), strict=False))
    known = set(keys)
    links = {
        f"{leaf}nodeids": list(
            zip(node.attribute(f"{leaf}treeids", ()), node.attribute(f"{leaf}nodeids", ()), strict=False)
        )
    }
    for name in ("nodes_truenodeids", "nodes_falsenodeids"):
        rows = zip(trees, node.attribute(name, ()), modes, strict=False)
        links[name] = [(tree, target) for tree, target, mode in rows if mode != "LEAF"]
    for name, targets in links.items():
        for tree, target in targets:
            if (tree, target) not in known:
                node.fail(f"`{name}` holds {target}, but tree {tree} has no such node", name, code="attribute-value")
    branches = [key for key, mode in zip(keys, modes, strict=False) if mode != "LEAF"]
    sides = (links["nodes_truenodeids"], links["nodes_falsenodeids"])
    if cycle := _cycle({branch: targets for branch, *targets in zip(branches, *sides, strict=False)}):
        _refuse_cycle(node, f"tree {cycle[0][0]}", [number for _, number in cycle])


def _cycle(children: Mapping[_Key, Iterable[_Key]]) -> list[_Key]:
    """From a node back to itself; empty if there is no such path."""
    try:
        TopologicalSorter(children).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _refuse_cycle(node: Call, tree: str, cycle: list[int]) -> NoReturn:
    path = " -> ".join(map(str, cycle if len(cycle) < 9 else [*cycle[:6], "…", cycle[-1]]))
    node.fail(
        f"the nodes of {tree} form a cycle: {path}", "nodes_truenodeids", "nodes_falsenodeids", code="attribute-value"
    )


@operator("TreeEnsembleClassifier", domain=ML)
def tree_classifier(node: Call) -> list[Fact]:
    (element, classes), rows = _labels(node), _check_trees(node, "class_")
    return [tensor((rows,), element=element), tensor((rows, classes))]


@operator("TreeEnsembleRegressor", domain=ML)
def tree_regressor(node: Call) -> Shape:
    return _check_trees(node, "target_"), _targets(node, "target_ids")


def _targets(node: Call, ids: str) -> Dim:
    if not node.has_attribute("n_targets"):
        return UNKNOWN
    operands.require_least(node, node.attribute(ids, ()), 0, ids)
    return operands.at_least(node, "n_targets", max(node.attribute(ids, ()), default=0) + 1)


@operator("TreeEnsemble", domain=ML)
def tree_ensemble(node: Call) -> Shape:
    operands.one_of(node, "aggregate_function", range(4))
    operands.one_of(node, "post_transform", range(5))
    for name in filter(node.has_attribute, ("nodes_splits", "leaf_weights", "membership_values")):
        require_type_of_input(node, name)
    element, count = column(node, "nodes_modes")
    if element != "uint8":
        node.fail(f"`nodes_modes` must hold uint8 values, not {element}", "nodes_modes", code="attribute-value")
    rows, leaves = _check_trees(node, "leaf_"), len(node.attribute("leaf_targetids"))
    for root in node.attribute("tree_roots"):
        _require_link(node, "tree_roots", root, count, "nodes")
    children: dict[int, list[int]] = {}
    for side in ("true", "false"):
        links = zip(node.attribute(f"nodes_{side}nodeids"), node.attribute(f"nodes_{side}leafs"), strict=False)
        for source, (target, is_leaf) in enumerate(links):
            children.setdefault(source, []).extend(() if is_leaf else (target,))
            _require_link(node, f"nodes_{side}nodeids", target, *((leaves, "leaves") if is_leaf else (count, "nodes")))
    if cycle := _cycle(children):
        _refuse_cycle(node, "a tree", cycle)
    return rows, _targets(node, "leaf_targetids")


def _require_link(node: Call, name: str, target: int, count: Dim, what: str) -> None:
    if isinstance(count, int) and not 0 <= target < count:
        node.fail(f"`{name}` holds {target}, but there are {count} {what}", name, code="attribute-value")
