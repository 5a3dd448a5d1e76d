"""The data of onnxruntime's CUDA provider, read from docs/OperatorKernels.md, which its makers generate."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from onnx_lsp.targets.catalog import target_named
from onnx_lsp.text.spec import schemas
from scripts.targets.kernels import has_body, versions_of
from scripts.targets.rows import element_in


class _Kernel(NamedTuple):
    first: int
    last: int | None
    types: Mapping[str, list[str]]  # by the name of a type variable

    def fits(self, since: int) -> bool:
        """A kernel with no last version is for its first alone, as in onnxruntime's registry."""
        return self.first <= since <= (self.last or self.first)


def _kernels(document: str, provider: str) -> dict[tuple[str, str], list[_Kernel]]:
    _, heading, rest = document.partition(f"## Operators implemented by {provider}ExecutionProvider")
    if not heading:
        raise SystemExit("this is not onnxruntime's docs/OperatorKernels.md, or its form has changed")
    found, domain, name = defaultdict(list), "", ""
    for line in rest.split("\n## ")[0].splitlines():
        if named := re.search(r"Operator Domain:\*\* \*([\w.]+)", line):
            domain = "" if named[1] == "ai.onnx" else named[1]
        elif row := re.fullmatch(r"\|(\w*)\|[^|]*\|\[?(\d+)(?:, (\d+)\]|\+)?\|(.*)\|", line):
            name = row[1] or name
            lists = re.findall(r"\*\*(\w+)\*\* = ([^<]*)", row[4])
            types = {variable: re.split(r", (?=[a-z]+\()", listed.strip()) for variable, listed in lists}
            found[domain, name].append(_Kernel(int(row[2]), int(row[3]) if row[3] else None, types))
    return found


def _table(schema: schemas.Schema, kernels: list[_Kernel]) -> dict[str, Any]:
    """A kernel may name a parameter in place of its variable, and one that it does not name can have any type."""
    places, allowed, names = defaultdict[str, list[str]](list), {}, defaultdict[str, list[str]](list)
    for mark, parameters in (("", schema.inputs), (">", schema.outputs)):
        for position, parameter in enumerate(parameters):
            if parameter.homogeneous and len(parameter.types) > 1:
                places[parameter.constraint].append(f"{mark}{position}")
                names[parameter.constraint] += [parameter.constraint, parameter.name]
                allowed[parameter.constraint] = parameter.types

    def types_of(kernel: _Kernel, variable: str) -> str:
        listed = next((kernel.types[name] for name in names[variable] if name in kernel.types), allowed[variable])
        return " ".join(sorted(map(element_in, listed)))

    runs = {" | ".join(types_of(kernel, variable) for variable in places) for kernel in kernels}
    return {"on": [" ".join(each) for each in places.values()], "runs": sorted(runs)}


def _tables(
    domain: str, name: str, newest: int, on_gpu: list[_Kernel], on_cpu: list[_Kernel]
) -> Iterator[tuple[int, Any]]:
    for opset, schema in versions_of(domain, name, range(1, newest + 1)):
        if fitting := [kernel for kernel in on_gpu if kernel.fits(schema.since)]:
            yield opset, _table(schema, fitting)
        elif has_body(schema) and not any(kernel.fits(schema.since) for kernel in on_cpu):
            yield opset, "unknown"  # it is expanded, and its parts are placed one by one
        else:
            yield opset, "absent"


def cuda(document: str, release: str) -> dict[str, Any]:
    """What CUDA lacks falls back to the CPU provider of the same release, whose data must be there."""
    cpu, on_gpu, on_cpu = target_named(f"onnxruntime=={release}"), _kernels(document, "CUDA"), _kernels(document, "CPU")
    operators: dict[str, dict[str, Any]] = {}
    for domain, (_, newest) in cpu.opsets.items():
        for name in sorted(schemas.operator_names(domain)):
            tables: dict[str, Any] = {}
            for opset, table in _tables(domain, name, newest, on_gpu[domain, name], on_cpu[domain, name]):
                if table != next(reversed(tables.values()), "absent"):
                    tables[str(opset)] = table
            if tables:
                operators[f"{domain}.{name}".lstrip(".")] = tables
    return {
        "base": "onnxruntime",
        "title": "onnxruntime-cuda",
        "source": "docs/OperatorKernels.md of onnxruntime; for what falls back, its CPU provider",
        "is_documented_only": True,
        "gpu": "CUDA",
        "operators": {},
        "gpu_operators": operators,
    }
