"""What the installed onnxruntime cannot load. It is asked itself, with a model of one node for each kind of node."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import onnx

from onnx_lsp import limits
from onnx_lsp.findings.catalog import rule
from onnx_lsp.findings.finding import Finding, Related
from onnx_lsp.processes import CrashError, OutOfTimeError, Worker
from onnx_lsp.proto import protos
from onnx_lsp.rules.checks import slow_check
from onnx_lsp.rules.context import Context
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.shapes.scope import Scope
from onnx_lsp.spec import schemas, tensor_faults
from onnx_lsp.syntax.sites import Site, top_level_sites
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Node, Operation, Tensor, TypeExpr

_TARGET = '# onnx-lsp: target = "onnxruntime"\n'
_CONV = '<ir_version: 10, opset_import: ["" : 21]>\ng (T[1,1,8] x, T[1,1,3] w) => (T[1,1,6] y) { y = Conv (x, w) }'
_RELU = "\ng (float[2] x) => (float[2] y) { y = Relu (x) }"
_IR_VERSION = 10  # of the probes
_SHOWN_OTHERS = 8

rule(
    "unsupported-version",
    "warning",
    """
    The installed onnxruntime does not load this IR version or opset.

    It is checked only with `target = "onnxruntime"`. onnx's newest opset is usually ahead of onnxruntime's.
    """,
    bad=f'{_TARGET}<ir_version: 10, opset_import: ["" : {schemas.newest_opset("")}]>{_RELU}',
    good=f'{_TARGET}<ir_version: 10, opset_import: ["" : 21]>{_RELU}',
)
rule(
    "missing-kernel",
    "warning",
    """
    The installed onnxruntime cannot run this operator on these types, on the CPU.

    It is checked only with `target = "onnxruntime"`, and reported once for each operator and types. An operator that
    onnxruntime runs through casts or through its function body is fine. A node whose types are unknown is not judged.
    """,
    bad=_TARGET + _CONV.replace("T[", "double["),
    good=_TARGET + _CONV.replace("T[", "float["),
)

_worker = Worker("-m", "onnx_lsp.spec.runtime_probe")


@lru_cache(maxsize=4096)
def _refusal(model: bytes) -> str:
    """Empty if it loads, or if nothing can be told."""
    try:
        return str(_worker.call(model, limits.NATIVE_SECONDS))
    except (CrashError, OutOfTimeError):
        return ""


def _model_of(graph: onnx.GraphProto, opsets: Mapping[str, int], ir_version: int = _IR_VERSION) -> bytes:
    imports = [onnx.helper.make_opsetid(*entry) for entry in ({"": 21} | dict(opsets)).items()]
    return bytes(onnx.ModelProto(ir_version=ir_version, opset_import=imports, graph=graph).SerializeToString())


def _version_limit(opsets: Mapping[str, int], ir_version: int = _IR_VERSION) -> int | None:
    """The newest that onnxruntime takes, if it does not take this one."""
    value = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ())
    refusal = _refusal(_model_of(onnx.GraphProto(name="g", input=[value], output=[value]), opsets, ir_version))
    found = re.search(r"(?:is till opset|max supported IR version:) (\d+)", refusal)
    return int(found[1]) if found else None


@slow_check(lambda context: context.settings.target == "onnxruntime")
def unloadable(context: Context) -> Iterator[Finding]:
    if importlib.util.find_spec("onnxruntime") is None:
        message = "onnxruntime is not installed, so the `target` is not checked; `pip install onnxruntime` adds it"
        yield Finding("bad-setting", context.setting_span("target"), message)
        return
    yield from _versions(context)
    yield from _Kernels(context).findings()


def _versions(context: Context) -> Iterator[Finding]:
    for site in top_level_sites(context.tree):
        if (header := site.graph.header) is None:
            continue
        entry = header.get("ir_version")
        version = entry.value if entry and isinstance(entry.value, int) else 0
        if entry and 0 < version < 1 << 31 and (limit := _version_limit({}, version)):
            message = f"the installed onnxruntime loads IR versions only up to {limit}"
            yield Finding("unsupported-version", entry.value_span.shifted(site.origin), message)
        for pair in header.pairs("opset_import"):
            domain = "" if pair.key == "ai.onnx" else pair.key
            if 0 < int(pair.value) < 1 << 31 and (limit := _version_limit({domain: int(pair.value)})):
                message = f"the installed onnxruntime loads this domain only up to opset {limit}"
                yield Finding("unsupported-version", pair.value_span.shifted(site.origin), message)


class _Kind(NamedTuple):
    """All that the choice of a kernel hangs on."""

    operation: Operation
    operands: tuple[Fact | None, ...]
    results: tuple[bool, ...]
    opsets: tuple[tuple[str, int], ...]


class _Kernels:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._functions = {site.graph: site for site in top_level_sites(context.tree)}
        self._local = {function.callee for function in context.tree.functions}
        self._earlier = context.earlier.kernel_complaints
        self._complaints = context.memory.kernel_complaints = dict[_Kind, str]()
        self._places: dict[str, dict[Span, None]] = {}
        self._seen: set[Scope] = set()

    def findings(self) -> Iterator[Finding]:
        for site in top_level_sites(self._context.tree)[:1]:  # a function counts where it is called
            if scope := self._context.inference.scope_of(site):
                self._visit(site, scope)
        for message, places in self._places.items():
            first, *others = sorted(places)
            related = tuple(Related(span, "nor this one") for span in others[:_SHOWN_OTHERS])
            yield Finding("missing-kernel", first, message + (f" ({len(places):,} nodes)" if others else ""), related)

    def _visit(self, site: Site, scope: Scope) -> None:
        if scope in self._seen or (imports := schemas.opsets_of(site.root.graph.header)) is None:
            return
        self._seen.add(scope)
        opsets = tuple((d, _version_limit({d: v}) or v) for d, v in imports.items() if 0 < v < 1 << 31)
        for index, (node, outcome) in enumerate(zip(site.graph.nodes, scope.outcomes, strict=True)):
            for position, body in (outcome.bodies or {}).items():
                self._visit(site.body(index, position), body)
            if outcome.callee and outcome.callee.graph in self._functions:
                self._visit(self._functions[outcome.callee.graph], outcome.callee)
            if node.operation.callee in self._local or node.operation.bodies or node.broken:
                continue
            if not any(problem.is_error for problem in outcome.problems):
                operands = tuple(fact and _type_only(fact) for fact in outcome.inputs)
                kind = _Kind(node.operation, operands, tuple(map(bool, node.outputs)), opsets)
                if kind not in self._complaints:
                    self._context.checkpoint()
                    self._complaints[kind] = self._earlier[kind] if kind in self._earlier else _complaint(node, kind)
                if message := self._complaints[kind]:
                    self._places.setdefault(message, {})[site.operator_span(index)] = None


@lru_cache(maxsize=4096)
def _type_only(fact: Fact) -> Fact:
    return fact.type_only


def _complaint(node: Node, kind: _Kind) -> str:
    callee, attributes = node.operation.callee, [a for a in node.operation.attributes if a.reference is None]
    literals = [value for attribute in attributes for value in attribute.values if isinstance(value, Tensor)]
    if callee.name == "Constant" or not all(t.external is None and tensor_faults.is_readable(t) for t in literals):
        return ""
    if not all(fact is None or fact.schema_type for fact in kind.operands):
        return ""
    graph = onnx.GraphProto(name="g")
    probe = graph.node.add(op_type=callee.name, domain=callee.domain)
    probe.attribute.extend(map(protos.attribute_to_proto, attributes))
    for position, fact in enumerate(kind.operands):
        probe.input.append(
            graph.input.add(name=f"i{position}", type=protos.type_to_proto(_type_of(fact))).name if fact else ""
        )
    for position, is_used in enumerate(kind.results):
        probe.output.append(graph.output.add(name=f"o{position}").name if is_used else "")
    refusal = _refusal(_model_of(graph, dict(kind.opsets)))
    if "is not a registered function/op" in refusal or "No Op registered" in refusal:
        return f"the installed onnxruntime has no operator `{callee}`"
    if "Could not find an implementation" not in refusal:
        return ""
    types = " and ".join(dict.fromkeys(str(fact).replace("[]", "") for fact in kind.operands if fact))
    opset = dict(kind.opsets).get(callee.domain)
    return f"the installed onnxruntime has no kernel for {callee}{f' on {types}' if types else ''} at opset {opset}"


def _type_of(fact: Fact) -> TypeExpr:
    return TypeExpr(fact.kind, fact.element, inner=_type_of(fact.inner) if fact.inner else None)
