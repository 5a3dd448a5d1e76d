"""Runs of nodes that an exporter's paths, such as `/layer.0/attention/MatMul`, put in one module."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import ne

from onnx_lsp import limits
from onnx_lsp.syntax.splice import indexes_of_true
from onnx_lsp.syntax.tree import Graph, Node

_NEARBY = 2000


@dataclass
class Group:
    name: str
    first: int
    last: int
    groups: list[Group] = field(default_factory=list)

    def walk(self) -> Iterator[Group]:
        """The groups in it, at any depth."""
        for group in self.groups:
            yield group
            yield from group.walk()


def groups_of(graph: Graph) -> Group:
    """The root holds all nodes. A node with no path belongs to the groups that the nodes around it share."""
    open_groups, path, previous = [Group("", 0, len(graph.nodes) - 1)], list[str](), ""
    for index, node in enumerate(graph.nodes):
        folder = _folder_of(node)
        if folder and folder != previous:
            parts = [part for part in folder.split("/") if part][: limits.NESTING]
            shared = next(indexes_of_true(map(ne, path, parts)), min(len(path), len(parts)))
            del open_groups[shared + 1 :]
            for part in parts[shared:]:
                open_groups[-1].groups.append(group := Group(part, index, index))
                open_groups.append(group)
            path, previous = parts, folder
        for group in open_groups[1:] if folder else ():
            group.last = index
    return open_groups[0]


def groups_around(graph: Graph, index: int) -> Iterator[tuple[int, int]]:
    """The first and last node of each group that holds a node, from the inside out, as far as they are small."""
    nodes, folder = graph.nodes.items, _folder_of(graph.nodes[index])
    while folder.strip("/"):
        ends = []
        for steps in (range(index, -1, -1), range(index, len(nodes))):
            end = index
            for step in steps[:_NEARBY]:
                if (other := _folder_of(nodes[step])) and not other.startswith(folder):
                    break
                end = step if other else end
            else:
                if len(steps) > _NEARBY:
                    return
            ends.append(end)
        yield ends[0], ends[1]
        folder = folder[: folder.rfind("/", 0, -1) + 1]


def _folder_of(node: Node) -> str:
    name = node.label if node.label and "/" in node.label else node.outputs[0] if node.outputs else ""
    return name[: name.rfind("/") + 1]
