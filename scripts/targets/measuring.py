"""The data of a target that can be run here."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_lsp.running.runtimes.other_runtimes import OTHER_RUNTIMES
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from scripts.targets.cases import Case
from scripts.targets.examples import case_of, examples
from scripts.targets.kernels import operators
from scripts.targets.runtimes import Runtime
from scripts.targets.seeds import model_of, ones_for

_FLOAT = onnx.TensorProto.FLOAT
_PARTS = {
    "onnxruntime": "CPU provider",
    "onnxruntime-web-wasm": "WebAssembly build in Node.js",
    "openvino": "CPU plugin",
    "opencv": "dnn module on the CPU",
    "tract": "Python package",
}
_CALL = """
    <ir_version: 10, opset_import: ["" : 21, "own" : 1]>
    g () => (float[2] y) <float[2] x = {1, 2}> { y = own.F (x) }
    <domain: "own", opset_import: ["" : 21]>
    F (a) => (b) { b = Relu (a) }
"""
_STALE = """
    <ir_version: 10, opset_import: ["" : 21]>
    g (float[2] x) => (float[2] y) <float[n] a> { a = Relu (x) y = Neg (a) }
"""
_UNNAMED = "float[?] x | y = Relu (x)"
_UNUSED = "float[2] x | unused = own.Missing (x) y = Relu (x)"
_OTHER_FORMS = {
    "seq": "float[2] x | y = SequenceConstruct (x)",
    "map": "float[1,2] x | y = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (x)",
}


def _takes(runtime: Runtime, element: int = _FLOAT, *, rank: bool = True, gives: bool = False, **versions: Any) -> bool:
    """Whether it runs a model that has such an input and no node. It `gives` that input, or else another."""
    is_string = element == onnx.TensorProto.STRING
    array = np.full(4, "a", object) if is_string else np.zeros(4, helper.tensor_dtype_to_np_dtype(element))
    tried = helper.make_tensor_value_info("x", element, [4] if rank else None)
    other = helper.make_tensor_value_info("z", _FLOAT, [4])
    graph = onnx.GraphProto(name="g", input=[tried, other], output=[tried if gives else other])
    if runtime.name == "tract":  # it forgets the type of an input that is an output too
        graph.node.append(helper.make_node("Identity", [graph.output[0].name], ["y"]))
        graph.output[0].name = "y"
    feeds = [numpy_helper.from_array(array, "x"), numpy_helper.from_array(np.zeros(4, np.float32), "z")]
    return runtime.answer(model_of(graph, **{"opsets": {}} | versions), feeds).runs


def _newest(runtime: Runtime, domain: str, known: int) -> int:
    return next(version for version in range(known, 0, -1) if _takes(runtime, opsets={domain: version}))


def _interface(runtime: Runtime) -> dict[str, list[str]]:
    def has(code: int, *, gives: bool) -> bool:
        cast = case_of(f"float[2] x | y = Cast <to = {code}> (x)")  # it may give what it cannot take
        return _takes(runtime, code, gives=gives) or (gives and runtime.is_strict and runtime.answer(*cast[1:]).runs)

    def elements(*, gives: bool) -> list[str]:
        return [name for name, code in ELEMENT_TYPES.items() if code and not has(code, gives=gives)]

    forms = [form for form, line in _OTHER_FORMS.items() if not runtime.answer(*case_of(line)[1:]).runs]
    unranked = [] if _takes(runtime, rank=False, gives=True) else ["unranked"]
    unnamed = [] if runtime.answer(*case_of(_UNNAMED)[1:]).runs else ["unnamed"]
    return {"inputs": [*elements(gives=False), *forms, *unranked, *unnamed], "outputs": [*elements(gives=True), *forms]}


def _runs_somehow(runtime: Runtime, case: Case) -> bool:
    """Examples feed their weights to be short, which must not be taken for the cause of a failure."""
    if runtime.answer(case.model, case.feeds).runs:
        return True
    if not runtime.is_strict:
        return False
    model, feeds = copy.deepcopy(case.model), list(case.feeds or ())
    for at, given in reversed(list(enumerate(case.model.graph.input))[1:]):
        if feeds[at].data_type == _FLOAT and all(size.dim_value for size in given.type.tensor_type.shape.dim):
            model.graph.initializer.append(feeds.pop(at))
            del model.graph.input[at]
    return runtime.answer(model, feeds).runs


def _restrictions(runtime: Runtime, newest: int) -> list[str]:
    runs: dict[str, bool] = {}
    for name, breaks_it, case in examples():
        if runtime.is_strict and "-computed-" in name:  # its tables tell more exactly how early an operand is needed
            continue
        if breaks_it and case.model.opset_import[0].version <= newest:
            runs[name] = runs.get(name, False) or _runs_somehow(runtime, case)
    return sorted(name for name, some_run in runs.items() if not some_run)


def measure(runtime: Runtime, only: list[str]) -> dict[str, Any]:
    is_onnxruntime = runtime.is_onnxruntime
    known = {domain: newest for domain in schemas.domains() if (newest := schemas.newest_opset(domain))}
    newest = {
        domain: _newest(runtime, domain, version)
        for domain, version in known.items()
        if domain in schemas.STANDARD_DOMAINS
    }
    if is_onnxruntime:
        newest["com.microsoft"] = _newest(runtime, "com.microsoft", 3)
    others = dict.fromkeys(schemas.domains(), newest[""]) | newest
    versions = (version for version in range(onnx.IR_VERSION, 3, -1) if _takes(runtime, ir_version=version))
    interface, stale = _interface(runtime), onnx.parser.parse_model(_STALE)
    return {
        "title": runtime.name if is_onnxruntime else OTHER_RUNTIMES[runtime.name].title,
        "source": f"its {_PARTS[runtime.name]}, asked with models of onnx {onnx.__version__}",
        "is_documented_only": False,
        "has_only_these": is_onnxruntime,
        "takes_overrides": is_onnxruntime,
        "takes_functions": runtime.answer(onnx.parser.parse_model(_CALL), []).runs,
        "drops_unused": runtime.answer(*case_of(_UNUSED)[1:]).runs,
        "takes_stale_sizes": runtime.answer(stale, ones_for(stale.graph)).runs,
        "ir_version": next(versions) if is_onnxruntime else None,
        "opsets": {domain: [1, version] for domain, version in sorted(newest.items())},
        "refuses_later_opsets": is_onnxruntime,
        "interface": interface,
        "restrictions": _restrictions(runtime, newest[""]),
        "operators": operators(runtime, others, only, interface["inputs"]),
    } | ({"module": "onnxruntime-web/wasm"} if runtime.name == "onnxruntime-web-wasm" else {})
