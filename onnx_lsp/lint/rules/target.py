"""What the runtimes in the `target` setting have against a model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related, StepChange
from onnx_lsp.lint.rules.checks import slow_check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.lint.rules.node_problems import span_of
from onnx_lsp.lint.targets.catalog import NO_RUNTIME, Target, runtimes_among

if TYPE_CHECKING:  # most checks have no target
    from onnx_lsp.lint.targets.placed_problems import PlacedProblem

_SHOWN_OTHERS = 8
_FIX_TITLES = {
    "opset": "Change the opset to {}",
    "ir-version": "Change the IR version to {}",
    "simplify": "Simplify the model, which folds this into a constant",
    "inline-functions": "Inline the functions, which the target does not run",
    "freeze-weights": "Take the weights out of the inputs",
}


def _example(target: str, graph: str, ir_version: int = 10) -> str:
    return f'# onnx-lsp: target = "{target}"\n<ir_version: {ir_version}, opset_import: ["" : 21]>\ng {graph}'


_RELU = "(float[2] x) => (float[2] y) { y = Relu (x) }"
_CONV = "(T[1,1,8] x, T[1,1,3] w) => (T[1,1,6] y) { y = Conv (x, w) }"
_RESIZE = (
    "(float[1,3,4,4] x) => (float[?,?,?,?] y) <float[4] scales = {SCALES}> {\n"
    '  y = Resize <mode = "linear"> (x, "", scales)\n}'
)

rule(
    "unsupported-version",
    "warning",
    """
    A `target` does not load this IR version or opset.

    onnx's newest are usually ahead of every runtime's. `onnx-lsp edit --opset N` and `--ir-version N` change them.
    """,
    bad=_example("onnxruntime==1.22", _RELU, ir_version=11),
    good=_example("onnxruntime==1.22", _RELU),
)
rule(
    "missing-kernel",
    "warning",
    """
    A `target` lacks this operator, or lacks it at this opset or on these types.

    It is reported once for each operator and types, and names the operand whose type is at fault. An operator that the
    runtime runs through casts or through its function body is fine. For onnxruntime, the CPU provider is meant.
    """,
    bad=_example("onnxruntime", _CONV.replace("T[", "double[")),
    good=_example("onnxruntime", _CONV.replace("T[", "float[")),
)
rule(
    "target-restriction",
    "warning",
    """
    A `target` refuses this value, shape or attribute of an operator that it has; or this input, output or call.

    Some of these show only in the first run, after the model has loaded.
    """,
    bad=_example("onnxruntime", _RESIZE.replace("SCALES", "1, 2, 1, 2")),
    good=_example("onnxruntime", _RESIZE.replace("SCALES", "1, 1, 2, 2")),
)
rule(
    "unknown-support",
    "info",
    """
    It is not known whether a `target` runs this.

    The data may not cover the operator or its types, or the answer may hang on a value that only a run gives. Try the
    model on the runtime itself.
    """,
    bad=_example("tensorrt", "(int64[4] x) => (int64[4] y) <int64 axis = {0}> { y = CumSum (x, axis) }"),
    good=_example("tensorrt", "(float[4] x) => (float[4] y) <int64 axis = {0}> { y = CumSum (x, axis) }"),
)
rule(
    "webgpu-gap",
    "info",
    """
    The documentation of onnxruntime-web lists no WebGPU kernel for this node, or one that lacks this case.

    A node with no kernel runs in WebAssembly, and its values are copied from the GPU and back. Arithmetic on sizes and
    constants is not reported.
    """,
    bad=_example("onnxruntime-web", _RELU.replace("Relu", "Softsign")),
    good=_example("onnxruntime-web", _RELU),
)
rule(
    "weights-as-inputs",
    "warning",
    """
    Weights are listed among the inputs, as `keep_initializers_as_inputs` and old exporters write them.

    It is checked only with a `target`. onnxruntime lets a caller override such a weight, so it cannot fold, fuse or
    pack it. OpenVINO and TensorRT make it a constant. `onnx-lsp edit --freeze-weights` takes them out. A single number
    is taken for an option, unless every initializer is listed.
    """,
    bad=_example("onnxruntime", "(float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Mul (x, w) }"),
    good=_example("onnxruntime", "(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul (x, w) }"),
)


@slow_check(lambda context: bool(set(context.settings.target) - {NO_RUNTIME}))
def refusals(context: Context) -> Iterator[Finding]:
    from onnx_lsp.lint.targets.checking import judge
    from onnx_lsp.lint.targets.sorting import Sorted

    nodes = Sorted(context.model, context.checkpoint)
    for target in runtimes_among(context.settings.target):
        placed_problems = judge(context.model, nodes, target, context.checkpoint)
        yield from (_finding(context, target, placed) for placed in placed_problems)


def _finding(context: Context, target: Target, placed: PlacedProblem) -> Finding:
    code, _, blame, remedy = placed.problem
    first, *others = [placed.span] if placed.span else [span_of(site, at, blame) for site, at in placed.nodes]
    fixes = []
    if remedy and not remedy.before and not context.tree.has_errors:
        fixes = [Fix(_FIX_TITLES[remedy.name].format(remedy.argument), StepChange(remedy.name, remedy.argument))]
    related = tuple(Related(span, "this one too") for span in others[:_SHOWN_OTHERS])
    return Finding(code, first, placed.message(target), related, tuple(fixes), repeats=tuple(others))
