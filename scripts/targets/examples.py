"""The models in restrictions.txt."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import onnx

from scripts.targets.cases import Case
from scripts.targets.seeds import lines_of, model_of, ones_for, written


class Example(NamedTuple):
    restriction: str
    breaks_it: bool
    case: Case


def case_of(line: str) -> Case:
    opset, graph = written(line)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.node[-1].output if name)
    model = model_of(graph, {"": opset} | {node.domain: 1 for node in graph.node if node.domain})
    return Case(line, onnx.shape_inference.infer_shapes(model), ones_for(graph))  # which gives the outputs their types


def examples() -> list[Example]:
    lines = (line.split(": ", 1) for line in lines_of(Path(__file__).with_name("restrictions.txt")))
    return [Example(name.removesuffix(" ok"), not name.endswith(" ok"), case_of(line)) for name, line in lines]
