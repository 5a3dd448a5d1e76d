"""The path of blocks that each node lies in: from the exporter's metadata, else from names, else from repeats."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from operator import ne
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.model.blocks.provenance import modules_in
from onnx_lsp.model.blocks.repeats import repeated_runs
from onnx_lsp.model.blocks.wiring import Wiring
from onnx_lsp.spec import traits
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.splice import indexes_of_true
from onnx_lsp.syntax.tree import Node

Path = tuple[str, ...]
_NUMBER = re.compile("[0-9]+")
_FEW = 0.2  # of the nodes; so few paths say nothing of the whole


class Placement(NamedTuple):
    paths: list[Path]
    kinds: dict[Path, str]  # the class of each module
    recorded: set[int]  # the nodes that have metadata


def place(site: Site, text: str, wiring: Wiring) -> Placement:
    nodes = site.graph.nodes
    paths = [_steps(name.rpartition("/")[0]) if name else None for name in map(path_in_name, nodes)]
    kinds, recorded = dict[Path, str](), set[int]()
    for index, modules in modules_in(site, text):
        path = paths[index] = tuple(module.name for module in modules)
        recorded.add(index)
        if path not in kinds:
            kinds |= {path[: depth + 1]: module.kind for depth, module in enumerate(modules)}
    if sum(map(bool, paths)) <= _FEW * wiring.is_constant.count(False):
        paths = _from_weights(wiring) or _from_repeats(wiring) or paths
    return Placement(_completed(paths, wiring), kinds, recorded)


def path_in_name(node: Node) -> str:
    """Such as `/layer.0/attention/MatMul`, or else empty."""
    return next((name for name in (node.label, *node.outputs[:1]) if name and "/" in name), "")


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
    named = {name: path for name in wiring.weights if reads[name] == 1 and (path := _module_of(name))}
    placed = {i: named[name] for i, node in enumerate(nodes) for name in reversed(node.inputs) if name in named}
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
        for count, index in enumerate(between):
            paths[index] = owner if count < length else shared
    return paths


def _module_of(weight: str) -> Path:
    """A number stays with the list that it counts in."""
    return tuple(re.findall(r"[^.]+(?:\.[0-9]+(?![^.]))*", weight.rpartition(".")[0]))[: limits.NESTING]


def _from_repeats(wiring: Wiring) -> list[Path | None] | None:
    if not (runs := repeated_runs(wiring)):
        return None
    paths: list[Path | None] = [None if is_auxiliary else () for is_auxiliary in wiring.is_auxiliary]
    for number, run in enumerate(runs):
        for index in run:
            paths[index] = (f"layer.{number}",)
    return paths
