"""Holds findings and their fixes against onnx and onnxruntime."""

from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as state

from tests.edits import after_fix
from tests.support import analysis

RUN_FAILURES = (state.Fail, state.InvalidArgument, state.RuntimeException)


def case(name):
    return (Path(__file__).parent / "cases" / f"{name}.onnxtxt").read_text("utf-8")


def session(text, optimised=False):
    """A default session is an optimised one."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString(), options)


def run(text, optimised=False, **feeds):
    """The first output."""
    return session(text, optimised).run(None, feeds)[0]


def findings(text):
    return [finding for finding in analysis(text).findings if finding.severity != "hint"]


def verdicts(text):
    return [(finding.severity, finding.code) for finding in findings(text)]


def fixed(text, title):
    """After a quick fix, which must leave no finding."""
    snapshot = analysis(text)
    offered = {fix.title: fix for finding in snapshot.findings for fix in finding.fixes}
    after = after_fix(snapshot, offered[title])
    assert [finding.message for finding in findings(after)] == []
    return after
