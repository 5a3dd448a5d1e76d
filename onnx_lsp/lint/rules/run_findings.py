"""What a sample, a run and a PyTorch reference show. No check here runs anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.project.run_results import Misfit, NotExportedError, is_module
from onnx_lsp.lint.rules.checks import check, slow_check
from onnx_lsp.lint.rules.context import Context

_NUMBERS = '# onnx-lsp: reference = "reference.onnxtxt"\n# onnx-lsp: compare = "numbers"\n'
_MODULE = '# onnx-lsp: reference = "model.py:build"\n'
_WHOLE = (
    "g (int64[8] x) => (int64[8] y) <int64 one = {1}, int64 two = {2}> {\n  big = Add (x, two)\n  k = Min (big, two)\n"
)
_RELU = "g (float[2] x) => (float[2] y) { y = Relu (x) }"

rule(
    "bad-sample",
    "warning",
    """
    The `sample` cannot be read, or does not fit the model's inputs.

    A leaf that is missing, surplus or of the wrong shape is named by its path. The leaves that fit still give the
    dimensions their sizes. In the example, `sample.json` holds `{"x": [-1, 2]}`.
    """,
    bad='# onnx-lsp: sample = "sample.json"\ng (float[3] x) => (float[3] y) { y = Relu (x) }',
    good='# onnx-lsp: sample = "sample.json"\ng (float[N] x) => (float[N] y) { y = Relu (x) }',
)
rule(
    "misleading-dimension",
    "warning",
    """
    The sample's sizes contradict the names that an input declares for its dimensions.

    Runtimes do not hold an input to those names, so the sample still runs. But the shapes that we infer rest on them,
    and so may an optimiser. In the example, `pair.json` holds `{"x": [-1, 2], "k": [3]}`.
    """,
    bad='# onnx-lsp: sample = "pair.json"\ng (float[N] x, float[N] k) => (float[N] y) { y = Mul (x, k) }',
    good='# onnx-lsp: sample = "pair.json"\ng (float[N] x, float[1] k) => (float[N] y) { y = Mul (x, k) }',
)
rule(
    "run-failure",
    "error",
    """
    The node failed, crashed or ran out of time when the model was run.

    It is reported after a run, until the next edit. The operands show what they held. If only a default session of the
    whole model fails, it stands on the few nodes that are enough to make it fail.
    """,
    bad="g (int64[2] x) => (int64[2] y) {\n  zero = Sub (x, x)\n  y = Div (x, zero)\n}",
    good="g (int64[2] x) => (int64[2] y) {\n  zero = Sub (x, x)\n  y = Add (x, zero)\n}",
)
rule(
    "not-finite",
    "warning",
    """
    The first NaN or infinity of a run arose at this node.

    It is reported after a run, until the next edit. An infinity that comes from a constant or an input, as in an
    attention mask, is taken to be meant. A float16 value is rounded after each node, as on a GPU, so this also shows an
    overflow that onnxruntime's CPU provider hides.
    """,
    bad="g (float[8] x) => (float[8] y) {\n  y = Sqrt (x)\n}",
    good="g (float[8] x) => (float[8] y) {\n  size = Abs (x)\n  y = Sqrt (size)\n}",
)
rule(
    "numeric-difference",
    "error",
    """
    The outputs differ from the reference's, and this is the first value outside tolerance that leads to them.

    It is reported by `run`, by `check` with `compare = "numbers"`, and in an editor after a run. `rtol` and `atol` set
    the tolerance, or `max-error`, `min-cosine` and `min-snr` a threshold. It links to the nodes that add the most
    error. In the example, `reference.onnxtxt` computes `Relu (x)`.
    """,
    bad=_NUMBERS + "g (float[2] x) => (float[2] y) { y = Neg (x) }",
    good=_NUMBERS + "g (float[2] x) => (float[2] y) <float zero = {0}> { y = Max (x, zero) }",
)
rule(
    "interface-mismatch",
    "error",
    """
    An input or output of the reference is missing here or has another type, or the model needs another input.

    It is reported when numbers are compared, and fails the verdict unless this rule is in the setting `ignore`. Other
    names, another order, other declared sizes and more outputs are only listed. In the example, `reference.onnxtxt`
    gives a float.
    """,
    bad=_NUMBERS + "g (float[2] x) => (double[2] y) {\n  t = Relu (x)\n  y = Cast <to = 11> (t)\n}",
    good=_NUMBERS + _RELU,
)
rule(
    "optimiser-difference",
    "warning",
    """
    A default session of onnxruntime computes something else than these nodes do when they run one by one.

    It is reported after a run. The cause is a rewrite that onnxruntime makes, or a declared type that it trusts. Check
    the declarations, write the nodes in another way, or lower the session's `graph_optimization_level`. In the example,
    onnxruntime turns `1 / k * x` into `x / k`, which is another number for integers.
    """,
    bad=_WHOLE + "  inverse = Div (one, k)\n  y = Mul (inverse, x)\n}",
    good=_WHOLE + "  y = Div (x, k)\n}",
)
rule(
    "inner-difference",
    "info",
    """
    The outputs agree with the reference's on this sample, but a value on the way to them does not.

    The two may compute the same in other steps, or the sample may hide a real difference. In the example,
    `reference.onnxtxt` computes `t = Neg (x)` and `y = Abs (t)`.
    """,
    bad=_NUMBERS + "g (float[2] x) => (float[2] y) {\n  t = Identity (x)\n  y = Abs (t)\n}",
    good=_NUMBERS + "g (float[2] x) => (float[2] y) {\n  t = Neg (x)\n  y = Abs (t)\n}",
)
rule(
    "reference-not-exported",
    "warning",
    """
    The reference is a PyTorch module, and its present code has not been exported, so nothing is compared.

    Linting never runs Python. `onnx-lsp run`, `onnx-lsp compare`, `check --reference` and the editor's commands do, and
    the linter then uses that export until the code changes.
    """,
    bad=_MODULE + _RELU,
    good='# onnx-lsp: reference = "reference.onnxtxt"\n' + _RELU,
)
rule(
    "module-signature",
    "warning",
    """
    The model's inputs are not those of the reference module's `forward`.

    One is missing, surplus, out of order, or of another type. Inputs pair by name, and those that were renamed by
    position. In the example, `forward` takes `x` and then `mask`.
    """,
    bad=_MODULE + "g (float[2] mask, float[2] x) => (float[2] y) { y = Mul (x, mask) }",
    good=_MODULE + "g (float[2] x, float[2] mask) => (float[2] y) { y = Mul (x, mask) }",
)


@check
def last_run(context: Context) -> Iterable[Finding]:
    run = context.host.last_run()
    if run is None or run.source is not context.source:
        return ()
    context.memory.last_run = run
    return run.findings


@check
def sample_faults(context: Context) -> Iterator[Finding]:
    graph, paths = context.tree.main, context.settings.sample
    for path in paths if graph and not graph.broken and not any(given.broken for given in graph.inputs) else ():
        assert graph
        fit = context.host.sample_fit(path, graph, context.settings.dims)
        named = (misfit._replace(message=f"{path.name}: {misfit.message}") for misfit in fit.misfits)
        yield from placed(context, "bad-sample", "sample", named if len(paths) > 1 else fit.misfits)
        yield from placed(context, "misleading-dimension", "sample", fit.misnamed)


@slow_check(lambda context: is_module(context.settings.reference))
def module_faults(context: Context) -> Iterator[Finding]:
    graph, path = context.tree.main, context.settings.reference
    if graph is None or path is None:
        return
    try:
        misfits = context.host.module_misfits(path, graph)
    except NotExportedError as error:
        yield Finding("reference-not-exported", context.setting_span("reference"), str(error))
    except OnnxLspError:
        return  # `bad-reference` says why
    else:
        context.memory.is_reference_exported = True
        if not graph.broken and not any(given.broken for given in graph.inputs):
            yield from placed(context, "module-signature", "reference", misfits)


def placed(context: Context, code: str, setting: str, misfits: Iterable[Misfit]) -> Iterator[Finding]:
    site = context.main
    assert site
    for name, message in misfits:
        index = None if name is None else site.graph.inputs.by_name.get(name)
        span = context.setting_span(setting) if index is None else site.declared_name_span("inputs", index)
        yield Finding(code, span, message)
