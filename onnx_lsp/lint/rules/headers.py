"""The headers of models and functions."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import FUNCTION_KEYS, MODEL_KEYS
from onnx_lsp.text.syntax.tree import Header

_NO_VERSION = "a model's header needs an `ir_version`, such as `ir_version: 10`"
_GRAPH = "\ng (float[2] x) => (float[2] y) { y = Relu (x) }"

rule(
    "invalid-header",
    "error",
    """
    The header lacks something that a model needs, or contradicts the model.

    A model needs an `ir_version` and an `opset_import`. Before IR version 4 every initializer must also be an input.
    A metadata key may appear once.
    """,
    bad=f'<opset_import: ["" : 21]>{_GRAPH}',
    good=f'<ir_version: 10, opset_import: ["" : 21]>{_GRAPH}',
)
rule(
    "unknown-version",
    "warning",
    """
    The model asks for a newer IR version or opset than the installed onnx knows.

    Its nodes are checked against the newest schemas here, which may not be the ones that it means. So a node that they
    refuse gets this warning in place of an error. `pip install --upgrade onnx` brings newer ones.
    """,
    bad=f'<ir_version: 10, opset_import: ["" : 210]>{_GRAPH}',
    good=f'<ir_version: 10, opset_import: ["" : 21]>{_GRAPH}',
)
rule(
    "repeated-entry",
    "warning",
    """
    A header gives a key, or imports a domain, twice with different values.

    The last one is taken here, but not every tool agrees on that.
    """,
    bad=f'<ir_version: 10, opset_import: ["" : 13, "" : 21]>{_GRAPH}',
    good=f'<ir_version: 10, opset_import: ["" : 21]>{_GRAPH}',
)


@check
def header_faults(context: Context) -> Iterator[Finding]:
    for site, _ in context.scopes:
        if header := site.graph.header:
            faults = [
                *_entry_faults(header, site.is_function),
                *(() if site.is_function else _model_faults(site, header)),
            ]
            for code, span, message in faults:
                fixes = _version_added(site) if message is _NO_VERSION else ()
                yield Finding(code, span.shifted(site.origin), message, fixes=fixes)


def _version_added(site: Site) -> tuple[Fix, ...]:
    imports = [onnx.helper.make_opsetid(*pair) for pair in (schemas.opsets_of(site.graph.header) or {}).items()]
    # From 8 on, a model may hold all that the text can say.
    version = max(onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True), 8)
    return (Fix(f"Add `ir_version: {version}`", lambda edit: edit.set_header(site, "ir_version", version)),)


def _entry_faults(header: Header, is_function: bool) -> Iterator[tuple[str, Span, str]]:
    values: dict[str, object] = {}
    for entry in header.entries:
        if entry.key not in (FUNCTION_KEYS if is_function else MODEL_KEYS):
            yield (
                "syntax-error",
                entry.key_span,
                f"a {'function' if is_function else 'model'}'s header has no `{entry.key}`",
            )
        elif not isinstance(entry.value, tuple) and values.setdefault(entry.key, entry.value) != entry.value:
            yield "repeated-entry", entry.key_span, f"`{entry.key}` is given twice"
    versions: dict[str, int] = {}
    for pair in header.pairs("opset_import"):
        domain, version = "" if pair.key == "ai.onnx" else pair.key, int(pair.value)
        newest = schemas.newest_opset(domain)
        if versions.setdefault(domain, version) != version:
            yield "repeated-entry", pair.key_span, f"this domain is already imported, at opset {versions[domain]}"
        elif not 0 <= version < 1 << 31:
            yield "invalid-header", pair.value_span, f"there is no opset {version}"
        elif newest and version > newest:
            yield (
                "unknown-version",
                pair.value_span,
                f"onnx {onnx.__version__} knows this domain only up to opset {newest}",
            )
    keys = set()
    for pair in header.pairs("metadata_props"):
        if pair.key in keys:
            yield "invalid-header", pair.key_span, f"the metadata key `{pair.key}` is given twice"
        keys.add(pair.key)


def _model_faults(site: Site, header: Header) -> Iterator[tuple[str, Span, str]]:
    entry, graph = header.get("ir_version"), site.graph
    if graph.attributes:
        yield "syntax-error", graph.attribute_spans[0], "only a function has attributes, not a model's graph"
    if header.broken:
        return
    if entry is None or not isinstance(entry.value, int):
        yield "invalid-header", Span(0, 1), _NO_VERSION
        return
    version, span, imports = entry.value, entry.value_span, header.pairs("opset_import")
    if version < 1:
        yield "invalid-header", span, f"there is no IR version {version}"
    elif version > onnx.IR_VERSION:
        yield "unknown-version", span, f"onnx {onnx.__version__} knows IR versions only up to {onnx.IR_VERSION}"
    elif version < 3 and imports:
        yield "invalid-header", span, "`opset_import` needs IR version 3 or later"
    elif version >= 3 and not imports and not graph.nodes:
        yield "invalid-header", Span(0, 1), "a model's header needs an `opset_import`"
    elif version < 4:
        inputs = graph.inputs.by_name
        if name := next((value.name for value in graph.values if value.tensor and value.name not in inputs), None):
            yield "invalid-header", span, f"before IR version 4 every initializer must be an input, and `{name}` is not"
