"""The data of a build of onnxruntime-web with WebGPU, as a change of that of the plain WebAssembly build."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import onnx

from onnx_lsp.targets.catalog import Target, target_named
from onnx_lsp.targets.kernels import table_at
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Schema
from scripts.targets.cases import Case
from scripts.targets.examples import examples
from scripts.targets.kernels import (
    FIRST_SUPPORTED,
    NO_KERNEL,
    NO_OPERATOR,
    ONLY_THE_BINDING,
    WRONG_TYPE,
    every_operator,
    versions_of,
)
from scripts.targets.rows import Row, element_in, rows_of, types_table, written_rows
from scripts.targets.runtimes import Answer, Device, Runtime
from scripts.targets.seeds import Seed, bare, seeds_of

PLAIN = "onnxruntime-web-wasm"
MODULES = {"onnxruntime-web-jsep": "onnxruntime-web", "onnxruntime-web-webgpu": "onnxruntime-web/webgpu"}
_SEEDS = 2
_RARE = ("tensor(double)", "tensor(int16)", "tensor(string)")
# WebGPU's shaders have no types but the first few, and its providers pack or narrow the others.
_GPU_TYPES = {"float", "float16", "int32", "uint32", "bool", "int64", "int8", "uint8", "int4", "uint4"}
_LEFT_TO_THE_CPU = "fallback to CPU EP has been explicitly disabled"


def _is_in(written: list[str], row: Row) -> bool:
    blocks = ([types.split() for types in block.split(" | ")] if block else [] for block in written)
    return any(all(element_in(type_) in types for type_, types in zip(row, block, strict=True)) for block in blocks)


class _BuildSurvey:
    """Of one version of one operator, whose table in the plain build is given."""

    def __init__(self, runtime: Runtime, schema: Schema, opset: int, table: Mapping[str, Any]) -> None:
        self._runtime, self._schema, self._opset, self._table = runtime, schema, opset, table
        self.seeds = list(itertools.islice(filter(self._fits, [*seeds_of(schema), bare(schema)]), _SEEDS))

    def _fits(self, seed: Any) -> bool:
        lacked = self._table.get("lacks", ())
        if not seed or any(each.name in lacked for each in seed.node.attribute):
            return False
        return bool([" ".join(each.places) for each in seed.variables(self._schema)] == self._table["on"])

    def _answer(self, seed: Seed, row: Row, device: Device) -> Answer:
        """A session is enough to tell where a node is placed, and spares the making of a shader."""
        if seed.values and not all(type_.startswith("tensor(") for type_ in row):
            seed = bare(self._schema) or seed
        case = seed.case(self._schema, self._opset, row, as_defaults=True)
        return self._runtime.answer(case.model, case.feeds if device == "cpu" else None, device)

    def _is_lacking(self, row: Row) -> bool:
        messages = (self._answer(seed, row, "cpu").message for seed in self.seeds)
        lacks = (NO_OPERATOR, NO_KERNEL, WRONG_TYPE)
        return all(any(lack.search(each) for lack in lacks) and not ONLY_THE_BINDING.search(each) for each in messages)

    def tables(self) -> tuple[Any, Any]:
        """Returns the table of the build's CPU provider, and that of its WebGPU provider."""
        variables = self.seeds[0].variables(self._schema)
        rows = list(rows_of(variables, self.seeds[0].own_types(self._schema)))
        running = [row for row in rows if _is_in(self._table["runs"], row)]
        tensors = [row for row in running if all(type_.startswith("tensor(") for type_ in row)] or running[:1]
        # A build that has the first row, and the first with each type that is likeliest to go, is taken to have all.
        probes = {next((row for row in tensors if type_ in row), first) for type_ in _RARE for first in tensors[:1]}
        lacking = set(filter(self._is_lacking, tensors)) if any(map(self._is_lacking, sorted(probes))) else set()
        cpu: Any = self._table
        if lacking:
            refused = (row for row in rows if row in lacking or _is_in(self._table["refused"], row))
            cpu = {**cpu, **types_table(variables, dict.fromkeys(running, True) | dict.fromkeys(refused, False))}
        asked = [row for row in rows if _GPU_TYPES.issuperset(map(element_in, row))]
        return cpu if cpu["runs"] and (not lacking or lacking != set(tensors)) else "absent", self._placed(asked)

    def _placed(self, rows: list[Row]) -> Any:
        placed, is_told = [], not rows
        for row in rows:
            for seed in self.seeds:
                answer = self._answer(seed, row, "gpu")
                if NO_OPERATOR.search(answer.message):
                    return "absent"
                if answer.runs or _LEFT_TO_THE_CPU in answer.message or NO_KERNEL.search(answer.message):
                    is_told = True
                    placed += [row] * answer.runs
                    break
        if not placed:
            return "absent" if is_told else "unknown"
        return {"on": self._table["on"], "runs": written_rows(placed)}


