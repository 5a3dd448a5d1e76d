"""The nodes that a block's path or a glob stands for."""

from __future__ import annotations

from fnmatch import fnmatchcase

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.blocks.hierarchy import Block, Hierarchy
from onnx_lsp.graph.model.blocks.series import series_in
from onnx_lsp.text.syntax.spelling import listed


def nodes_matching(hierarchy: Hierarchy, pattern: str) -> list[int]:
    """A path may lack its first steps, and have dots for slashes, as in PyTorch. A glob also matches nodes' names."""
    wanted, blocks = _dotted(pattern.strip("/")), list(hierarchy.root.walk())
    if set(pattern).isdisjoint("*?["):
        paths: dict[str, tuple[Block, ...]] = {block.path: (block,) for block in blocks[1:]}
        for outer in blocks if "-" in pattern or "," in pattern else ():
            paths |= {f"{outer.path}/{each.name}".lstrip("/"): each.blocks for each in series_in(hierarchy, outer)}
        found = [path for path in paths if _dotted(path) == wanted]
        found = found or [path for path in paths if _dotted(path).endswith(f".{wanted}")]
        if len(found) > 1:
            raise OnnxLspError(f"`{pattern}` may be {listed([f'`{path}`' for path in found])}; give more of its path")
        return [index for path in found for block in paths[path] for index in block.nodes]
    matching = (b for b in blocks[1:] if any(fnmatchcase(_dotted(b.path), f"{head}{wanted}") for head in ("", "*.")))
    nodes = enumerate(hierarchy.graph.nodes)
    named = (i for i, node in nodes if any(name and fnmatchcase(name, pattern) for name in (node.label, *node.outputs)))
    return sorted({*named, *(index for block in matching for index in block.nodes)})


def _dotted(path: str) -> str:
    return path.replace("/", ".")
