"""What the runtimes in the `target` setting have against a model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, OtherFile, Related, StepChange
from onnx_lsp.lint.rules.checks import slow_check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.lint.rules.node_problems import span_of
from onnx_lsp.targets.catalog import NO_RUNTIME, Target, runtimes_among
from onnx_lsp.targets.own_target import TargetFileError
from onnx_lsp.targets.problems import REFUSALS

if TYPE_CHECKING:  # most checks have no target
    from onnx_lsp.targets.placed_problems import PlacedProblem

_SHOWN_OTHERS = 8
_NAMED_NODES = 64  # in the argument of a fix
_FIX_TITLES = {
    "opset": "Change the opset to {}",
    "ir-version": "Change the IR version to {}",
    "simplify": "Simplify the model, which folds this into a constant",
    "inline-functions": "Inline the functions, which the target does not run",
    "freeze-weights": "Take the weights out of the inputs",
    "strip-types": "Strip the declared types, to which the target holds the values",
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
    The WebGPU provider of onnxruntime-web has no kernel for this node, or none for its types.

    Such a node runs in WebAssembly, and its values are copied from the GPU and back. The package has two builds with
    WebGPU, and the message says which of them lack it. Arithmetic on sizes and constants is not reported.
    """,
    bad=_example("onnxruntime-web", _RELU.replace("Relu", "Softsign")),
    good=_example("onnxruntime-web", _RELU),
)
rule(
    "cuda-gap",
    "info",
    """
    The documentation of onnxruntime lists no CUDA kernel for this node, or none for its types.

    Such a node runs on the CPU, and its values are copied from the GPU and back. Arithmetic on sizes and constants is
    not reported.
    """,
    bad=_example("onnxruntime-cuda", _RELU.replace("Relu", "Acosh")),
    good=_example("onnxruntime-cuda", _RELU),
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
    from onnx_lsp.targets.checking import judge
    from onnx_lsp.targets.sorting import Sorted

    nodes = Sorted(context.model, context.checkpoint)
    for given in dict.fromkeys(context.settings.target):
        try:
            for target in runtimes_among([given], context.host.target_in):
                placed_problems = judge(context.model, nodes, target, context.checkpoint)
                yield from (_finding(context, target, placed) for placed in placed_problems)
        except OnnxLspError as error:
            yield _unreadable(context, error)


def _unreadable(context: Context, error: OnnxLspError) -> Finding:
    related: tuple[Related, ...] = ()
    if isinstance(error, TargetFileError):
        related = (Related(error.span, error.cause, OtherFile(error.path, error.source)),)
    return Finding("bad-setting", context.setting_span("target"), str(error), related, severity="error")


def _finding(context: Context, target: Target, placed: PlacedProblem) -> Finding:
    code, _, blame, remedy, _ = placed.problem
    shown, rest = placed.nodes[: _SHOWN_OTHERS + 1], placed.nodes[_SHOWN_OTHERS + 1 :]
    first, *others = [placed.span] if placed.span else [span_of(site, at, blame) for site, at in shown]
    fixes = []
    if remedy and not (remedy.before or remedy.words) and not context.tree.has_errors:
        fixes = [Fix(_FIX_TITLES[remedy.name].format(remedy.argument), StepChange(remedy.name, remedy.argument))]
    if code in REFUSALS and not (remedy and (remedy.before or remedy.words)) and not context.tree.has_errors:
        fixes += _rewrites(target, placed)
    related = tuple(Related(span, "this one too") for span in others)
    repeats = (*others, *(site.node_span(at) for site, at in rest))
    return Finding(code, first, placed.message(target), related, tuple(fixes), repeats=repeats)


def _rewrites(target: Target, placed: PlacedProblem) -> Iterator[Fix]:
    if placed.nodes:
        results = tuple(name for site, at in placed.nodes for name in filter(None, site.graph.nodes[at].outputs[:1]))
        only = results if 0 < len(results) <= _NAMED_NODES else (placed.subject,)
        which = (
            f"every refused {placed.subject}"
            if only != results
            else f"{'these' if only[1:] else 'this'} {placed.subject}"
        )
        yield Fix(
            f"Rewrite {which}{' nodes' * bool(only[1:])} for {target}", StepChange("target", target, (("only", only),))
        )
    yield Fix(f"Rewrite all that {target} refuses", StepChange("target", target))
