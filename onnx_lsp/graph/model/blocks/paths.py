"""The path of blocks that each node lies in: from the exporter's metadata, else from names, else from structure."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from itertools import count, groupby, pairwise
from operator import ne
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.blocks.provenance import modules_in
from onnx_lsp.graph.model.blocks.repeats import repeated_runs
from onnx_lsp.graph.model.blocks.stages import stages_of
from onnx_lsp.graph.model.blocks.wiring import Wiring
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.tree import Node

Path = tuple[str, ...]
_NUMBER = re.compile("[0-9]+")
_OF_PADDLE = re.compile(r"p2o\..*|.*\.[wb]_[0-9]+.*")  # such as `conv2d_7.w_0`, which names no module
_FEW = 0.2  # of the nodes; so few paths say nothing of the whole


class Placement(NamedTuple):
    paths: list[Path]
    kinds: dict[Path, str]  # the class of each module
    recorded: set[int]  # the nodes that have metadata
    guessed: set[Path]  # the stages and layers that only the structure shows


def place(site: Site, text: str, wiring: Wiring) -> Placement:
    nodes = site.graph.nodes
    paths = [_steps(name.rpartition("/")[0]) if name else None for name in map(path_in_name, nodes)]
    kinds, recorded = dict[Path, str](), set[int]()
    for index, modules in modules_in(site, text):
        path = paths[index] = tuple(module.name for module in modules)
        recorded.add(index)
        if path not in kinds:
            kinds |= {path[: depth + 1]: module.kind for depth, module in enumerate(modules)}
    guessed: dict[int, Path] = {}
    if sum(map(bool, paths)) <= _FEW * wiring.is_constant.count(False):
        by_weights = _from_weights(wiring)
        guessed = _from_structure(wiring, _unplaced(wiring, by_weights))
        if by_weights or guessed:
            rest = by_weights or [None if is_auxiliary else () for is_auxiliary in wiring.is_auxiliary]
            paths = [guessed.get(index, path) for index, path in enumerate(rest)]
    return Placement(_completed(paths, wiring), kinds, recorded, set(guessed.values()))


def path_in_name(node: Node) -> str:
    """Such as `/layer.0/attention/MatMul`, or else empty. TensorFlow Lite joins the names of fused nodes with `;`."""
    name = node.label if node.label and "/" in node.label else node.outputs[0] if node.outputs else ""
    return name.partition(";")[0] if "/" in name else ""


@lru_cache(maxsize=256)
def _steps(folder: str) -> Path:
    return tuple(filter(None, folder.split("/")))[: limits.NESTING]


def _shared(paths: list[Path]) -> Path:
    """The start that all have."""
    first, last = min(paths), max(paths)
    return first[: next(indexes_of_true(map(ne, first, last)), len(first))]


def _completed(paths: list[Path | None], wiring: Wiring) -> list[Path]:
    """A constant, or a node with no path, lies where all its readers do; with none, where its neighbours do."""
    before: list[Path] = [()]
    for path in paths:
        before.append(before[-1] if path is None else path)
    done, after = list[Path]([()] * len(paths)), tuple[str, ...]()
    for index, node in reversed(list(enumerate(wiring.graph.nodes))):
        path, readers = paths[index], wiring.readers[index]
        if readers and (path is None or node.operation.callee == traits.CONSTANT):
            done[index] = _shared([done[reader] or paths[reader] or () for reader in readers])
        else:
            done[index] = after = _shared([before[index], after]) if path is None else path
    return done


def _from_weights(wiring: Wiring) -> list[Path | None] | None:
    """`layers.0.attn.query.weight` places its reader. Exporters write nodes in order, which places those between."""
    nodes, reads = wiring.graph.nodes, Counter(name for node in wiring.graph.nodes for name in node.inputs)
    modules = {name: path for name in wiring.weights if reads[name] == 1 and (path := _module_of(name))}
    named = {name: modules[own] for name, (own, _) in wiring.stored.items() if own in modules and reads[name] == 1}
    readers = ((index, node) for index, node in enumerate(nodes) if wiring.stored.keys().isdisjoint(node.outputs))
    placed = {index: named[name] for index, node in readers for name in reversed(node.inputs) if name in named}
    children: dict[Path, set[str]] = {}
    for path in set(placed.values()):
        for depth, name in enumerate(path):
            children.setdefault(path[:depth], set()).add(name)
    if len(set(placed.values())) < 3:
        return None
    paths: list[Path | None] = [placed.get(i, None if wiring.is_constant[i] else ()) for i in range(len(nodes))]
    tails: dict[str, Path] = {}
    for (start, path), (stop, following) in pairwise([*placed.items(), (len(nodes), ())]):
        between = [index for index in range(start + 1, stop) if not wiring.is_constant[index]]
        shared = _shared([path, following])
        inner = (path[:depth] for depth in range(len(path) - 1, len(shared), -1))
        owner = next((each for each in inner if len(children[each]) > 1), shared)
        # A block ends as its first namesake does. What follows the last layer is not the layer's.
        operators = tuple(nodes[index].operation.callee.name for index in between)
        tail = operators if owner == shared else tails.setdefault(_NUMBER.sub("", "/".join(owner)), operators)
        length = len(_shared([tail, operators]))
        for at, index in enumerate(between):
            paths[index] = owner if at < length else shared
    return paths


def _module_of(weight: str) -> Path:
    """A number stays with the list that it counts in."""
    if _OF_PADDLE.fullmatch(weight):
        return ()
    return tuple(re.findall(r"[^.]+(?:\.[0-9]+(?![^.]))*", weight.rpartition(".")[0]))[: limits.NESTING]


def _unplaced(wiring: Wiring, paths: list[Path | None] | None) -> list[int]:
    """Returns the stretch of nodes that has most of the matrices and no path, as a backbone without names has."""
    # Constants and shape arithmetic are left out: layers often share them.
    computing = [index for index, is_auxiliary in enumerate(wiring.is_auxiliary) if not is_auxiliary]
    if paths is None:
        return computing
    weighted = set(filter(wiring.matrices, computing))
    stretches = (list(run) for is_placed, run in groupby(computing, lambda i: bool(paths[i])) if not is_placed)
    return next((each for each in stretches if 2 * len(weighted.intersection(each)) > len(weighted)), [])


def _from_structure(wiring: Wiring, indexes: list[int]) -> dict[int, Path]:
    """Layers are numbered through all stages, so that each has a name of its own."""
    stages, paths, numbers = stages_of(wiring, indexes), dict[int, Path](), count()
    for number, stage in enumerate(stages):
        around = (f"stage.{number}",) if stages[1:] else ()
        paths |= dict.fromkeys(stage if around else (), around)
        for run in repeated_runs(wiring, stage):
            paths |= dict.fromkeys(run, (*around, f"layer.{next(numbers)}"))
    return paths
