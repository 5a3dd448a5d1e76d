"""What torch.onnx.export records of a node: its modules, and the Python line that made it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.text.syntax.sites import Site, site_at
from onnx_lsp.text.syntax.tree import Tree

_FRAME = re.compile(r'^ *File "(.+)", line ([0-9]{1,9}), in .*\n?(?: {4}(.*))?', re.MULTILINE)
_OF_TORCH = re.compile(r"[/\\]torch[/\\]|^<")


class Module(NamedTuple):
    name: str  # within the module around it
    kind: str  # its class


class Frame(NamedTuple):
    path: str  # on the machine that made the export
    line: int
    code: str

    def __str__(self) -> str:
        return f"{self.parts[-1]}:{self.line}"

    @property
    def parts(self) -> list[str]:
        return re.split(r"[/\\]", self.path)


class Provenance(NamedTuple):
    modules: tuple[Module, ...]  # outermost first
    frame: Frame | None

    def __str__(self) -> str:
        module = ".".join(each.name for each in self.modules)
        return ", ".join(
            filter(None, (module and f"{self.modules[-1].kind} `{module}`".lstrip(), str(self.frame or "")))
        )


def _entry(key: str) -> re.Pattern[str]:
    return re.compile(rf'"key": "{re.escape(key)}", "value": ("(?:[^"\\\n]++|\\.)*+")')


_NAMESPACE, _STACK = _entry("namespace"), _entry("pkg.torch.onnx.stack_trace")


def _decoded(quoted: str) -> str:
    try:
        return str(json.loads(quoted))
    except ValueError:  # the rule `carry-comment` reports it
        return ""


def modules_in(site: Site, text: str) -> Iterator[tuple[int, tuple[Module, ...]]]:
    """For each node of a graph that has them."""
    nodes = site.graph.nodes
    for found in _NAMESPACE.finditer(text, site.node_start(0), site.origin + site.graph.length) if nodes else ():
        index = nodes.index_before(found.start() - site.origin)
        if (end := site.node_span(index).end) < found.start() and text.find("\n", end, found.start()) < 0:
            yield index, _modules_around(found[1])


def _modules_around(quoted: str) -> tuple[Module, ...]:
    """Its last step is the node itself."""
    return _modules(quoted[: quoted.rfind("/")] + '"')


@lru_cache(maxsize=256)
def _modules(quoted: str) -> tuple[Module, ...]:
    """From `: Net/blocks.0: net.Block/blocks.0.attn: net.Attention`. The first is the whole model."""
    modules, outer = [], ""
    for step in _decoded(quoted).split("/")[1 : limits.NESTING]:
        name, _, kind = step.partition(": ")
        modules.append(Module(name.removeprefix(f"{outer}."), kind.rpartition(".")[2]))
        outer = name
    return tuple(module for module in modules if module.name)


def provenance_of(site: Site, index: int, text: str) -> Provenance | None:
    """The frame is the innermost that is not torch's own."""
    start = site.node_span(index).end
    stop = site.node_start(index + 1) if index + 1 < len(site.graph.nodes) else site.origin + site.graph.length
    comment = text[start : end if (end := text.find("\n", start, stop)) >= 0 else stop]
    namespace, stack = _NAMESPACE.search(comment), _STACK.search(comment)
    modules = _modules_around(namespace[1]) if namespace else ()
    frames = [Frame(path, int(n), code) for path, n, code in _FRAME.findall(_decoded(stack[1]) if stack else "")]
    frame = next((each for each in reversed(frames) if not _OF_TORCH.search(each.path)), None)
    return Provenance(modules, frame) if modules or frame else None


def source_note(tree: Tree, offset: int) -> str:
    """For the end of a message about the node that is there."""
    site = site_at(tree, offset)
    index = site.graph.nodes.index_at(offset - site.origin) if site else None
    found = provenance_of(site, index, tree.text) if site and index is not None else None
    return f" (from {found})" if found else ""
