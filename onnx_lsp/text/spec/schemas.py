"""Operator schemas: onnx's, and onnxruntime's, which come from a record unless a newer one is installed."""

from __future__ import annotations

import importlib.util
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import onnx

from onnx_lsp.text.syntax.tree import Header

Opsets = Mapping[str, int]

# onnx's checker refuses an operator of these domains that it does not know.
STANDARD_DOMAINS = frozenset(("", "ai.onnx", "ai.onnx.ml", "ai.onnx.training", "ai.onnx.preview.training"))
RUNTIME_RECORD = Path(__file__).with_name("runtime_schemas.json")  # written by scripts/record-runtime-schemas
_RUNTIME_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")
# Their schemas allow any attribute, which the Python binding does not tell.
_OPEN_ATTRIBUTES = frozenset(("LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization"))
_MAP = re.compile(r"(map\(\w+,)(\w+)\)")  # a constraint leaves out the `tensor` of a map's values


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    description: str
    constraint: str  # a type variable such as "T", or a type
    types: frozenset[str]  # as onnx spells them: "tensor(float)"
    optional: bool
    variadic: bool
    homogeneous: bool


@dataclass(frozen=True, slots=True)
class AttributeSchema:
    name: str
    description: str
    kind: str  # one of tokens.ATTRIBUTE_KINDS
    required: bool
    default: Any  # a number, a str, a tuple of them, a TensorProto, or None


class Schema:
    """One version of one operator."""

    def __init__(self, native: Any, *, runtime_only: bool) -> None:
        self._native = native
        self.runtime_only = runtime_only
        self.domain: str = native.domain
        self.name: str = native.name
        self.since: int = native.since_version

    @property
    def deprecated(self) -> bool:
        return bool(self._native.deprecated)

    @property
    def doc(self) -> str:
        return self._native.doc or ""

    @property
    def allows_any_attribute(self) -> bool:
        return self.name in _OPEN_ATTRIBUTES

    @cached_property
    def input_counts(self) -> range:
        return range(self._native.min_input, self._native.max_input + 1)

    @cached_property
    def output_counts(self) -> range:
        return range(self._native.min_output, self._native.max_output + 1)

    @cached_property
    def inputs(self) -> tuple[Parameter, ...]:
        return tuple(map(self._parameter, self._native.inputs))

    @cached_property
    def outputs(self) -> tuple[Parameter, ...]:
        return tuple(map(self._parameter, self._native.outputs))

    @cached_property
    def attributes(self) -> dict[str, AttributeSchema]:
        return {name: self._attribute(native) for name, native in sorted(self._native.attributes.items())}

    def input(self, index: int) -> Parameter | None:
        return _parameter_at(self.inputs, index)

    def output(self, index: int) -> Parameter | None:
        return _parameter_at(self.outputs, index)

    def _parameter(self, native: Any) -> Parameter:
        constraint, homogeneous = (
            (native.typeStr, native.isHomogeneous) if self.runtime_only else (native.type_str, native.is_homogeneous)
        )
        option = native.option.name
        # Not `native.types`, which raises in onnx 1.20.0.
        allowed = {each.type_param_str: each.allowed_type_strs for each in self._native.type_constraints}
        spelt = (type_.replace(" ", "") for type_ in allowed.get(constraint, [constraint]))
        types = frozenset(_MAP.sub(r"\1tensor(\2))", type_) if "map(" in type_ else type_ for type_ in spelt)
        return Parameter(
            native.name, native.description, constraint, types, option == "Optional", option == "Variadic", homogeneous
        )

    def _attribute(self, native: Any) -> AttributeSchema:
        proto = onnx.AttributeProto.FromString(native._default_value) if self.runtime_only else native.default_value
        default = _plain(onnx.helper.get_attribute_value(proto)) if proto.type else None
        return AttributeSchema(native.name, native.description, native.type.name.lower(), native.required, default)


class _Recorded(Schema):
    """One of onnxruntime's, from its `record`. The record has no prose, so that is an installed version's, if any."""

    def __init__(self, record: Mapping[str, Any], installed: Schema | None) -> None:
        self._record, self._installed, self.runtime_only = record, installed, True
        self.domain, self.name, self.since = record["domain"], record["name"], record["since"]
        self.input_counts, self.output_counts = range(*record["input_counts"]), range(*record["output_counts"])

    @property
    def deprecated(self) -> bool:
        return bool(self._record["deprecated"])

    @property
    def doc(self) -> str:
        return self._installed.doc if self._installed else ""

    @cached_property
    def inputs(self) -> tuple[Parameter, ...]:
        return self._parameters(self._record["inputs"], self._installed.inputs if self._installed else ())

    @cached_property
    def outputs(self) -> tuple[Parameter, ...]:
        return self._parameters(self._record["outputs"], self._installed.outputs if self._installed else ())

    @cached_property
    def attributes(self) -> dict[str, AttributeSchema]:
        prose = {a.name: a.description for a in self._installed.attributes.values()} if self._installed else {}
        return {
            name: AttributeSchema(name, prose.get(name, ""), kind, required, _plain(default))
            for name, kind, required, default in self._record["attributes"]
        }

    def _parameters(self, rows: list[list[Any]], installed: Iterable[Parameter]) -> tuple[Parameter, ...]:
        prose, types = {p.name: p.description for p in installed}, self._record["types"]
        return tuple(
            Parameter(name, prose.get(name, ""), constraint, frozenset(types[constraint].split()), *flags)
            for name, constraint, *flags in rows
        )