def _without_types(schema: Schema) -> dict[str, Any]:
    """Returns a table for an operator that the CPU lacks, since WebGPU may have it all the same."""
    seed = next(iter(seeds_of(schema)), None) or bare(schema)
    return types_table(seed.variables(schema) if seed else [], {})


def _tables(runtime: Runtime, plain: Target, domain: str, name: str) -> Iterator[tuple[int, Any, Any]]:
    key = f"{domain}.{name}".lstrip(".")
    newest = plain.opsets.get(domain, plain.opsets[""])[1]
    starts = {opset for opset, _ in versions_of(domain, name, range(1, newest + 1))}
    starts |= set() if domain else {FIRST_SUPPORTED}
    for opset in sorted(starts | set(map(int, plain.operators.get(key, ())))):
        table, schema = table_at(plain.operators, key, opset), schemas.find(domain, name, opset)
        if schema is None or table is None:
            continue
        is_asked = table != "unknown" and bool(domain or opset >= FIRST_SUPPORTED)
        survey = (
            _BuildSurvey(runtime, schema, opset, _without_types(schema) if table == "absent" else table)
            if is_asked
            else None
        )
        if survey and survey.seeds:
            yield opset, *survey.tables()
        else:
            yield opset, table, "absent" if table == "absent" and not domain else "unknown"


def _has_float16(case: Case) -> bool:
    return any(feed.data_type == onnx.TensorProto.FLOAT16 for feed in case.feeds or ())


def _gpu_restrictions(runtime: Runtime) -> list[str]:
    """Asks only about the examples that WebGPU takes, and that a software adapter can run."""
    runs: dict[str, bool] = {}
    for name, breaks_it, case in examples():
        if breaks_it and not _has_float16(case):
            placed = runtime.answer(case.model, None, "gpu")
            if placed.runs or "Exception during initialization" in placed.message:
                runs[name] = runs.get(name, False) or runtime.answer(case.model, case.feeds).runs
    return sorted(name for name, some_run in runs.items() if not some_run)


def measure_build(runtime: Runtime, only: list[str]) -> dict[str, Any]:
    plain = target_named(f"{PLAIN}=={runtime.release}")
    found: tuple[dict[str, dict[str, Any]], ...] = ({}, {})
    for domain, name in every_operator():
        key = f"{domain}.{name}".lstrip(".")
        for opset, *tables in (
            _tables(runtime, plain, domain, name) if re.fullmatch("|".join(only) or ".*", key) else ()
        ):
            for operators, table in zip(found, tables, strict=True):
                if [table] != list(operators.setdefault(key, {}).values())[-1:]:
                    operators[key][str(opset)] = table
    return {
        "base": PLAIN,
        "title": runtime.name,
        "source": f"its build in Chromium on a software adapter, asked with models of onnx {onnx.__version__}",
        "module": MODULES[runtime.name],
        "gpu": "WebGPU",
        "gpu_restrictions": _gpu_restrictions(runtime),
        "operators": found[0],
        "gpu_operators": {key: tables for key, tables in found[1].items() if list(tables.values()) != ["absent"]},
    }


def any_build() -> dict[str, Any]:
    """Returns the data of the target that stands for all builds."""
    return {
        "base": PLAIN,
        "title": "onnxruntime-web",
        "source": "its WebAssembly build in Node.js, and its two builds with WebGPU in Chromium",
        "builds": list(MODULES),
        "operators": {},
    }
