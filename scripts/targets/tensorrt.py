"""The data of TensorRT, read from its makers' table of operators."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import Any

from onnx_lsp.targets.restrictions.registry import all_restrictions
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from scripts.targets.kernels import versions_of
from scripts.targets.seeds import bare

# The table gives restrictions in prose. These are ours for them; `_report_uncovered` tells when it has gained one.
_TENSORRT_RESTRICTIONS = """
    attention-plain cumsum-computed-axis deform-conv-uneven-pads deform-conv-volume dropout-computed-mode
    dropout-training eye-like-dynamic first-result-only grid-sample-rank grid-sample-volume hardmax-dynamic-axis
    if-ranks-differ loop-open-scan loop-state-changes-shape lstm-batch-first lstm-coupled-gates one-hot-computed-depth
    pool-dilated pool-rank recurrent-two-activations reduce-computed-axes resize-antialias resize-aspect-ratio
    resize-computed-partial-scales resize-crop resize-cubic-undocumented resize-symmetric scatter-nd-reduction
    squeeze-computed-axes stft-complex stft-computed-window tensor-scatter-layout top-k-computed top-k-large
    top-k-unsorted uint8-inside unsqueeze-computed-axes zero-point-not-zero
"""
# The table lacks these. They are from the source of its parser at 10.1, and from its users' reports.
_UNLISTED = "dequantize-int32 squeeze-open-rank"
RESTRICTIONS = sorted([*_TENSORRT_RESTRICTIONS.split(), *_UNLISTED.split()])
_TENSORRT_TYPES = {
    **{name: name.lower() for name in ("DOUBLE", "BOOL", "INT4", "INT8", "INT32", "INT64", "UINT8")},
    "FP32": "float",
    "FLOAT32": "float",
    "FP16": "float16",
    "FLOAT16": "float16",
    "BF16": "bfloat16",
    "BFLOAT16": "bfloat16",
    "FP8": "float8e4m3fn",
    "FP4": "float4e2m1",
}
# The table's types are those of this operand or result, and for other operators those of the first operand.
_TYPED_PLACE = {"Where": "1", "OneHot": "2", "ConstantOfShape": ">0", "EyeLike": ">0"}
_TYPED_PLACE |= dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow", "RandomNormal", "RandomUniform"), ">0")
_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")


def _rows(document: str) -> Iterator[list[str]]:
    for line in document.splitlines():
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        if line.startswith("|") and re.fullmatch(r"\w+", cells[0]) and cells[0] != "Operator":
            yield [*cells, "", "", ""]


def _types_in(cell: str) -> set[str]:
    types = {_TENSORRT_TYPES[word] for word in re.findall(r"[A-Z][A-Z0-9]+", cell)}
    return types | ({"double"} if "float" in types else set())  # it is cast down


def _table(name: str, schema: schemas.Schema, listed: set[str], anywhere: set[str]) -> dict[str, Any]:
    """A type that TensorRT has, but does not list here, is left unknown: the lists are known to be short."""
    seed = bare(schema)
    variables = seed.variables(schema) if seed else []
    place = _TYPED_PLACE.get(name, "0")
    if name in _QUANTISERS:  # uint8 is for the network's inputs and outputs only
        anywhere = anywhere - {"uint8"}
    usable = [
        {type_.removeprefix("tensor(").removesuffix(")") if type_.startswith("tensor(") else type_ for type_ in v.types}
        for v in variables
    ]
    is_listed = [place in v.places or (name.startswith("Cast") and ">0" in v.places) for v in variables]
    runs = [types & (listed if own else anywhere) for types, own in zip(usable, is_listed, strict=True)]
    refused = [
        [types - anywhere if other == at else types for other, types in enumerate(usable)] for at in range(len(usable))
    ]
    return {
        "on": [" ".join(variable.places) for variable in variables],
        "runs": [_block(runs)] if all(runs) else [],
        "refused": [_block(block) for block in refused if all(block)],
    }


def _block(types: list[set[str]]) -> str:
    return " | ".join(" ".join(sorted(each)) for each in types)


def tensorrt(document: str) -> tuple[str, dict[str, Any]]:
    """The release and its data, from docs/operators.md of onnx-tensorrt."""
    head = re.search(r"TensorRT (\d+\.\d+) supports .* opset (\d+) to opset (\d+)", document)
    types = re.search(r"ONNX data types: (.*)", document)
    if not (head and types):
        raise SystemExit("this is not onnx-tensorrt's docs/operators.md, or its form has changed")
    release, lowest, highest = head[1], int(head[2]), int(head[3])
    anywhere, operators = _types_in(types[1]), dict[str, dict[str, Any]]()
    for name, is_supported, listed, *_ in (row for row in _rows(document) if row[0] != "Constant"):
        last = None
        for opset, schema in versions_of("", name, range(lowest, highest + 1)):
            table = _table(name, schema, _types_in(listed), anywhere) if is_supported == "Y" else "absent"
            if table != last:
                operators.setdefault(name, {})[str(opset)] = last = table
    foreign = [*(name for name, code in ELEMENT_TYPES.items() if code and name not in anywhere), "seq", "map"]
    _report_uncovered(document)
    return release, {
        "title": "TensorRT",
        "source": "docs/operators.md of onnx-tensorrt",
        "is_documented_only": True,
        "has_only_these": False,
        "takes_overrides": False,
        "takes_functions": True,
        "drops_unused": False,
        "ir_version": None,
        "opsets": {"": [lowest, highest]},
        "refuses_later_opsets": True,
        "interface": {"inputs": foreign, "outputs": foreign},
        "restrictions": RESTRICTIONS,
        "operators": operators,
    }


def _report_uncovered(document: str) -> None:
    covered = {name for each in _TENSORRT_RESTRICTIONS.split() for name in all_restrictions()[each].operators}
    for name, is_supported, _, words, *_ in _rows(document):
        if is_supported == "Y" and words and name not in covered:
            print(f"No restriction covers {name}: {words}", file=sys.stderr)