def record(schema: Schema) -> dict[str, Any]:
    """All but the prose, for JSON."""
    sides = {"inputs": schema.inputs, "outputs": schema.outputs}
    return {
        "domain": schema.domain,
        "name": schema.name,
        "since": schema.since,
        "deprecated": schema.deprecated,
        "input_counts": [schema.input_counts.start, schema.input_counts.stop],
        "output_counts": [schema.output_counts.start, schema.output_counts.stop],
        **{
            side: [[p.name, p.constraint, p.optional, p.variadic, p.homogeneous] for p in sides[side]] for side in sides
        },
        "types": {p.constraint: " ".join(sorted(p.types)) for p in (*schema.inputs, *schema.outputs)},
        "attributes": [[a.name, a.kind, a.required, a.default] for a in schema.attributes.values()],
    }


def _parameter_at(parameters: tuple[Parameter, ...], index: int) -> Parameter | None:
    if index < len(parameters):
        return parameters[index]
    return parameters[-1] if parameters and parameters[-1].variadic else None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value


_Histories = dict[str, dict[str, list[Schema]]]


def _histories(versions: Iterable[Schema]) -> _Histories:
    found: _Histories = defaultdict(dict)
    for schema in sorted(versions, key=lambda s: -s.since):
        found[schema.domain].setdefault(schema.name, []).append(schema)
    return dict(found)


@cache
def _standard() -> _Histories:
    return _histories(Schema(native, runtime_only=False) for native in onnx.defs.get_all_schemas_with_history())


def installed_runtime() -> tuple[list[int], list[Schema]]:
    """The release of the installed onnxruntime, and its operators that onnx lacks. Both are empty if there is none."""
    if importlib.util.find_spec("onnxruntime") is None:
        return [], []
    import onnxruntime
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    release = [int(number) for number in onnxruntime.__version__.split(".")[:2]]
    return release, [
        Schema(native, runtime_only=True)
        for native in get_all_operator_schema()
        if native.domain in _RUNTIME_DOMAINS and not onnx.defs.has(native.name, native.since_version, native.domain)
    ]


@cache
def _runtime() -> _Histories:
    """Operators gain operands and attributes from release to release, all under one version, so the newest is right."""
    (release, installed), recorded = installed_runtime(), json.loads(RUNTIME_RECORD.read_bytes())
    found = {(schema.domain, schema.name, schema.since): schema for schema in installed}
    for row in recorded["operators"]:
        key = (row["domain"], row["name"], row["since"])
        if release < recorded["release"] or key not in found:
            found[key] = _Recorded(row, found.get(key))
    return _histories(found.values())


def history(domain: str, name: str) -> list[Schema]:
    """Every version of an operator, newest first. onnxruntime is loaded only for one that onnx lacks."""
    return _standard().get(domain, {}).get(name) or _runtime_history(domain, name)


def _runtime_history(domain: str, name: str) -> list[Schema]:
    return _runtime().get(domain, {}).get(name, []) if domain in _RUNTIME_DOMAINS else []


def find(domain: str, name: str, version: int | None) -> Schema | None:
    """The schema in force at an opset; with none, the newest that is not deprecated."""
    if version is None:
        return next((schema for schema in history(domain, name) if not schema.deprecated), None)
    found = next((schema for schema in history(domain, name) if schema.since <= version), None)
    return found or next((schema for schema in _runtime_history(domain, name) if schema.since <= version), None)


def operator_names(domain: str) -> list[str]:
    return sorted(_standard().get(domain) or (_runtime().get(domain, {}) if domain in _RUNTIME_DOMAINS else ()))


def domains() -> list[str]:
    return sorted({*_standard(), *_runtime()})


def newest_opset(domain: str) -> int | None:
    """Returns the newest opset of a domain that onnx defines."""
    known = onnx.defs.C.schema_version_map().get(domain)
    return known[1] if known else None


def opsets_of(header: Header | None) -> dict[str, int] | None:
    """The imports of a header. None if there is no header, or if a syntax error may hide some."""
    if header is None or header.broken:
        return None
    return {"" if pair.key == "ai.onnx" else pair.key: int(pair.value) for pair in header.pairs("opset_import")}
