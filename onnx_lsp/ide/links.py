"""Links to the files that a model names: in directives, and as external data."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.files.workspace.weights import FolderWeights
from onnx_lsp.ide.view import View
from onnx_lsp.text.spec.weights import WeightsError
from onnx_lsp.text.syntax.directives import directives
from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Tensor

_PATH_SETTING = re.compile(r"(?:reference|schemas|sample)\s*=")
_STRING = re.compile(r"""(?P<comment>#.*)|"(?:[^"\\]|\\.)+"|'[^']+'""")
_FUNCTION = re.compile(r"(?<=\.py):\w+\Z")


def document_links(view: View) -> list[lsp.DocumentLink]:
    """Only to files that exist."""
    found = sorted([*_in_directives(view), *_to_external_data(view)])[: limits.WHOLE_FILE_NODES]
    uris = {path: _uri_of(path) for path in {path for _, path in found}}
    return [lsp.DocumentLink(view.range(Span(a + 1, b - 1)), uris[path]) for (a, b), path in found if uris[path]]


def _uri_of(path: Path) -> str | None:
    try:
        return path.resolve().as_uri() if path.is_absolute() and path.is_file() else None
    except (OSError, ValueError):
        return None


def _in_directives(view: View) -> Iterator[tuple[Span, Path]]:
    host, is_trusted = view.snapshot.host, view.snapshot.configuration.trusts_all
    for directive in directives(view.snapshot.tree):
        for string in _STRING.finditer(directive.text) if _PATH_SETTING.match(directive.text) else ():
            try:
                name = _FUNCTION.sub("", tomllib.loads(f"path = {string[0]}")["path"])
            except tomllib.TOMLDecodeError:
                continue
            path = (host.folder or Path()) / name
            if is_trusted or ("\0" not in name and not host.way_out(path, host.folder)):
                yield Span(*string.span()).shifted(directive.span.start), path


def _to_external_data(view: View) -> Iterator[tuple[Span, Path]]:
    if view.path is None or '"location"' not in view.snapshot.text:
        return
    weights, paths = FolderWeights(view.path), dict[str, Path | None]()
    for site in (site for top in top_level_sites(view.snapshot.tree) for site in top.walk()):
        for start, tensor in _external_tensors(site):
            for pair in (pair for pair in tensor.external or () if pair.key == "location"):
                location = str(pair.value)
                if location not in paths:
                    try:
                        paths[location] = weights.path(location)
                    except WeightsError:  # it leads out of the folder
                        paths[location] = None
                if path := paths[location]:
                    yield pair.value_span.shifted(start), path


def _external_tensors(site: Site) -> Iterator[tuple[int, Tensor]]:
    for role in ("inputs", "values"):
        for index, declaration in enumerate(site.declarations(role)):
            if declaration.tensor and declaration.tensor.external:
                yield site.declaration_start(role, index), declaration.tensor
    for index, node in enumerate(site.graph.nodes):
        for position, attribute in enumerate(node.operation.attributes):
            if attribute.values and isinstance(tensor := attribute.values[0], Tensor) and tensor.external:
                yield site.attribute_start(index, position) + attribute.spans[0].start, tensor
